"""The loop of a run in several processes, which must all take the same decisions."""

import dataclasses

from jaxrl.ppo.agent import State
from jaxrl.ppo.train import Record
from jaxrl.training.cluster import ALONE, Cluster
from jaxrl.training.devices import fetch
from jaxrl.training.loop import Block, Loop


@dataclasses.dataclass
class ClusterLoop(Loop):
    """After each block, all take the leader's clock and hear of any reason to stop.

    Whatever else a decision rests on comes from the devices, and so is the same already.
    """

    cluster: Cluster = ALONE

    def run(self, signals: list[int]) -> str:
        self._signals = signals
        self.cluster.exchange()  # the leader may have taken long to open its loggers
        return super().run(signals)

    def _wait(self, block: Block) -> None:
        super()._wait(block)
        # Later, this would queue behind the next block.
        self._fetched = fetch(block.metrics)
        progress = self.progress
        clock = progress.seconds, progress.host_seconds, self._block_limit
        due = super()._is_overdue(), super()._should_time_collection()
        own = clock, due, super()._interruption(self._signals), self._signals[:1]
        clocks, dues, reasons, signals = zip(*self.cluster.exchange(own), strict=True)
        progress.seconds, progress.host_seconds, self._block_limit = clocks[0]
        self._overdue, self._times_collection = dues[0]
        self._reason = next(filter(None, reasons), None)
        if not self._signals:
            self._signals.extend(max(signals))

    def _interruption(self, signals: list[int]) -> str | None:
        return self._reason

    def _is_overdue(self) -> bool:
        return self._overdue

    def _should_time_collection(self) -> bool:
        return self._times_collection

    def _read_metrics(self, block: Block, before: State) -> list[Record]:
        return super()._read_metrics(block._replace(metrics=self._fetched), before)

    def _measure(self, records: list[Record]) -> None:
        """Two machines may round an evaluation differently, and a stop rule may rest on it."""
        super()._measure(records)
        records[:] = self.cluster.exchange(records if self.cluster.leads else None)[0]

    def _announce_save(self) -> None:
        """Only the leader listens, and it cannot fetch the others' members by itself."""
        if self.config.log.replay:
            self.after_save(self.state._replace(learner=fetch(self.state.learner)), self._saved)
