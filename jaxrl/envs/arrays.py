"""Small helpers for pytrees of arrays and their sizes."""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.envs.types import Tree

_ALIGNMENT = 64


def flatten(tree: Tree) -> Tree:
    """`[T, N, ...]` as `[T * N, ...]`."""
    return jax.tree.map(lambda x: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), tree)


def stack(trees: Sequence[Tree]) -> Tree:
    """On the host: like trees as one, with a new leading axis."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def aligned(x: np.ndarray) -> np.ndarray:
    """On the host: a copy that every CPU device can use where it lies, and need not copy again."""
    room = np.empty(x.nbytes + _ALIGNMENT, np.uint8)
    start = -room.ctypes.data % _ALIGNMENT
    copy = room[start : start + x.nbytes].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


def take(tree: Tree, rows: Array) -> Tree:
    def gather(x: Array) -> Array:
        return jnp.asarray(x).at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)

    return jax.tree.map(gather, tree)


def pick(tree: Tree, indices: list[int], axis: int) -> Tree:
    """Those entries along an axis, without a copy if they are neighbours."""
    first, end = indices[0], indices[-1] + 1
    chosen = slice(first, end) if indices == list(range(first, end)) else np.array(indices)
    return jax.tree.map(lambda x: x[(slice(None),) * axis + (chosen,)], tree)


def pad_rows(tree: Tree, count: int) -> Tree:
    """Leaves `[B, ...]` with `count` more rows of zeros."""
    if not count:
        return tree
    return jax.tree.map(lambda x: jnp.pad(x, [(0, count)] + [(0, 0)] * (x.ndim - 1)), tree)


def repeat_columns(tree: Tree, count: int) -> Tree:
    """Leaves `[N, ...]` as `[N, count, ...]`."""
    return jax.tree.map(lambda x: jnp.repeat(x[:, None], count, axis=1), tree)


def name_columns(tree: Tree, names: list[str]) -> dict[str, Tree]:
    """Leaves `[N, names, ...]` as a dict of trees `[N, ...]`."""
    return {name: jax.tree.map(lambda x, i=i: x[:, i], tree) for i, name in enumerate(names)}


def choose(condition: Array, if_true: Tree, if_false: Tree) -> Tree:
    """`where`, for a condition over the leading axes of every leaf."""

    def where(a: Array, b: Array) -> Array:
        return jnp.where(jnp.expand_dims(condition, range(condition.ndim, a.ndim)), a, b)

    return jax.tree.map(where, if_true, if_false)


def when(condition: Array, change: Callable[[Tree], Tree], tree: Tree) -> Tree:
    """`change(tree)` or else `tree`. Unlike `cond`, it can skip the work under `vmap` too."""
    return jax.lax.fori_loop(0, condition.astype(jnp.int32), lambda _, x: change(x), tree)


def zeros_like_result(function: Callable, *arguments: Tree) -> Tree:
    return jax.tree.map(jnp.zeros_like, jax.eval_shape(function, *arguments))


def count_bytes(tree: Tree) -> int:
    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree))


def divisors(number: int) -> list[int]:
    """In rising order."""
    small = [n for n in range(1, math.isqrt(number) + 1) if number % n == 0]
    return sorted({*small, *(number // n for n in small)})


def largest_divisor(number: int, most: int) -> int:
    """The largest divisor of `number` up to `most`, or 1."""
    return max((n for n in divisors(number) if n <= most), default=1)
