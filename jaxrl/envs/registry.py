"""From `env.id` to an environment."""

import importlib
import importlib.util
import io
import sys
from types import ModuleType
from typing import Any

from jaxrl.config.errors import JaxrlError, suggest
from jaxrl.config.imports import import_named
from jaxrl.config.settings import EnvConfig
from jaxrl.envs.types import Environment
from jaxrl.simulators.sources import make_source

TASKS = {
    "car": "jaxrl.envs.tasks.car:Car",
    "coverage": "jaxrl.envs.tasks.coverage:Coverage",
    "duel": "jaxrl.envs.tasks.duel:Duel",
    "reach": "jaxrl.envs.tasks.reach:Reach",
}
_JAXMARL = "jaxmarl/"


def make_env(config: EnvConfig) -> Environment:
    """Build one of our tasks, a suite's, a user's `module:Class`, or a source of simulators."""
    if config.simulator:
        return make_source(config)
    gymnax = _import_without_plotting("gymnax")
    registered = {name.lower(): name for name in gymnax.registered_envs}
    name = config.id.lower()
    try:
        if name.startswith(_JAXMARL):
            return _make_jaxmarl(config)
        if name in TASKS or ":" in name:
            return _import_class(TASKS.get(name, config.id))(**config.kwargs)
        if name in registered:
            return gymnax.make(registered[name], **config.kwargs)[0]
    except JaxrlError:
        raise
    except Exception as error:
        raise JaxrlError(
            f"env.id={config.id} cannot be built with env.kwargs={config.kwargs}. "
            f"{type(error).__name__}: {error}"
        ) from error
    known = [*TASKS, *registered.values()]
    raise JaxrlError(f"Unknown env.id {config.id}. {suggest(config.id, known)}")


def _make_jaxmarl(config: EnvConfig) -> Environment:
    from jaxrl.envs.jaxmarl import JaxMarl

    if importlib.util.find_spec("jaxmarl") is None:
        raise JaxrlError(f"env.id={config.id} needs JaxMARL: pip install jaxmarl")
    jaxmarl = _import_jaxmarl()
    known = [_JAXMARL + name for name in jaxmarl.registered_envs]
    for name in known:
        if name.lower() == config.id.lower():
            return JaxMarl(jaxmarl.make(name.removeprefix(_JAXMARL), **config.kwargs))
    raise JaxrlError(f"Unknown env.id {config.id}. {suggest(config.id, known)}")


def _import_jaxmarl() -> Any:
    """Midway, its import sets both streams to `sys.__stdout__` and `__stderr__`, then prints."""
    streams = {name: getattr(sys, name) for name in ("stdout", "stderr", "__stdout__")}
    vars(sys).update(dict.fromkeys(("stdout", "__stdout__"), io.StringIO()))
    try:
        return _import_without_plotting("jaxmarl")
    finally:
        vars(sys).update(streams)


def _import_class(target: str) -> type:
    """Settings may come from someone else's run folder, so nothing but an environment is called."""
    found = import_named(target, "env.id")
    if not (isinstance(found, type) and hasattr(found, "reset") and hasattr(found, "step")):
        raise JaxrlError(f"env.id={target} should name a subclass of gymnax's Environment.")
    return found


class _Deferred(ModuleType):
    """Stands in for a module, and imports it once something in it is used."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


def _import_without_plotting(package: str) -> Any:
    """Environments import plotting libraries that training never uses, at over a second's cost."""
    unused = {name: _Deferred(name) for name in {"matplotlib.pyplot", "seaborn"} - set(sys.modules)}
    sys.modules.update(unused)
    try:
        return importlib.import_module(package)
    finally:
        for name, stand_in in unused.items():
            if sys.modules.get(name) is stand_in:
                del sys.modules[name]
