"""What an exchange with Unity costs, when its agents are in step and when they end at any time.

The cost is the time from the player's call to our answer, so it leaves out the player's own work.
"""

import statistics

from benchmarks.harness import stand_in
from benchmarks.harness.options import add_number, make_parser
from benchmarks.harness.processes import call, scratch
from benchmarks.harness.report import Report, column, spread

ALIGNED = "in step"
SCENES = {
    ALIGNED: "",
    "scattered endings": "--early 0.02",
    "scattered endings and decisions": "--early 0.02 --own-clock",
    "realigned": "--early 0.02 --own-clock --realign",
}
SETTINGS = ["env.num_envs=32", "ppo.rollout_steps=64", "log.every=2048", "eval.episodes=0"]
COLUMNS = {
    "median_ms": ("Median exchange, ms", "{:.2f}"),
    "mean_ms": ("Mean, ms", "{:.2f}"),
    "exchanges_per_1000": ("Exchanges for 1,000 decisions", "{:.0f}"),
    "deciding": ("simulator/deciding", "{:.2f}"),
    "steps_per_second": ("Steps/s", "{:,.0f}"),
    "compilations": ("Compilations", "{:.0f}"),
    "compilations_later": ("After the first update", "{:.0f}"),
}


def main() -> None:
    parser = make_parser(__doc__)
    add_number(parser, "--agents", 32, "in the scene")
    add_number(parser, "--steps", 40_000, "of each run")
    add_number(parser, "--repeats", 3, "runs of each scene")
    options = parser.parse_args()
    report = Report("unity_exchanges", options)
    results: dict[str, list[dict]] = {scene: [] for scene in SCENES}
    with scratch() as folder:
        for scene in [*SCENES] * options.repeats:
            arguments = f"--agents Seeker:0:{options.agents} --period 5 --max-step 100"
            settings = stand_in.settings(folder, f"{arguments} {SCENES[scene]}".split())
            settings += [*SETTINGS, f"total_steps={options.steps}", *options.set]
            results[scene].append(call("unity_timing.train", cache=folder, settings=settings))

    def median(scene: str, key: str) -> float:
        return statistics.median(column(results[scene], key))

    report.table(
        [
            {"Scene": scene}
            | {title: spread(column(runs, key), form) for key, (title, form) in COLUMNS.items()}
            for scene, runs in results.items()
        ]
    )
    for scene in [*SCENES][1:3]:
        cost = median(scene, "mean_ms") / median(ALIGNED, "mean_ms")
        report.target(f"An exchange with {scene}, against one {ALIGNED}", cost, "under", 1)
        more = median(scene, "compilations") - median(ALIGNED, "compilations")
        report.target(f"More compilations with {scene}", more, "under", 1, "{:.0f}")
    report.finish(results)


if __name__ == "__main__":
    main()
