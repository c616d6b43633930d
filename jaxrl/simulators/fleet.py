"""All of a run's clones as one simulator, whose parts are restarted when they fail."""

import threading
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from jaxrl.config.errors import JaxrlError
from jaxrl.config.settings import EnvConfig
from jaxrl.simulators.base import Division, Exchange, Lesson, Report, Source, Tree
from jaxrl.simulators.parts import Abandoned, Failure, Local, Order, Part, Threaded
from jaxrl.simulators.sizing import choose_workers
from jaxrl.simulators.trees import map_leaves
from jaxrl.simulators.workers import Crew

__all__ = ["Abandoned", "Fleet", "SimulatorFailed"]

_STARTING_SECONDS = 120.0  # beyond `env.timeout`, for a start or a reset


class SimulatorFailed(JaxrlError):
    """The simulator has failed more often than `env.restarts` allows, or has been closed."""


class Fleet:
    """One thread at a time steps it. Any thread may call `abandon_if_stuck` and `close`."""

    def __init__(
        self,
        source: Source,
        config: EnvConfig,
        clones: int,
        lesson: Lesson,
        notify: Callable[[str], object],
    ) -> None:
        self._source, self._config, self._notify = source, config, notify
        self._clones, self._lesson, self._taught, self._seed = clones, lesson, False, 0
        self._crew: Crew | None = None
        self._parts: list[Part] = []
        self._closed, self._changing = False, threading.RLock()
        self.restarts = 0
        dictated = source.divide(clones)
        division = dictated or self._divide()
        self.exclusive, self._in_workers = division.exclusive, division.in_workers
        self._in_process = Threaded if dictated else Local
        try:
            for numbers in division.parts:
                self._parts.append(self._start(numbers))
        except BaseException:
            self.close()
            raise

    @property
    def workers(self) -> int:
        return len(self._parts) if self._in_workers else 0

    def teach(self, lesson: Lesson) -> None:
        """Between a `receive` and the next `send`."""
        self._lesson, self._taught = lesson, False

    def reset(self, seed: int) -> Exchange:
        self._seed, self._taught = seed, True
        for part in self._parts:
            self._order_reset(part, seed)
        return self.receive()

    def send(self, actions: dict[str, Tree]) -> None:
        lesson, self._taught = None if self._taught else self._lesson, True
        for part in self._parts:
            own = actions if len(self._parts) == 1 else _take_rows(actions, part.clones)
            part.post(Order(lesson, None, own), self._config.timeout)

    def receive(self) -> Exchange:
        self._check_open()
        answers: list[Any] = [part.fetch() for part in self._parts]
        self._check_open()
        failed = [index for index, answer in enumerate(answers) if isinstance(answer, Failure)]
        if not failed:
            return _join(answers)
        lost = np.zeros(self._clones, bool)
        while failed:
            for index in failed:
                lost[self._parts[index].clones] = True
                self._restart(index, answers[index])
            for index in failed:
                answers[index] = self._parts[index].fetch()
            failed = [index for index in failed if isinstance(answers[index], Failure)]
        return _join(answers)._replace(lost=lost)

    def abandon_if_stuck(self) -> bool:
        """If true, the stepping thread is lost, and another must call `receive` in its place."""
        part = self._parts[0]
        return isinstance(part, Local) and part.abandon_if_stuck()

    def close(self) -> None:
        with self._changing:
            if self._closed:
                return
            self._closed = True
            try:
                for part in self._parts:
                    part.dismiss()
                for part in self._parts:
                    part.wait()
            finally:
                if self._crew is not None:
                    self._crew.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _divide(self) -> Division:
        workers = self._config.workers
        if not self._source.divisible:
            workers = min(workers or 0, 1)
        elif workers is None:
            workers = choose_workers(self._source, self._clones, self._lesson, self._config.timeout)
        return Division.even(self._clones, workers)

    def _start(self, clones: range) -> Part:
        if not self._in_workers:
            return self._in_process(self._source, clones)
        self._crew = self._crew or Crew(self._source)
        return self._crew.hire(clones)

    def _order_reset(self, part: Part, seed: int) -> None:
        part.post(Order(self._lesson, seed, None), self._config.timeout + _STARTING_SECONDS)

    def _restart(self, index: int, failure: Failure) -> None:
        old, allowed = self._parts[index], self._config.restarts
        with self._changing:
            self._check_open()
            if not failure.curable:
                raise JaxrlError(failure.cause)
            event = f"The simulator of {_name(old.clones)} {failure.cause.rstrip('.')}."
            if self.restarts >= allowed:
                raise SimulatorFailed(f"{event}\nNo restart is left of env.restarts={allowed}.")
            self.restarts += 1
            self._notify(f"{event} Restarting it ({self.restarts} of {allowed}).")
            old.dismiss()
            old.wait()
            self._in_workers |= isinstance(old, Local) and old.abandoned
            self._parts[index] = self._start(old.clones)
        # The old seed would replay the first episodes, and perhaps the failure.
        seed = np.random.default_rng([self._seed, self.restarts]).integers(2**31)
        self._order_reset(self._parts[index], int(seed))

    def _check_open(self) -> None:
        if self._closed:
            raise SimulatorFailed("The simulator has been closed.")


def _name(clones: range) -> str:
    return f"clone {clones[0]}" if len(clones) == 1 else f"clones {clones[0]} to {clones[-1]}"


def _take_rows(tree: Tree, clones: range) -> Tree:
    return map_leaves(lambda x: x[clones.start : clones.stop], tree)


def _join(exchanges: list[Exchange]) -> Exchange:
    if len(exchanges) == 1:
        return exchanges[0]
    parts = [(exchange.reports, exchange.world) for exchange in exchanges]
    reports, world = map_leaves(lambda *arrays: np.concatenate(arrays), *parts)
    statistics = [statistic for exchange in exchanges for statistic in exchange.statistics]
    return Exchange({agent: Report(*news) for agent, news in reports.items()}, world, statistics)
