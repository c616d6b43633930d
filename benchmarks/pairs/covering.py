"""A few rows that hold every pair of levels between them."""

import itertools
import random
from collections.abc import Callable, Mapping, Sequence

Row = dict[str, str]
Levels = Mapping[str, Sequence[str]]
Pair = frozenset[tuple[str, str]]

_CANDIDATES = 30


def pairs_in(row: Row) -> set[Pair]:
    return set(map(frozenset, itertools.combinations(row.items(), 2)))


def all_pairs(levels: Levels) -> list[Row]:
    return [
        {first: one, second: other}
        for first, second in itertools.combinations(levels, 2)
        for one, other in itertools.product(levels[first], levels[second])
    ]


def cover(levels: Levels, allows: Callable[[Row], bool]) -> list[Row]:
    """Greedily, and always the same. `allows` judges part of a row, and must leave a way on."""
    chance, wanted, rows = random.Random(0).random, list(filter(allows, all_pairs(levels))), []
    missing = {frozenset(pair.items()) for pair in wanted}

    def gain(row: Row) -> float:
        return len(pairs_in(row) & missing) + chance()

    def complete(row: Row) -> Row:
        for name in sorted((each for each in levels if each not in row), key=lambda _: chance()):
            row = max(filter(allows, (row | {name: level} for level in levels[name])), key=gain)
        return {name: row[name] for name in levels}

    while left := [pair for pair in wanted if frozenset(pair.items()) in missing]:
        starts = (left[int(chance() * len(left))] for _ in range(_CANDIDATES))
        rows.append(max(map(complete, starts), key=gain))
        missing -= pairs_in(rows[-1])
    return rows
