"""Metrics of a fixed size, which merge on the device however many updates they cover."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array


class Mean(NamedTuple):
    """A sum and how many things it covers. With a weight of 0 there is nothing to report."""

    total: Any
    weight: Any = 1.0

    @classmethod
    def of(cls, values: Array, where: Array) -> "Mean":
        return cls(jnp.sum(values, where=where), jnp.sum(where))


class Latest(Mean):
    """A value that replaces the one before, instead of being averaged with it."""


class Count(Mean):
    """A number of events, reported as their total."""


def by_group(values: Mapping[str, Mean], groups: Sequence[str]) -> dict[Any, Mean]:
    """Name values `[groups]` for `Metrics.pack`."""
    return {tuple(f"{name}/{group}" for group in groups): each for name, each in values.items()}


def count_nonfinite(tree: Any) -> Count:
    """How many arrays hold NaN or infinity. It has nothing to report while there are none."""
    floats = [x for x in jax.tree.leaves(tree) if jnp.issubdtype(x.dtype, jnp.floating)]
    # `x * 0` is NaN just where x is not finite. For `isfinite`, a CPU would write out a copy.
    count = sum(jnp.isnan(jnp.sum(x * 0)).astype(jnp.int32) for x in floats)
    return Count(count, count)


@struct.dataclass
class Metrics:
    """Named values packed in one array, so that merging and fetching are one operation each."""

    sums: Array  # [..., 2, names]: totals, then weights
    names: tuple[str, ...] = struct.field(pytree_node=False)
    kinds: tuple[type[Mean], ...] = struct.field(pytree_node=False)

    @classmethod
    def pack(cls, values: Mapping[Any, Mean]) -> "Metrics":
        """Under a tuple of names, a value holds arrays with an entry for each."""
        named = {key if isinstance(key, tuple) else (key,): each for key, each in values.items()}
        keys = sorted(named)
        rows = [
            jnp.concatenate([jnp.full(len(key), named[key][row], jnp.float32) for key in keys])
            for row in range(2)
        ]
        kinds = tuple(type(named[key]) for key in keys for _ in key)
        return cls(jnp.stack(rows), tuple(name for key in keys for name in key), kinds)

    def merge(self, later: "Metrics") -> "Metrics":
        """The metrics of both stretches of training. Works on the host as on the device."""
        xp = self.sums.__array_namespace__()
        sums = xp.where(self._are(Latest), later.sums, self.sums + later.sums)
        return Metrics(sums, self.names, self.kinds)

    def values(self) -> dict[str, Array]:
        """Every value by name, as NaN where there is nothing to report."""
        xp = self.sums.__array_namespace__()
        totals, weights = self.sums[..., 0, :], self.sums[..., 1, :]
        means = totals / xp.where(weights > 0, weights, xp.nan)
        values = xp.where(self._are(Count), totals, means)
        return {name: values[..., index] for index, name in enumerate(self.names)}

    def record(self) -> dict[str, float]:
        """On the host: the values that there is something to report for."""
        pairs = zip(self.values().items(), np.asarray(self.sums[1]), strict=True)
        return {name: float(value) for (name, value), weight in pairs if weight > 0}

    def _are(self, kind: type[Mean]) -> np.ndarray:
        return np.array([each is kind for each in self.kinds])
