"""Ends processes when the run ends, however it does. As a script, it is the guard's own process."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
from typing import Any, BinaryIO, cast

import psutil

# Apart from the terminal's process group, so that Ctrl-C reaches only the run, which saves first.
_APART: dict[str, Any] = {
    "start_new_session": True,
    "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
}


class Guard:
    """A process that waits for its pipe from the run to close, as it does even after `kill -9`.

    A thread in each worker would not do: it cannot run while native code hangs with the GIL.
    """

    def __init__(self, *folders: str) -> None:
        """At the end it also removes `folders`."""
        command = [sys.executable, "-P", __file__, *folders]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, **_APART)
        self._pipe = cast(BinaryIO, self._process.stdin)
        self._lock = threading.Lock()
        if hasattr(os, "register_at_fork"):  # A fork's copy of the pipe would keep it open.
            os.register_at_fork(after_in_child=self._pipe.close)

    def start(self, command: list[str], **options: Any) -> subprocess.Popen:
        process = subprocess.Popen(command, **options, **_APART)
        self._tell(process.pid)
        return process

    def kill(self, process: subprocess.Popen) -> None:
        """End a process from `start`, and all that it has started."""
        _kill_family(process.pid)
        process.wait()
        self._tell(-process.pid)

    def close(self) -> None:
        with self._lock:
            self._pipe.close()
        self._process.wait()

    def _tell(self, number: int) -> None:
        with self._lock, contextlib.suppress(OSError, ValueError):
            self._pipe.write(b"%d\n" % number)


def descendants(pid: int) -> list[psutil.Process]:
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return []


def kill_all(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def _kill_family(pid: int) -> None:
    """Its descendants may have left its process group, and the group's may have been orphaned."""
    family = descendants(pid)
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            os.kill(pid, signal.SIGTERM)
        else:
            os.killpg(pid, signal.SIGKILL)
    kill_all(family)


def _stand_guard() -> None:
    guarded: set[int] = set()
    for number in map(int, sys.stdin):
        guarded = guarded | {number} if number > 0 else guarded - {-number}
    for pid in guarded:
        _kill_family(pid)
    for folder in sys.argv[1:]:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _stand_guard()
