"""The half of PPO that acts: a rollout of every clone, as one compiled loop."""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.envs.arrays import count_bytes, flatten, largest_divisor
from jaxrl.envs.clones import Clone, Clones
from jaxrl.envs.placement import Placement
from jaxrl.envs.types import Trajectory, Tree, episode_over
from jaxrl.networks.distribution import Distribution

# Every step has a fresh episode at hand. They are made in bulk, up to this many bytes at a time.
_PREPARED_BYTES_ON_CPU, _PREPARED_BYTES = 2**19, 2**26


class Decision(NamedTuple):
    """What a policy makes of observations `[B, ...]`."""

    command: Tree  # the action as the environment takes it
    action: Tree
    policy: Tree  # the `Distribution` that the action was drawn from
    memory: Tree  # for the next step

    @property
    def log_prob(self) -> Tree:
        return jax.tree.map(
            Distribution.log_prob,
            self.policy,
            self.action,
            is_leaf=lambda x: type(x) is Distribution,
        )


class Chance(NamedTuple):
    """All the randomness of a rollout `[T, N]`, drawn beforehand in a few large calls."""

    action_noise: Tree
    step_key: Array
    reset_key: Array
    parameters: dict[str, Array]  # for the episode that follows, should this step end one


Draw = Callable[[Array, int], Tree]


def draw_chance(keys: Array, draw_noise: Draw, draw_parameters: Draw, steps: int) -> Chance:
    """`keys [N]` has one for each clone, so that a clone plays the same on any device."""

    def draw(key: Array) -> Chance:
        noise_key, step_key, reset_key, parameter_key = jax.random.split(key, 4)
        return Chance(
            draw_noise(noise_key, steps),
            jax.random.split(step_key, steps),
            jax.random.split(reset_key, steps),
            draw_parameters(parameter_key, steps),
        )

    return jax.vmap(draw, out_axes=1)(keys)


def collect(
    clones: Clones,
    decide: Callable[[Tree, Tree, Tree], Decision],
    start: Clone,
    chance: Chance,
    placement: Placement,
) -> tuple[Clone, Trajectory, dict[str, Array]]:
    """Play `T` steps from `start [N]`, by `decide(observation, memory, noise)`.

    Also returns the task's own statistics `[T, N]`.
    """

    def step(clone: Clone, drawn: tuple[Chance, Tree]) -> tuple[Clone, Tree]:
        chance, fresh = drawn
        command, action, policy, memory = decide(
            clone.observation, clone.memory, chance.action_noise
        )
        acting = chance.step_key, clone._replace(memory=memory), command
        if clones.slow_reset:
            moved, outcome = jax.vmap(clones.advance)(*acting)
            moved = clones.restart_ended(chance.reset_key, moved, chance.parameters)
        else:
            moved, outcome = jax.vmap(clones.step)(*acting, fresh)
        return moved, (clone.observation, clone.memory, policy, action, outcome)

    def play_stretch(clone: Clone, chance: Chance) -> tuple[Clone, Tree]:
        prepare = jax.vmap(jax.vmap(clones.reset))
        fresh = None if clones.slow_reset else prepare(chance.reset_key, chance.parameters)
        return jax.lax.scan(step, clone, (chance, fresh), unroll=placement.unroll)

    steps = len(chance.step_key)
    room = _PREPARED_BYTES_ON_CPU if placement.platform == "cpu" else _PREPARED_BYTES
    stretch = largest_divisor(steps, room // count_bytes(start))
    stretches = jax.tree.map(lambda x: x.reshape(steps // stretch, stretch, *x.shape[1:]), chance)
    end, played = jax.lax.scan(play_stretch, start, stretches)
    observation, memory, policy, action, outcome = flatten(played)
    # Whatever can wait is done here for all steps at once, which keeps the loop short.
    ended = episode_over(outcome.terminated, outcome.truncated, axes=2)
    log_prob = jax.vmap(attrgetter("log_prob"))(Decision(None, action, policy, None))
    trajectory = Trajectory(
        observation=observation,
        action=action,
        log_prob=log_prob,
        rewards=outcome.rewards,
        next_observation=outcome.observation,
        terminated=outcome.terminated,
        truncated=outcome.truncated,
        episode_start=jnp.concatenate([start.episode_start[None], ended[:-1]]),
        valid=jnp.ones_like(ended) if clones.cast is None else outcome.valid,
        memory=memory,
    )
    return end, trajectory, outcome.stats
