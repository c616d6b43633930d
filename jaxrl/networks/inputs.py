"""From stored observations to what a network takes: float32, of about unit size."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.envs.actions import ActionSpec
from jaxrl.envs.observations import ObservationSpec, Sensor, split_mask
from jaxrl.envs.placement import Placement
from jaxrl.envs.spaces import MASK
from jaxrl.envs.types import Action, Tree, Views, own_view
from jaxrl.networks.moments import Moments

# Standardised observations are held within this many deviations.
LIMIT = 10.0


class Inputs:
    """Prepares observations `[B, ...]` in two stages, keeping their pytree.

    `normalize` standardises vectors, once for a rollout. `expand` turns what is stored compactly
    into floats, and is left until a network is about to read it. Of `Views`, both also take the
    agent's own alone.
    """

    def __init__(self, observations: ObservationSpec, normalize: bool) -> None:
        self._sensors = observations.sensors
        self._normalize = normalize

    def init(self) -> Tree:
        """`Moments` for each leaf that is standardised, and None for the others."""

        def start(sensor: Sensor) -> Moments | None:
            has_scale = sensor.choices or sensor.dtype == bool or (sensor.is_grid and sensor.bound)
            return Moments.start(sensor.shape) if self._normalize and not has_scale else None

        seen, mask = split_mask(own_view(self._sensors))
        moments = jax.tree.map(start, seen)
        if mask is not None:
            moments = {**moments, MASK: jax.tree.map(lambda _: None, mask)}
        if isinstance(self._sensors, Views):
            return Views(moments, jax.tree.map(start, self._sensors.world))
        return moments

    def update(self, moments: Tree, observation: Tree, valid: Array, placement: Placement) -> Tree:
        return jax.tree.map(
            lambda x, seen: seen and seen.update(x, valid, placement), observation, moments
        )

    def normalize(self, moments: Tree, observation: Tree) -> Tree:
        return jax.tree.map(
            lambda x, seen: jnp.clip(seen.standardize(x), -LIMIT, LIMIT) if seen else x,
            observation,
            moments if isinstance(observation, Views) else own_view(moments),
        )

    def expand(self, observation: Tree) -> tuple[Tree, Array | None]:
        """The network's input, and the action mask as `[B, choices]` if there is one."""
        seen, mask = split_mask(own_view(observation))
        features = jax.tree.map(_expand, seen, split_mask(own_view(self._sensors))[0])
        if isinstance(observation, Views):
            world = jax.tree.map(_expand, observation.world, self._sensors.world)
            features = Views(features, world)
        return features, None if mask is None else join(mask).astype(bool)


def _expand(x: Array, sensor: Sensor) -> Array:
    if sensor.choices:
        return one_hot(x.reshape(len(x), -1), sensor.choices)
    x = x.astype(jnp.float32)
    return x / sensor.bound if sensor.is_grid and sensor.bound else x


def one_hot(indices: Array, sizes: tuple[int, ...]) -> Array:
    """Indices `[B, branches]` as one vector `[B, sum(sizes)]`."""
    return join([jax.nn.one_hot(indices[:, branch], size) for branch, size in enumerate(sizes)])


def action_features(action: Action, actions: ActionSpec) -> Array:
    """An action `[B]` as a network's input: its dimensions, then its branches one-hot."""
    chosen = one_hot(action.discrete, actions.branches) if actions.branches else None
    return join([action.continuous, chosen])


def join(parts: Tree) -> Array:
    """Flatten each leaf `[B, ...]` and put them side by side."""
    return jnp.concatenate([part.reshape(len(part), -1) for part in jax.tree.leaves(parts)], 1)
