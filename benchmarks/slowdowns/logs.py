"""The cost of logging: late in a run, against no logging, and with a slow callback."""

import argparse
import contextlib
import statistics
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from matplotlib.axes import Axes

from benchmarks.harness import ours
from benchmarks.harness.comparison import RUNS, Enrol, command, cost, take_turns
from benchmarks.harness.processes import call, scratch
from benchmarks.harness.report import Report, column, draw_bars, spread
from benchmarks.harness.workloads import WORKLOADS
from jaxrl.training import run_files

# Its updates are the shortest, so the host's work weighs the most.
SMALL = WORKLOADS["small"].settings
EVERY_UPDATE = "log.every=1"
LOGGING = {"no logging": ["log.every=1e11", "log.tensorboard=false"], "default logging": []}
DELAYS = {"instant callback": 0.0, "100 ms callback": 0.1}


def measure(options: argparse.Namespace, report: Report) -> dict[str, Any]:
    speed, memory, logging, callbacks = report.plot("The cost of logging", 4, "_logs")
    results = {"long_run": log_many_records(options, report, speed, memory)}

    short = [*SMALL, *ours.lasting(RUNS * options.seconds), *options.set]
    variants = {name: command(*short, *settings) for name, settings in LOGGING.items()}
    results["logging"] = rates = take_turns(variants, options.repeats)
    lost = cost("Logging", rates, report)
    report.target("Cost of default logging", lost, "under", 0.02, "{:+.1%}")
    draw_bars(logging, rates, "steps/s")

    results["callback"] = swamp_a_callback([*short, EVERY_UPDATE], options, report, callbacks)
    return results


def log_many_records(
    options: argparse.Namespace, report: Report, speed_axes: Axes, memory_axes: Axes
) -> dict[str, Any]:
    """Follow speed and memory through a run that logs every update."""
    settings = [*SMALL, EVERY_UPDATE, "eval.episodes=0", *options.set]
    total_steps = max(options.records, 10) * ours.resolve(*settings).buffer_size
    resident: dict[int, int] = {}  # by the size of metrics.jsonl, which tells how far the run is
    with scratch() as folder:
        log = folder / run_files.METRICS

        def sample(pid: int) -> None:
            with contextlib.suppress(psutil.NoSuchProcess):
                size = log.stat().st_size if log.exists() else 0
                resident[size] = psutil.Process(pid).memory_info().rss

        run = ours.train(*settings, f"total_steps={total_steps}", folder=folder, watch=sample)
        full = log.stat().st_size

    count, tenths = len(run.records), np.arange(11) / 10
    ends = [{"step": 0.0, "time": 0.0}] + [run.records[round(count * x) - 1] for x in tenths[1:]]
    rates = np.diff(column(ends, "step")) / np.diff(column(ends, "time"))
    shares, megabytes = np.array([(k / full, v / 1e6) for k, v in resident.items() if k < full]).T
    early, late = np.interp([0.1, 1], shares, megabytes)
    report.table(
        [
            {
                "Records": f"{count:,}",
                "Steps per second, by tenth": spread(list(rates)),
                "First tenth": f"{rates[0]:,.0f}, {early:.0f} MB",
                "Last tenth": f"{rates[-1]:,.0f}, {late:.0f} MB",
            }
        ]
    )
    for what, change, goal in [
        ("Speed", rates[-1] / rates[0], 0.03),
        ("Memory", late / early, 0.05),
    ]:
        report.target(f"{what}, last tenth against first", change - 1, "within", goal, "{:+.1%}")
    speed_axes.stairs(rates, tenths * count, baseline=None)
    speed_axes.set(xlabel="records", ylabel="steps/s", ylim=(0, 1.1 * rates.max()))
    memory_axes.plot(shares * count, megabytes)
    memory_axes.set(xlabel="records", ylabel="resident MB", ylim=(0, 1.1 * megabytes.max()))
    return {"steps_per_second_by_tenth": rates.tolist(), "megabytes": [early, late]}


def swamp_a_callback(
    settings: list[str], options: argparse.Namespace, report: Report, axes: Axes
) -> dict[str, Any]:
    """Give a callback records far faster than it takes them, and count where they end up."""
    counts: dict[str, list[dict[str, int]]] = {name: [] for name in DELAYS}
    config = ours.resolve(*settings)

    def train(name: str, folder: Path, enrol: Enrol) -> None:
        arguments, delay = [*settings, f"run_dir={folder}"], RUNS * DELAYS[name]
        result = call("ours.fit_with_callback", watch=enrol, settings=arguments, delay=delay)
        lines = len(ours.read_records(folder))
        records = config.updates_in(result["summary"]["steps"]) * config.seeds
        counts[name].append({"records": records, "delivered": result["delivered"], "lines": lines})

    rates = take_turns({name: partial(train, name) for name in DELAYS}, options.repeats)
    lost, slow = cost("Callback", rates, report), counts["100 ms callback"]
    missed = statistics.median(1 - each["delivered"] / each["records"] for each in slow)
    report.say(f"The slow callback missed {missed:.0%} of the records.")
    report.target("Cost of a 100 ms callback", lost, "under", 0.02, "{:+.1%}")
    kept = sum(column(slow, "lines")) / sum(column(slow, "records"))
    report.target("Its runs' records in metrics.jsonl", kept, "at least", 1, "{:.2%}")
    draw_bars(axes, rates, "steps/s")
    return {"steps_per_second": rates, "counts": counts}
