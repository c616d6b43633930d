"""Train, resume, evaluate and export with every pair of features, and say which rows fail."""

import os
from pathlib import Path
from typing import Any

from benchmarks.harness.options import make_parser
from benchmarks.harness.processes import call, scratch
from benchmarks.harness.report import Report
from benchmarks.pairs.covering import Row, all_pairs, cover
from benchmarks.pairs.features import DEVICES_IN_A_PROCESS, LEVELS, allows, name_row


def try_row(row: Row, folder: Path) -> dict[str, Any]:
    os.environ["JAX_NUM_CPU_DEVICES"] = str(DEVICES_IN_A_PROCESS[row["devices"]])
    os.environ["JAX_PLATFORMS"] = "cpu"
    try:
        result = call("pairs.try_row", cache=folder / "cache", row=row, folder=str(folder))
    except SystemExit as error:
        return {"faults": [str(error)]}
    return {key: result[key] for key in ("faults", "devices")}


def main() -> None:
    rows = cover(LEVELS, allows)
    parser = make_parser(__doc__)
    numbers = range(len(rows))
    parser.add_argument(
        "--rows", nargs="+", type=int, choices=numbers, default=list(numbers), metavar="N"
    )
    options = parser.parse_args()
    report, results = Report("pairs", options), []
    report.say(f"{len(rows)} rows hold the {sum(map(allows, all_pairs(LEVELS)))} allowed pairs.")
    for number in options.rows:
        with scratch() as folder:
            results.append({"row": rows[number]} | try_row(rows[number], folder))
        verdict = "FAILS: " + "; ".join(faults) if (faults := results[-1]["faults"]) else "works"
        report.say(f"{number:2} {name_row(rows[number])}\n   {verdict}")
    failed = sum(bool(each["faults"]) for each in results)
    report.target("Rows that fail", failed, "under", 1, "{:.0f}")
    report.finish({"rows": results})


if __name__ == "__main__":
    main()
