"""JaxMARL's environments as gymnax environments with several agents."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from gymnax.environments.environment import Environment, EnvParams, EnvState

from jaxrl.envs.cast import WORLD
from jaxrl.envs.observed import observed_space
from jaxrl.envs.spaces import MASK, MultiDiscrete
from jaxrl.envs.types import Tree

# For games that end by their own rules, well before this.
_GENEROUS_LIMIT = 1000
_ADVERSARY_NAMES = ("adversary_", "leadadversary_", "enemy_", "eve_")


@struct.dataclass
class JaxMarlState(EnvState):
    inner: Tree
    timed_out: jax.Array


class JaxMarl(Environment[JaxMarlState, EnvParams]):
    """Wraps what `jaxmarl.make` returns. Episodes are as long as in its own `step`.

    `max_steps_in_episode` can only shorten them, since JaxMARL fixes its limit at construction.
    An agent with legal moves observes `{"observation": ..., "action_mask": ...}`. Overcooked's
    shaped reward is the stream `shaping`, and SMAX reports the allies' wins as the statistic `won`.
    """

    def __init__(self, env: Any) -> None:
        self.env = env
        self._families = {kind.__name__ for kind in type(env).__mro__}
        self._is_smax = bool(self._families & {"SMAX", "EnemySMAX"})
        # STORM numbers its agents.
        self._ids = {own if isinstance(own, str) else f"agent_{own}": own for own in env.agents}
        self.agents = tuple(self._ids)
        adversaries = tuple(name for name in self.agents if name.startswith(_ADVERSARY_NAMES))
        allies = tuple(name for name in self.agents if name not in adversaries)
        if adversaries and allies:
            self.teams = {"allies": allies, "adversaries": adversaries}
        self._time_limit = self._find_time_limit()

    def _find_time_limit(self) -> int | None:
        """The step at which JaxMARL stops play that could go on, where that is known."""
        if self._is_smax or "SimpleMPE" in self._families:
            return self.env.max_steps + 1  # they look at the clock before advancing it
        if self._families & {"Overcooked", "OvercookedV2", "JaxNav"}:
            return self.env.max_steps
        if hasattr(self.env, "num_inner_steps"):
            return self.env.num_inner_steps * self.env.num_outer_steps
        return None

    @property
    def default_params(self) -> EnvParams:
        stated = getattr(self.env, "max_steps", getattr(self.env, "episode_length", 0))
        return EnvParams(self._time_limit or (stated + 1 if stated else _GENEROUS_LIMIT))

    def reset_env(self, key: jax.Array, params: EnvParams) -> tuple[Tree, JaxMarlState]:
        observation, inner = self.env.reset(key)
        state = JaxMarlState(jnp.zeros((), jnp.int32), inner, timed_out=jnp.zeros((), bool))
        return self._convert_observation(observation, inner), state

    def step_env(
        self, key: jax.Array, state: JaxMarlState, action: Tree, params: EnvParams
    ) -> tuple[Tree, JaxMarlState, Tree, jax.Array, dict[str, Tree]]:
        actions: Tree = {own: action[name] for name, own in self._ids.items()}
        if isinstance(self.env.agents[0], int):
            actions = jnp.stack(list(actions.values()))
        observation, inner, reward, dones, extras = self.env.step_env(key, state.inner, actions)

        terminated, info = self._read_endings(inner, dones)
        if "shaped_reward" in extras:
            info["rewards"] = {"shaping": self._by_name(extras["shaped_reward"])}
        state = JaxMarlState(state.time + 1, inner, timed_out=dones["__all__"] & ~terminated)
        observation = self._convert_observation(observation, inner)
        return observation, state, self._by_name(reward), terminated, info

    def _read_endings(self, inner: Tree, dones: Tree) -> tuple[jax.Array, dict[str, Tree]]:
        """JaxMARL's `dones` include its time-outs. Find `terminated` and `info` without them."""
        if self._is_smax:
            alive = (inner.state if "EnemySMAX" in self._families else inner).unit_alive
            allies, enemies = alive[: self.env.num_allies].any(), alive[self.env.num_allies :].any()
            stats = {"won": (allies & ~enemies).astype(jnp.float32)}
            # A dead unit has not finished: it is still paid what its team earns.
            return ~(allies & enemies), {"stats": stats}
        if "JaxNav" in self._families:
            stopped = inner.goal_reached | inner.move_term | inner.term
            # A robot that does not evaporate stays, and shares in the rewards until all stop.
            finished = stopped if self.env.evaporating else stopped & stopped.all()
            return stopped.all(), {"finished": dict(zip(self.agents, finished, strict=True))}
        if self._time_limit is not None:
            return jnp.zeros((), bool), {}
        return jnp.asarray(dones["__all__"], bool), {"finished": self._by_name(dones, bool)}

    def is_truncated(self, state: JaxMarlState, params: EnvParams) -> jax.Array:
        return state.timed_out | (state.time >= params.max_steps_in_episode)

    def _by_name(self, values: Tree, dtype: Any = jnp.float32) -> dict[str, Tree]:
        """Each agent's entry in a dict, a tuple or an array."""
        convert = functools.partial(jnp.asarray, dtype=dtype)
        return {name: jax.tree.map(convert, values[own]) for name, own in self._ids.items()}

    def _convert_observation(self, given: Tree, inner: Tree) -> dict[str, Tree]:
        if "InTheGrid" in self._families:  # by sensor first, with the agents on different axes
            views = zip(given["observations"], given["inventory"].T, strict=True)
            given = [{"observation": grid, "inventory": inventory} for grid, inventory in views]
        observation = self._by_name(given)
        for name, mask in self._legal_moves(inner).items():
            observation[name] = {"observation": observation[name], MASK: mask}
        if isinstance(given, Mapping) and WORLD in given:
            observation[WORLD] = given[WORLD]
        return observation

    def _legal_moves(self, inner: Tree) -> dict[str, jax.Array]:
        try:
            masks = getattr(self.env, "get_legal_moves", self.env.get_avail_actions)(inner)
        except NotImplementedError:
            return {}
        # SMAX answers for continuous actions too, and JaxNav with a placeholder.
        return {
            name: jnp.asarray(masks[own], bool)
            for name, own in self._ids.items()
            if jnp.size(masks[own]) == getattr(self.env.action_space(own), "n", None)
        }

    @property
    def name(self) -> str:
        return type(self.env).__name__

    def action_space(self, params: EnvParams | None = None) -> spaces.Dict:
        declared = {name: self.env.action_space(own) for name, own in self._ids.items()}
        return spaces.Dict({name: _convert_space(space) for name, space in declared.items()})

    def observation_space(self, params: EnvParams | None = None) -> spaces.Dict:
        """Read from a traced reset, and unbounded.

        Several of JaxMARL's declared shapes are wrong, and bounds such as 255 on a grid of mostly
        0 and 1 would scale it away.
        """
        return observed_space(self, params)


def _convert_space(space: Any) -> Any:
    if hasattr(space, "n"):
        return spaces.Discrete(int(space.n))
    if hasattr(space, "num_categories"):
        return MultiDiscrete(np.asarray(space.num_categories).tolist())
    if hasattr(space, "low"):
        return spaces.Box(np.asarray(space.low), np.asarray(space.high), space.shape, space.dtype)
    if isinstance(space.spaces, Mapping):
        return spaces.Dict({name: _convert_space(part) for name, part in space.spaces.items()})
    return spaces.Tuple([_convert_space(part) for part in space.spaces])
