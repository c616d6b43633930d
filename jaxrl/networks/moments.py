"""Running mean and variance that stay accurate in float32 over any length of run."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.envs.placement import Placement

# float32 stops counting at 2**24, so the count is kept as two digits in a smaller base.
_BASE = 2**20


class Moments(NamedTuple):
    """Statistics with the shape of one sample. They start as mean 0 and variance 1."""

    mean: Array
    variance: Array
    seen: Array  # [2]: the count's high digit, low digit

    @classmethod
    def start(cls, shape: tuple[int, ...]) -> Self:
        return cls(jnp.zeros(shape), jnp.ones(shape), jnp.zeros(2, jnp.int32))

    @property
    def std(self) -> Array:
        # The floor keeps a constant feature finite, and its rounding errors small.
        return jnp.sqrt(self.variance + 1e-12) + 1e-6 * jnp.abs(self.mean)

    def standardize(self, x: Array) -> Array:
        return (x - self.mean) / self.std

    def restore(self, x: Array) -> Array:
        return x * self.std + self.mean

    def update(self, batch: Array, valid: Array, placement: Placement) -> "Moments":
        """Take in the `valid [B]` rows of `batch [B, ...]` (Chan, Golub and LeVeque, 1979)."""
        mean, variance, added = describe(batch, valid, placement)
        high, low = self.seen
        share = added / jnp.maximum(high * float(_BASE) + low + added, 1)
        shift = mean - self.mean
        carry, low = jnp.divmod(low + added.astype(jnp.int32), _BASE)
        return Moments(
            mean=self.mean + share * shift,
            variance=(1 - share) * (self.variance + share * shift**2) + share * variance,
            seen=jnp.stack([high + carry, low]),
        )


def describe(batch: Array, valid: Array, placement: Placement) -> tuple[Array, Array, Array]:
    """The mean, variance and number of the `valid [B]` rows of `batch [B, ...]`, on all shards."""
    where = valid.reshape(-1, *[1] * (batch.ndim - 1))
    batch = batch.astype(jnp.float32)
    total, count = placement.sum((batch.sum(0, where=where), valid.sum(dtype=jnp.float32)))
    rough = total / jnp.maximum(count, 1)
    # A second pass, about the rough mean, avoids cancellation and mends that mean's rounding.
    # Were both sums seen to share their differences, a CPU would write those out.
    offset, squared = batch - rough, (batch - jax.lax.optimization_barrier(rough)) ** 2
    sums = placement.sum((offset.sum(0, where=where), squared.sum(0, where=where)))
    error, square = (total / jnp.maximum(count, 1) for total in sums)
    return rough + error, jnp.maximum(square - error**2, 0), count
