"""`make_ppo`: from an environment and settings to an agent."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax

from jaxrl.config.errors import JaxrlError
from jaxrl.config.settings import Config, GroupConfig
from jaxrl.envs.arrays import aligned
from jaxrl.envs.clones import Clones
from jaxrl.envs.placement import Placement
from jaxrl.envs.registry import make_env
from jaxrl.envs.simulated import SimulatedClones
from jaxrl.envs.types import Environment
from jaxrl.ppo.agent import Agent
from jaxrl.ppo.groups.agent import ManyAgents
from jaxrl.ppo.groups.policies import Policies
from jaxrl.ppo.groups.roster import Group
from jaxrl.ppo.learner import Learner
from jaxrl.ppo.losses import Loss, ppo_loss
from jaxrl.recordings.loading import load_demonstrations
from jaxrl.recordings.types import Demonstrations, source_of
from jaxrl.signals.signal import Signal
from jaxrl.simulators.base import Source


def make_ppo(
    env: Environment | None,
    config: Config,
    params: Any = None,
    *,
    actor: nn.Module | None = None,
    critic: nn.Module | None = None,
    loss: Loss = ppo_loss,
    signals: Mapping[str, Signal] | None = None,
    demonstrations: Any = None,
    placement: Placement | None = None,
) -> Agent:
    """Build PPO for a gymnax environment or a `Source`, or for `config.env.id` if `env` is None.

    With several agents, the parts given here serve every group.

    Args:
        params: The environment's parameters, under those in `config.env.params`.
        actor, critic: Flax modules from an observation `[B, ...]` to features `[B, width]`.
        loss: A replacement for `ppo_loss`.
        signals: More reward streams by name, with their settings under `config.rewards`.
        demonstrations: A `Recording`, for GAIL and cloning where their `demos` is not set.
        placement: The `shard_map` axis that splits the clones, if the caller applies one.
    """
    given = {
        "env": env is not None and not isinstance(env, Source),
        "params": params is not None,
        "actor": actor is not None,
        "critic": critic is not None,
        "loss": loss is not ppo_loss,
    } | {f"signals.{name}": True for name in signals or ()}
    env = make_env(config.env) if env is None else env
    if is_simulated := isinstance(env, Source):
        if params is not None:
            raise JaxrlError("A simulator takes no params. Set env.params or env.kwargs instead.")
        clones: Clones = SimulatedClones(env, config.env)
    else:
        clones = Clones(env, config.env, params)
    parts: dict[str, Any] = {"actor": actor, "critic": critic, "loss": loss, "signals": signals}
    parts["lags"] = is_simulated and config.env.overlap
    agent = _assemble(config, clones, parts, demonstrations, placement or Placement())
    agent.from_python = [name for name, is_given in given.items() if is_given]
    return agent


def _assemble(
    config: Config, clones: Clones, parts: dict[str, Any], demonstrations: Any, placement: Placement
) -> Agent:
    """A learner for the only agent, or one for each group."""
    cast = clones.cast

    def make_learner(own: Config, seen: Any, actions: Any, agents: Sequence[str] = ()) -> Learner:
        @functools.cache
        def load(source: str) -> Demonstrations:
            scale, given = own.actor.action_scale, source or demonstrations
            shown = load_demonstrations(given, clones, seen, actions, scale, agents, config=config)
            return jax.tree.map(aligned, shown)

        # They are read only once learning needs them, so that a run opens without its files.
        def find(settings: Any, section: str) -> Demonstrations:
            if not ((source := source_of(settings)) or demonstrations):
                raise JaxrlError(
                    f"{section} needs demonstrations. Give {section}.demos a file, a folder or "
                    "the word scripted."
                )
            return load(source)

        return Learner(own, seen, actions, clones.streams, placement, demonstrations=find, **parts)

    if cast is None:
        return Agent(
            config, clones, make_learner(_for_one(config), clones.observations, clones.actions)
        )

    def for_group(group: Group) -> Learner:
        _, seen, actions = cast.kinds[cast.kind_of[group.agents[0]]]
        if group.config.critic.centralized:
            seen = seen.beside(cast.world_sensors)
        return make_learner(group.config, seen, actions, group.agents)

    return ManyAgents(config, clones, Policies(config, cast, for_group, placement))


def _for_one(config: Config) -> Config:
    """The settings of an environment's only agent, whom a lone group fits whatever its name."""
    name, group = next(iter(config.agents.items()), ("", GroupConfig()))
    own = config.for_group(name)
    needs_several = {
        "more than one group under agents": len(config.agents) > 1,
        "self_play": own.self_play,
        "critic.centralized": own.critic.centralized,
        "eval.opponent": config.eval.opponent,
    }
    for key in ("members", "frozen", "script", "stop"):
        needs_several[f"agents.{name}.{key}"] = getattr(group, key) != getattr(GroupConfig(), key)
    for setting in (setting for setting, is_set in needs_several.items() if is_set):
        raise JaxrlError(f"This environment has one agent, and {setting} needs several.")
    for key, ours, runs in [
        ("ppo.rollout_steps", own.rollout_steps, config.ppo.rollout_steps),
        ("total_steps", own.total_steps, config.total_steps),
    ]:
        if ours != runs:
            raise JaxrlError(
                f"This environment has one agent, so {key} ({runs:,}) and agents.{name}.{key} "
                f"({ours:,}) must be equal."
            )
    if conflict := own.find_conflict():
        raise JaxrlError(f"{conflict}.")
    return own
