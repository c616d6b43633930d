"""Copies of one environment, each starting a fresh episode whenever its last one ends."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.config.errors import JaxrlError, suggest
from jaxrl.config.settings import EnvConfig
from jaxrl.envs import quirks
from jaxrl.envs.actions import ActionSpec
from jaxrl.envs.cast import Cast, agents_of
from jaxrl.envs.contract import check_env, steps_plainly
from jaxrl.envs.curriculum import Lessons, sample_parameters
from jaxrl.envs.observations import ObservationSpec
from jaxrl.envs.types import Environment, Tree, episode_over

# Slow resets are made a few at a time, so that restarting every clone takes this many turns.
_MOST_TURNS = 32


class Clone(NamedTuple):
    """One clone between steps. Under `vmap`, every field gains a leading axis `[N]`."""

    observation: Tree
    env_state: Tree
    parameters: dict[str, Array]  # as drawn for this episode
    episode_start: Array
    playing: Tree = None  # [agents], if there are several: false once one has finished
    memory: Tree = None  # of whoever plays, and zeroed when an episode starts


class Outcome(NamedTuple):
    """What one step led to, before any reset. With several agents, rewards and flags are `[A]`."""

    observation: Tree
    rewards: dict[str, Array]
    terminated: Array
    truncated: Array
    stats: dict[str, Array]
    valid: Array  # false for an agent that had finished before


class Clones:
    """A gymnax environment as pure functions of one clone, to be `vmap`ped.

    Every step also prepares a fresh episode and then selects, so the cost of a step does not
    depend on how many episodes end. With `slow_reset`, only the clones that need one get one.
    """

    source: Any = None  # of simulators on the host, which take the place of `env`

    def __init__(self, env: Environment, config: EnvConfig, params: Any = None) -> None:
        check_env(env, params)
        self.env, self.has_own_step = env, not steps_plainly(env)
        self.params, self.drawn = _apply_constants(
            env.default_params if params is None else params, config
        )
        self.bootstraps = config.bootstrap_timeouts
        if self.bootstraps is None:
            self.bootstraps = quirks.bootstraps_timeouts(env)
        # A `step` of the environment's own may carry something from one episode to the next.
        varies = any(parameter.constant is None for parameter in config.params.values())
        self.restarts_itself = self.has_own_step and not varies and not agents_of(env)
        self.slow_reset = getattr(env, "slow_reset", False) and not self.restarts_itself
        example, _ = jax.eval_shape(lambda: env.reset(jax.random.key(0), self.params))
        seen, chosen = env.observation_space(self.params), env.action_space(self.params)
        self.actions, self.cast = ActionSpec(chosen), None
        if agents := agents_of(env):
            teams = getattr(env, "teams", None)
            self.cast = Cast(agents, teams, seen.spaces, chosen.spaces, example)
        self.observations: Any = self.cast or ObservationSpec(
            seen, example, quirks.has_binary_grids(env)
        )
        self.streams = list(jax.eval_shape(self._try_step).rewards)

    def _try_step(self) -> Outcome:
        key = jax.random.key(0)
        return self.advance(key, self.reset(key, {}), self.actions.neutral())[1]

    def params_for(self, parameters: dict[str, Array]) -> Any:
        """The environment's own params, with drawn values in each field's type."""
        values = {
            name: _like(getattr(self.params, name), value) for name, value in parameters.items()
        }
        return quirks.with_parameters(self.params, values) if values else self.params

    def reset(self, key: Array, parameters: dict[str, Array]) -> Clone:
        observation, env_state = self.env.reset(key, self.params_for(parameters))
        # A weakly typed leaf would come back strong, and compile the whole step a second time.
        env_state = jax.tree.map(lambda leaf: jnp.array(leaf, jnp.asarray(leaf).dtype), env_state)
        playing = self.cast and jnp.ones(len(self.cast.agents), bool)
        observation = self.observations.compact(observation)
        return Clone(observation, env_state, parameters, jnp.bool_(True), playing)

    def start(self, key: Array, lessons: dict[str, Lessons], current: Tree) -> Clone:
        """A fresh episode, with each parameter drawn in its `current` lesson."""
        reset_key, parameter_key = jax.random.split(key)
        drawn = sample_parameters(lessons, current, parameter_key, 1)
        return self.reset(reset_key, {name: each[0] for name, each in drawn.items()})

    def advance(self, key: Array, clone: Clone, action: Tree) -> tuple[Clone, Outcome]:
        """Step. Once the outcome ends the episode, the clone is no longer of use."""
        params = self.params_for(clone.parameters)
        if not self.has_own_step:
            final, env_state, reward, terminated, info = self.env.step_env(
                key, clone.env_state, action, params
            )
            observation, truncated = final, self.env.is_truncated(env_state, params)
        else:
            observation, env_state, reward, terminated, truncated, info = self.env.step(
                key, clone.env_state, action, params
            )
            final = info["final_observation"]
        terminated, truncated = _scalar(terminated, bool), _scalar(truncated, bool)
        if not self.bootstraps:
            terminated, truncated = terminated | truncated, jnp.bool_(False)
        rewards = {**info.get("rewards", {}), "extrinsic": reward}
        stats = jax.tree.map(_scalar, dict(info.get("stats", {})))
        if self.cast:
            valid, each = clone.playing, self.cast.numbers
            rewards = {name: jnp.where(valid, each(paid), 0) for name, paid in rewards.items()}
            terminated |= ~valid | each(info.get("finished", False), bool)
            truncated, playing = jnp.broadcast_to(truncated, valid.shape), ~terminated
        else:
            rewards, valid, playing = jax.tree.map(_scalar, rewards), jnp.bool_(True), None
        observation, final = map(self.observations.compact, (observation, final))
        env_state = jax.tree.map(lambda x, old: jnp.array(x, old.dtype), env_state, clone.env_state)
        ended = episode_over(terminated, truncated, axes=0)
        clone = Clone(observation, env_state, clone.parameters, ended, playing, clone.memory)
        return clone, Outcome(final, rewards, terminated, truncated, stats, valid)

    def step(self, key: Array, clone: Clone, action: Tree, fresh: Clone) -> tuple[Clone, Outcome]:
        """Step, and carry on as `fresh` if that ends the episode."""
        clone, outcome = self.advance(key, clone, action)
        blank = jax.tree.map(jnp.zeros_like, clone.memory)
        fresh = (clone if self.restarts_itself else fresh)._replace(memory=blank)
        ended = clone.episode_start
        return jax.tree.map(lambda new, old: jnp.where(ended, new, old), fresh, clone), outcome

    def restart_ended(self, keys: Array, clones: Clone, parameters: dict[str, Array]) -> Clone:
        """What `step` makes of clones `[N]` after `advance`, resetting only those that ended."""
        ended = clones.episode_start
        count, at_once = len(ended), -(-len(ended) // _MOST_TURNS)
        # Indices past the end fill up the last turn, and their episodes are dropped.
        queue = jnp.flatnonzero(ended, size=count + at_once, fill_value=count)

        def restart(turn: Array, clones: Clone) -> Clone:
            chosen = jax.lax.dynamic_slice_in_dim(queue, turn * at_once, at_once)
            fresh = jax.vmap(self.reset)(*jax.tree.map(lambda x: x[chosen], (keys, parameters)))
            fresh = fresh._replace(memory=jax.tree.map(lambda _: 0, clones.memory))
            return jax.tree.map(
                lambda old, new: old.at[chosen].set(new, mode="drop"), clones, fresh
            )

        return jax.lax.fori_loop(0, -(-ended.sum() // at_once), restart, clones)


def _scalar(value: Any, dtype: Any = jnp.float32) -> Array:
    return jnp.asarray(value, dtype).reshape(())


def _like(default: Any, value: Array) -> Array:
    dtype = jnp.asarray(default).dtype
    return value if jnp.issubdtype(dtype, jnp.floating) else jnp.round(value).astype(dtype)


def _apply_constants(params: Any, config: EnvConfig) -> tuple[Any, list[str]]:
    """Put the constants into `params`, for the spaces to see, and list the traced parameters."""
    if not config.params:
        return params, []
    fields = {field.name: field for field in dataclasses.fields(params)}
    constants, drawn = {}, []
    for name, parameter in config.params.items():
        if name not in fields:
            raise JaxrlError(f"env.params.{name} is not a parameter here. {suggest(name, fields)}")
        default = getattr(params, name)
        if np.ndim(default) or np.asarray(default).dtype.kind not in "biuf":
            raise JaxrlError(f"env.params.{name} cannot be set, since it is not a single number.")
        if fields[name].type in (float, "float"):  # though its default may be written as 1
            default = constants[name] = float(default)
        if parameter.constant is not None:
            kind = np.asarray(default).dtype
            value = parameter.constant if kind.kind == "f" else np.round(parameter.constant)
            constants[name] = np.asarray(value).astype(kind).item()
        if fields[name].metadata.get("pytree_node", True):
            drawn.append(name)
        elif parameter.constant is None:
            raise JaxrlError(f"env.params.{name} fixes a shape, so it must be a constant.")
    return quirks.with_parameters(params, constants), sorted(drawn)
