"""Reading an environment's spaces.

Spaces are recognised by their attributes, so that this module needs no gymnax.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.envs.types import Tree

MASK = "action_mask"
# Environments write "no bound" as infinity or as the largest float32.
UNBOUNDED = 1e30


class MultiDiscrete:
    """Several choices at once: branch `i` is an integer below `nvec[i]`."""

    def __init__(self, nvec: Sequence[int]) -> None:
        self.nvec = np.asarray(nvec, np.int32)
        self.shape = self.nvec.shape
        self.dtype = jnp.int32

    def sample(self, key: Array) -> Array:
        return jax.random.randint(key, self.shape, 0, self.nvec)

    def contains(self, x: Array) -> Array:
        return jnp.all((x >= 0) & (x < self.nvec))


def as_tree(space: Any) -> Tree:
    inner = getattr(space, "spaces", None)
    if inner is None:
        return space
    if isinstance(inner, Mapping):
        return {name: as_tree(part) for name, part in inner.items()}
    return tuple(map(as_tree, inner))


def choices_of(space: Any) -> tuple[int, ...]:
    """The size of each branch of a discrete space. Other spaces have none."""
    return tuple(map(int, np.ravel(getattr(space, "nvec", getattr(space, "n", ())))))


def shape_of(space: Any) -> tuple[int, ...]:
    return tuple(map(int, np.ravel(space.shape)))  # gymnax takes a bare number for a shape


def span_of(box: Any) -> tuple[np.ndarray, ...]:
    """A box's bounds, then the middle and half the width of what `±1` maps onto."""
    low, high = np.asarray(box.low, np.float32), np.asarray(box.high, np.float32)
    has_low, has_high = low > -UNBOUNDED, high < UNBOUNDED
    # With one bound, a new policy starts 1 inside it, where its actions are not all clipped.
    start = np.where(has_low, low, np.where(has_high, high - 2, -1))
    end = np.where(has_high, high, start + 2)
    return low, high, (start + end) / 2, (end - start) / 2


def named_parts(space: Any) -> dict[str, Any]:
    return {leaf_name(path): part for path, part in jax.tree.leaves_with_path(as_tree(space))}


def declared_shapes(space: Any) -> dict[str, tuple[int, ...]]:
    return {name: shape_of(part) for name, part in named_parts(space).items()}


def blank_value(space: Any) -> Tree:
    """Zeros on the host, in a space's shapes and JAX's types."""
    return jax.tree.map(
        lambda part: np.zeros(shape_of(part), jax.dtypes.canonicalize_dtype(part.dtype)),
        as_tree(space),
    )


def random_values(space: Any, rng: np.random.Generator, count: int) -> Tree:
    """`[count]` on the host, evenly among a space's choices and within its bounds or `±1`."""

    def draw(part: Any, blank: np.ndarray) -> np.ndarray:
        size = (count, *blank.shape)
        if choices_of(part):
            return rng.integers(np.reshape(choices_of(part), blank.shape), size=size)
        _, _, middle, half = span_of(part)
        values = middle + half * rng.uniform(-1, 1, size)
        return (values if blank.dtype.kind == "f" else values.round()).astype(blank.dtype)

    return jax.tree.map(draw, as_tree(space), blank_value(space))


def leaf_name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
