"""Minibatches as indices, shuffled without a sort."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.envs.placement import Placement

# Each round halves the share of neighbours that stay neighbours.
_ROUNDS = 8


def side_key(key: Array) -> Array:
    """A further key, apart from all that `key` is split into."""
    return jax.random.fold_in(key, 2**31 - 1)


def permutation(key: Array, size: int) -> Array:
    """`arange(size)` in random order: a rotation, then swap-or-not (Hoang et al. 2012)."""
    pivots, salts = jax.random.bits(key, (2, _ROUNDS + 1))
    pivots %= size

    def mirror(pivot: Array, x: Array) -> Array:
        return jnp.where(x <= pivot, pivot - x, pivot + size - x)

    x = mirror(pivots[-1], jnp.arange(size, dtype=jnp.uint32))
    for turn in range(_ROUNDS):
        partner = mirror(pivots[turn], x)
        # Both of a pair hash the same number, so either both move or neither does.
        coin = (jnp.maximum(x, partner) ^ salts[turn]) * jnp.uint32(0x9E3779B1)
        coin = (coin ^ (coin >> 15)) * jnp.uint32(0x85EBCA6B)
        x = jnp.where(coin >> 31, partner, x)
    # Fused into the reordering that follows, all this would run one number at a time on a CPU.
    return jax.lax.optimization_barrier(x.astype(jnp.int32))


def sequence_rows(sequences: Array, length: int, columns: int) -> Array:
    """The rows `[..., n * length]` of sequences `[..., n]`, in a flat `[T, columns]` buffer."""
    if length == 1:
        return sequences
    first = sequences // columns * length * columns + sequences % columns
    return (first[..., None] + jnp.arange(length) * columns).reshape(*sequences.shape[:-1], -1)


def minibatch_indices(
    key: Array, steps: int, clones: int, minibatch_size: int, placement: Placement
) -> Array:
    """One epoch over this shard's flattened `[T, N]` buffer, as `[minibatches, size]`.

    Clones form equal groups that each give equally many samples to every minibatch, so that the
    minibatches are the same on any number of shards. The remainder is left out.
    """
    groups = math.gcd(clones, minibatch_size)
    width, share = clones // groups, minibatch_size // groups
    minibatches = steps * clones // minibatch_size
    keys = placement.local_keys(key, groups)
    order = jax.vmap(lambda key: permutation(key, steps * width))(keys)[:, : minibatches * share]
    column = jnp.arange(len(keys))[:, None] * width + order % width
    flat = order // width * (clones // placement.shards) + column
    return flat.reshape(len(keys), minibatches, share).swapaxes(0, 1).reshape(minibatches, -1)
