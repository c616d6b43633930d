"""What the page draws of `metrics.jsonl`, in memory that does not grow with the file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from jaxrl.reporting.monitor.band import Band
from jaxrl.reporting.monitor.envelope import Envelope, Point
from jaxrl.reporting.monitor.tail import Tail

MAX_MEMBERS = 10
MAX_GROUPS = 64
# Every group's returns are sent at each refresh, for charts that are small.
GROUP_BUCKETS = 64
MAX_OPEN_NAMES = 32
MAX_LESSON_CHANGES = 100
MAX_SETTINGS = 4
TIME_SHARES = ("collect", "learn", "host")

_RETURNS = {"episode/return", "episode/average_return", "episode/q0", "eval/return_mean"}
_CURVES = _RETURNS | {
    "episode/length",
    "policy/entropy",
    "self_play/elo",
    "speed/steps_per_second",
    "value/explained_variance",
}
_FIXED_NAMES = _CURVES | {"step", "time", *(f"time_share/{part}" for part in TIME_SHARES)}
# Settings and users' code add names that start with these.
_LOSS, _LESSON, _SWEPT = "loss/", "lesson/", "sweep/"
_BANDED = "episode/average_return"

Record = dict[str, Any]


class Metrics:
    """Curves, lesson changes and the latest of each value, of a whole member or of one group."""

    def __init__(self) -> None:
        self.curves: dict[str, Envelope] = defaultdict(Envelope)
        self.latest: dict[str, float] = {}
        self.lesson_changes: list[Record] = []

    def extend(self, name: str, records: list[Record], key: str) -> None:
        """Add to `name` what the records have under `key`."""
        if not self._keeps(name):
            return
        points = [(r[key], r["step"]) for r in records if is_number(r.get(key))]
        if not points:
            return
        if name.startswith(_LESSON):
            self._note_lessons(name, points)
        elif name in _CURVES or name.startswith(_LOSS):
            self.curves[name].extend(points)
        self.latest[name] = points[-1][0]

    def _keeps(self, name: str) -> bool:
        if name in _FIXED_NAMES or name in self.latest:
            return True
        is_open = name.startswith((_LOSS, _LESSON))
        return is_open and len(self.latest.keys() - _FIXED_NAMES) < MAX_OPEN_NAMES

    def _note_lessons(self, name: str, points: list[Point]) -> None:
        current = self.latest.get(name, 0)
        for lesson, step in points:
            if lesson != current:
                change = {"step": step, "parameter": name.removeprefix(_LESSON), "lesson": lesson}
                self.lesson_changes.append(change)
                current = lesson
        del self.lesson_changes[:-MAX_LESSON_CHANGES]


class Member:
    def __init__(self, groups: Sequence[str]) -> None:
        self._whole = Metrics()
        self._newest: Record = {}
        self._group_names = set(groups)
        self._groups = {group: Metrics() for group in groups[:MAX_GROUPS]}

    def extend(self, records: list[Record]) -> None:
        self._newest = records[-1]
        for key in sorted(set().union(*records)):
            name, _, group = key.rpartition("/")
            # A name has two parts of its own, so `episode/return` is no group's called "return".
            if "/" not in name or group not in self._group_names:
                self._whole.extend(key, records, key)
            elif group in self._groups:
                self._groups[group].extend(name, records, key)

    def describe(self, wanted_group: str | None) -> Record:
        """`curves` has the whole member's returns and speed, and all else of one group."""
        chosen = wanted_group if wanted_group in self._groups else self._first_learner()
        curves = dict(self._whole.curves)
        if chosen is not None:
            curves.pop("episode/length", None)  # it would pass for the group's
            own = self._groups[chosen].curves
            curves |= {name: own[name] for name in own if name not in _RETURNS}
        swept = [(k, x) for k, x in self._newest.items() if k.startswith(_SWEPT) and is_number(x)]
        return {
            "settings": {key.removeprefix(_SWEPT): value for key, value in swept[:MAX_SETTINGS]},
            "diverged": "diverged" in self._newest,
            "curves": {name: envelope.curve() for name, envelope in curves.items()},
            "latest": dict(self._whole.latest),
            "lesson_changes": list(self._whole.lesson_changes),
            "group": chosen,
            "groups": [_outline(group, metrics) for group, metrics in self._groups.items()],
        }

    def _first_learner(self) -> str | None:
        learners = [group for group, own in self._groups.items() if "loss/policy" in own.curves]
        return next(iter(learners or self._groups), None)


def _outline(group: str, metrics: Metrics) -> Record:
    returns = [name for name in metrics.curves if name in _RETURNS]
    curves = {name: metrics.curves[name].curve(GROUP_BUCKETS) for name in returns}
    return {"name": group, "curves": curves, "latest": dict(metrics.latest)}


class History:
    def __init__(self, path: Path, groups: Sequence[str] = ()) -> None:
        self.groups = tuple(groups)
        self._tail = Tail(path)
        self._members: dict[int, Member] = defaultdict(lambda: Member(self.groups))
        self._band, self._population = Band(), 0

    def refresh(self, group: str | None = None) -> Record:
        """Take in the new lines, and return all that there is to draw with `group` chosen."""
        reading = self._tail.read()
        if reading.restarted:
            self._members.clear()
            self._band, self._population = Band(), 0
        by_member = defaultdict(list)
        for record in _parse(reading.lines):
            if (index := record.get("member", 0)) in range(MAX_MEMBERS):
                by_member[int(index)].append(record)
            if "member" in record and is_number(index):
                self._population = max(self._population, int(index) + 1)
                if is_number(record.get(_BANDED)):
                    self._band.add(record["step"], record[_BANDED])
        for index, records in by_member.items():
            self._members[index].extend(records)
        members = [{"index": i, **self._members[i].describe(group)} for i in sorted(self._members)]
        population = {"population": self._population, "band": self._band.describe()}
        return {"members": members, **population, "share_read": reading.share_read}


def is_number(value: Any) -> bool:
    """Whether a browser can take it as one: its JSON has no NaN or infinity."""
    return type(value) in (float, int) and -1e300 < value < 1e300


def _parse(lines: list[bytes]) -> Iterator[Record]:
    for line in lines:
        try:
            record = from_json(line)  # several times as fast as `json.loads`
        except ValueError:
            continue
        if isinstance(record, dict) and is_number(record.get("step")):
            yield record
