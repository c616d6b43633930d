"""The members of a population: which values each has, and its settings."""

import itertools
import random
from typing import TYPE_CHECKING

from jaxrl.config.sweep import MAX_MEMBERS, Values, is_parameter, keep_code, with_values

if TYPE_CHECKING:
    from jaxrl.config.settings import Config


def member_values(config: "Config") -> list[Values]:
    """What each member starts with. Those of one grid point are neighbours, one for each seed."""
    grids = {key: spread.grid for key, spread in config.sweep.items() if spread.grid}
    draws = {key: _draw(config, key) for key in config.sweep if key not in grids}
    points = (dict(zip(grids, each, strict=True)) for each in itertools.product(*grids.values()))
    return [
        {key: point[key] if key in grids else draws[key][seed] for key in config.sweep}
        for point in points
        for seed in range(config.seeds)
    ]


def member_seeds(config: "Config") -> list[int]:
    return [config.seed + member % config.seeds for member in range(config.population)]


def member_config(config: "Config", values: Values) -> "Config":
    """The run's settings with one member's `values`, for the keys that `config` sweeps."""
    own = keep_code({key: values[key] for key in config.sweep if key in values}, config.sweep)
    return config.model_validate(with_values(config, own) | {"sweep": {}, "pbt": None})


def check_population(config: "Config") -> None:
    """Raise a `ValueError` for what no population can be."""
    if config.population > MAX_MEMBERS:
        raise ValueError(
            f"seeds x the sweep's grid = {config.population:,} members, "
            f"and a run holds at most {MAX_MEMBERS:,}"
        )
    if config.pbt and config.population == 1:
        raise ValueError("pbt needs several members, so set seeds or give the sweep a grid")
    for key, spread in config.sweep.items():
        if not spread.grid and config.seeds == 1:
            raise ValueError(f"sweep.{key} is a range, so set seeds to the number of draws")
        if config.pbt and is_parameter(key):
            raise ValueError(
                f"pbt compares the members' returns, and sweep.{key} gives them different tasks. "
                f"To train one run after another: jaxrl run -m {key}=A,B"
            )
        for value in spread.corners:
            member_config(config, {key: value})


def _draw(config: "Config", key: str) -> list[float | None]:
    """A value from each of `seeds` equal parts of the range, in random order."""
    chance, count = random.Random(f"{config.seed} {key}").random, config.seeds
    parts = sorted(range(count), key=lambda _: chance())
    return [config.sweep[key].at((part + chance()) / count, key) for part in parts]
