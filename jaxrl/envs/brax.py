"""Brax's environments as gymnax environments."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import spaces
from gymnax.environments.environment import Environment, EnvParams, EnvState

from jaxrl.envs.observed import observed_space
from jaxrl.envs.types import Tree


@struct.dataclass
class BraxState(EnvState):
    inner: Tree


class Brax(Environment[BraxState, EnvParams]):
    """Wraps what `brax.envs.get_environment` returns, whose `done` is always a true ending.

    Brax's own wrappers would add time-outs to `done`, and start every episode from one state.
    """

    default_params = EnvParams(max_steps_in_episode=1000)

    def __init__(self, env: Any) -> None:
        self.env = env

    def reset_env(self, key: jax.Array, params: EnvParams) -> tuple[Tree, BraxState]:
        inner = self.env.reset(key)
        return inner.obs, BraxState(jnp.zeros((), jnp.int32), inner)

    def step_env(
        self, key: jax.Array, state: BraxState, action: jax.Array, params: EnvParams
    ) -> tuple[Tree, BraxState, jax.Array, jax.Array, dict[str, Tree]]:
        # Brax's `step` writes into the dicts of the state that it is given, so it gets a copy.
        inner = self.env.step(jax.tree.map(jnp.asarray, state.inner), action)
        terminated = jnp.asarray(inner.done, bool)
        return inner.obs, BraxState(state.time + 1, inner), inner.reward, terminated, {}

    @property
    def name(self) -> str:
        return type(self.env).__name__

    def action_space(self, params: EnvParams | None = None) -> spaces.Box:
        return spaces.Box(-1.0, 1.0, (self.env.action_size,))

    def observation_space(self, params: EnvParams | None = None) -> Any:
        return observed_space(self, params)
