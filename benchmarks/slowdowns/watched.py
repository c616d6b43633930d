"""exp=car with default checkpoints and replays while the monitor is polled, against neither."""

import argparse
import contextlib
import json
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness import ours
from benchmarks.harness.comparison import Enrol, command, cost, take_turns
from benchmarks.harness.processes import repeating
from benchmarks.harness.report import Report, draw_bars

BARE = ["checkpoint.every=1e11", "log.replay=false"]
POLL_SECONDS = 2  # as the page does
# Each run gets half of this. By its own clock, one checkpoint and one replay fall due within it.
SECONDS = 118


def measure(options: argparse.Namespace, report: Report) -> dict[str, Any]:
    settings = ["exp=car", *ours.lasting(SECONDS), *options.set]

    def train_watched(folder: Path, enrol: Enrol) -> None:
        folder.parent.mkdir()
        with polled_monitor(folder.parent, enrol):
            ours.train(*settings, folder=folder, watch=enrol)

    variants = {"bare": command(*settings, *BARE), "checkpoints and monitor": train_watched}
    rates = take_turns(variants, options.watched_repeats)
    lost = cost("exp=car", rates, report)
    report.target("Cost of checkpoints with the monitor open", lost, "under", 0.05, "{:+.1%}")
    [axes] = report.plot("exp=car with checkpoints, while the monitor is polled", 1, "_watched")
    draw_bars(axes, rates, "steps/s")
    return rates


@contextlib.contextmanager
def polled_monitor(folder: Path, enrol: Enrol) -> Iterator[None]:
    """`jaxrl monitor`, getting the requests that an open page makes."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(address: str) -> Any:
        with direct.open(address, timeout=30) as response:
            return json.load(response)

    def poll() -> None:
        for run in get(f"{url}runs")["runs"]:
            get(f"{url}runs/{run['id']}")

    with ours.start_monitor(folder, enrol) as url, repeating(POLL_SECONDS, poll):
        yield
