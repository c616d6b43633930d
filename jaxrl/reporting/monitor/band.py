"""The band of a population: at each step, the members' typical return and its uncertainty."""

from typing import Any

from jaxrl.training.intervals import estimate

MAX_POINTS = 256
# Fewer than the summary's, since a band has hundreds of points.
RESAMPLES = 400

Point = tuple[float, float, float, float]  # step, interquartile mean, low, high


class Band:
    """Keeps every `stride`-th step, and the newest. The stride doubles when there are too many."""

    def __init__(self) -> None:
        self._points: list[Point] = []
        self._stride, self._steps_seen = 1, 0
        self._step: float | None = None
        self._returns: list[float] = []  # of the members, at the newest step

    def add(self, step: float, value: float) -> None:
        if step != self._step:
            self._close_step()
        self._step = step
        self._returns.append(value)

    def describe(self) -> dict[str, Any] | None:
        if self._step is None:
            return None
        x, y, low, high = map(list, zip(*self._points, self._newest(), strict=True))
        return {"x": x, "y": y, "low": low, "high": high, "members": len(self._returns)}

    def _close_step(self) -> None:
        if self._step is None:
            return
        if self._steps_seen % self._stride == 0:
            self._points.append(self._newest())
        if len(self._points) > MAX_POINTS:
            self._points, self._stride = self._points[::2], 2 * self._stride
        self._steps_seen += 1
        self._returns = []

    def _newest(self) -> Point:
        return self._step or 0, *estimate(self._returns, RESAMPLES)
