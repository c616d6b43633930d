"""Progress on the terminal: one live line, or plain lines where output is not a terminal."""

import contextlib
import datetime
import functools
import math
import statistics
import time
from collections.abc import Callable
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column

from jaxrl.config.settings import Config
from jaxrl.reporting.tables import describe_population

# Plain lines come no more often than this, so that a log file stays readable.
PLAIN_SECONDS = 2.0


class TerminalProgress:
    """A callback. The live line is redrawn by a thread of its own, so it never freezes.

    The settings are read at the first record.
    """

    def __init__(self, read_config: Callable[[], Config], console: Console) -> None:
        self._read_config, self._console = read_config, console
        self._members: list[dict[str, float]] = []
        self._printed = -math.inf
        self._bar = Progress(
            SpinnerColumn(),
            TimeElapsedColumn(),
            BarColumn(12),
            # On a narrow terminal the text wraps, where rich would cut off the time left.
            TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=False)),
            console=console,
            refresh_per_second=2,
            disable=not console.is_interactive,
        )
        self._task = self._bar.add_task("starting")

    @functools.cached_property
    def _config(self) -> Config:
        return self._read_config()

    @property
    def _total(self) -> int:
        return self._config.total_updates * self._config.buffer_size

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_interactive:
            self._bar.stop()

    def __call__(self, record: dict[str, float]) -> None:
        self._members.append(record)
        if len(self._members) < self._config.population:
            return
        records, self._members = self._members, []
        if self._console.is_interactive:
            line = self._describe(records)
            self._bar.update(
                self._task, total=self._total, completed=record["step"], description=line
            )
        elif time.monotonic() - self._printed >= PLAIN_SECONDS or record["step"] >= self._total:
            self._printed = time.monotonic()
            # Training outlives whoever reads its output. rich exits on a broken pipe.
            with contextlib.suppress(OSError, SystemExit):
                self._console.print(self._describe(records))

    def _describe(self, records: list[dict[str, float]]) -> str:
        step, speed = int(records[0]["step"]), records[0]["speed/steps_per_second"]
        parts, everyone = [f"step {step:,}"], len(records)
        spent, records = records[0]["time"], [r for r in records if "diverged" not in r]
        if returns := [
            r["episode/average_return"] for r in records if "episode/average_return" in r
        ]:
            best = f" (best {max(returns):.4g})" * (everyone > 1)
            parts.append(f"return {statistics.fmean(returns):.4g}{best}")
        if len(records) < everyone:
            parts.append(f"{everyone - len(records)} diverged")
        if ratings := [v for r in records for k, v in r.items() if k.startswith("self_play/elo/")]:
            parts.append(f"Elo {statistics.fmean(ratings):.0f}")
        curricula = {name: p.lessons for name, p in self._config.env.params.items() if p.lessons}
        for name, lessons in curricula.items():
            lesson = statistics.median_low(int(r[f"lesson/{name}"]) for r in records)
            # Several curricula often give their lessons the same names.
            parts.append(f"{name if len(curricula) > 1 else 'lesson'} {lessons[lesson].name}")
        limit = min(spent * self._total / step, self._config.stop.seconds or math.inf)
        left = datetime.timedelta(seconds=round(max(limit - spent, 0)))
        return "  ".join([*parts, f"{speed:,.0f} steps/s", f"{left} left"])


def describe_evaluation(scores: dict[str, Any]) -> str:
    others = [
        f"{name} {value:.4g}"
        for name, value in scores.items()
        if name.partition("/")[0] not in ("return_mean", "return_std", "episodes")
    ]
    groups = [
        f"{name.partition('/')[2]} {value:.4g}"
        for name, value in scores.items()
        if name.startswith("return_mean/")
    ]
    return (
        f"Evaluation: return {scores['return_mean']:.4g} ± {scores['return_std']:.3g} over "
        f"{scores['episodes']:,} episodes ({', '.join(others)})."
        + f"\nReturn of each group: {', '.join(groups)}."
        * (len(groups) > 1)
    )


def describe_summary(summary: dict[str, Any]) -> str:
    shares = summary["time_shares"]
    lines = [
        f"Trained {summary['steps']:,} steps in {summary['train_seconds']:.1f} s "
        f"({summary['steps_per_second']:,.0f} steps/s), after {summary['compile_seconds']:.1f} s "
        "of compiling.",
        f"Time: {shares['collect']:.0%} collecting, {shares['learn']:.0%} learning, "
        f"{shares['host']:.0%} on the host.",
    ]
    lines += summary.get("simulator", {}).get("advice", [])
    if (reason := summary["ended_by"]) == "request":
        lines.append("Stopped on request.")
    elif reason.startswith("agents."):
        lines.append("Every group has met its stop rule. To train on, resume with a higher one.")
    elif reason != "total_steps":
        lines.append(f"Ended by {reason}. To train on, resume with {reason}=null.")
    lines += [f"Lesson of {name}: {lesson}." for name, lesson in summary["lessons"].items()]
    if summary["eval"]:
        lines.append(describe_evaluation(summary["eval"]))
    if "members" in summary:
        lines += describe_population(summary)
    return "\n".join(lines)
