"""Each feature and each command, on a usual input and on one about ten times the size."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.growth.rows import ON_REQUEST, ROWS, Row
from benchmarks.harness import ours
from benchmarks.harness.comparison import RUNS, command, take_turns
from benchmarks.harness.options import add_number, make_parser
from benchmarks.harness.processes import Finished, call, run, scratch
from benchmarks.harness.report import Report

# Two runs of one program differ by about this much.
DRIFT = 1.1
# The commands work on the runs of this row, and `convert` on files with this many behaviours.
COMMANDS_ROW, BEHAVIORS = ROWS["images"], (2, 20)

# Each is given the run folder and then the settings, and has the command's devices and cache.
_PREAMBLE = """import sys, jaxrl.cli.process; jaxrl.cli.process.set_up_jax(); import jax
config = jaxrl.load_config(*sys.argv[2:], "total_steps=1024")
"""
PYTHON = {
    "fit": "jaxrl.fit(config)",
    "make_train": "train = jax.jit(jaxrl.make_train(jaxrl.make_ppo(None, config))); "
    "jax.block_until_ready(train(jax.random.key(0)))",
    "load": "policy = jaxrl.load(sys.argv[1]); "
    "jax.block_until_ready(policy(policy.agent.clones.observations.zeros(1)))",
}
AT_ONCE = {"--help": (["run", "--help"], 0), "mistyped key": (["run", "exp=car", "actor.lrr=1"], 1)}


class Trained(NamedTuple):
    folder: Path  # with `run` and `cache` in it
    settings: list[str]
    run: ours.Run


class Trainer:
    """Trains once for each set of settings, from an empty compile cache."""

    def __init__(self, root: Path, extra: list[str]) -> None:
        self._root, self._extra = root, extra
        self._done: dict[tuple[str, ...], Trained] = {}

    def __call__(self, row: Row, size: int) -> Trained:
        demos, words = self._root / f"{size}.npz", row.settings(size).split()
        if any("{demos}" in word for word in words):
            # In another process, since this one's peak memory would count as its children's.
            call("growth.write_demonstrations", path=str(demos), steps=size)
        settings = [*(word.replace("{demos}", str(demos)) for word in words), *self._extra]
        if (key := tuple(settings)) not in self._done:
            folder = self._root / str(len(self._done))
            done = ours.train(*settings, folder=folder / "run", cache=folder / "cache")
            self._done[key] = Trained(folder, settings, done)
        return self._done[key]


def measure_feature(pair: list[Trained], seconds: float) -> list[dict[str, float]]:
    """Speed comes from training both sizes again, in turns. The rest is from their first runs."""
    longer = ours.lasting(RUNS * seconds)
    again = [command(*each.settings, *longer, cache=each.folder / "cache") for each in pair]
    rates = take_turns(dict(zip(("usual", "large"), again, strict=True)), rounds=1)
    return [
        _costs(each.run.process)
        | {
            "compile_seconds": each.run.summary["compile_seconds"],
            "update_seconds": each.run.records[0]["step"] / rate,
            "cache_bytes": _count_bytes(each.folder / "cache"),
            "checkpoint_bytes": _count_bytes(each.folder / "run" / "checkpoints"),
        }
        for each, [rate] in zip(pair, rates.values(), strict=True)
    ]


def time_commands(trained: Trained, behaviors: int) -> Iterator[tuple[str, Finished]]:
    """In the order that a user would give them, each with the cache that the others have left."""
    folder, cache, trainer = (trained.folder / name for name in ("run", "cache", "trainer.yaml"))
    sections = {f"b{i}": {"max_steps": 1000 * (i + 1)} for i in range(behaviors)}
    trainer.write_text(json.dumps({"behaviors": sections}))
    one_more = f"total_steps={trained.run.summary['steps'] + trained.run.records[0]['step']}"
    commands: dict[str, list[str | Path]] = {
        "resume": ["run", f"run_dir={folder}", "resume=true", "stop.seconds=null", one_more],
        "eval": ["eval", folder, "eval.episodes=10"],
        "play": ["play", folder],
        "record": ["record", folder, "--episodes", "10"],
        "export": ["export", folder],
        "convert": ["convert", trainer],
    }
    yield "run", trained.run.process
    for name, arguments in commands.items():
        yield name, run([*ours.JAXRL, *arguments], cache)
    for name, code in PYTHON.items():
        yield name, run([sys.executable, "-c", _PREAMBLE + code, folder, *trained.settings], cache)


def report_features(report: Report, results: dict[str, list[dict[str, float]]]) -> None:
    table = []
    for name, runs in results.items():
        row = ROWS[name]
        cost = _ratio(runs, "update_seconds") / row.work_growth
        report.target(f"{name}: time for a unit of work", cost, "under", DRIFT)
        report.target(f"{name}: compile time", _ratio(runs, "compile_seconds"), "under", 1.5)
        report.target(f"{name}: peak memory", _ratio(runs, "peak_bytes"), "under", row.growth)
        table.append(
            {
                "Row": name,
                "Input": f"{row.sizes[0]:,} → {row.sizes[1]:,} {row.unit}",
                "Work": f"{row.work_growth:.3g}x",
                "Update, ms": _both(runs, "update_seconds", 1e-3),
                "Per unit of work": f"{cost:.2f}x",
                "Compile, s": _both(runs, "compile_seconds"),
                "Peak, GB": _both(runs, "peak_bytes", 1e9, 2),
                "Cache, MB": _both(runs, "cache_bytes", 1e6),
                "Checkpoint, MB": _both(runs, "checkpoint_bytes", 1e6),
            }
        )
    report.table(table)


def report_commands(report: Report, results: dict[str, list[dict[str, float]]]) -> None:
    for name, runs in results.items():
        if name in AT_ONCE:
            report.target(name, runs[0]["seconds"], "under", 1, "{:.2f} s")
        else:
            worst = max(_ratio(runs, "seconds"), _ratio(runs, "peak_bytes"))
            report.target(f"{name}: time and memory", worst, "under", COMMANDS_ROW.growth)
    report.table(
        [
            {
                "Command": name,
                "Seconds": _both(runs, "seconds"),
                "CPU seconds": _both(runs, "cpu_seconds"),
                "Peak, GB": _both(runs, "peak_bytes", 1e9, 2),
            }
            for name, runs in results.items()
        ]
    )


def main() -> None:
    parser = make_parser(__doc__)
    names = [*ROWS, "commands"]
    usual, others = [name for name in names if name not in ON_REQUEST], sorted(ON_REQUEST)
    help_text = f"default: all but {' and '.join(others)}"
    parser.add_argument("--rows", nargs="+", choices=names, default=usual, help=help_text)
    add_number(parser, "--seconds", 8.0, "for which each size is timed")
    options = parser.parse_args()
    report = Report("growth", options)

    commands: dict[str, list[dict[str, float]]] = {}
    with scratch() as root:
        train = Trainer(root, ["log.every=1", *ours.lasting(1), *options.set])
        features = {
            name: measure_feature([train(row, size) for size in row.sizes], options.seconds)
            for name, row in ROWS.items()
            if name in options.rows
        }
        if features:
            report_features(report, features)
        if "commands" in options.rows:
            for size, behaviors in zip(COMMANDS_ROW.sizes, BEHAVIORS, strict=True):
                for name, process in time_commands(train(COMMANDS_ROW, size), behaviors):
                    commands.setdefault(name, []).append(_costs(process))
            for name, (arguments, status) in AT_ONCE.items():
                commands[name] = [_costs(run([*ours.JAXRL, *arguments], expected=status))]
            report_commands(report, commands)
    report.finish({"features": features, "commands": commands})


def _costs(process: Finished) -> dict[str, Any]:
    return {key: getattr(process, key) for key in ("seconds", "cpu_seconds", "peak_bytes")}


def _count_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _ratio(runs: list[dict[str, float]], key: str) -> float:
    return runs[1][key] / runs[0][key]


def _both(runs: list[dict[str, float]], key: str, unit: float = 1, digits: int = 1) -> str:
    return " → ".join(f"{each[key] / unit:,.{digits}f}" for each in runs)


if __name__ == "__main__":
    main()
