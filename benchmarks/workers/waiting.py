"""Gymnasium's CartPole as a simulator that waits 2 ms at every step, and times itself."""

import json
import os
import time
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.classic_control.cartpole import CartPoleEnv, CartPoleVectorEnv

SECONDS = 0.002


class Waits:
    """On closing, it writes to `notes` the share of its life that it spent in steps."""

    def __init__(self, notes: str, **options: Any) -> None:
        super().__init__(**options)
        self._notes, self._steps = Path(notes), 0
        self._busy = self._first = self._last = 0.0

    def step(self, action: Any) -> Any:
        began = time.perf_counter()
        self._first = self._first or began
        time.sleep(SECONDS)
        result = super().step(action)  # type: ignore[misc]
        self._last = time.perf_counter()
        self._steps, self._busy = self._steps + 1, self._busy + self._last - began
        return result

    def close(self, **_: Any) -> None:
        if self._steps:
            note = {"steps": self._steps, "busy": self._busy / (self._last - self._first)}
            (self._notes / f"{os.getpid()}-{id(self)}.json").write_text(json.dumps(note))


class Apart(Waits, CartPoleEnv):
    """Each clone waits by itself, so each gets a worker."""


class Together(Waits, CartPoleVectorEnv):
    """All clones share one wait, as the agents of a scene do."""


gymnasium.register("Apart-v0", Apart, max_episode_steps=500)
gymnasium.register("Together-v0", Apart, vector_entry_point=Together, max_episode_steps=500)
