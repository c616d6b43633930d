"""Train on Brax and on Craftax, and time their two ways of starting episodes."""

from typing import Any

from benchmarks.harness import ours
from benchmarks.harness.options import add_choices, add_number, make_parser
from benchmarks.harness.processes import call
from benchmarks.harness.report import Report


def train(settings: list[str]) -> dict[str, Any]:
    run = ours.train(*settings)
    return {
        "steps": run.summary["steps"],
        "first_return": ours.curve(run.records)[0]["episode/average_return"],
        "final_return": run.summary["eval"]["return_mean"],
    }


def main() -> None:
    parser = make_parser(__doc__)
    add_choices(parser, "--experiments", ["hopper", "craftax"])
    add_choices(parser, "--parts", ["learning", "resets"])
    add_number(parser, "--rollouts", 10, "rollouts timed for each way")
    options = parser.parse_args()
    report = Report("suites", options)

    results: dict[str, dict[str, float]] = {name: {} for name in options.experiments}
    for name, result in results.items():
        settings = [f"exp={name}", *options.set]
        if "learning" in options.parts:
            result |= train(settings)
        if "resets" in options.parts:
            times = call("resets.time_rollouts", settings=settings, rollouts=options.rollouts)
            result |= {f"{way}_microseconds": times[way] for way in ("prepared", "on_demand")}
    report.table(
        [
            {"experiment": name} | {key: f"{value:,.1f}" for key, value in result.items()}
            for name, result in results.items()
        ]
    )
    report.finish(results)


if __name__ == "__main__":
    main()
