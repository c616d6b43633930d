"""`env.id=gymnasium/NAME`: any environment in Gymnasium's registry."""

import contextlib
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from jaxrl.config.errors import JaxrlError, suggest
from jaxrl.config.imports import import_module, import_named
from jaxrl.config.settings import EnvConfig
from jaxrl.simulators.base import ALONE, Exchange, Lesson, Report, Simulator, Source, Spaces, Tree
from jaxrl.simulators.conversion import Actions, Observations
from jaxrl.simulators.episodes import (
    Clone,
    check_parameters,
    explaining,
    read_statistics,
    report_reset,
)
from jaxrl.simulators.trees import map_leaves, with_rows

_WORTH_VECTORS = 8  # Fewer clones step faster one by one than as numpy arrays.


class GymnasiumSource(Source):
    def __init__(self, config: EnvConfig) -> None:
        self._config = config
        # A worker gets the specification itself, as it may have been registered by a script.
        self._spec = spec = _find(config.id)
        # A vectorised form has one value of each attribute, and one stream of random numbers.
        suits = config.num_envs >= _WORTH_VECTORS and not (
            config.params or spec.additional_wrappers
        )
        self._vectorised = bool(spec.vector_entry_point) and (
            not spec.entry_point or (suits and self._forms_agree())
        )
        self.divisible = not self._vectorised

    def describe(self) -> Spaces:
        observations, actions = self._conversions
        return Spaces({ALONE: observations.space}, {ALONE: actions.space})

    def open(self, clones: range) -> Simulator:
        if self._vectorised:
            return VectorSimulator(self._make_vector(len(clones)), *self._conversions)
        return LoopSimulator([Clone(self._make(), n) for n in clones], *self._conversions)

    @functools.cached_property
    def _conversions(self) -> tuple[Observations, Actions]:
        """Only a reset shows whether `info` has a mask."""
        if self._vectorised and self._config.params:
            raise JaxrlError(
                f"env.params cannot be set clone by clone in {self._config.id}, which has only a "
                "vectorised form. Use env.kwargs."
            )
        with explaining(self._config):
            if self._vectorised:
                with contextlib.closing(self._make_vector(1)) as env:
                    info = _row(env.reset(seed=0)[1], 0)
                    seen, done = env.single_observation_space, env.single_action_space
            else:
                with contextlib.closing(self._make()) as env:
                    check_parameters(env, self._config.params)
                    info = env.reset(seed=0)[1]
                    seen, done = env.observation_space, env.action_space
            return Observations(seen, info), Actions(done)

    def _forms_agree(self) -> bool:
        """Atari's vectorised form is another task, with stacked frames and clipped rewards."""
        with (
            explaining(self._config),
            contextlib.closing(self._make()) as one,
            contextlib.closing(self._make_vector(1)) as many,
        ):
            theirs = many.single_observation_space, many.single_action_space
            return (one.observation_space, one.action_space) == theirs

    def _make(self) -> Any:
        unchecked = dataclasses.replace(self._spec, order_enforce=False, disable_env_checker=True)
        return gymnasium.make(unchecked, **self._config.kwargs)

    def _make_vector(self, clones: int) -> Any:
        return gymnasium.make_vec(self._spec, clones, "vector_entry_point", **self._config.kwargs)


class LoopSimulator(Simulator):
    """Environments stepped one by one, without the copies that `SyncVectorEnv` makes."""

    def __init__(self, clones: list[Clone], observations: Observations, actions: Actions) -> None:
        self._clones, self._observations, self._actions = clones, observations, actions
        self._steps = [clone.env.step for clone in clones]
        self._all = np.ones(len(clones), bool)

    def teach(self, lesson: Lesson) -> None:
        self._lesson = lesson

    def reset(self, seed: int) -> Exchange:
        return Exchange({ALONE: report_reset(self._start(self._clones, seed), len(self._clones))})

    def step(self, actions: dict[str, Tree]) -> Exchange:
        pairs = zip(self._steps, self._actions.split(actions[ALONE]), strict=True)
        seen, rewards, ends, cuts, infos = zip(*[step(x) for step, x in pairs], strict=True)
        observation = after = self._observations.stack(seen, infos)
        reward = np.array(rewards, np.float32).reshape(len(seen))
        terminated = np.array(ends, bool).reshape(len(seen))
        truncated = np.array(cuts, bool).reshape(len(seen))
        statistics = []
        if any(ends) or any(cuts):
            ended = np.flatnonzero(terminated | truncated).tolist()
            statistics = [found for row in ended for found in read_statistics(infos[row])]
            observation = with_rows(after, ended, self._start([self._clones[i] for i in ended]))
        arrived, deciding = self._all.copy(), self._all.copy()
        report = Report(arrived, reward, terminated, truncated, after, deciding, observation)
        return Exchange({ALONE: report}, None, statistics)

    def close(self) -> None:
        for clone in self._clones:
            clone.env.close()

    def _start(self, clones: list[Clone], seed: int | None = None) -> Tree:
        seen, infos = zip(*[clone.reset(self._lesson, seed) for clone in clones], strict=True)
        return self._observations.stack(seen, infos)


class VectorSimulator(Simulator):
    """An environment's own vectorised form, in any of Gymnasium's auto-reset modes."""

    def __init__(self, env: Any, observations: Observations, actions: Actions) -> None:
        self._env, self._observations, self._actions = env, observations, actions
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))

    def teach(self, lesson: Lesson) -> None:
        """Its source refuses parameters."""

    def reset(self, seed: int) -> Exchange:
        # Gymnasium counts up from the seed for the clones, so that near seeds would share episodes.
        own = int(np.random.default_rng(seed).integers(2**30))
        observation = self._observations.convert(*self._env.reset(seed=own))
        self._deciding = np.ones(self._env.num_envs, bool)
        return Exchange({ALONE: report_reset(observation, self._env.num_envs)})

    def step(self, actions: dict[str, Tree]) -> Exchange:
        seen, reward, ends, cuts, info = self._env.step(self._actions.convert(actions[ALONE]))
        observation = after = self._observations.convert(seen, info)
        arrived, reward = self._deciding, np.array(reward, np.float32)
        terminated, truncated = np.logical_and(ends, arrived), np.logical_and(cuts, arrived)
        ended = terminated | truncated
        rows = np.flatnonzero(ended)
        infos = [_row(info.get("final_info", info), row) for row in rows.tolist()] if info else []
        if self._mode is AutoresetMode.NEXT_STEP:
            self._deciding = ~ended  # Their next step only resets them.
        elif len(rows) and self._mode is AutoresetMode.SAME_STEP:
            last = self._observations.stack([info["final_obs"][row] for row in rows], infos)
            after = with_rows(observation, rows, last)
        elif len(rows):
            first = self._observations.convert(*self._env.reset(options={"reset_mask": ended}))
            observation = with_rows(after, rows, map_leaves(lambda x: x[rows], first))
        deciding = self._deciding.copy()
        report = Report(arrived.copy(), reward, terminated, truncated, after, deciding, observation)
        return Exchange({ALONE: report}, None, [x for one in infos for x in read_statistics(one)])

    def close(self) -> None:
        self._env.close()


def _find(env_id: str) -> Any:
    module, _, name = env_id.partition("/")[2].rpartition(":")
    if module:
        import_module(module, f"env.id={env_id}")
    registry = gymnasium.registry
    by_version = sorted(registry.values(), key=lambda spec: spec.version or 0)
    known = {spec.id.removesuffix(f"-v{spec.version}").lower(): spec for spec in by_version}
    known |= {spec.id.lower(): spec for spec in by_version}
    if found := registry.get(name) or known.get(name.lower()):
        entry = found.entry_point
        # Later, the working directory is not searched, and a worker has another `__main__`.
        if isinstance(entry, str) and (module or entry.startswith("__main__:")):
            return dataclasses.replace(found, entry_point=import_named(entry, "entry_point"))
        return found
    raise JaxrlError(
        f"Gymnasium has no environment {name}. {suggest(name, registry)}\n"
        "For one that a module registers, write env.id=gymnasium/MODULE:NAME."
    )


def _row(info: Mapping[str, Any], row: int) -> dict[str, Any]:
    """One clone's share of a vector environment's `info`, where `_key` says which have `key`."""
    return {
        key: _row(value, row) if isinstance(value, Mapping) else value[row]
        for key, value in info.items()
        if (isinstance(value, Mapping) or np.ndim(value)) and not key.startswith("_")
        if f"_{key}" not in info or info[f"_{key}"][row]
    }
