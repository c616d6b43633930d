"""From `env.id` to a source of simulators."""

import importlib

from jaxrl.config.settings import EnvConfig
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
