"""A run's folder: claimed by one process, and never overwritten."""

import contextlib
import json
import logging
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from jaxrl.config.errors import JaxrlError
from jaxrl.config.loading import flatten_settings, load_saved_config
from jaxrl.config.settings import Config
from jaxrl.config.yaml_text import format_yaml
from jaxrl.training import run_files

log = logging.getLogger("jaxrl")

# What may differ when a run is resumed: none of it changes what has been learned so far.
_FREE_ON_RESUME = re.compile(
    r"(total_steps|device|precision|run_dir|resume|cluster|log|checkpoint|eval|stop"
    r"|agents\..*\.(stop|total_steps)|env\.(overlap|workers|timeout|restarts|fmu\.path)"
    r"|env\.unity\.(?!behaviors|players|areas)\w+)(\..*)?"
)
_UNSAVED = ("run_dir", "resume", "cluster")
_HEADER = "# jaxrl run, format "


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(os.path.expanduser(path))

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @property
    def holds_run(self) -> bool:
        """`config.yaml` alone may be anybody's."""
        trained = (self / run_files.METRICS).exists() or (self / run_files.CHECKPOINTS).exists()
        return trained and (self / run_files.CONFIG).is_file()

    @property
    def resume_command(self) -> str:
        return f"python -m jaxrl.run {shlex.quote(f'run_dir={self.path}')} resume=true"

    def cannot_write(self, cause: str) -> JaxrlError:
        return JaxrlError(
            f"Cannot write in {self.path} ({cause}).\n"
            "Is the disk full, or the folder read-only? Earlier checkpoints are intact."
        )

    def read_config(self, *overrides: str) -> Config:
        path = self / run_files.CONFIG
        if not path.is_file():
            raise JaxrlError(f"{self.path} is not a run folder: it has no {run_files.CONFIG}.")
        with path.open(errors="replace") as file:
            if header := re.match(rf"{_HEADER}(\d+)", file.readline(100)):
                check_format(self.path, int(header[1]))
        return load_saved_config(path, *overrides)

    def check_usable(self, config: Config) -> None:
        """Refuse a run that would overwrite something, or that cannot carry on from this one."""
        if self.holds_run and config.resume:
            if config.env.is_provisional:
                return  # it is checked once settled, when the folder is claimed
            return _check_resumable(self.read_config(), config, self)
        if self.holds_run:
            raise JaxrlError(
                f"{self.path} already holds a run. Choose another run_dir=..., "
                "or add resume=true to carry on from its last checkpoint."
            )
        if self.path.is_file():
            raise JaxrlError(f"{self.path} is a file. Choose another run_dir.")
        for path in (self / name for name in run_files.WRITTEN):
            if path.exists() and (path.is_dir() or path.stat().st_size):
                raise JaxrlError(f"A run would overwrite {path}. Choose another run_dir.")

    @contextlib.contextmanager
    def claim(self, config: Config) -> Iterator[None]:
        """Hold the folder's lock, which the system releases if this process dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self / run_files.LOCK).acquire(blocking=False)
        except filelock.Timeout:
            raise JaxrlError(
                f"Another process is training in {self.path}. Stop it, or choose another run_dir."
            ) from None
        with lock:
            self.check_usable(config)
            yield

    def begin(self, config: Config, metrics_bytes: int) -> None:
        """Write the settings, and drop whatever was logged after the checkpoint resumed from."""
        with (self / run_files.METRICS).open("a+b") as metrics:
            if metrics.tell() < metrics_bytes:
                log.warning(f"{metrics.name} has lost some of its lines since the checkpoint.")
                metrics.seek(0)
                metrics_bytes = sum(len(line) for line in metrics if line.endswith(b"\n"))
            metrics.truncate(metrics_bytes)
        text = f"{_HEADER}{run_files.FORMAT}\n{format_yaml(as_saved(config))}"
        write_whole(self / run_files.CONFIG, text.encode())
        for name in (run_files.SUMMARY, run_files.STOP):
            (self / name).unlink(missing_ok=True)

    def append_records(self, records: list[dict[str, float]]) -> int:
        """Add whole lines to `metrics.jsonl` or none, and return its size."""
        path, size = self / run_files.METRICS, None
        try:
            with path.open("ab") as metrics:
                size = metrics.tell()
                text = "".join(json.dumps(record) + "\n" for record in records)
                return size + metrics.write(text.encode())
        except OSError:
            if size is not None:
                os.truncate(path, size)
            raise

    def sync_records(self) -> None:
        with (self / run_files.METRICS).open("ab") as metrics:
            os.fsync(metrics.fileno())

    def read_records(self) -> Iterator[dict[str, float]]:
        with (self / run_files.METRICS).open("rb") as metrics:
            for line in metrics:
                with contextlib.suppress(ValueError):  # a damaged line must not block a resume
                    yield json.loads(line)

    def read_json(self, name: str) -> dict[str, Any]:
        """Empty if the run has not written it."""
        try:
            return json.loads((self / name).read_text())
        except (OSError, ValueError):
            return {}

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        text = json.dumps({"format": run_files.FORMAT, **content}, indent=2)
        write_whole(self / name, f"{text}\n".encode())

    def take_stop_request(self) -> bool:
        requested = (self / run_files.STOP).exists()
        if requested:
            (self / run_files.STOP).unlink()
        return requested


def write_whole(path: Path, content: bytes) -> None:
    """Replace a file so that a reader, or a crash, sees all of the old or all of the new."""
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def check_format(path: Path, version: int) -> None:
    if version > run_files.FORMAT:
        raise JaxrlError(f"{path} has format {version}, which needs a newer jaxrl.")


def as_saved(config: Config) -> dict[str, Any]:
    return {key: value for key, value in config.as_plain().items() if key not in _UNSAVED}


def _check_resumable(saved: Config, wanted: Config, folder: RunFolder) -> None:
    before, after = (flatten_settings(each.as_plain()) for each in (saved, wanted))
    changed = [
        f"  {key} was {before.get(key, 'unset')} and is now {after.get(key, 'unset')}"[:200]
        for key in before | after
        if before.get(key) != after.get(key) and {} not in (before.get(key), after.get(key))
        # The window of the running average is part of the saved state.
        if key == "log.window" or not _FREE_ON_RESUME.fullmatch(key)
    ]
    if changed:
        donor = shlex.quote(f"init_from={folder.path}")
        raise JaxrlError(
            "\n".join([f"{folder.path} cannot be resumed with other settings:", *changed[:8]])
            + f"\nTo keep its own: {folder.resume_command}"
            + f"\nTo start a new run from its weights: {donor} and a new run_dir."
        )
