"""Wrappers for any gymnax environment. Each costs the same whether or not an episode ends."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from gymnax.environments.environment import Environment

from jaxrl.envs import quirks
from jaxrl.envs.arrays import choose
from jaxrl.envs.cast import agents_of
from jaxrl.envs.contract import steps_plainly
from jaxrl.envs.sensors import push_frame, start_stack
from jaxrl.envs.spaces import MASK

# Observation, state, reward, terminated and info, as `step_env` returns them.
Transition = tuple[Any, Any, jax.Array, jax.Array, dict[str, Any]]


class Wrapper(Environment):
    """Behaves as `env` does. Subclasses override `step_env` and its kin, never `step`."""

    def __init__(self, env: Environment) -> None:
        # Of gymnax's environments only DeepSea has its own step, and only to keep counters.
        if not (steps_plainly(env) or type(env).__module__.startswith("gymnax.environments.")):
            raise ValueError(
                f"{type(self).__name__} calls step_env, so it would skip the step of "
                f"{type(env).__name__}. Put that wrapper outermost, or move its work to step_env."
            )
        self.env = env

    @functools.cached_property
    def bootstrap_timeouts(self) -> bool:
        return quirks.bootstraps_timeouts(self.env)

    @property
    def slow_reset(self) -> bool:
        return self.env.slow_reset

    @property
    def agents(self) -> Sequence[str]:
        """Like `teams` and `slow_reset`, it exists only if `env` has it."""
        return self.env.agents

    @property
    def teams(self) -> Any:
        return self.env.teams

    def inner_state(self, state: Any) -> Any:
        """The wrapped environment's part of `state`."""
        return state

    def reset_env(self, key: jax.Array, params: Any) -> tuple[Any, Any]:
        return self.env.reset_env(key, params)

    def step_env(self, key: jax.Array, state: Any, action: Any, params: Any) -> Transition:
        return self.env.step_env(key, state, action, params)

    def observe(self, key: jax.Array, state: Any, action: Any, params: Any) -> Any:
        return self.env.observe(key, state, action, params)

    def is_terminated(self, state: Any, params: Any) -> jax.Array:
        return self.env.is_terminated(self.inner_state(state), params)

    def is_truncated(self, state: Any, params: Any) -> jax.Array:
        return self.env.is_truncated(self.inner_state(state), params)

    def action_space(self, params: Any) -> spaces.Space:
        return self.env.action_space(params)

    def observation_space(self, params: Any) -> spaces.Space:
        return self.env.observation_space(params)

    @property
    def default_params(self) -> Any:
        return self.env.default_params

    @property
    def name(self) -> str:
        return self.env.name

    @property
    def num_actions(self) -> int:
        return self.env.num_actions

    @property
    def draw(self) -> Callable[[Any, Any], Any]:
        """`draw(state, params)`. A property, so that it exists only if `env` can draw."""
        draw = self.env.draw
        return lambda state, params: draw(self.inner_state(state), params)

    @property
    def demonstrate(self) -> Callable[[Any, Any], Any]:
        """`demonstrate(state, params)`, which likewise exists only if `env` has it."""
        demonstrate = self.env.demonstrate
        return lambda state, params: demonstrate(self.inner_state(state), params)


class DecisionPeriod(Wrapper):
    """Repeat each action for `period` steps, or until the episode ends.

    The reward and the streams in `info["rewards"]` are summed; all else comes from the last
    step that counted. The time limit stays in the wrapped environment's steps.
    """

    def __init__(self, env: Environment, period: int) -> None:
        super().__init__(env)
        self.period = _require_count("period", period, minimum=1)

    def step_env(self, key: jax.Array, state: Any, action: Any, params: Any) -> Transition:
        def repeat(so_far: Transition, key: jax.Array) -> tuple[Transition, None]:
            _, state, total, terminated, earlier = so_far
            ended = terminated | self.env.is_truncated(state, params)
            observation, state, reward, terminated, info = self.env.step_env(
                key, state, action, params
            )
            if "finished" in info:  # an agent that has finished stays so, and earns no more
                out = earlier["finished"]
                reward = _unless(out, reward)
                info = {**info, "finished": jax.tree.map(jnp.logical_or, out, info["finished"])}
                if "rewards" in info:
                    info["rewards"] = {name: _unless(out, x) for name, x in info["rewards"].items()}
            if "rewards" in info:
                streams = jax.tree.map(jnp.add, earlier["rewards"], info["rewards"])
                info = {**info, "rewards": streams}
            stepped = observation, state, jax.tree.map(jnp.add, total, reward), terminated, info
            return choose(ended, so_far, stepped), None

        keys = jax.random.split(key, self.period)
        first = self.env.step_env(keys[0], state, action, params)
        return jax.lax.scan(repeat, first, keys[1:])[0]


class Settle(Wrapper):
    """Let the physics run for `steps` steps under `idle_action` after each reset.

    The idle action defaults to zeros. Settling earns no reward and uses none of the time limit,
    and a settling step that would end the episode is dropped.
    """

    def __init__(self, env: Environment, steps: int, idle_action: Any = None) -> None:
        super().__init__(env)
        self.steps = _require_count("steps", steps, minimum=0)
        self.idle_action = idle_action

    def reset_env(self, key: jax.Array, params: Any) -> tuple[Any, Any]:
        action = self.idle_action
        if action is None:
            action = _zero_action(self.env.action_space(params))

        def idle(so_far: tuple[Any, Any], key: jax.Array) -> tuple[tuple[Any, Any], None]:
            observation, state, _, terminated, _ = self.env.step_env(key, so_far[1], action, params)
            return choose(terminated, so_far, (observation, state)), None

        keys = jax.random.split(key, self.steps + 1)
        fresh = self.env.reset_env(keys[0], params)
        (observation, state), _ = jax.lax.scan(idle, fresh, keys[1:])
        return observation, jax.tree.map_with_path(_rewind_clock, fresh[1], state)


@struct.dataclass
class StackedState:
    """The wrapped environment's state, and the observation with its stacked frames."""

    inner: Any
    observation: Any

    @property
    def time(self) -> jax.Array:
        return self.inner.time


class StackFrames(Wrapper):
    """Join the last `depth` observations along their last axis, oldest first.

    Zeros stand for the frames before an episode's start. The observation is a `Box` or a `Dict`
    of them; `only` names the entries of a `Dict` to stack, by default all but an action mask.
    With several agents, that holds for each one's observation.
    """

    def __init__(self, env: Environment, depth: int, only: Sequence[str] | None = None) -> None:
        super().__init__(env)
        self.depth = _require_count("depth", depth, minimum=1)
        space = env.observation_space(env.default_params)
        views = {name: space.spaces[name] for name in agents_of(env)} or {"": space}
        names = {
            agent: list(view.spaces) if isinstance(view, spaces.Dict) else []
            for agent, view in views.items()
        }
        known = list(dict.fromkeys(name for each in names.values() for name in each))
        if unknown := [name for name in only or () if name not in known]:
            raise ValueError(f"only={unknown} is not among the observation's entries, {known}")
        wanted = [name for name in known if name != MASK] if only is None else only
        self._only = {agent: wanted if each else None for agent, each in names.items()}
        self.observation_space(env.default_params)

    def inner_state(self, state: StackedState) -> Any:
        return state.inner

    def reset_env(self, key: jax.Array, params: Any) -> tuple[Any, StackedState]:
        frame, inner = self.env.reset_env(key, params)
        observation = self._map(lambda frame: start_stack(frame, self.depth), frame)
        return observation, StackedState(inner, observation)

    def step_env(self, key: jax.Array, state: StackedState, action: Any, params: Any) -> Transition:
        frame, inner, reward, terminated, info = self.env.step_env(key, state.inner, action, params)
        observation = self._map(lambda new, old: push_frame(old, new), frame, state.observation)
        return observation, StackedState(inner, observation), reward, terminated, info

    def observe(self, key: jax.Array, state: StackedState, action: Any, params: Any) -> Any:
        return state.observation

    def observation_space(self, params: Any) -> spaces.Space:
        return self._map(self._stack_space, self.env.observation_space(params))

    def _map(self, function: Callable[..., Any], *trees: Any) -> Any:
        """Apply a function to the parts of observations, or of their space, that are stacked."""

        def of_agent(agent: str, *views: Any) -> Any:
            only = self._only[agent]
            if only is None:
                return function(*views)
            return _map_entries(lambda _, *entries: function(*entries), only, *views)

        return (
            of_agent("", *trees) if "" in self._only else _map_entries(of_agent, self._only, *trees)
        )

    def _stack_space(self, space: spaces.Space) -> spaces.Box:
        if not isinstance(space, spaces.Box) or not space.shape:
            raise ValueError(f"StackFrames needs a Box with at least one axis, got {space}")
        # The bounds must admit the zeros at an episode's start.
        low, high = (
            jnp.tile(jnp.broadcast_to(bound, space.shape), self.depth)
            for bound in (jnp.minimum(space.low, 0), jnp.maximum(space.high, 0))
        )
        return spaces.Box(low, high, low.shape, space.dtype)


def _map_entries(function: Callable[..., Any], names: Any, first: Any, *others: Any) -> Any:
    if isinstance(first, spaces.Dict):
        return spaces.Dict(_map_entries(function, names, first.spaces))
    return {
        name: function(name, entry, *(other[name] for other in others)) if name in names else entry
        for name, entry in first.items()
    }


def _unless(finished: Any, reward: Any) -> Any:
    if not (isinstance(finished, dict) and isinstance(reward, dict)):
        return reward
    return {name: jnp.where(finished[name], 0, paid) for name, paid in reward.items()}


def _zero_action(space: spaces.Space) -> Any:
    if isinstance(space, spaces.Dict):
        return {name: _zero_action(part) for name, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_zero_action(part) for part in space.spaces)
    return jnp.zeros(space.shape, space.dtype)


def _rewind_clock(path: tuple[Any, ...], fresh: Any, settled: jax.Array) -> jax.Array:
    # By name, because other wrappers may have nested the state that holds the clock.
    if path[-1] == jax.tree_util.GetAttrKey("time"):
        return jnp.asarray(fresh, settled.dtype)
    return settled


def _require_count(name: str, value: int, minimum: int) -> int:
    if not isinstance(value, int | np.integer) or value < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, got {value!r}")
    return int(value)
