"""The one thread that steps a fleet, so that acting never waits for learning."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait

from jaxrl.simulators.fleet import Abandoned, Fleet

_PATROL_SECONDS, _CLOSING_SECONDS = 0.1, 1.0


class Stepper:
    """Does work in the order given. If a simulator hangs, a new thread calls that work again."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self._orders: queue.SimpleQueue = queue.SimpleQueue()
        self._start_thread(None)

    def submit(self, work: Callable[[], object]) -> Future:
        self._orders.put((work, future := Future[object]()))
        return future

    def finish(self, future: Future, gives_up: Callable[[], object] = lambda: False) -> bool:
        """Wait for work to end, and return whether it has."""
        while not wait([future], _PATROL_SECONDS).done:
            if gives_up():
                return False
            if self.fleet.abandon_if_stuck():
                self._start_thread(self._order)
        return True

    def close(self) -> None:
        self._orders.put(None)
        self._thread.join(_CLOSING_SECONDS)
        self.fleet.close()

    def _start_thread(self, order: tuple | None) -> None:
        # A daemon, since it may be stuck in a simulator for ever.
        self._thread = threading.Thread(
            target=self._work, args=[order], name="jaxrl-stepper", daemon=True
        )
        self._thread.start()

    def _work(self, order: tuple | None) -> None:
        while order := order or self._orders.get():
            (work, future), self._order, order = order, order, None
            try:
                future.set_result(work())
            except Abandoned:
                return
            except BaseException as error:
                future.set_exception(error)
