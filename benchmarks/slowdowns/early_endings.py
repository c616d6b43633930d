"""Clones whose episodes end every few decisions, against clones whose episodes run to the limit."""

import argparse
from typing import Any

from benchmarks.harness import ours
from benchmarks.harness.comparison import RUNS, command, cost, take_turns
from benchmarks.harness.report import Report, draw_bars

SIZES = {
    "10 clones": ["env.num_envs=10"],
    "1,024 clones": ["env.num_envs=1024", "ppo.rollout_steps=32", "ppo.minibatch_size=4096"],
}
VARIANTS = {
    "none ends early": ["env.params.target_radius=0"],
    "all end at the third decision": ["env.params.target_radius=12"],
}


def measure(options: argparse.Namespace, report: Report) -> dict[str, Any]:
    results = {}
    panels = report.plot("exp=reach, with and without early endings", len(SIZES), "_early_endings")
    for axes, (name, size) in zip(panels, SIZES.items(), strict=True):
        # A KL stop would make the work of an update depend on the rewards.
        common = ["exp=reach", *size, "ppo.target_kl=null", *ours.lasting(RUNS * options.seconds)]
        variants = {k: command(*common, *options.set, *v) for k, v in VARIANTS.items()}
        rates = take_turns(variants, options.repeats)
        lost = cost(name, rates, report)
        report.target(f"Cost of early endings, {name}", lost, "within", 0.05, "{:+.1%}")
        draw_bars(axes, rates, "steps/s")
        axes.set_title(name)
        results[name] = rates
    return results
