"""The process of a built player."""

import contextlib
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import IO

from jaxrl.config.errors import JaxrlError
from jaxrl.config.unity import UnityConfig
from jaxrl.simulators.guard import Guard

_SECONDS_TO_QUIT = 2
_LAST_BYTES, _LAST_LINES = 2000, 5


class Build:
    def __init__(self, config: UnityConfig, number: int, port: int, logs: Path | None) -> None:
        program = find_program(str(config.path))
        is_blind = config.no_graphics or (config.no_graphics_monitor and number > 0)
        arguments = ["-nographics", "-batchmode"] * is_blind + ["--mlagents-port", str(port)]
        arguments += ["-logFile", "-"] * ("-logfile" not in map(str.lower, config.args))
        self._log, self._is_kept = _open_log(logs, number), logs is not None
        self._guard = Guard()
        try:
            self._process = self._guard.start(
                [str(program), *arguments, *config.args],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=os.environ | {"no_grpc_proxy": "localhost"},
            )
        except OSError as error:
            self._guard.close()
            self._log.close()
            raise JaxrlError(
                f"{program} cannot be run ({error.strerror}).\n"
                "It must be built for this system, and be executable (chmod +x)."
            ) from None

    @property
    def exit_status(self) -> int | None:
        return self._process.poll()

    def quote_log(self) -> str:
        """To add to an error: where the log is, and then its last lines."""
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LAST_BYTES, 0))
        lines = self._log.read().decode(errors="replace").splitlines()
        last = "".join(f"\n  {line[:200]}" for line in lines[-_LAST_LINES:] if line.strip())
        return f" Its log is {self._log.name}" * self._is_kept + last

    def close(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_QUIT)
        self._guard.kill(self._process)
        self._guard.close()
        self._log.close()


def find_program(name: str) -> Path:
    """As in ML-Agents, the extension may be left out."""
    path = Path(os.path.expanduser(name)).absolute()
    inside_app = (Path(f"{path}{ending}", "Contents", "MacOS").glob("*") for ending in ("", ".app"))
    candidates = [Path(f"{path}{ending}") for ending in ("", ".x86_64", ".exe")]
    for candidate in [*candidates, *(each for found in inside_app for each in found)]:
        if os.path.isfile(candidate):
            return candidate
    raise JaxrlError(
        f"env.unity.path: there is no player at {path}.\n"
        "Name the build's .x86_64, .exe or .app, or set env.unity.path=null to use the editor."
    )


def _open_log(folder: Path | None, number: int) -> IO[bytes]:
    """A new file for each start, so that the log of a crash is kept."""
    if folder is None:
        return tempfile.TemporaryFile("a+b")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return (folder / f"player-{number}-{time.strftime('%Y%m%d-%H%M%S')}.log").open("a+b")
    except OSError as error:
        raise JaxrlError(f"Cannot write in {folder} ({error.strerror}).") from None
