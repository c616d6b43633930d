"""A script that kills a process and its children once its own input closes.

The system closes that pipe however the run ends, so no player outlives a run that is killed.
"""

import contextlib
import sys

import psutil


def watch(pid: int) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        player = psutil.Process(pid)
        sys.stdin.read()
        for process in [*player.children(recursive=True), player]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


if __name__ == "__main__":
    watch(int(sys.argv[1]))
