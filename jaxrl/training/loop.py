"""The host's loop around the compiled block."""

import dataclasses
import logging
import math
import time
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np

from jaxrl.config.errors import JaxrlError
from jaxrl.ppo.agent import State
from jaxrl.ppo.evaluate import Episodes
from jaxrl.ppo.metrics import Metrics
from jaxrl.ppo.train import Record
from jaxrl.training.checkpoints import Checkpoints
from jaxrl.training.finite import (
    NotFinite,
    find_in_record,
    find_in_state,
    finite_only,
    trace_to_source,
)
from jaxrl.training.population import (
    compile_round,
    describe_settings,
    evaluate_members,
    evolve,
    evolves_now,
    set_aside,
)
from jaxrl.training.program import Program
from jaxrl.training.progress import DIVERGED, Progress, Score
from jaxrl.training.relay import Relay
from jaxrl.training.run_folder import RunFolder
from jaxrl.training.scoring import summarize
from jaxrl.training.stopping import met_rule, note_results, still_learning
from jaxrl.training.weights import seats_of

log = logging.getLogger("jaxrl")

# A block is cut to about this long, so that a request to stop is soon heard.
BLOCK_SECONDS = 1.0
# Without `checkpoint.every`, this much training is the most that a crash can lose.
CHECKPOINT_SECONDS = 60.0
# Collection is timed once the run has gone on for long enough to be worth the pause.
TIME_COLLECTION_AFTER = 20.0


class Block(NamedTuple):
    """Some updates, which the device may still be working on."""

    state: State
    metrics: Metrics
    updates: int


@dataclasses.dataclass
class Loop:
    """Runs blocks, and does the host's work on each while the device runs the next."""

    program: Program
    state: State
    metrics: Metrics  # since the last record
    progress: Progress
    evaluator: Callable[..., Episodes]
    relays: list[Relay]
    folder: RunFolder | None = None
    checkpoints: Checkpoints | None = None
    after_save: Callable[[State, Progress], object] = lambda state, progress: None
    rollout_seconds: float | None = None
    failure: JaxrlError | None = None  # of a simulator, which ends the run once it is saved
    runs_ahead: ClassVar[bool] = True  # whether `_start` returns before its block has ended

    def __post_init__(self) -> None:
        self.agent, self.config = self.program.agent, self.program.config
        self._saved = dataclasses.replace(self.progress)
        self._block_limit = 1
        # With a rule on results, the next block waits for the verdict instead of being wasted.
        rules = [self.config.stop, *(group.stop for group in self.config.agents.values())]
        self._has_rules = any(
            each.model_dump(exclude_none=True).keys() - {"seconds"} for each in rules
        )
        self._has_rules |= any(group.total_steps for group in self.config.agents.values())
        self._learning = np.ones((self.config.population, len(self.agent.groups)), bool)
        compile_round(self.program, self.state, self.progress)

    @property
    def step(self) -> int:
        return self.progress.updates * self.config.buffer_size

    def run(self, signals: list[int]) -> str:
        """Train until something ends the run, save, and return what ended it."""
        # A run that was killed just after its last save must not train on.
        if reason := met_rule(self.agent, self.progress) or self._spent_budget():
            return reason
        self._stop_groups()
        self._clock = time.perf_counter()
        running: Block | None = self._dispatch()
        while running:
            before, block = self.state, running
            self._wait(block)
            if not block.updates:
                reason = self._interruption(signals)
                break
            spent = self._spent_budget()
            reason = spent or self._interruption(signals)
            evaluates = self._due(self.config.eval.every)
            evolves = evolves_now(self.config, self.progress.updates)
            logs = bool(spent) or evaluates or evolves or self._due(self.config.log.every)
            self.metrics = self.program.no_metrics if logs else block.metrics
            measures = evaluates or self._should_time_collection()
            pauses = reason or measures or evolves or (logs and self._has_rules)
            running = None if pauses or not self.runs_ahead else self._dispatch()

            records = self._read_metrics(block, before)
            if measures:
                self._measure(records)
            self.progress.scores = [Score.of(record) for record in records]
            if logs:
                self._log(records)
                self._stop_groups()
            reason = (met_rule(self.agent, self.progress) if logs else None) or reason
            if not reason:
                if self.runs_ahead:
                    running = running or self._dispatch()
                self._save_if_due()
                running = running or self._dispatch()
        self._save()
        return reason or "total_steps"

    def prepare_account(self) -> None:
        """Compile what `account` needs, which takes no device's time."""
        self.program.compile_collection()

    def account(self) -> dict[str, Any]:
        """Where the time has gone, for the summary."""
        rollout_seconds = self.rollout_seconds or self.program.time_collection(self.state)
        return {"time_shares": self.progress.time_shares(rollout_seconds)}

    def close(self) -> None:
        """End whatever the loop has started."""

    def _dispatch(self) -> Block:
        """Start a block that ends no later than the next thing that is due."""
        done, config = self.progress.updates, self.config
        every = (
            config.log.every,
            config.checkpoint.every,
            config.eval.every,
            config.pbt and config.pbt.every,
        )
        cadences = [config.updates_in(steps) for steps in every if steps]
        until_due = min(cadence - done % cadence for cadence in cadences)
        updates = min(until_due, config.total_updates - done, self._block_limit)
        self.progress.host_seconds += self._tick()
        return self._start(updates)

    def _start(self, updates: int) -> Block:
        return Block(*self.program.run(self.state, self.metrics, updates), updates)

    def _wait(self, block: Block) -> None:
        # Had the block ended while the host was busy, the device has been waiting for the host.
        was_waiting = block.metrics.sums.is_ready()  # type: ignore[attr-defined]
        jax.block_until_ready(block.metrics)
        seconds, progress = self._tick(), self.progress
        if was_waiting and progress.updates:
            on_device = progress.seconds - seconds - progress.host_seconds
            progress.host_seconds += max(seconds - block.updates * on_device / progress.updates, 0)
        self.state = block.state
        progress.updates += block.updates
        self._block_limit = max(int(BLOCK_SECONDS * block.updates / seconds), 1)

    def _read_metrics(self, block: Block, before: State) -> list[Record]:
        records = [metrics.record() for metrics in self.program.members(block.metrics)]
        if found := set_aside(self.progress, map(find_in_record, records), self.step):
            updates = range(self.progress.updates - block.updates, self.progress.updates)
            raise self._trace(before, updates, found)
        pairs = zip(records, self.progress.scores, strict=True)
        return [{DIVERGED: 1} if score.diverged else finite_only(record) for record, score in pairs]

    def _trace(self, before: State, updates: range, found: str) -> NotFinite:
        return trace_to_source(self.program, before, updates, found, self.progress)

    def _tick(self) -> float:
        before, self._clock = self._clock, time.perf_counter()
        self.progress.seconds += self._clock - before
        return self._clock - before

    def _due(self, every: int | None) -> bool:
        return every is not None and self.progress.updates % self.config.updates_in(every) == 0

    def _spent_budget(self) -> str | None:
        if self.progress.updates >= self.config.total_updates:
            return "total_steps"
        out_of_time = self.progress.seconds >= (self.config.stop.seconds or math.inf)
        return "stop.seconds" if out_of_time else None

    def _interruption(self, signals: list[int]) -> str | None:
        """What cuts a run short. It adds no record, so a resumed run has the usual ones."""
        reasons = {
            "signal": signals,
            "simulator": self.failure,
            "callback": any(relay.error for relay in self.relays),
            "request": self.folder and self.folder.take_stop_request(),
        }
        return next((reason for reason, holds in reasons.items() if holds), None)

    def _should_time_collection(self) -> bool:
        return self.rollout_seconds is None and self.progress.seconds > TIME_COLLECTION_AFTER

    def _measure(self, records: list[Record]) -> None:
        """Work that needs the device to itself, and does not count as training time."""
        self.progress.host_seconds += self._tick()
        if self._should_time_collection():
            self.rollout_seconds = self.program.time_collection(self.state)
        if self._due(self.config.eval.every):
            learners, progress = self.program.members(self.state.learner), self.progress
            played = evaluate_members(
                self.evaluator, self.program, learners, progress, progress.updates
            )
            for member, episodes in played.items():
                records[member] |= {f"eval/{k}": value for k, value in summarize(episodes).items()}
        self._clock = time.perf_counter()

    def _log(self, records: list[Record]) -> None:
        progress = self.progress
        steps = (
            (progress.updates - progress.logged_updates) * self.config.buffer_size * len(records)
        )
        common = {"speed/steps_per_second": steps / (progress.seconds - progress.logged_seconds)}
        head = {"step": self.step, "time": progress.seconds}
        counts = (int(record.get("episode/count", 0)) for record in records)
        progress.episodes = [sum(pair) for pair in zip(progress.episodes, counts, strict=True)]
        note_results(self.agent, progress, records)
        parts = zip(records, self._evolve_if_due(), self._timings(), strict=True)
        lines = [
            head | ({"member": member} if len(records) > 1 else {}) | record | own | common | timing
            for member, (record, own, timing) in enumerate(parts)
        ]
        progress.logged_updates, progress.logged_seconds = progress.updates, progress.seconds
        if self.folder:
            progress.metrics_bytes = self.folder.append_records(lines)
        for relay in self.relays:
            relay.send(lines)

    def _evolve_if_due(self) -> list[Record]:
        """Returns what each member's record says of its settings."""
        copies: dict[int, int] = {}
        if evolves_now(self.config, self.progress.updates):
            self._check_state()
            self.state, copies = evolve(self.program, self.state, self.progress)
        return describe_settings(self.progress, copies)

    def _timings(self) -> list[Record]:
        """What the host adds to each member's record."""
        shares = self.progress.time_shares(self.rollout_seconds) if self.rollout_seconds else {}
        return [
            {f"time_share/{name}": share for name, share in shares.items()}
        ] * self.config.population

    def _stop_groups(self) -> None:
        """A group that has met its own stop rule learns no more, and plays on."""
        if not (self.agent.groups and self._has_rules):
            return
        before, self._learning = self._learning, still_learning(self.agent, self.progress)
        for name in np.array(list(self.agent.groups))[before.any(0) & ~self._learning.any(0)]:
            log.info(
                f"{name} has met its stop rule or its total_steps, and plays on without learning."
            )
        learning = self.program.put_whole(self.program.from_rows(self._learning))
        self.state = self.state._replace(hyper=self.state.hyper._replace(learning=learning))

    def _save_if_due(self) -> None:
        every = self.config.checkpoint.every
        overdue = self._is_overdue()
        if self._due(every) or self._due(self.config.eval.every) or (overdue and every is None):
            self._save()
        elif self.checkpoints:
            self.checkpoints.wait(only_if_done=True)

    def _is_overdue(self) -> bool:
        return self.progress.seconds - self._saved.seconds >= CHECKPOINT_SECONDS

    def _check_state(self) -> None:
        if found := set_aside(self.progress, find_in_state(self.program, self.state), self.step):
            raise NotFinite(found, self._saved.updates * self.config.buffer_size, self.step)

    def _save(self) -> None:
        self._check_state()
        is_new = self.progress.updates > self._saved.updates
        self._saved = dataclasses.replace(self.progress)
        if self.checkpoints and is_new:
            layout = {"devices": len(self.program.devices), "seats": seats_of(self.agent)}
            self.checkpoints.save(
                self.step,
                {"state": self.state, "metrics": self.metrics},
                dataclasses.asdict(self._saved) | layout,
                self.config.checkpoint.keep,
            )
            self._announce_save()

    def _announce_save(self) -> None:
        self.after_save(self.state, self._saved)
