"""Splitting a batch into slices whose activations stay in a CPU's cache."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.config.settings import Config
from jaxrl.envs.arrays import divisors, flatten, largest_divisor, take
from jaxrl.envs.observations import ObservationSpec
from jaxrl.envs.placement import Placement
from jaxrl.envs.types import Tree
from jaxrl.networks.trunks import is_convolved

# Measured on `benchmarks/`: below this, overheads grow; above it, the cache overflows.
_FLOATS_IN_A_SLICE = 2**18
_FEWEST_ROWS = 64
# A convolution's product has a row for each position, so a few images fill it.
_FEWEST_IMAGES = 16
# A gradient's matrix product over more rows than this can run at half speed.
_MOST_ROWS = 512
# A recurrent layer takes one row of each sequence at a time.
_MOST_SEQUENCES = 64
# Members whose slices are so small that this many fit the cache gain more from sharing kernels.
_FEWEST_TO_LEARN_AT_ONCE = 32
# Few steps end an episode, so a slice for them is a small part of the rollout.
_SLICES_OF_SUCCESSORS = 16


@dataclasses.dataclass(frozen=True)
class Slicing:
    """How much a learner works on at a time. An accelerator is fastest with all there is."""

    config: Config
    observations: ObservationSpec
    placement: Placement

    @property
    def cached_rows(self) -> int:
        """About how many samples the networks can work on within the cache."""
        actor, sensors = self.config.actor, jax.tree.leaves(self.observations.sensors)
        sensed = sum(math.prod(each.shape) for each in sensors)
        floats = sensed + sum(actor.hidden) + sum(self.config.critic.hidden)
        convolved = sum(math.prod(each.shape) for each in sensors if is_convolved(actor, each))
        fewest = _FEWEST_IMAGES if convolved > floats / 2 else _FEWEST_ROWS
        return max(_FLOATS_IN_A_SLICE // floats, fewest)

    @property
    def minibatch_sequences(self) -> int:
        return self.config.ppo.minibatch_size // self.config.sequence_length

    @property
    def rows(self) -> int:
        """The samples in one slice of a minibatch."""
        sequences = self.minibatch_sequences // self.placement.shards
        return self.rows_for(sequences, self.config.sequence_length)

    @property
    def members_take_turns(self) -> bool:
        """Whether members are quicker in turn: on a CPU, if a few would fill its cache."""
        fills_cache = self.rows * _FEWEST_TO_LEARN_AT_ONCE > self.cached_rows
        return self.placement.platform == "cpu" and fills_cache

    def rows_for(self, sequences: int, length: int) -> int:
        """The rows of a slice that divides so many whole sequences evenly."""
        rows = sequences * length
        if self.placement.platform != "cpu":
            return rows
        wanted = length * min(self.cached_rows, _MOST_ROWS if length == 1 else _MOST_SEQUENCES)
        sizes = [length * each for each in divisors(sequences)]
        # Slices far below the wanted size would be slower than no slices.
        usable = [size for size in sizes if size >= min(rows, wanted / 4)]
        return min(usable, key=lambda size: abs(math.log(size / wanted)))

    def together(self, count: int, fewest: int = 1) -> int:
        """How many of `count` such learners work at once: on a CPU, what its cache holds."""
        if self.placement.platform != "cpu":
            return count
        return largest_divisor(count, max(self.cached_rows // self.rows, fewest))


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
