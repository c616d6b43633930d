"""Population-based training (Jaderberg et al. 2017), as pure functions over members `[M]`."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.envs.types import Trajectory
from jaxrl.ppo.agent import State


def choose_parents(key: Array, fitness: Array, fraction: Array | float) -> Array:
    """Whom each member copies: one of the strongest if it is among the weakest, or else itself.

    A `fitness` of minus infinity marks a member that has diverged, which always copies.
    """
    members, sound = jnp.arange(len(fitness)), fitness > -jnp.inf
    order = jnp.argsort(-fitness)
    count = jnp.maximum(jnp.floor(fraction * len(fitness) + 1e-3).astype(jnp.int32), 1)
    parents = order[jax.random.randint(key, members.shape, 0, jnp.minimum(count, sound.sum()))]
    is_weak = (jnp.argsort(order) >= len(fitness) - count) | ~sound
    return jnp.where(is_weak & (fitness[parents] > fitness), parents, members)


def perturb(key: Array, places: Array, reach: Array) -> Array:
    """Move settings `[M, K]`, as places from 0 to 1 in their ranges, by up to `reach [K]`."""
    return jnp.clip(places + reach * jax.random.uniform(key, places.shape, minval=-1), 0, 1)


def inherit(state: State, parents: Array) -> State:
    """Each member takes over its parent's state, and keeps its own key so that the two part.

    Lessons, running averages, memories, unfinished buffers and leagues go with the weights that
    they describe.
    """
    copied = jax.tree.map(lambda x: x[parents], state)
    return copied._replace(key=state.key)


def inherit_in_simulator(state: State, parents: Array) -> State:
    """As `inherit`, but a simulator cannot be copied, so each member's episodes stay its own.

    In a buffer that is part filled, the parent's episodes end as by a time-out.
    """
    copied, own = inherit(state, parents), state.play
    has_copied, seats = parents != jnp.arange(len(parents)), copied.play.seats

    def cut_off(buffer: Trajectory) -> Trajectory:
        truncated = jnp.asarray(buffer.truncated)  # [M, N, period, T, A]
        latest = (state.learner.updates[0] - 1) % truncated.shape[2]
        truncated = truncated.at[:, :, latest, -1].max(has_copied[:, None, None])
        return buffer._replace(truncated=truncated)

    if seats:
        under_way = {n: getattr(own.seats, n) for n in ("tally", "last_reward", "in_lesson")}
        buffers = {number: cut_off(buffer) for number, buffer in seats.buffers.items()}
        seats = seats._replace(buffers=buffers, **under_way)
    return copied._replace(play=copied.play._replace(tally=own.tally, seats=seats))
