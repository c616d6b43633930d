"""One small task with any kind of observation and action.

Each agent is shown a 0 or a 1, and wins the prize for naming it. An action that is masked or out of
bounds earns NaN, which stops the run.
"""

from typing import Any

import numpy as np

STEPS, END_CHANCE, LEAVES_AT = 5, 0.2, 3
_IMAGE, _GRID = (20, 20, 1), (3, 3, 2)


class Rules:
    """For one agent, in the terms of NumPy or `jax.numpy` as `xp`, and of some `kinds` of space."""

    def __init__(self, xp: Any, kinds: Any, sees: str, does: str) -> None:
        self._xp, self._sees, self._does = xp, sees, does
        push = kinds.Box(-2.0, 2.0, (2,), np.float32)
        self.actions = {
            "discrete": kinds.Discrete(3),
            "branches": kinds.MultiDiscrete([3, 2]),
            "continuous": push,
            "hybrid": kinds.Dict({"pick": kinds.Discrete(3), "push": push}),
        }[does]
        self._mask: Any = {
            "discrete": np.arange(3) != 2,
            "branches": np.arange(5) != 2,
            "hybrid": {"pick": np.arange(3) != 2},
        }.get(does)
        vector = kinds.Box(-np.inf, np.inf, (3,), np.float32)
        parts = {"vector": vector, "grid": kinds.Box(0, 1, _GRID, bool), "word": kinds.Discrete(2)}
        self.observations = {
            "vector": vector,
            "image": kinds.Box(0, 255, _IMAGE, np.uint8),
            "parts": kinds.Dict(parts),
        }[sees]
        self._masks = sees == "parts" and self._mask is not None
        self.info = {"action_mask": self._mask} if self._masks else {}

    def observe(self, word: Any, time: Any) -> Any:
        """Without the mask, which is in `info`."""
        xp = self._xp
        if self._sees == "image":
            return xp.full(_IMAGE, 200 * word + 10 * time, np.uint8)
        vector = xp.asarray([100 + word, time, 1], np.float32)
        if self._sees == "vector":
            return vector
        return {"vector": vector, "grid": xp.full(_GRID, word, bool), "word": word}

    def answer(self, word: Any) -> Any:
        pair = self._xp.asarray([word, word])
        answers = {"discrete": word, "branches": pair, "continuous": pair - 0.5}
        return answers.get(self._does, {"pick": word, "push": pair - 0.5})

    def pay(self, word: Any, action: Any, prize: Any) -> Any:
        xp, right, is_legal = self._xp, [], True
        for part in action.values() if self._does == "hybrid" else [action]:
            part = xp.ravel(part)
            is_choice = part.dtype.kind != "f"
            right.append((part[0] > 0) == word)
            is_legal &= (part[0] != 2 if is_choice and self._masks else abs(part) <= 2).all()
        return xp.where(is_legal, prize * sum(right) - 0.5, np.nan)


def form_teams(guest: bool) -> dict[str, tuple[str, ...]]:
    return {"home": ("player_0", *["guest"] * guest), "away": ("player_1",)}
