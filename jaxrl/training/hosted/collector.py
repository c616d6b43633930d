"""Rollouts from a fleet, each on a thread of its own so that acting never waits for learning."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait

import numpy as np

from jaxrl.simulators.fleet import Abandoned, Fleet
from jaxrl.training.hosted.meter import Meter
from jaxrl.training.hosted.player import Player, Result
from jaxrl.training.hosted.sheets import Sheet, Steps

_PATROL_SECONDS = 0.1


class Collector:
    """`start` a rollout, and later `take` it."""

    def __init__(self, player: Player, rows: dict[str, Steps], seeds: np.random.Generator) -> None:
        self.player, self._seeds, actor = player, seeds, player.actor
        self.lessons = player.lessons  # any thread may replace them
        sizes = actor.members * actor.clones, actor.agent.config.rollout_steps
        self._sheets = {name: Sheet(row, *sizes) for name, row in rows.items()}
        self.meter = Meter(len(rows) * sizes[0])
        self._rollout: Future | None = None
        self._has_sent = self._halted = False

    def reset(self, cuts_episodes: bool) -> None:
        results = self.player.reset(int(self._seeds.integers(2**31)))
        if cuts_episodes:
            self._write(results)

    def start(self) -> None:
        self._rollout = Future()
        self.meter.note_start()
        self._work_on(self._rollout)

    def take(self, gives_up: Callable[[], object] = lambda: False) -> dict[str, Steps] | None:
        """Wait for the rollout, starting one unless it is under way."""
        if self._rollout is None:
            self.start()
        if (rollout := self._finish(gives_up)) is None:
            return None
        self._rollout = None
        return rollout.result()

    def halt(self) -> None:
        """Give up the rollout under way, once the simulators have answered."""
        self._halted = True

    @contextlib.contextmanager
    def lend(self) -> Iterator[Fleet]:
        """The fleet, between two rollouts. The episodes that it was playing are cut off."""
        self._finish(lambda: False)
        yield self.player.fleet
        if not self._halted:
            self.player.teach(self.lessons)
            self.reset(cuts_episodes=True)

    def close(self) -> None:
        self.halt()
        wait([self._rollout] if self._rollout else [], _PATROL_SECONDS * 10)
        self.player.fleet.close()

    def _finish(self, gives_up: Callable[[], object]) -> Future | None:
        while self._rollout and not wait([self._rollout], _PATROL_SECONDS).done:
            if gives_up():
                return None
            if self.player.fleet.abandon_if_stuck():
                self._work_on(self._rollout)
        return self._rollout

    def _work_on(self, rollout: Future) -> None:
        def work() -> None:
            try:
                rollout.set_result(self._collect())
            except Abandoned:
                pass
            except BaseException as error:
                rollout.set_exception(error)

        # A daemon, since it may be stuck in a simulator for ever.
        threading.Thread(target=work, name="jaxrl-collect", daemon=True).start()

    def _collect(self) -> dict[str, Steps]:
        player, sheets = self.player, self._sheets
        while not (self._halted or any(sheet.is_full for sheet in sheets.values())):
            began, simulated = time.perf_counter(), player.simulator_seconds
            if not self._has_sent:
                if self.lessons != player.lessons:
                    player.teach(self.lessons)
                deciding, self._has_sent = player.deciding, True
                for name, choice in player.decide().items():
                    sheets[name].write_choice(choice, deciding[name])
            self._write(player.hear())
            self._has_sent = False
            simulated = player.simulator_seconds - simulated
            self.meter.note_exchange(player.exchange, simulated, time.perf_counter() - began)
        self.meter.note_rollout([sheet.filled for sheet in sheets.values()])
        return {name: sheet.turn() for name, sheet in sheets.items()}

    def _write(self, results: dict[str, Result]) -> None:
        for name, result in results.items():
            self._sheets[name].write_result(result, self.player.exchange.reports[name].arrived)
