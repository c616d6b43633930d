"""An environment that costs next to nothing, with observations of any shape."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import spaces
from gymnax.environments.environment import Environment, EnvParams, EnvState

from benchmarks.growth.rows import EPISODE, blank


@struct.dataclass
class Params(EnvParams):
    prize: float = 1.0
    max_steps_in_episode: int = EPISODE


class Sized(Environment):
    default_params = Params()

    def __init__(self, shape: list[int]) -> None:
        self._blank = blank(shape)

    def reset_env(self, key: jax.Array, params: Params) -> tuple:
        return self._observe(key), EnvState(jnp.int32(0))

    def step_env(self, key: jax.Array, state: Any, action: Any, params: Params) -> tuple:
        reward = params.prize * (action == state.time % 2)
        return self._observe(key), EnvState(state.time + 1), reward, jnp.bool_(False), {}

    def action_space(self, params: Params) -> Any:
        return spaces.Discrete(2)

    def observation_space(self, params: Params) -> Any:
        return spaces.Box(0, 255, self._blank.shape, self._blank.dtype)

    def _observe(self, key: jax.Array) -> jax.Array:
        return jnp.full_like(self._blank, jax.random.bits(key, dtype=jnp.uint8))
