"""A simulator that waits 2 ms a step, with and without stepping on during updates."""

import json
import statistics
from typing import Any

from benchmarks.harness import ours
from benchmarks.harness.options import add_number, make_parser
from benchmarks.harness.processes import scratch
from benchmarks.harness.report import Report, column, spread

SETTINGS = [
    "env.id=gymnasium/benchmarks.workers.waiting:Waiting-v0",
    "env.num_envs=4",
    "ppo.rollout_steps=256",
    "ppo.minibatch_size=128",
    "log.every=1024",
    "log.window=20",
    "eval.episodes=0",
    "actor.lr=3e-4",
    "critic.lr=3e-4",
]
MODES = {"on-policy": "env.overlap=false", "overlap": "env.overlap=true"}


def main() -> None:
    parser = make_parser(__doc__)
    add_number(parser, "--repeats", 3, "seeds of each")
    add_number(parser, "--steps", 24_576, "of each run")
    options = parser.parse_args()
    report = Report("overlap", options)
    settings = [*SETTINGS, *options.set]
    settings += balance(settings)
    runs: dict[str, list[dict[str, Any]]] = {mode: [] for mode in MODES}
    for seed in range(options.repeats):
        for mode, switch in MODES.items():
            runs[mode].append(
                measure(*settings, switch, f"seed={seed}", f"total_steps={options.steps}")
            )
    forms = {"steps_per_second": "{:,.0f}", "update_per_rollout": "{:.2f}", "idle": "{:.1%}"}
    forms |= {"mean_return": "{:.0f}", "last_return": "{:.0f}"}
    report.table(
        [
            {"": mode} | {key: spread(column(each, key), form) for key, form in forms.items()}
            for mode, each in runs.items()
        ]
    )

    def median(mode: str, key: str) -> float:
        return statistics.median(column(runs[mode], key))

    gain = median("overlap", "steps_per_second") / median("on-policy", "steps_per_second")
    report.target("Throughput against on-policy", gain, "at least", 1.7)
    report.target("The simulator idles", median("overlap", "idle"), "under", 0.1, "{:.1%}")
    report.finish({"settings": settings, "runs": runs})


def balance(settings: list[str]) -> list[str]:
    """A critic so wide that an update takes as long as a rollout. It plays no part in acting."""
    width = 512
    for _ in range(2):
        wide = f"critic.hidden=[{width},{width}]"
        ratio = measure(*settings, wide, MODES["on-policy"], "total_steps=4096")[
            "update_per_rollout"
        ]
        width = round(width / ratio**0.5 / 16) * 16
    return [f"critic.hidden=[{width},{width}]"]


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
        "idle": 1 - statistics.mean(column(played, "busy")),
        "mean_return": statistics.mean(returns),
        "last_return": returns[-1],
    }


if __name__ == "__main__":
    main()
