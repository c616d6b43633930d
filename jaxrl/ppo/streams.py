"""Which reward streams a learner has, and their settings."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from jaxrl.config.errors import JaxrlError, suggest
from jaxrl.config.learning import SignalConfig, StreamConfig
from jaxrl.config.settings import Config
from jaxrl.envs.actions import ActionSpec
from jaxrl.signals.curiosity import make_curiosity
from jaxrl.signals.gail import make_gail
from jaxrl.signals.rnd import make_rnd
from jaxrl.signals.signal import Signal


def configured_signals(config: Config, actions: ActionSpec) -> dict[str, Signal]:
    dtype = config.precision
    makers: dict[str, Callable[[Any], Signal]] = {
        "curiosity": lambda settings: make_curiosity(settings, actions, dtype),
        "rnd": lambda settings: make_rnd(settings, dtype),
        "gail": lambda settings: make_gail(settings, actions, config.actor.action_scale, dtype),
    }
    wanted = {name: getattr(config.rewards, name) for name in makers}
    return {name: makers[name](each) for name, each in wanted.items() if each and each.strength}


def choose_streams(
    config: Config, offered: Iterable[str], signals: Mapping[str, Signal]
) -> dict[str, StreamConfig]:
    """The extrinsic stream, then the signals and those `offered` that the config names."""
    named = {name: stream for name, stream in config.rewards if stream is not None}
    for name in signals.keys() & {"actor", "critic", "cloning", "extrinsic"}:
        raise JaxrlError(f"A signal cannot be called {name}, since that name is taken.")
    known = {*type(config.rewards).model_fields, *offered, *signals}
    for name in named.keys() - known:
        raise JaxrlError(
            f"rewards.{name} is neither a signal nor a stream in the environment's "
            f'info["rewards"]. {suggest(name, known)} A signal of your own exists only in Python: '
            "give it to make_ppo(signals=...), and that agent to fit or load."
        )
    streams = {name: SignalConfig() for name in signals} | named
    others = {name: stream for name, stream in sorted(streams.items()) if stream.strength}
    return {"extrinsic": config.rewards.extrinsic} | others
