"""Splitting a batch into slices whose activations stay in a CPU's cache."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.config.settings import Config
from jaxrl.envs.arrays import flatten, take
from jaxrl.envs.observations import ObservationSpec
from jaxrl.envs.types import Tree

# Measured on `benchmarks/`: below this, overheads grow; above it, the cache overflows.
_FLOATS_IN_A_SLICE = 2**18
_FEWEST_ROWS = 64
# A gradient's matrix product over more rows than this can run at half speed.
_MOST_ROWS = 512
# A recurrent layer takes one row of each sequence at a time.
_FEWEST_SEQUENCES = 64
# Few steps end an episode, so a slice for them is a small part of the rollout.
_SLICES_OF_SUCCESSORS = 16


def cached_rows(config: Config, observations: ObservationSpec) -> int:
    """About how many samples the networks can work on within the cache."""
    sensed = sum(math.prod(sensor.shape) for sensor in jax.tree.leaves(observations.sensors))
    floats = sensed + sum(config.actor.hidden) + sum(config.critic.hidden)
    return max(_FLOATS_IN_A_SLICE // floats, _FEWEST_ROWS)


def slice_size(sequences: int, length: int, wanted: int, platform: str) -> int:
    """Rows near `wanted` that divide whole sequences evenly. An accelerator is fastest with all."""
    rows = sequences * length
    if platform != "cpu":
        return rows
    wanted = min(wanted, _MOST_ROWS) if length == 1 else _FEWEST_SEQUENCES * length
    divisors = [d for d in range(1, math.isqrt(sequences) + 1) if sequences % d == 0]
    sizes = [length * each for d in divisors for each in (d, sequences // d)]
    # Slices far below the wanted size would be slower than no slices.
    usable = [size for size in sorted(sizes) if size >= min(rows, wanted / 4)]
    return min(usable, key=lambda size: abs(math.log(size / wanted)))


def map_slices(function: Callable[[Tree], Any], batch: Tree, size: int) -> Tree:
    """`function(batch)` for a function of independent rows, `size` rows at a time."""
    rows = len(jax.tree.leaves(batch)[0])
    if rows <= size:
        return function(batch)
    slices = -(-rows // size)

    def apply(index: Array) -> Tree:
        # The last slice moves back to stay whole, so it may repeat some rows.
        part = jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, index * size, size), batch)
        return function(part)

    def rejoin(x: Array) -> Array:
        whole = x[:-1].reshape((slices - 1) * size, *x.shape[2:])
        return jnp.concatenate([whole, x[-1, slices * size - rows :]])

    return jax.tree.map(rejoin, jax.lax.map(apply, jnp.arange(slices)))


def map_successors(
    function: Callable[[Tree], Array], inputs: Tree, successors: Tree, results: Array, most: int
) -> Array:
    """`function` of `successors [T, N, ...]`, given its `results` for `inputs [T, N, ...]`.

    Within an episode a successor is the next input. Only the others are worked out, in slices of
    at `most` so many rows.
    """
    following, known = jax.tree.map(lambda x: jnp.roll(x, -1, axis=0), (inputs, results))
    successors, following, known = flatten((successors, following, known))
    unequal = jax.tree.map(lambda a, b: (a != b).any(range(1, a.ndim)), successors, following)
    new = jax.tree.reduce(jnp.logical_or, unequal, jnp.zeros(len(known), bool))
    size = max(min(most, len(new) // _SLICES_OF_SUCCESSORS), 1)
    # Row 0 fills up the last slice.
    (rows,) = jnp.nonzero(new, size=len(new) + size, fill_value=0)

    def work_out(index: Array, known: Array) -> Array:
        chosen = jax.lax.dynamic_slice_in_dim(rows, index * size, size)
        return known.at[chosen].set(function(take(successors, chosen)))

    return jax.lax.fori_loop(0, -(-new.sum() // size), work_out, known).reshape(results.shape)


def vmap_in_groups(function: Callable, axes: list[int | None], size: int) -> Callable:
    """`vmap(function, axes)` for axes of 0 or None, `size` rows at a time."""

    def mapped(*arguments: Tree) -> Tree:
        def apply(group: dict[int, Tree]) -> Tree:
            return jax.vmap(function, axes)(*(group.get(i, x) for i, x in enumerate(arguments)))

        rows = {i: each for i, each in enumerate(arguments) if axes[i] is not None}
        # `lax.map` has a `batch_size`, which fails on empty arrays.
        return map_slices(apply, rows, size)

    return mapped
