"""Rollouts from a fleet, one at a time and in the background."""

from collections.abc import Callable
from concurrent.futures import Future

import numpy as np

from jaxrl.training.hosted.meter import Meter
from jaxrl.training.hosted.player import Player, Result
from jaxrl.training.hosted.sheets import Sheet, Steps
from jaxrl.training.hosted.stepper import Stepper

_NOTED_AT_MOST = 32  # exchanges, whose arrays are held until they are written


class Collector:
    """After `prepare`, `start` a rollout and later `take` it."""

    def __init__(
        self, stepper: Stepper, player: Player, rows: dict[str, Steps], seeds: np.random.Generator
    ) -> None:
        self._stepper, self._player, self._seeds, actor = stepper, player, seeds, player.actor
        self.lessons = player.lessons  # any thread may replace them
        sizes = actor.members * actor.clones, actor.agent.config.rollout_steps
        self._sheets = {name: Sheet(row, *sizes) for name, row in rows.items()}
        self.meter = Meter(len(rows) * sizes[0])
        self._rollout: Future | None = None
        self._has_sent = self._halted = self._was_lent = False

    def prepare(self, cuts_episodes: bool) -> None:
        """Start the simulators and compile the policy. A resumed run had episodes under way."""

        def prepare() -> None:
            self._reset(cuts_episodes)
            self._player.warm_up()

        self._stepper.finish(prepared := self._stepper.submit(prepare))
        prepared.result()

    def start(self) -> None:
        self.meter.note_start()
        self._rollout = self._stepper.submit(self._collect)

    def take(self, gives_up: Callable[[], object] = lambda: False) -> dict[str, Steps] | None:
        """Wait for the rollout, starting one unless it is under way."""
        if self._rollout is None:
            self.start()
        rollout: Future = self._rollout  # type: ignore[assignment]
        if not self._stepper.finish(rollout, gives_up):
            return None
        self._rollout = None
        return rollout.result()

    def halt(self) -> None:
        """Give up the rollout under way, once the simulators have answered."""
        self._halted = True

    def lend(self) -> Stepper:
        """For other work between two rollouts, which cuts off the episodes being played."""
        self._stepper.submit(lambda: setattr(self, "_was_lent", True))
        return self._stepper

    def _reset(self, cuts_episodes: bool) -> None:
        self._player.teach(self.lessons)
        results, self._was_lent = self._player.reset(int(self._seeds.integers(2**31))), False
        if cuts_episodes:
            self._note(results)

    def _collect(self) -> dict[str, Steps]:
        if self._was_lent:
            self._reset(cuts_episodes=True)
        self.meter.start_clock()
        if self._has_sent:  # by a thread that the simulator then hung
            self._exchange()
        while not self._halted and (room := min(sheet.write() for sheet in self._sheets.values())):
            for _ in range(min(room, _NOTED_AT_MOST)):
                if not self._halted:
                    self._exchange()
        self.meter.note_rollout([sheet.filled for sheet in self._sheets.values()])
        return {name: sheet.turn() for name, sheet in self._sheets.items()}

    def _exchange(self) -> None:
        player = self._player
        if not self._has_sent:
            if self.lessons != player.lessons:
                player.teach(self.lessons)
            self._has_sent = True
            for name, choice in player.decide().items():
                self._sheets[name].note_choice(choice, player.deciding[name])
        self._note(player.hear())
        self._has_sent = False
        self.meter.note_exchange(player.exchange, player.simulator_seconds)

    def _note(self, results: dict[str, Result]) -> None:
        for name, result in results.items():
            self._sheets[name].note_result(result, self._player.exchange.reports[name].arrived)
