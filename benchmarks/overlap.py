"""A simulator that waits 2 ms a step, with and without stepping on during updates."""

import argparse
import json
import os
import statistics
from typing import Any

from benchmarks.harness import ours
from benchmarks.harness.options import add_choices, add_number, make_parser
from benchmarks.harness.processes import scratch
from benchmarks.harness.report import Report, column, spread

SETTINGS = [
    "ppo.rollout_steps=128",
    "ppo.minibatch_size=128",
    "ppo.epochs=8",
    "actor.lr=3e-4",
    "critic.lr=3e-4",
    "log.every=2048",
    "log.window=32",
    "eval.episodes=0",
]
# The name of each simulator, its clones, and the updates of a run.
SIMULATORS = {"one wait": ("Together", 16, 32), "workers": ("Apart", 4, 16)}
MODES = {"on-policy": "env.overlap=false", "overlap": "env.overlap=true"}
FORMS = {"steps_per_second": "{:,.0f}", "update_per_rollout": "{:.2f}", "waiting": "{:.1%}"}
FORMS |= {"idle": "{:.1%}", "mean_return": "{:.0f}", "last_return": "{:.0f}"}


def main() -> None:
    parser = make_parser(__doc__)
    add_choices(parser, "--simulators", list(SIMULATORS))
    add_number(parser, "--seeds", 3, "of each simulator, each way")
    options = parser.parse_args()
    # Or an on-policy run would share its update among the cores, and differ in that too.
    os.environ["JAX_NUM_CPU_DEVICES"] = "1"
    report = Report("overlap", options)
    report.finish({name: compare(name, options, report) for name in options.simulators})


def compare(name: str, options: argparse.Namespace, report: Report) -> dict[str, Any]:
    kind, clones, updates = SIMULATORS[name]
    env = f"env.id=gymnasium/benchmarks.workers.waiting:{kind}-v0", f"env.num_envs={clones}"
    settings = [*env, *SETTINGS, *options.set]
    buffer = ours.resolve(*settings).buffer_size
    settings += [
        balance([*settings, f"total_steps={8 * buffer}"]),
        f"total_steps={updates * buffer}",
    ]
    runs: dict[str, list[dict[str, Any]]] = {mode: [] for mode in MODES}
    for seed in range(options.seeds):
        for mode, switch in MODES.items():
            runs[mode].append(measure(*settings, switch, f"seed={seed}"))
    report.table(
        [
            {name: mode} | {key: spread(column(each, key), form) for key, form in FORMS.items()}
            for mode, each in runs.items()
        ]
    )

    def median(mode: str, key: str) -> float:
        return statistics.median(column(runs[mode], key))

    gain = median("overlap", "steps_per_second") / median("on-policy", "steps_per_second")
    report.target(f"{name}: throughput against on-policy", gain, "at least", 1.7)
    report.target(f"{name}: the simulator idles", median("overlap", "idle"), "under", 0.1, "{:.1%}")
    return {"settings": settings, "runs": runs}


def balance(settings: list[str]) -> str:
    """A critic so wide that an update takes as long as a rollout. It plays no part in acting."""
    width = 512
    for _ in range(8):
        setting = f"critic.hidden=[{width},{width}]"
        ratio = measure(*settings, setting, MODES["on-policy"])["update_per_rollout"]
        if abs(ratio - 1) < 0.05:
            break
        width = round(width / ratio**0.5 / 8) * 8
    return setting


def measure(*settings: str) -> dict[str, Any]:
    with scratch() as notes:
        run = ours.train(*settings, f"env.kwargs.notes={notes}")
        clones = [json.loads(path.read_text()) for path in notes.iterdir()]
    # A spare clone, on which the cost of a step was measured, took only a few.
    played = [each for each in clones if each["steps"] == max(column(clones, "steps"))]
    shares, returns = (
        run.summary["simulator"],
        column(ours.curve(run.records), "episode/average_return"),
    )
    return {
        "steps_per_second": run.summary["steps_per_second"],
        "update_per_rollout": shares["learning"] / (shares["busy"] + shares["policy"]),
        "waiting": shares["waiting"],
        "idle": 1 - statistics.mean(column(played, "busy")),
        "mean_return": statistics.mean(returns),
        "last_return": returns[-1],
    }


if __name__ == "__main__":
    main()
