"""A part of a fleet is one simulator. These two kinds live in the run's own process."""

import abc
import contextlib
import ctypes
import math
import queue
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from jaxrl.config.errors import JaxrlError, describe_error
from jaxrl.simulators.base import Exchange, Lesson, Simulator, Source, Tree

GRACE = 2.0
"""The seconds that a simulator gets to close."""
_LONGEST_GRACE = 60.0


class Abandoned(BaseException):
    """Ends a thread that was given up for stuck, if it wakes after all."""


class Order(NamedTuple):
    lesson: Lesson | None  # if it is new to the simulator
    seed: int | None  # for a reset
    actions: dict[str, Tree] | None  # for a step


class Failure(NamedTuple):
    cause: str  # follows "The simulator"
    curable: bool = True  # by a restart. If not, the cause is a whole message.


class Host:
    """Carries out orders, wherever the simulator lives."""

    def __init__(self, source: Source, clones: range) -> None:
        self._source, self._clones = source, clones
        self._simulator: Simulator | None = None

    def answer(self, order: Order) -> Exchange | Failure:
        lesson, seed, actions = order
        try:
            if self._simulator is None:
                self._simulator = self._source.open(self._clones)
            if lesson is not None:
                self._simulator.teach(lesson)
            if actions is None:
                return self._simulator.reset(seed or 0)
            return self._simulator.step(actions)
        except JaxrlError as error:
            return Failure(str(error), curable=False)
        except (Exception, SystemExit) as error:
            # A lost player's error goes on with the end of its log.
            rest = str(error).partition("\n")[1:] if type(error) is ConnectionError else ()
            return Failure(f"raised {describe_error(error)}{''.join(rest)}")

    def close(self) -> None:
        simulator, self._simulator = self._simulator, None
        if simulator is not None:
            with contextlib.suppress(Exception):  # A broken simulator need not close well.
                simulator.close()


class Part(abc.ABC):
    clones: range

    def grace(self, is_stepping: bool) -> float:
        """Clones close one after another, unless their part hangs in a step."""
        return GRACE if is_stepping else min(GRACE * len(self.clones), _LONGEST_GRACE)

    @abc.abstractmethod
    def post(self, order: Order, seconds: float) -> None:
        """Hand over an order, which may take this long."""

    @abc.abstractmethod
    def fetch(self) -> Exchange | Failure: ...

    @abc.abstractmethod
    def dismiss(self) -> None:
        """Begin to close, from any thread."""

    @abc.abstractmethod
    def wait(self) -> None:
        """Finish closing."""


class _InProcess(Part):
    def __init__(self, source: Source, clones: range) -> None:
        self.clones, self._host = clones, Host(source, clones)
        self._closing: threading.Thread | None = None


class Local(_InProcess):
    """Steps in the thread that fetches, which costs nothing but loses that thread to a hang."""

    def __init__(self, source: Source, clones: range) -> None:
        super().__init__(source, clones)
        self.abandoned = False
        self.seconds, self._deadline = 0.0, math.inf
        self._stepping, self._verdict = threading.Lock(), threading.Lock()

    def post(self, order: Order, seconds: float) -> None:
        self._order, self.seconds = order, seconds

    def fetch(self) -> Exchange | Failure:
        if self.abandoned:
            return timed_out(self.seconds)
        with self._stepping:
            self._thread = threading.get_ident()
            self._deadline = time.monotonic() + self.seconds
            try:
                return self._host.answer(self._order)
            finally:
                with self._verdict:
                    self._deadline = math.inf
                    if self.abandoned:
                        raise Abandoned

    def abandon_if_stuck(self) -> bool:
        if self.abandoned:
            return False
        with self._verdict:
            self.abandoned = time.monotonic() > self._deadline
            if self.abandoned:  # An endless loop in Python would go on competing for the GIL.
                interrupt = ctypes.pythonapi.PyThreadState_SetAsyncExc
                interrupt(ctypes.c_ulong(self._thread), ctypes.py_object(Abandoned))
            return self.abandoned

    def dismiss(self) -> None:
        if not self.abandoned:
            self._closing = in_background(self._close)

    def wait(self) -> None:
        if self._closing is not None:
            self._closing.join(self.grace(self._deadline < math.inf))

    def _close(self) -> None:
        with self._stepping:  # Native code may crash if it is closed in mid-step.
            self._host.close()


class Threaded(_InProcess):
    """For a simulator that waits on a process of its own, and keeps its own time-outs."""

    def __init__(self, source: Source, clones: range) -> None:
        super().__init__(source, clones)
        self._orders: queue.SimpleQueue[Order | None] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[Exchange | Failure] = queue.SimpleQueue()
        in_background(self._serve)

    def post(self, order: Order, seconds: float) -> None:
        self._orders.put(order)

    def fetch(self) -> Exchange | Failure:
        return self._answers.get()

    def dismiss(self) -> None:
        self._closing = in_background(self._host.close)  # which also ends its wait in a step
        self._orders.put(None)
        self._answers.put(Failure("was closed"))

    def wait(self) -> None:
        if self._closing is not None:
            self._closing.join()

    def _serve(self) -> None:
        while (order := self._orders.get()) is not None:
            self._answers.put(self._host.answer(order))
        self.wait()
        self._host.close()  # It may have been opening when it was dismissed.


def timed_out(seconds: float) -> Failure:
    return Failure(f"gave no answer in {seconds:g} s (see env.timeout)")


def in_background(work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, name="jaxrl-simulator", daemon=True)
    thread.start()
    return thread
