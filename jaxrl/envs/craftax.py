"""Craftax's environments as gymnax environments."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import spaces
from gymnax.environments.environment import Environment, EnvParams, EnvState

from jaxrl.envs.types import Tree

NAMES = [f"Craftax{game}-{view}-v1" for game in ("", "-Classic") for view in ("Symbolic", "Pixels")]


@struct.dataclass
class CraftaxState(EnvState):
    inner: Tree


class Craftax(Environment[CraftaxState, EnvParams]):
    """Wraps a Craftax environment made with `auto_reset=False`.

    The statistic `achievements` counts those that an episode unlocked.
    """

    slow_reset = True  # it generates a world

    def __init__(self, env: Any) -> None:
        self.env, self._params = env, _take_over_time_limit(env.default_params)

    @property
    def default_params(self) -> EnvParams:
        return self._params

    def reset_env(self, key: jax.Array, params: EnvParams) -> tuple[jax.Array, CraftaxState]:
        observation, inner = self.env.reset_env(key, params)
        return observation, CraftaxState(jnp.zeros((), jnp.int32), inner)

    def step_env(
        self, key: jax.Array, state: CraftaxState, action: jax.Array, params: EnvParams
    ) -> tuple[jax.Array, CraftaxState, jax.Array, jax.Array, dict[str, Tree]]:
        observation, inner, reward, done, _ = self.env.step_env(key, state.inner, action, params)
        info = {"stats": {"achievements": inner.achievements.sum()}}
        return observation, CraftaxState(state.time + 1, inner), reward, done, info

    @property
    def name(self) -> str:
        return type(self.env).__name__

    def action_space(self, params: EnvParams | None = None) -> spaces.Discrete:
        return spaces.Discrete(self.env.num_actions)

    def observation_space(self, params: EnvParams | None = None) -> spaces.Box:
        own = self.env.observation_space(params)
        return spaces.Box(own.low, own.high, own.shape, own.dtype)


def _take_over_time_limit(own: Any) -> EnvParams:
    """Craftax's params with the limit under gymnax's name, so that its `done` has no time-outs."""
    fields = [(f.name, f.type, getattr(own, f.name)) for f in dataclasses.fields(own)]
    kind = dataclasses.make_dataclass(
        "CraftaxParams",
        [field for field in fields if field[0] != "max_timesteps"],
        bases=(EnvParams,),
        namespace={"max_timesteps": math.inf},
        frozen=True,
    )
    return jax.tree_util.register_dataclass(kind)(max_steps_in_episode=own.max_timesteps)
