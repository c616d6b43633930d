"""Gymnasium's CartPole as a simulator that waits 2 ms at every step, and times itself."""

import json
import os
import time
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

SECONDS = 0.002


class Waiting(CartPoleEnv):
    """On closing, it writes to `notes` the share of its life that it spent in steps."""

    def __init__(self, notes: str) -> None:
        super().__init__()
        self._notes, self._steps, self._busy = Path(notes), 0, 0.0

    def step(self, action: Any) -> Any:
        began = time.perf_counter()
        self._first = self._first if self._steps else began
        time.sleep(SECONDS)
        result = super().step(action)
        self._last = time.perf_counter()
        self._steps, self._busy = self._steps + 1, self._busy + self._last - began
        return result

    _first = _last = 0.0

    def close(self) -> None:
        if self._steps:
            note = {"steps": self._steps, "busy": self._busy / (self._last - self._first)}
            (self._notes / f"{os.getpid()}-{id(self)}.json").write_text(json.dumps(note))


gymnasium.register("Waiting-v0", Waiting, max_episode_steps=500)
