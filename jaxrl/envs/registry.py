"""From `env.id` to an environment."""

import importlib
import importlib.util
import io
import sys
import warnings
from collections.abc import Collection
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


def make_env(config: EnvConfig) -> Environment:
    """Build one of our tasks, a suite's, a user's `module:Class`, or a source of simulators."""
    if config.simulator:
        return make_source(config)
    gymnax = _import_without_plotting("gymnax")
    registered = {name.lower(): name for name in gymnax.registered_envs}
    name = config.id.lower()
    suite = name.partition("/")[0]
    try:
        if suite in _SUITES:
            return _SUITES[suite](config)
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


def _make_brax(config: EnvConfig) -> Environment:
    from jaxrl.envs.brax import Brax

    _require("brax", config, 'Brax: pip install brax "mujoco<4" "mujoco-mjx<4"')
    brax = _import_quietly("brax.envs")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Brax System")  # that its successor is MJX
        return Brax(brax.get_environment(_find_name(config, brax._envs), **config.kwargs))


def _make_craftax(config: EnvConfig) -> Environment:
    from jaxrl.envs.craftax import NAMES, Craftax

    _require("craftax", config, "Craftax: pip install craftax")
    make = _import_quietly("craftax.craftax_env").make_craftax_env_from_name
    return Craftax(make(_find_name(config, NAMES), auto_reset=False, **config.kwargs))


def _make_jaxmarl(config: EnvConfig) -> Environment:
    from jaxrl.envs.jaxmarl import JaxMarl

    _require("jaxmarl", config, "JaxMARL: pip install jaxmarl")
    jaxmarl = _import_quietly("jaxmarl")
    return JaxMarl(jaxmarl.make(_find_name(config, jaxmarl.registered_envs), **config.kwargs))


_SUITES = {"brax": _make_brax, "craftax": _make_craftax, "jaxmarl": _make_jaxmarl}


def _require(package: str, config: EnvConfig, remedy: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise JaxrlError(f"env.id={config.id} needs {remedy}")


def _find_name(config: EnvConfig, names: Collection[str]) -> str:
    """A suite's own spelling of the name in `suite/name`."""
    suite, _, wanted = config.id.lower().partition("/")
    for name in names:
        if name.lower() == wanted:
            return name
    known = [f"{suite}/{name}" for name in names]
    raise JaxrlError(f"Unknown env.id {config.id}. {suggest(config.id, known)}")


def _import_quietly(package: str) -> Any:
    """Suites print as they load. JaxMARL first resets both streams to those Python began with."""
    streams = {name: getattr(sys, name) for name in ("stdout", "stderr", "__stdout__")}
    vars(sys).update(dict.fromkeys(("stdout", "__stdout__"), io.StringIO()))
    try:
        return _import_without_plotting(package)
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
