"""Large inputs for `benchmarks.growth`."""

from typing import Any

import numpy as np

from benchmarks.growth.rows import GRID


def write_demonstrations(path: str, steps: int) -> dict[str, Any]:
    chance = np.random.default_rng(0)
    seen = chance.integers(256, size=(steps, *GRID), dtype=np.uint8)
    np.savez(path, observation=seen, action=chance.integers(2, size=steps))
    return {}
