"""Small differences in speed, measured on a machine whose own speed drifts.

Two runs start together and take turns of a few hundredths of a second, each paused in the other's
turn. So both meet the same drift. A run's own clock goes on while it is paused.
"""

import contextlib
import itertools
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import ours
from benchmarks.harness.processes import scratch
from benchmarks.harness.report import Report, spread
from jaxrl.training import run_files

Rates = dict[str, list[float]]  # steps per second in each round: the baseline's, then the other's
Enrol = Callable[[int], object]  # takes the id of each process that works for a run
Variant = Callable[[Path, Enrol], object]  # trains in the folder
RUNS = 2
_TURN_SECONDS = 0.05


def command(*settings: str, cache: Path | None = None) -> Variant:
    return lambda folder, enrol: ours.train(*settings, folder=folder, cache=cache, watch=enrol)


def take_turns(variants: dict[str, Variant], rounds: int) -> Rates:
    results = [_play_round(list(variants.values())) for _ in range(rounds)]
    return {name: [each[index] for each in results] for index, name in enumerate(variants)}


def cost(what: str, rates: Rates, report: Report) -> float:
    """Print both rates. Returns the share of the baseline's that is lost, as a median of rounds."""
    losses = [1 - other / baseline for baseline, other in zip(*rates.values(), strict=True)]
    rows = [{what: name, "Steps per second": spread(values)} for name, values in rates.items()]
    rows[1]["Cost, by round"] = spread(losses, "{:+.1%}")
    report.table(rows)
    return statistics.median(losses)


def _play_round(variants: list[Variant]) -> list[float]:
    processes: list[set[int]] = [set() for _ in variants]
    pauses: list[list[tuple[float, float]]] = [[] for _ in variants]
    with scratch() as parent, ThreadPoolExecutor(RUNS) as pool:
        folders = [parent / str(index) / "run" for index in range(RUNS)]
        runs = [
            pool.submit(variant, folder, ids.add)
            for variant, folder, ids in zip(variants, folders, processes, strict=True)
        ]
        for waiting in itertools.cycle(range(RUNS)):
            if any(run.done() for run in runs):
                break
            pauses[waiting].append(_pause(processes[waiting].copy()))
        for run in runs:
            run.result()
        return list(map(_rate_between_pauses, folders, pauses))


def _pause(ids: set[int]) -> tuple[float, float]:
    """Hold some processes for one turn. Returns when it began and ended."""
    with contextlib.ExitStack() as stack:
        for each in ids:
            with contextlib.suppress(psutil.NoSuchProcess):
                process = psutil.Process(each)
                process.suspend()
                stack.enter_context(contextlib.suppress(psutil.NoSuchProcess))
                stack.callback(process.resume)
        began = time.time()
        time.sleep(_TURN_SECONDS)
        return began, time.time()


def _rate_between_pauses(folder: Path, pauses: list[tuple[float, float]]) -> float:
    last = ours.read_records(folder)[-1]
    ended = (folder / run_files.METRICS).stat().st_mtime
    paused = np.diff(np.clip(pauses, ended - last["time"], ended)).sum()
    return float(last["step"] / (last["time"] - paused))
