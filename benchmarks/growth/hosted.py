"""The same environment as a simulator."""

from typing import Any

import gymnasium
import numpy as np

from benchmarks.growth.rows import EPISODE, blank


class Sized(gymnasium.Env):
    def __init__(self, shape: list[int]) -> None:
        self._blank, self._time = blank(shape), 0
        self.observation_space = gymnasium.spaces.Box(0, 255, shape, self._blank.dtype.type)
        self.action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        self._time = 0
        return self._blank.copy(), {}

    def step(self, action: Any) -> tuple:
        self._time += 1
        seen = np.full_like(self._blank, self._time)
        return seen, float(action == self._time % 2), False, False, {}


gymnasium.register("Sized-v0", Sized, max_episode_steps=EPISODE)
