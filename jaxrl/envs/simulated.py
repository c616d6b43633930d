"""Clones that run on the host. Compiled code knows only their shapes."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.config.errors import JaxrlError
from jaxrl.config.settings import EnvConfig
from jaxrl.envs.actions import ActionSpec
from jaxrl.envs.cast import WORLD, Cast
from jaxrl.envs.clones import Clone, Clones, Outcome
from jaxrl.envs.observations import ObservationSpec
from jaxrl.envs.spaces import blank_value, random_values
from jaxrl.envs.types import Tree
from jaxrl.simulators.base import ALONE, Source


class SimulatedClones(Clones):
    slow_reset = False

    def __init__(self, source: Source, config: EnvConfig) -> None:
        self.source, self.env, spaces = source, None, source.describe()
        self.drawn, self.streams = sorted(config.params), ["extrinsic"]
        self.bootstraps = config.bootstrap_timeouts is not False
        seen = spaces.observation | ({} if spaces.world is None else {WORLD: spaces.world})
        self._seen = seen
        self.blank = {name: blank_value(space) for name, space in seen.items()}
        if ALONE in seen:
            self.cast, self.actions = None, ActionSpec(spaces.action[ALONE])
            self.observations = ObservationSpec(seen[ALONE], self.blank[ALONE])
        else:
            agents = tuple(spaces.action)
            self.cast = self.observations = Cast(
                agents, spaces.teams, seen, spaces.action, self.blank, spaces.in_step
            )

    def compact(self, seen: dict[str, Tree]) -> Tree:
        """One clone's observation, from the simulator's dict by agent."""
        return self.observations.compact(seen if self.cast else seen[ALONE])

    def invent(self, rng: np.random.Generator, count: int) -> dict[str, Tree]:
        """Random observations `[count]` by agent."""
        return {name: random_values(space, rng, count) for name, space in self._seen.items()}

    def reset(self, key: Array, parameters: dict[str, Array]) -> Clone:
        observation = self.compact(jax.tree.map(jnp.asarray, self.blank))
        return Clone(observation, None, {}, jnp.bool_(True))

    def advance(self, key: Array, clone: Clone, action: Tree) -> tuple[Clone, Outcome]:
        raise JaxrlError(
            "This environment is a simulator on the host, which compiled code cannot step. "
            "Train on it with jaxrl.fit, and score it with `jaxrl eval`."
        )
