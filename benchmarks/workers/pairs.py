"""One row of `benchmarks.pairs`, through the commands that a user would give."""

import contextlib
import io
import json
import math
import shutil
import socket
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jaxrl
from benchmarks.harness import processes
from benchmarks.pairs.compiled import write_demonstrations
from benchmarks.pairs.covering import Row
from benchmarks.pairs.features import DEMOS, DONOR, PLAIN, settings_of
from jaxrl.cli.main import main
from jaxrl.training.checkpoints import Checkpoints, digest, named_arrays
from jaxrl.training.run_folder import RunFolder

# More than rounding gives.
MOST_KL = 1e-6


def try_row(row: SimpleNamespace, folder: str) -> dict[str, Any]:
    levels, place = vars(row), Path(folder)
    write_demonstrations(place / DEMOS, row.observation, row.action)
    if row.guest == "frozen":
        alike = {name: levels[name] for name in ("observation", "action", "memory", "devices")}
        short = "total_steps=1", "eval.episodes=0", "critic.memory=null"
        _jaxrl("run", *settings_of(PLAIN | alike, place), *short, f"run_dir={place / DONOR}")
    whole, resumed = RunFolder(place / "whole"), RunFolder(place / "resumed")
    _train(levels, whole, place)
    shutil.copytree(whole.path, resumed.path)
    for step in Checkpoints(resumed, print).steps()[1:]:
        shutil.rmtree(resumed / "checkpoints" / str(step))
    _train(levels, resumed, place, "resume=true")
    scores = json.loads(_jaxrl("eval", whole.path, "--json"))
    _jaxrl("export", whole.path, "--for", row.export)  # which checks the file against the policy
    faults = [fault for run in (whole, resumed) for fault in _check_run(levels, run)]
    faults += _check_weights(levels, whole)
    if row.simulator == "none" and _learned(whole) != _learned(resumed):
        faults.append("the resumed run differs")
    if not math.isfinite(scores["return_mean"]):
        faults.append("jaxrl eval gives no return")
    return {"faults": list(dict.fromkeys(faults)), "devices": len(_summary(whole)["devices"])}


def _jaxrl(*arguments: object) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as output:
        if status := main(list(map(str, arguments))):
            sys.exit(status)
    return output.getvalue()


def _train(row: Row, run: RunFolder, place: Path, *more: str) -> None:
    arguments = ["run", *settings_of(row, place), f"run_dir={run.path}", *more]
    if row["devices"] != "machines":
        _jaxrl(*arguments)
        return
    with socket.create_server(("127.0.0.1", 0)) as server:
        arguments.append(f"cluster.coordinator=127.0.0.1:{server.getsockname()[1]}")

    def train(process: int) -> None:
        own = "cluster.processes=2", f"cluster.process={process}"
        processes.run([sys.executable, "-m", "jaxrl", *arguments, *own], place / "cache")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(train, range(2)))


def _check_run(row: Row, run: RunFolder) -> Iterator[str]:
    records, summary = list(run.read_records()), _summary(run)
    if any("diverged" in record for record in records):
        yield "a member diverged"
    kl = max(x for record in records for name, x in record.items() if name.startswith("policy/kl"))
    if kl > MOST_KL:
        yield f"the policy that learns is not the one that acted (KL {kl:.1g})"
    if row["curriculum"] == "on" and summary["lessons"] != {"prize": "hard"}:
        yield "the first lesson was never passed"
    if row["population"] == "pbt" and not any("pbt/parent" in record for record in records):
        yield "no member copied another"
    if row["devices"] in ("shards", "machines") and len(summary["devices"]) == 1:
        yield "one device did all the work"


def _check_weights(row: Row, run: RunFolder) -> Iterator[str]:
    """Since the first checkpoint, every network of every group has moved, unless it is frozen."""
    ends = (Checkpoints(run, print).steps()[index] for index in (0, -1))
    first, last = (jaxrl.load(run.path, checkpoint=step, member=0) for step in ends)
    for group in first.agent.learners:
        before, after = (each.agent.state_of(each.state, group).params for each in (first, last))
        for name in before:
            is_still = digest(named_arrays(before[name])) == digest(named_arrays(after[name]))
            if is_still != (group == "guest" and row["guest"] == "frozen"):
                yield f"the {name} of {group} {'never ' * is_still}moved"


def _summary(run: RunFolder) -> dict[str, Any]:
    return json.loads((run / "summary.json").read_text())


def _learned(run: RunFolder) -> tuple:
    records = [
        {name: x for name, x in record.items() if not name.startswith(("time", "speed"))}
        for record in run.read_records()
    ]
    return _summary(run)["weights_digest"], _summary(run)["eval"], records
