"""PPO as pure JAX functions. Names load on first use, so that importing costs nothing."""

import importlib
from typing import Any

_HOMES = {
    "config.errors": ["JaxrlError"],
    "config.loading": ["load_config"],
    "config.settings": ["Config"],
    "envs.contract": ["check_env"],
    "envs.placement": ["Placement"],
    "envs.registry": ["make_env"],
    "envs.spaces": ["MultiDiscrete"],
    "envs.types": ["Action", "Trajectory"],
    "networks.distribution": ["Distribution"],
    "ppo.advantages": ["compute_advantages"],
    "ppo.agent": ["Agent", "State"],
    "ppo.collect": ["Decision", "collect"],
    "ppo.evaluate": ["evaluate"],
    "ppo.learner": ["Learner"],
    "ppo.losses": ["Batch", "Coefficients", "log_ratio", "ppo_loss", "value_loss"],
    "ppo.making": ["make_ppo"],
    "ppo.members": ["make_members"],
    "ppo.train": ["make_train"],
    "ppo.update": ["update"],
    "recordings.types": ["Recording"],
    "signals.signal": ["Signal", "Transition"],
    "simulators.sources": ["connect"],
    "interop.export": ["export"],
    "fitting": ["fit"],
    "training.joining": ["join_cluster"],
    "training.policy": ["load"],
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'jaxrl' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jaxrl.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
