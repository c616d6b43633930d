"""Returns and lengths of whole episodes, which cross the borders of rollouts."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.envs.accumulate import accumulate
from jaxrl.envs.types import Trajectory, Tree


class Tally(NamedTuple):
    """The return and length so far of each clone's episode."""

    total: Array
    length: Array

    @classmethod
    def zeros(cls, clones: int) -> Self:
        return cls(jnp.zeros(clones), jnp.zeros(clones, jnp.int32))


class Endings(NamedTuple):
    """The return and length so far at each step `[T, N]`, which are results where `counted`."""

    total: Array
    length: Array
    counted: Array
    lessons: Tree = None  # as in a `Trajectory`


def tally_episodes(
    tally: Tally, reward: Array, ended: Array, valid: Array | bool = True
) -> tuple[Tally, Tally]:
    """Add a rollout `[T, N]`. Also returns the tally at each step: a result where `ended`."""
    goes_on = ~jnp.roll(ended, 1, axis=0)
    steps = Tally(reward, jnp.full(reward.shape, valid, jnp.int32))
    so_far = jax.tree.map(lambda x, start: accumulate(x.at[0].add(start), goes_on), steps, tally)
    return jax.tree.map(lambda x: jnp.where(ended[-1], 0, x[-1]), so_far), so_far


def follow_episodes(tally: Tally, trajectory: Trajectory) -> tuple[Tally, Endings]:
    """Add a rollout to the tally of each column. An episode that was lost does not count."""
    ended, valid = trajectory.terminated | trajectory.truncated, trajectory.valid
    tally, so_far = tally_episodes(tally, trajectory.rewards["extrinsic"], ended, valid)
    return tally, Endings(*so_far, ended & valid, trajectory.lessons)


class Window(NamedTuple):
    """The latest returns of each clone.

    The first episodes to finish are the short ones, often failures. Taking equally many from
    every clone keeps them from standing in for the rest.
    """

    returns: Array  # [N, capacity], a ring
    entered: Array  # [N], episodes so far; -1 leaves out the one under way

    @classmethod
    def empty(cls, clones: int, capacity: int) -> Self:
        return cls(jnp.zeros((clones, capacity)), jnp.zeros(clones, jnp.int32))

    def add(self, returns: Array, ended: Array) -> "Window":
        """Enter the episodes of a rollout `[T, N]`."""
        clones, capacity = self.returns.shape
        order = self.entered + jnp.cumsum(ended, axis=0) - 1
        count = order[-1] + 1
        kept = ended & (order >= jnp.maximum(count - capacity, 0))
        slot = jnp.where(kept, order % capacity, capacity)
        ring = self.returns.at[jnp.arange(clones), slot].set(returns, mode="drop")
        # Only the position in the ring matters once it is full, so the count need not overflow.
        return Window(ring, jnp.where(count > capacity, capacity + count % capacity, count))

    def latest(self, quota: int | Array) -> tuple[Array, Array]:
        """The sum and number of the returns among each clone's last `quota` episodes."""
        capacity = self.returns.shape[1]
        age = (self.entered[:, None] - 1 - jnp.arange(capacity)) % capacity
        held = age < jnp.minimum(self.entered[:, None], quota)
        return jnp.sum(self.returns, where=held), jnp.sum(held, dtype=jnp.float32)
