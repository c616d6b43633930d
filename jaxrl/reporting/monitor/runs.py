"""The run folders under a directory, and what their files say."""

import contextlib
import errno
import hashlib
import json
import os
import stat
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxrl.config.errors import JaxrlError
from jaxrl.config.yaml_text import SAVED, read_document
from jaxrl.reporting.monitor.history import TIME_SHARES, History, is_number
from jaxrl.training import run_files
from jaxrl.training.run_folder import RunFolder

MAX_DEPTH = 4
MAX_FOLDERS = 5000
# A killed run says "running" for ever, so one that has long written nothing is set apart.
SILENT_SECONDS = 300

_STATES = ("running", "finished", "stopped", "failed")
_WATCHED = (run_files.CONFIG, run_files.METRICS, run_files.STATUS, run_files.SUMMARY)

Stamp = tuple[float, int]  # when a file last changed, and its size


class Run:
    """Any file may be missing or damaged. What cannot be read is left out."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        self._history = History(path / run_files.METRICS)
        self._settings: dict[str, Any] = {}
        self._settings_stamp: Stamp | None = None
        self._status_at_stop: Stamp | None = None

    def outline(self) -> dict[str, Any]:
        """Cheap enough for every run at every poll. `version` changes when `details` would."""
        stamps = {name: self._stamp(name) for name in _WATCHED}
        state, silence = self._state(), max(time.time() - max(stamps.values())[0], 0)
        return {
            "name": self.name,
            "state": "silent" if state == "running" and silence > SILENT_SECONDS else state,
            "started": stamps[run_files.CONFIG][0],
            "silent_seconds": silence,
            "version": str(list(stamps.values())),
            "replay_version": self._stamp(run_files.REPLAY)[0],
        }

    def details(self, group: str | None = None) -> dict[str, Any]:
        # Parsing YAML takes longer than all the rest of a refresh.
        if (stamp := self._stamp(run_files.CONFIG)) != self._settings_stamp:
            self._settings, self._settings_stamp = _read_settings(self.path), stamp
        status, summary = self._json(run_files.STATUS), self._json(run_files.SUMMARY)
        groups = tuple(str(name) for name in _find(status, list, "groups") or [])
        # Records that were read before the groups were known have to be sorted again.
        if groups != self._history.groups:
            self._history = History(self.path / run_files.METRICS, groups)
        final = {
            "step": _number(summary, "steps"),
            "speed/steps_per_second": _number(summary, "steps_per_second"),
            "eval/return_mean": _number(summary, "eval", "return_mean"),
            "time": _number(summary, "train_seconds"),
        } | {f"time_share/{part}": _number(summary, "time_shares", part) for part in TIME_SHARES}
        return {
            **self._settings,
            **self._history.refresh(group),
            "group_count": len(groups),
            "devices": [str(device) for device in _find(status, list, "devices") or []],
            "resume_command": RunFolder(self.path).resume_command,
            "final": {name: value for name, value in final.items() if value is not None},
        }

    def replay(self) -> bytes:
        return self._read(run_files.REPLAY)

    def request_stop(self) -> None:
        if self._state() not in ("running", "stopping"):
            raise JaxrlError(f"{self.name} is not running.")
        status = self._stamp(run_files.STATUS)
        # Exclusive creation never writes through a link of that name.
        with contextlib.suppress(FileExistsError):
            (self.path / run_files.STOP).touch(exist_ok=False)
        self._status_at_stop = status

    def _state(self) -> str:
        state = self._json(run_files.STATUS).get("state")
        # The run removes the request at once, and changes its status only after saving.
        was_asked = self._status_at_stop == self._stamp(run_files.STATUS)
        if state == "running" and (was_asked or os.path.lexists(self.path / run_files.STOP)):
            return "stopping"
        return state if state in _STATES else "unknown"

    def _stamp(self, name: str) -> Stamp:
        return _stamp_of(self.path / name) or (0, 0)

    def _read(self, name: str) -> bytes:
        if not _stamp_of(self.path / name):
            raise FileNotFoundError(errno.ENOENT, f"there is no {name}")
        return (self.path / name).read_bytes()

    def _json(self, name: str) -> dict[str, Any]:
        try:
            return _find(json.loads(self._read(name)), dict) or {}
        except (OSError, ValueError, RecursionError):
            return {}


def find_runs(directory: Path, known: dict[str, Run]) -> dict[str, Run]:
    """The runs by id, reusing those `known`. Requests name a run by id, and never by a path."""
    runs = {}
    for path in sorted(_run_folders(directory)):
        name = path.relative_to(directory).as_posix() if path != directory else path.name
        run_id = hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
        runs[run_id] = known.get(run_id) or Run(path, name)
    return runs


def _run_folders(directory: Path) -> Iterator[Path]:
    """Breadth first, so that the limit on folders cuts off the deepest."""
    waiting = deque([(directory, 0)])
    for _ in range(MAX_FOLDERS):
        if not waiting:
            return
        folder, depth = waiting.popleft()
        if all(_stamp_of(folder / name) for name in (run_files.CONFIG, run_files.METRICS)):
            yield folder
        elif depth < MAX_DEPTH:
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                waiting.extend(
                    (Path(entry), depth + 1)
                    for entry in entries
                    if entry.is_dir(follow_symlinks=False) and not entry.name.startswith(".")
                )


def _stamp_of(path: Path) -> Stamp | None:
    """None for all but a plain file: a link could lead outside the folder, and a pipe blocks."""
    try:
        status = path.lstat()
    except OSError:
        return None
    return (status.st_mtime, status.st_size) if stat.S_ISREG(status.st_mode) else None


def _read_settings(folder: Path) -> dict[str, Any]:
    try:
        config = read_document(folder / run_files.CONFIG, limits=SAVED).data
    except (OSError, JaxrlError):
        config = None
    parameters = _find(config, dict, "env", "params") or {}
    return {
        "env": _find(config, str, "env", "id"),
        "total_steps": _number(config, "total_steps"),
        "lesson_names": {
            str(name): [_find(lesson, str, "name") for lesson in lessons]
            for name, parameter in parameters.items()
            if (lessons := _find(parameter, list, "lessons"))
        },
    }


def _find(data: Any, kind: type, *keys: str) -> Any:
    """The value under `keys`, or None unless it is there and of that `kind`."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, kind) else None


def _number(data: Any, *keys: str) -> float | None:
    value = _find(data, object, *keys)
    return value if is_number(value) else None
