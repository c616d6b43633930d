"""The agents of an environment that has several. In shapes, `A` counts them."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.actions import ActionSpec
from jaxrl.envs.observations import ObservationSpec, Sensor, split_mask
from jaxrl.envs.types import Environment, Tree, Views

WORLD = "world_state"


def agents_of(env: Environment) -> tuple[str, ...]:
    """The names of the agents, or none if the environment is written for one."""
    agents = getattr(env, "agents", ())
    has_names = isinstance(agents, list | tuple) and all(isinstance(name, str) for name in agents)
    return tuple(agents) if has_names else ()


class Kind(NamedTuple):
    """Agents whose spaces are alike."""

    agents: list[str]
    observations: ObservationSpec
    actions: ActionSpec


class Cast:
    """Turns dicts by agent into arrays, so that a program does not grow with their number."""

    def __init__(
        self,
        agents: tuple[str, ...],
        teams: Any,
        seen: Mapping[str, Any],
        chosen: Mapping[str, Any],
        example: Tree,
        in_step: bool = True,
    ) -> None:
        """`seen` and `chosen` are spaces. Agents that are not `in_step` have their own episodes."""
        self.agents, self.teams, self.in_step = agents, _read_teams(teams, agents), in_step
        number = {name: index for index, team in enumerate(self.teams) for name in team}
        self.team_of = np.array([number[name] for name in self.agents])
        self.kinds: list[Kind] = []
        signatures = []
        for name in self.agents:
            kind = Kind([], ObservationSpec(seen[name], example[name]), ActionSpec(chosen[name]))
            signature = kind.observations.sensors, kind.actions.signature
            if signature not in signatures:
                signatures.append(signature)
                self.kinds.append(kind)
            self.kinds[signatures.index(signature)].agents.append(name)
        self.kind_of = {name: i for i, kind in enumerate(self.kinds) for name in kind.agents}
        self._world = ObservationSpec(seen.get(WORLD), example[WORLD]) if WORLD in example else None

    def compact(self, observation: Tree) -> Views:
        """The observations `[agents, ...]` of each kind, and the world's state if there is one."""

        def stack(kind: Kind) -> Tree:
            parts = (kind.observations.compact(observation[name]) for name in kind.agents)
            return jax.tree.map(_stack, *parts)

        world = self._world and self._world.compact(observation[WORLD])
        return Views(tuple(map(stack, self.kinds)), world)

    def numbers(self, value: Any, dtype: Any = jnp.float32) -> Array:
        """`[A]`, from a dict by agent or one number for them all."""
        if not isinstance(value, Mapping):
            return jnp.full(len(self.agents), jnp.asarray(value, dtype).reshape(()))
        return jnp.stack([jnp.asarray(value[name], dtype).reshape(()) for name in self.agents])

    def world(self, observation: Views) -> Tree:
        """What a centralised critic sees of one clone: the world's state, or all observations."""
        if self._world:
            return observation.world
        return tuple(
            jax.tree.map(_side_by_side, split_mask(seen)[0], _unmasked(kind))
            for seen, kind in zip(observation.own, self.kinds, strict=True)
        )

    @property
    def world_sensors(self) -> Tree:
        if self._world:
            return self._world.sensors
        return tuple(
            jax.tree.map(partial(_widen, agents=len(kind.agents)), _unmasked(kind))
            for kind in self.kinds
        )


def _stack(*leaves: Array) -> Array:
    """Flat, since a CPU would copy a grid cell by cell."""
    flat = jax.lax.optimization_barrier(jnp.stack([leaf.ravel() for leaf in leaves]))
    return flat.reshape(len(leaves), *leaves[0].shape)


def _unmasked(kind: Kind) -> Tree:
    return split_mask(kind.observations.sensors)[0]


def _widen(sensor: Sensor, agents: int) -> Sensor:
    """Grids join along their channels, and all else as one vector."""
    kept = sensor.shape[:2] if sensor.is_grid else ()
    shape = (*kept, agents * math.prod(sensor.shape[len(kept) :]))
    return dataclasses.replace(sensor, shape=shape, choices=sensor.choices * agents)


def _side_by_side(x: Array, sensor: Sensor) -> Array:
    return jnp.moveaxis(x, 0, 2 if sensor.is_grid else 0).reshape(_widen(sensor, len(x)).shape)


def _read_teams(teams: Any, agents: Sequence[str]) -> list[list[str]]:
    if teams is None:
        return [[name] for name in agents]
    listed = [list(team) for team in teams.values()] if isinstance(teams, Mapping) else []
    if sorted(name for team in listed for name in team) != sorted(agents) or not all(listed):
        raise JaxrlError(
            "The environment's teams should be a dict of lists of agents, "
            f"with each of {list(agents)} in one of them."
        )
    return listed
