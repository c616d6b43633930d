"""Where a simulator's run spends its time, and what would help."""

import collections
import math
import time
from collections.abc import Iterator

import numpy as np

from jaxrl.config.settings import Config
from jaxrl.ppo.train import Record
from jaxrl.simulators.base import Exchange

# Agents start an episode together, so the first exchanges show how many can decide at once.
_FIRST_EXCHANGES = 10
WAIT_WORTH_NAMING = 0.05


class Meter:
    """Running totals. Only the collecting thread adds to those of exchanges."""

    def __init__(self, columns: int) -> None:
        self._columns, self._first_decisions = columns, 0
        self.totals: dict[str, float] = collections.defaultdict(float)
        self._logged: dict[str, float] = {}
        self._statistics: dict[str, tuple[float, int]] = {}
        self._idle_since: float | None = None

    def start_clock(self) -> None:
        self._clock = time.perf_counter()

    def note_exchange(self, exchange: Exchange, simulated: float) -> None:
        """The rest of the time since the last one went to the policy."""
        totals, began, self._clock = self.totals, self._clock, time.perf_counter()
        totals["simulator"] += simulated
        totals["policy"] += max(self._clock - began - simulated, 0)
        totals["exchanges"] += 1
        deciding = sum(np.count_nonzero(report.deciding) for report in exchange.reports.values())
        totals["decisions"] += deciding
        if totals["exchanges"] <= _FIRST_EXCHANGES:
            self._first_decisions = max(self._first_decisions, int(deciding))
        for name, value, summed_up_by in exchange.statistics:
            total, count = self._statistics.get(name, (0.0, 0))
            total = value if summed_up_by == "latest" else total + value
            self._statistics[name] = total, count + 1 if summed_up_by == "mean" else 1

    def note_rollout(self, filled: list[np.ndarray]) -> None:
        self.totals["filled"] += float(np.mean(filled) / max(np.max(filled), 1))
        self.totals["rollouts"] += 1
        self._idle_since = time.perf_counter()

    def note_wait(self, cause: str, since: float) -> None:
        """Charge `learn` or `host` with however long the simulators have stood still `since`."""
        if self._idle_since is not None:
            self.totals[cause] += time.perf_counter() - max(self._idle_since, since)

    def note_start(self) -> None:
        self._idle_since = None

    def record(self, restarts: int) -> Record:
        """Of the time since the last one."""
        totals, statistics, self._statistics = dict(self.totals), self._statistics, {}
        since = {name: total - self._logged.get(name, 0) for name, total in totals.items()}
        self._logged = totals
        tasks = {f"task/{name}": total / count for name, (total, count) in statistics.items()}
        own = self.describe(since) | {"restarts": restarts}
        return (
            {f"time_share/{name}": share for name, share in time_shares(own).items()}
            | {f"simulator/{name}": value for name, value in own.items()}
            | {name: value for name, value in tasks.items() if math.isfinite(value)}
        )

    def describe(self, totals: dict[str, float] | None = None) -> dict[str, float]:
        of = collections.defaultdict(float, self.totals if totals is None else totals)
        seconds = of["simulator"] + of["policy"] + of["learn"] + of["host"] or math.inf
        figures = {
            "busy": of["simulator"] / seconds,
            "policy": of["policy"] / seconds,
            "waiting": of["learn"] / seconds,
            "learning": of["update"] / seconds,
        }
        if of["exchanges"]:
            figures["deciding"] = of["decisions"] / of["exchanges"]
        return figures | ({"filled": of["filled"] / of["rollouts"]} if of["rollouts"] else {})

    def advise(self, config: Config, platform: str, workers: int) -> Iterator[str]:
        figures = self.describe()
        if figures["waiting"] >= WAIT_WORTH_NAMING:
            yield advise_on_waiting(figures, config, platform)
        if figures["busy"] >= max(figures["policy"], figures["waiting"]):
            more = "more agents in the scene, or more players," * (config.env.simulator == "unity")
            yield (
                f"The simulator takes {figures['busy']:.0%} of the time, and a GPU will not speed "
                f"that up. With cores to spare, {more or 'a higher env.num_envs'} will"
                + f" (they step in {workers} processes now)" * bool(workers > 1)
                + "."
            )
        elif figures["policy"] >= figures["waiting"]:
            yield (
                f"Calling the policy takes {figures['policy']:.0%} of the time. One call serves "
                "every clone, so raise env.num_envs."
            )
        yield from self.advise_on_stragglers(config)

    def advise_on_stragglers(self, config: Config) -> Iterator[str]:
        exchanges, decisions = self.totals["exchanges"], self.totals["decisions"]
        at_first = self._first_decisions
        if config.env.simulator == "unity" and decisions < 0.7 * at_first * exchanges:
            yield (
                f"The agents have fallen out of step: {decisions / exchanges:.1f} of "
                f"{self._columns} decide in an exchange with Unity, down from {at_first}, which "
                "multiplies the round trips. To realign them, end episodes and request decisions "
                "in Academy.Instance.AgentPreStep, and only when its step count is a multiple of "
                "the decision period. docs/unity.md has the code."
            )


def time_shares(figures: dict[str, float]) -> dict[str, float]:
    """As for a compiled run. Learning counts only while the simulators wait for it."""
    collect, learn = figures["busy"] + figures["policy"], figures["waiting"]
    return {"collect": collect, "learn": learn, "host": max(1 - collect - learn, 0)}


def advise_on_waiting(figures: dict[str, float], config: Config, platform: str) -> str:
    waited = f"The simulator waits for updates {figures['waiting']:.0%} of the time."
    if not config.env.overlap:
        return f"{waited} With env.overlap=true it would step meanwhile."
    ratio = figures["learning"] / (figures["busy"] + figures["policy"])
    epochs = max(config.for_group(name).ppo.epochs for name in config.agents or [""])
    remedies = ["a larger ppo.minibatch_size", "smaller networks"]
    if 1 <= epochs / ratio < epochs:
        remedies.insert(0, f"ppo.epochs={int(epochs / ratio)}")
    remedies += ["device=gpu"] * (platform == "cpu")
    return (
        f"{waited} An update takes {ratio:.2g} times as long as a rollout. To shorten it, try "
        f"{', '.join(remedies[:-1])} or {remedies[-1]}."
    )
