"""Runs with parts that were Python objects, which `config.yaml` cannot bring back."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp

from jaxrl.config.errors import JaxrlError
from jaxrl.config.settings import Config
from jaxrl.ppo.agent import Agent
from jaxrl.ppo.making import make_ppo
from jaxrl.signals.signal import Signal
from jaxrl.training import run_files
from jaxrl.training.run_folder import RunFolder

# Acting needs no signal, but the saved critic has a value for each.
_STAND_IN = Signal(reward=lambda params, transition: jnp.zeros(len(transition.action.discrete)))


def check_same_parts(folder: RunFolder, agent: Agent) -> None:
    """Refuse to resume with built-in parts in the place of the user's."""
    if missing := [part for part in _saved_parts(folder) if part not in agent.from_python]:
        raise JaxrlError(
            f"{folder.path} was trained with its own {', '.join(missing)}, given in Python. "
            "To resume it, pass the same to make_ppo, and that agent to fit.\n"
            "To train on without, start a new run from its weights with init_from."
        )


def rebuild_agent(folder: RunFolder, config: Config, notify: Callable[[str], object]) -> Agent:
    """An agent that acts as the run's did."""
    parts = _saved_parts(folder)
    networks: dict[str, Any] = {"actor": config.actor, "critic": config.critic}
    for name in (name for name, each in networks.items() if name in parts and not each.module):
        raise JaxrlError(
            f"The {name} of {folder.path} was given in Python. Add {name}.module=module:Class "
            "to the command, or pass the agent to jaxrl.load."
        )
    if "env" in parts or "params" in parts:
        notify(f"{folder.path} was given its environment in Python. This is {config.env.id}.")
    signals = [part.removeprefix("signals.") for part in parts if part.startswith("signals.")]
    return make_ppo(None, config, signals=dict.fromkeys(signals, _STAND_IN))


def _saved_parts(folder: RunFolder) -> list[str]:
    return folder.read_json(run_files.STATUS).get("from_python", [])
