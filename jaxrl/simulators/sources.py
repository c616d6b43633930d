"""From `env.id` to a source of simulators."""

import contextlib
import importlib
from collections.abc import Iterator

from jaxrl.config.settings import Config, EnvConfig
from jaxrl.simulators.base import Source

_SOURCES = {
    "gymnasium": ("gym", "GymnasiumSource"),
    "pettingzoo": ("zoo", "PettingZooSource"),
    "fmu": ("fmu.source", "FmuSource"),
    "unity": ("unity.source", "UnitySource"),
}


def make_source(config: EnvConfig) -> Source:
    module, name = _SOURCES[config.simulator or ""]
    return getattr(importlib.import_module(f"jaxrl.simulators.{module}"), name)(config)


@contextlib.contextmanager
def connect(config: Config) -> Iterator[tuple[Source | None, Config]]:
    """The `env` and `config` to give `make_ppo`, with what only a running simulator can tell."""
    if not config.env.simulator:
        yield None, config
        return
    with contextlib.closing(make_source(config.env)) as source:
        yield source, source.settle(config)
