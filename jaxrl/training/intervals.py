"""A population's typical result and its uncertainty (Agarwal et al. 2021)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

CONFIDENCE = 0.95
# Resamples are drawn a few at a time, which bounds the memory.
_VALUES_AT_ONCE = 10**6


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """The mean along the last axis, without the lowest and highest quarter, rounded down."""
    count = values.shape[-1]
    return np.sort(values)[..., count // 4 : count - count // 4].mean(-1)


def estimate(values: Sequence[float], resamples: int = 2000) -> tuple[float, float, float]:
    """The interquartile mean, and the two ends of its percentile bootstrap interval."""
    given, chance = np.sort(values), np.random.default_rng(0)
    rounds = -(-resamples * len(given) // _VALUES_AT_ONCE)
    shape = -(-resamples // rounds), len(given)
    means = [interquartile_mean(chance.choice(given, shape)) for _ in range(rounds)]
    low, high = np.quantile(means, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(interquartile_mean(given)), float(low), float(high)


def describe_spread(returns: Sequence[float | None]) -> dict[str, Any] | None:
    """For the summary, of the members that have a return."""
    if not (known := [each for each in returns if each is not None]):
        return None
    middle, *interval = estimate(known)
    return {"interquartile_mean": middle, "interval": interval, "members": len(known)}
