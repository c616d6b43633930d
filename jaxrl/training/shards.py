"""Arrays whose shards lie in several processes, and a digest that needs none of them moved."""

import hashlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np


def digest_own_shards(arrays: Mapping[str, jax.Array]) -> int:
    """This process's part of a sum that `digest_all_shards` finds from the whole arrays."""
    return sum(
        _digest(name, [part.start or 0 for part in shard.index], np.asarray(shard.data))
        for name, array in arrays.items()
        for shard in array.addressable_shards
        if shard.replica_id == 0
    )


def digest_all_shards(arrays: Mapping[str, np.ndarray], shapes: Mapping[str, Sequence[int]]) -> int:
    return sum(
        _digest(name, corner, shard)
        for name, shape in shapes.items()
        for corner, shard in _cut(arrays[name], shape)
    )


def _cut(array: np.ndarray, shape: Sequence[int]) -> Iterator[tuple[Any, np.ndarray]]:
    starts = (range(0, whole, part) for whole, part in zip(array.shape, shape, strict=True))
    for corner in itertools.product(*starts):
        yield corner, array[tuple(map(slice, corner, np.add(corner, shape)))]


def _digest(name: str, corner: Sequence[int], shard: np.ndarray) -> int:
    return int.from_bytes(
        hashlib.sha256(f"{name}{list(corner)}".encode() + shard.tobytes()).digest()
    )
