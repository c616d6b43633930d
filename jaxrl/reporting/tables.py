"""Ranked tables for the terminal: of a population's members, and of the runs of `-m`."""

from collections.abc import Sequence
from typing import Any

MOST_ROWS = 10


def describe_population(summary: dict[str, Any]) -> list[str]:
    members = summary["members"]
    rows = [_describe_member(index, members[index]) for index in summary["ranking"][:MOST_ROWS]]
    lines = [*_rank(rows, len(members)), *_describe_grid(summary.get("grid", []))]
    if diverged := [str(index) for index, member in enumerate(members) if member["diverged"]]:
        named = ", ".join(diverged[:MOST_ROWS]) + ", ..." * (len(diverged) > MOST_ROWS)
        lines.append(f"Diverged, and left out: {len(diverged)} of {len(members)} ({named}).")
    if returns := summary["returns"]:
        lines.append(
            f"Over {returns['members']:,} members, the interquartile mean return is "
            f"{_number(returns['interquartile_mean'])} (95% interval: {_interval(returns)})."
        )
    if lineage := summary.get("lineage"):
        lines.append(f"Copies in the best member's lineage: {len(lineage) - 1}.")
    return [*lines, f"eval, play and export take member {summary['best_member']}, or --member N."]


def describe_runs(summaries: dict[str, dict[str, Any] | None]) -> str:
    """Best first. A run without a summary has failed."""

    def row(label: str, summary: dict[str, Any] | None) -> dict[str, str]:
        if summary is None:
            return {"run": label, "return": "failed"}
        cells = {"run": label, "return": _number(_return_of(summary))}
        cells |= {"95% interval": _interval(summary["returns"])} if summary.get("returns") else {}
        steps, seconds = summary["steps"], summary["train_seconds"]
        return cells | {"steps": f"{steps:,}", "seconds": f"{seconds:.1f}"}

    ranked = sorted(summaries, key=lambda label: _order(_return_of(summaries[label] or {})))
    return "\n".join(_rank([row(label, summaries[label]) for label in ranked], len(ranked)))


def _return_of(summary: dict[str, Any]) -> float | None:
    if returns := summary.get("returns"):
        return returns["interquartile_mean"]
    return (summary.get("eval") or {}).get("return_mean", summary.get("average_return"))


def _describe_member(index: int, member: dict[str, Any]) -> dict[str, str]:
    cells = {"member": str(index), "seed": str(member["seed"]), **_settings(member)}
    if member["diverged"]:
        return cells | {"training": "diverged"}
    ratings = [group["elo"] for group in member.get("groups", {}).values() if "elo" in group]
    cells |= {"Elo": f"{sum(ratings) / len(ratings):.0f}"} if ratings else {}
    cells |= member["lessons"] | {"training": _number(member["average_return"])}
    return cells | (
        {"evaluation": _number(member["eval"]["return_mean"])} if member["eval"] else {}
    )


def _describe_grid(points: list[dict[str, Any]]) -> list[str]:
    def row(point: dict[str, Any]) -> dict[str, str]:
        if not (returns := point["returns"]):
            return _settings(point)
        middle, seeds = _number(returns["interquartile_mean"]), str(returns["members"])
        spread = {"interquartile mean": middle, "95% interval": _interval(returns)}
        return _settings(point) | {"seeds": seeds} | spread

    ranked = sorted(points, key=lambda point: _order(_return_of(point)))
    return _rank([row(point) for point in ranked[:MOST_ROWS]], len(points)) if points else []


def _rank(rows: Sequence[dict[str, str]], count: int) -> list[str]:
    """Numbered rows under their keys, as the first of `count`, with a blank line before."""
    headings = ["rank", *dict.fromkeys(heading for row in rows for heading in row)]
    table = [
        headings,
        *([str(n), *(r.get(h, "") for h in headings[1:])] for n, r in enumerate(rows, 1)),
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]
    return ["", *lines] + [f"and {count - len(rows):,} more in summary.json"] * (count > len(rows))


def _order(value: float | None) -> tuple[bool, float]:
    return value is None, -(value or 0)


def _settings(owner: dict[str, Any]) -> dict[str, str]:
    return {key: "null" if x is None else f"{x:g}" for key, x in owner["settings"].items()}


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.4g}"


def _interval(returns: dict[str, Any]) -> str:
    return " to ".join(map(_number, returns["interval"]))
