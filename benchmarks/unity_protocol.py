"""Whether ML-Agents' own package and jaxrl see the same of the stand-in player, and it of them.

ML-Agents' server listens on every interface, so it runs in a network namespace that has only
loopback. That needs Linux, with `unshare` and `ip`.
"""

import contextlib
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import ours, stand_in
from benchmarks.harness.options import add_number, make_parser
from benchmarks.harness.peers import interpreter
from benchmarks.harness.processes import call, scratch
from benchmarks.harness.report import Report
from benchmarks.workers.unity_driving import choose
from jaxrl.simulators.base import Exchange
from jaxrl.simulators.conversion import MASK
from jaxrl.simulators.sources import connect, make_source
from jaxrl.simulators.unity.layout import Layout, lay_out

SCENES = {
    "in step": "--agents Seeker:0:4",
    "scattered endings": "--agents Seeker:0:4 Seeker:1:2 Other:1:2 --period 3 --early 0.1",
    "out of step, respawning": "--agents Seeker:0:5 --period 3 --early 0.1 --own-clock --respawn",
    "a duel": "--agents Duel:0:3 Duel:1:3 --duel",
    "cameras, and 15 sensors": "--agents Seeker:0:2 --cameras --constants 11 --early 0.1",
}
LESSON = ["env.params.level={uniform: [1, 2]}", "env.params.wind={gaussian: [3, 4]}"]
LESSON += ["env.params.mass={ranges: [[5, 6], [7, 9]]}", "env.params.size=0.5"]
METHODS = {"mean": "AVERAGE", "latest": "MOST_RECENT", "sum": "SUM"}


def main() -> None:
    parser = make_parser(__doc__)
    add_number(parser, "--exchanges", 200, "in each scene, with a reset halfway")
    options = parser.parse_args()
    python, report = interpreter("mlagents", options.python), Report("unity_protocol", options)
    results = {}
    for scene, arguments in SCENES.items():
        with scratch() as folder:
            arguments += " --log-actions"
            results[scene] = compare(arguments.split(), options.exchanges, python, folder)
    report.table([{"Scene": scene} | result for scene, result in results.items()])
    differences = sum(result["differences"] for result in results.values())
    report.target("Differences", differences, "under", 1, "{:.0f}")
    report.finish(results)


def compare(arguments: list[str], exchanges: int, python: Path, folder: Path) -> dict[str, Any]:
    log = folder / "Player-0.log"
    mine = drive(stand_in.settings(folder, [*arguments, "-logFile", str(log)]), exchanges)
    told = stand_in.read_log(log)[1:]
    seeds = {each["parameter"]: each["seed"] for each in told if "parameter" in each}
    task: dict[str, Any] = {"arguments": arguments, "seeds": seeds, "exchanges": exchanges}
    task |= {"path": str(stand_in.write_build(folder)), "folder": str(folder)}
    theirs = call("unity_driving.drive", isolate(python, folder), **task)
    told_by_them = stand_in.read_log(log)[1:]

    pairs = list(zip(sorted(mine["events"]), sorted(theirs["events"]), strict=True))
    gaps = [np.abs(np.subtract(a[-1], b[-1], dtype=float)).max() for a, b in pairs]
    tolerance = 0.501 / 255 if "--cameras" in arguments else 1e-6  # we round grey to bytes
    differences = sum(a[:-1] != b[:-1] for a, b in pairs) + sum(gap > tolerance for gap in gaps)
    differences += sorted(mine["statistics"]) != sorted(theirs["statistics"])
    differences += sum(a != b for a, b in zip(told, told_by_them, strict=True))
    return {
        "decisions and results": len(pairs),
        "statistics": len(mine["statistics"]),
        "orders received": len(told),
        "largest gap": float(f"{max(gaps):.2g}"),
        "differences": int(differences),
    }


def isolate(python: Path, folder: Path) -> Path:
    """An interpreter that starts in a new network namespace, or else fails."""
    inside = shlex.join(["sh", "-c", 'ip link set lo up && exec "$@"', "sh", str(python)])
    path = folder / "isolated"
    path.write_text(f'#!/bin/sh\nexec unshare --map-root-user --net {inside} "$@"\n')
    path.chmod(0o755)
    return path


def drive(settings: list[str], exchanges: int) -> dict[str, list]:
    with connect(ours.resolve(*settings, *LESSON)) as (_, config):
        assert config.env.unity
        layout = lay_out(config.env.unity.behaviors)
    seen: dict[str, list] = {"events": [], "statistics": []}
    # A new player, which has not been through the survey.
    with contextlib.closing(make_source(config.env).open(range(layout.clones))) as scene:
        scene.teach(config.env.params)
        actions: dict[str, Any] = {}
        for count in range(exchanges):
            exchange = scene.step(actions) if count % (exchanges // 2) else scene.reset(0)
            scene.teach({})  # or a reset would send it again
            seen["events"] += [[count, *event] for event in list_events(exchange, layout)]
            seen["statistics"] += [[*each[:2], METHODS[each[2]]] for each in exchange.statistics]
            for agent, news in exchange.reports.items():
                chosen = choose(news.observation[max(news.observation)], news.observation[MASK])
                actions[agent] = dict(zip(("continuous", "discrete"), chosen, strict=True))
    return seen


def list_events(exchange: Exchange, layout: Layout) -> list[list]:
    def values(observation: dict[str, np.ndarray], row: int) -> list[float]:
        sensors = (observation[key][row] for key in sorted(observation)[::-1] if key != MASK)
        return np.concatenate(
            [x.ravel() / (255 if x.dtype == "u1" else 1) for x in sensors]
        ).tolist()

    events: list[list] = []
    for side in layout.sides:
        name = f"{side.behavior}?team={side.team}"
        for news in (exchange.reports[agent] for agent in side.agents):
            for row in np.flatnonzero(news.arrived).tolist():
                ending = "truncated" if news.truncated[row] else "going on"
                result = [*values(news.next_observation, row), float(news.reward[row])]
                events.append([name, "terminated" if news.terminated[row] else ending, result])
            for row in np.flatnonzero(news.deciding).tolist():
                mask = news.observation[MASK][row].tolist()
                events.append([name, "deciding", values(news.observation, row) + mask])
    return events


if __name__ == "__main__":
    main()
