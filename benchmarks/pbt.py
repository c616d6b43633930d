"""Population-based training against the same population without it, from poor learning rates."""

import statistics

from benchmarks.harness import ours
from benchmarks.harness.options import add_number, make_parser
from benchmarks.harness.report import Report, column, spread

# Six decades for each network, of which about one is any good.
POPULATION = (
    "exp=pendulum",
    "total_steps=1.5e5",
    "actor.hidden=[32,32]",
    "critic.hidden=[32,32]",
    "log.window=32",  # each clone's last episode
    "seeds=8",
    "sweep.actor.lr.log=[1e-6,1]",
    "sweep.critic.lr.log=[1e-6,1]",
)
SIDES = {"With PBT": ["pbt.every=12000"], "Without": []}
MEASURES = {"best": "The best member's return", "typical": "Interquartile mean of the members"}


def train(*settings: str) -> dict[str, float]:
    summary = ours.train(*POPULATION, *settings).summary
    return {
        "best": summary["members"][summary["best_member"]]["eval"]["return_mean"],
        "typical": summary["returns"]["interquartile_mean"],
    }


def main() -> None:
    parser = make_parser(__doc__)
    add_number(parser, "--repeats", 5, "populations, each with seeds and draws of its own")
    options = parser.parse_args()
    report = Report("pbt", options)
    runs = {
        side: [train(f"seed={1000 * n}", *own, *options.set) for n in range(options.repeats)]
        for side, own in SIDES.items()
    }
    report.table(
        [
            {"": side} | {title: spread(column(each, key)) for key, title in MEASURES.items()}
            for side, each in runs.items()
        ]
    )
    for key, title in MEASURES.items():
        evolved, plain = (statistics.median(column(each, key)) for each in runs.values())
        report.target(f"{title}, without PBT", plain, "under", evolved, "{:,.0f}")
    report.finish(runs)


if __name__ == "__main__":
    main()
