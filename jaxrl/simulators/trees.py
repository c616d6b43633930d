"""Arrays in plain dicts and tuples, without JAX."""

from collections.abc import Callable
from typing import Any

from jaxrl.simulators.base import Tree


def map_leaves(function: Callable[..., Any], first: Tree, *others: Tree) -> Tree:
    if isinstance(first, dict):
        return {k: map_leaves(function, first[k], *[tree[k] for tree in others]) for k in first}
    if isinstance(first, tuple):
        return tuple([map_leaves(function, *parts) for parts in zip(first, *others, strict=True)])
    return None if first is None else function(first, *others)


def with_rows(tree: Tree, rows: Any, values: Tree) -> Tree:
    """A copy in which these rows have other values."""

    def replace(old: Any, new: Any) -> Any:
        copy = old.copy()
        copy[rows] = new
        return copy

    return map_leaves(replace, tree, values)
