"""The host's loop for a simulator, which steps on while the device learns."""

import logging
import time
from functools import partial
from typing import Any

import numpy as np

from jaxrl.config.errors import JaxrlError
from jaxrl.ppo.agent import State
from jaxrl.ppo.train import Record
from jaxrl.simulators.fleet import Fleet
from jaxrl.training.finite import NotFinite
from jaxrl.training.hosted.collector import Collector
from jaxrl.training.hosted.evaluation import GaveUp
from jaxrl.training.hosted.meter import WAIT_WORTH_NAMING, advise_on_waiting, time_shares
from jaxrl.training.hosted.player import Player, lesson_of
from jaxrl.training.hosted.stepper import Stepper
from jaxrl.training.loop import Block, Loop
from jaxrl.training.population import evolves_now

log = logging.getLogger("jaxrl")

# Advice is given once while training, when there is this much to base it on.
ADVISE_AFTER_SECONDS = 30.0


class HostedLoop(Loop):
    program: Any
    evaluator: Any
    runs_ahead = False

    def __post_init__(self) -> None:
        super().__post_init__()
        config, actor, lessons = self.config, self.program.actor, self._lessons(self.state)
        self._cut_short: str | None = None
        self._advise_at = self.progress.seconds + ADVISE_AFTER_SECONDS
        clones, source = config.population * config.env.num_envs, self.agent.clones.source
        lesson = lesson_of(config.env.params, lessons)
        self._fleet = Fleet(source, config.env, clones, lesson, log.warning)
        self._stepper, player = Stepper(self._fleet), Player(self._fleet, actor)
        seeds = np.random.default_rng([config.seed, self.progress.updates])
        self._collector = Collector(self._stepper, player, self.program.rows, seeds)
        self._meter = self._collector.meter
        if self._fleet.exclusive:
            self.evaluator.borrow = self._collector.lend
        try:
            self._publish(self.state)
            self._collector.prepare(cuts_episodes=self.progress.updates > 0)
        except BaseException:
            self.close()
            raise

    def run(self, signals: list[int]) -> str:
        self._charged = time.perf_counter()
        self._gives_up = self.evaluator.gives_up = partial(self._interruption, signals)
        try:
            return super().run(signals)
        finally:
            self._collector.halt()
            self.evaluator.gives_up = lambda: False

    def prepare_account(self) -> None:
        """The meter has timed the simulator all along."""

    def account(self) -> dict[str, Any]:
        figures = self._meter.describe()
        advice = self._meter.advise(self.config, self._platform, self._fleet.workers)
        counts = {"workers": self._fleet.workers, "restarts": self._fleet.restarts}
        simulator = figures | counts | {"advice": list(advice)}
        return {"time_shares": time_shares(figures), "simulator": simulator}

    def close(self) -> None:
        self._collector.halt()
        self._stepper.close()

    @property
    def _platform(self) -> str:
        return self.program.devices[0].platform

    def _start(self, updates: int) -> Block:
        """The block is cut short if the run is interrupted, or something is not finite."""
        block, overlaps = Block(self.state, self.metrics, 0), self.config.env.overlap
        self._publish(block.state)
        while block.updates < updates and (rollout := self._take()):
            done = self.progress.updates + block.updates + 1
            # After a round of copying, the new weights must be the ones that collect.
            goes_on = done < self.config.total_updates and not evolves_now(self.config, done)
            self._charge("host")
            if overlaps and goes_on:
                if block.state.leagues:  # the next update may be another team's
                    self._publish(block.state, ahead=1)
                self._collector.start()
            began = time.perf_counter()
            state, metrics = self.program.learn(block.state, block.metrics, rollout)
            block = Block(state, metrics, block.updates + 1)
            self._publish(block.state)
            self._meter.totals["update"] += time.perf_counter() - began
            self._charge("learn" if goes_on or not overlaps else "host")
            if goes_on and not overlaps:
                self._collector.start()
            if not np.isfinite(np.asarray(block.metrics.sums)).all():
                break
        return block

    def _take(self) -> Any:
        if self.failure or self._cut_short:
            return None
        try:
            return self._collector.take(self._gives_up)
        except JaxrlError as error:
            self.failure = error
            return None

    def _publish(self, state: State, ahead: int = 0) -> None:
        self.program.actor.load(self.program.acting(state, ahead))
        self._collector.lessons = self._lessons(state)

    def _lessons(self, state: State) -> dict[str, int]:
        return {name: int(state.standing[name].lesson) for name in self.agent.curricula}

    def _charge(self, cause: str) -> None:
        self._meter.note_wait(cause, self._charged)
        self._charged = time.perf_counter()

    def _interruption(self, signals: list[int]) -> str | None:
        self._cut_short = self._cut_short or super()._interruption(signals)
        return self._cut_short

    def _should_time_collection(self) -> bool:
        return False

    def _measure(self, records: list[Record]) -> None:
        try:
            super()._measure(records)
        except GaveUp:
            pass  # the next block is empty, and ends the run
        except JaxrlError as error:
            self.failure = error
        self._charged = time.perf_counter()

    def _trace(self, before: State, updates: range, found: str) -> NotFinite:
        return NotFinite(found, self.step - self.config.buffer_size, self.step)

    def _timings(self) -> list[Record]:
        if self.progress.seconds > self._advise_at:
            self._advise_at, figures = np.inf, self._meter.describe()
            if self.config.env.overlap and figures["waiting"] >= WAIT_WORTH_NAMING:
                log.warning(advise_on_waiting(figures, self.config, self._platform))
            for advice in self._meter.advise_on_stragglers(self.config):
                log.warning(advice)
        record = self._meter.record(self._fleet.restarts)
        if self.config.population > 1:  # a simulator does not say whose its statistics are
            record = {name: each for name, each in record.items() if not name.startswith("task/")}
        return [record] * self.config.population
