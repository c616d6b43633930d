"""What the devices exchange in one update, and the efficiency that this predicts for GPUs.

The counts are read from the program, compiled for simulated devices. Nothing is timed, and no GPU
is used: docs/scaling.md gives the sources of the assumptions.
"""

import math
from typing import Any

from benchmarks.harness.options import add_number, make_parser
from benchmarks.harness.processes import call
from benchmarks.harness.report import Report

WORKLOADS = {
    "car": ["exp=car"],
    "car_mlagents": ["exp=car_mlagents"],
    "wide": ["exp=car_mlagents", "actor.hidden=[1024,1024,1024]", "critic.hidden=[1024,1024,1024]"],
}
NODE = 8  # GPUs
NVLINK, INFINIBAND = 450e9, 400e9  # bytes a second, out of a GPU and out of a node
START, NVLINK_HOP, INFINIBAND_HOP = 6.8e-6, 0.6e-6, 5e-6  # seconds
PEAK = 990e12  # operations a second
TARGET_SECONDS = 0.25  # for an update of car_mlagents on one GPU


def all_reduce_seconds(size: int, gpus: int) -> float:
    """Of `size` bytes, within each node and then across the nodes."""
    nodes = gpus // NODE
    latency = START + 2 * ((NODE - 1) * NVLINK_HOP + math.log2(nodes) * INFINIBAND_HOP)
    return latency + 2 * size * ((1 - 1 / NODE) / NVLINK + (1 - 1 / nodes) / INFINIBAND)


def exchange_seconds(work: dict[str, Any], gpus: int) -> float:
    return sum(c["count"] * all_reduce_seconds(c["bytes"], gpus) for c in work["collectives"])


def describe(name: str, work: dict[str, Any]) -> dict[str, Any]:
    collectives = work["collectives"]
    return {
        "Workload": name,
        "All-reduces": sum(each["count"] for each in collectives),
        "Of them under 1 kB": sum(each["count"] for each in collectives if each["bytes"] < 1000),
        "Largest, bytes": f"{max(each['bytes'] for each in collectives):,}",
        "Bytes in an update": f"{sum(each['count'] * each['bytes'] for each in collectives):,}",
        "GFLOP on each device": f"{work['operations'] / 1e9:,.1f}",
    }


def predict(name: str, work: dict[str, Any], gpus: int, rate: float) -> dict[str, Any]:
    exchange = exchange_seconds(work, gpus)

    def efficiency(seconds: float) -> str:
        return f"{seconds / (seconds + exchange):.0%}"

    return {
        "Workload": name,
        "GPUs": gpus,
        "Exchange, ms": f"{exchange * 1e3:.2f}",
        "Compute, ms": f"{work['operations'] / rate * 1e3:,.1f}",
        "Batch grows": efficiency(work["operations"] / rate),
        "Batch grows, at peak": efficiency(work["operations"] / PEAK),
        "Batch fixed": efficiency(work["operations"] / rate / gpus),
    }


def main() -> None:
    parser = make_parser(__doc__)
    add_number(parser, "--devices", 4, "simulated devices, 2 or more")
    options = parser.parse_args()
    report = Report("scaling", options)
    works = {
        name: call("exchanges.read", settings=[*settings, *options.set], devices=options.devices)
        for name, settings in WORKLOADS.items()
    }
    if {each["kind"] for work in works.values() for each in work["collectives"]} != {"all-reduce"}:
        raise SystemExit("The prediction needs a program that exchanges by all-reduces alone.")
    report.table([describe(*each) for each in works.items()])
    rate = works["car_mlagents"]["operations"] / TARGET_SECONDS
    report.say(f"A prediction, not a measurement, at {rate / 1e12:.1f} TFLOP/s on each GPU:")
    predictions = [predict(*each, gpus, rate) for each in works.items() for gpus in (8, 64)]
    report.table(predictions)
    report.finish(works | {"predictions": predictions})


if __name__ == "__main__":
    main()
