"""What a script prints and writes: tables, targets, plots, and JSON that describes the machine."""

import argparse
import datetime
import json
import operator
import platform
import re
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import psutil
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks.harness.processes import call

_COMPARISONS = {"at least": operator.ge, "under": operator.lt, "within": lambda x, y: abs(x) <= y}
_NOT_RECORDED = {"out", "python", "runs"}  # paths of the machine


class Report:
    def __init__(self, name: str, options: argparse.Namespace) -> None:
        self._name, self._options = name, options
        self._console = Console(markup=False, highlight=False, width=200)
        self._targets: list[dict[str, Any]] = []
        self._verdicts: list[dict[str, str]] = []
        self._figures: dict[str, Figure] = {}
        options.out.mkdir(parents=True, exist_ok=True)
        device = call("device.describe")
        self.flops: float = device["flops"]
        self.versions = {"jaxrl": device["versions"]}
        self.hardware = describe_host() | {
            "device": device["kind"],
            "matrix_product_gflops": round(self.flops / 1e9, 1),
        }
        self.say(f"\n# {name}\n\n" + ", ".join(f"{k}: {v}" for k, v in self.hardware.items()))

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def table(self, rows: Sequence[dict[str, Any]]) -> None:
        """Print rows as Markdown, with their keys as headings."""
        headings = list(dict.fromkeys(key for row in rows for key in row))
        table = Table(*headings, box=box.MARKDOWN)
        for row in rows:
            table.add_row(*(str(row.get(heading, "")) for heading in headings))
        self._console.print(table)

    def target(
        self,
        what: str,
        measured: float,
        rule: Literal["at least", "under", "within"],
        goal: float,
        form: str = "{:.2f}x",
    ) -> None:
        met = bool(_COMPARISONS[rule](measured, goal))
        self._targets.append({"what": what, "measured": measured, rule: goal, "met": met})
        self._verdicts.append(
            {
                "What": what,
                "Measured": form.format(measured),
                "Target": f"{rule} {form.format(goal).lstrip('+')}",
                "Met": "yes" if met else "NO",
            }
        )

    def plot(self, title: str, panels: int = 1, suffix: str = "") -> list[Axes]:
        """Panels side by side, in a figure that `finish` writes."""
        figure = Figure(figsize=(4 + 3.5 * panels, 4), layout="constrained")
        figure.suptitle(title)
        self._figures[f"{self._name}{suffix}.png"] = figure
        row = list(figure.subplots(1, panels, squeeze=False)[0])
        for axes in row:
            axes.spines[["top", "right"]].set_visible(False)
        return row

    def finish(self, results: dict[str, Any]) -> None:
        if self._verdicts:
            self.table(self._verdicts)
        content = {
            "date": datetime.date.today().isoformat(),
            "hardware": self.hardware,
            "versions": self.versions,
            "options": {k: v for k, v in vars(self._options).items() if k not in _NOT_RECORDED},
            "targets": self._targets,
            "results": results,
        }
        out: Path = self._options.out
        (out / f"{self._name}.json").write_text(json.dumps(content, indent=1) + "\n")
        for name, figure in self._figures.items():
            figure.savefig(out / name, dpi=130)
        self.say(f"Wrote {', '.join([f'{self._name}.json', *self._figures])} in {out}.")


def spread(values: Sequence[float], form: str = "{:,.0f}") -> str:
    """The median, then the lowest and the highest."""
    median, low, high = (form.format(pick(values)) for pick in (statistics.median, min, max))
    return median if low == high else f"{median} ({low} to {high})"


def column(rows: Iterable[dict[str, Any]], key: str) -> list[Any]:
    return [row[key] for row in rows]


def draw_bars(axes: Axes, samples: dict[str, list[float]], unit: str) -> None:
    """A bar for each median, and a dot for each sample. The first bar stands out."""
    colours = ["tab:blue"] + ["silver"] * (len(samples) - 1)
    axes.bar(list(samples), [statistics.median(each) for each in samples.values()], color=colours)
    for position, values in enumerate(samples.values()):
        axes.plot([position] * len(values), values, "k.")
    axes.set_ylabel(unit)
    axes.yaxis.set_major_formatter("{x:,g}")


def describe_host() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    process = psutil.Process()
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": model[1] if model else platform.processor(),
        "cores": len(process.cpu_affinity()) if cpuinfo.exists() else psutil.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
    }
