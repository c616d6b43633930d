"""Steps per second on Gymnasium's own environments, against Stable-Baselines3 and SBX."""

import argparse
import statistics
from pathlib import Path
from typing import Any

from benchmarks.harness import ours
from benchmarks.harness.arithmetic import actor_and_critic
from benchmarks.harness.options import add_choices, add_number, make_parser
from benchmarks.harness.peers import interpreter
from benchmarks.harness.processes import call
from benchmarks.harness.report import Report, column, draw_bars, spread
from benchmarks.harness.workloads import Workload
from benchmarks.throughput import check_same_work, title

# The id, the widths of an observation and of the choices, and the return that solves it.
TASKS = {
    "cartpole": ("gymnasium/CartPole-v1", 4, 2, 475),
    "lunarlander": ("gymnasium/LunarLander-v3", 8, 4, 200),
}
# By clones: the rollout, and the ratio to SB3 that is asked for. A buffer is four minibatches.
SIZES = {"4": (128, 3), "16": (128, 3), "256": (32, 2)}
SEEDS = 3
WORKERS = {"sb3": "sb3_ppo.train_at_best", "sbx": "sbx_ppo.train"}


def main() -> None:
    parser = make_parser(__doc__)
    add_choices(parser, "--tasks", list(TASKS))
    add_choices(parser, "--clones", list(SIZES))
    add_choices(parser, "--peers", list(WORKERS))
    add_number(parser, "--repeats", 1, "runs of each trainer on each row")
    add_number(parser, "--seconds", 4.0, "of training in each of our runs, and half for a peer")
    parser.add_argument("--solve", action="store_true", help="also train each task to its end")
    options = parser.parse_args()
    pythons = {name: interpreter(name, options.python) for name in options.peers}
    report = Report("gymnasium_speed", options)
    rows = {
        f"{task}, {clones} clones": measure(task, clones, pythons, options, report)
        for task in options.tasks
        for clones in options.clones
    }
    report.table([{"Steps per second": row} | tabulate(result) for row, result in rows.items()])
    panels = report.plot("Throughput on Gymnasium's environments", len(rows))
    for axes, (row, result) in zip(panels, rows.items(), strict=True):
        draw_bars(axes, {title(name): x for name, x in result["rates"].items()}, "steps/s")
        axes.set_title(row)
        if "sb3" in pythons:
            ratio = statistics.median(result["rates"]["jaxrl"]) / statistics.median(
                result["rates"]["sb3"]
            )
            report.target(f"{row}, against SB3", ratio, "at least", result["goal"])
    solved = {task: solve(task, options, report) for task in options.tasks if options.solve}
    report.finish(rows | solved)


def measure(
    task: str, clones: str, pythons: dict[str, Path], options: argparse.Namespace, report: Report
) -> dict[str, Any]:
    (env_id, inputs, outputs, _), (rollout, goal) = TASKS[task], SIZES[clones]
    workload = Workload(env_id, int(clones), rollout, minibatch=int(clones) * rollout // 4)
    settings = [*workload.settings, *ours.lasting(options.seconds), *options.set]
    config = ours.resolve(*settings)
    products = actor_and_critic(inputs, config.actor.hidden, outputs)
    rates: dict[str, list[float]] = {name: [] for name in ("jaxrl", *pythons)}
    ways = set()
    for _ in range(options.repeats):
        rates["jaxrl"].append(transitions_per_second(ours.train(*settings)))
        for name, python in pythons.items():
            result = call(WORKERS[name], python, config=config, seconds=options.seconds / 2)
            check_same_work(name, result, config, products)
            rates[name].append(result["steps"] / result["train_seconds"])
            report.versions[name] = result["versions"]
            ways |= {result["way"]} if "way" in result else set()
    return {"settings": settings, "goal": goal, "rates": rates, "sb3_ways": sorted(ways)}


def transitions_per_second(run: ours.Run) -> float:
    """The summary's rate also counts the steps that only reset a clone."""
    filled = statistics.mean(record["simulator/filled"] for record in run.records)
    return run.summary["steps_per_second"] * filled


def tabulate(result: dict[str, Any]) -> dict[str, str]:
    cells = {title(name): spread(rates) for name, rates in result["rates"].items()}
    return cells | {"SB3's best way": " or ".join(result["sb3_ways"])}


def solve(task: str, options: argparse.Namespace, report: Report) -> dict[str, Any]:
    env_id, *_, goal = TASKS[task]
    settings = f"exp={task}", f"env.id={env_id}", *options.set
    summaries = [ours.train(*settings, f"seed={seed}").summary for seed in range(SEEDS)]
    returns = [each["eval"]["return_mean"] for each in summaries]
    seconds = column(summaries, "train_seconds")
    what = f"{task}, return after {spread(seconds)} s, of {spread(returns)}"
    report.target(what, statistics.median(returns), "at least", goal, "{:.0f}")
    return {"steps": summaries[0]["steps"], "train_seconds": seconds, "returns": returns}


if __name__ == "__main__":
    main()
