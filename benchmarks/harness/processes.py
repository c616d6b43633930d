"""Child processes, with their times and peak memory."""

import contextlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

ROOT = Path(__file__).parents[2]
_CACHE_VARIABLES = ("JAX_COMPILATION_CACHE_DIR", "AJAX_JAX_COMPILE_CACHE_DIR")
_BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Finished(NamedTuple):
    started: float  # on the clock of `time.time`, which all processes and files share
    seconds: float
    peak_bytes: int
    output: str
    cpu_seconds: float


def run(
    command: list[str | Path],
    cache: Path | None = None,
    terminal: int | None = None,
    watch: Callable[[int], object] | None = None,
    expected: int = 0,
) -> Finished:
    """Run a command from the repository root. If it fails, exit with the end of its output.

    Args:
        cache: The folder of its compile cache. Without one, it does as it does by default.
        terminal: A pseudo-terminal that gets its standard output.
        watch: Called with its process id four times a second.
        expected: The exit status that it should end with.
    """
    variables = {k: v for k, v in os.environ.items() if k not in _CACHE_VARIABLES}
    variables |= dict.fromkeys(_CACHE_VARIABLES, str(cache)) if cache else {}
    variables |= {"TERM": "xterm"} if terminal else {}
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        started = time.time()
        child = subprocess.Popen(
            command, cwd=ROOT, env=variables, stdout=terminal or log, stderr=log
        )
        with child, repeating(0.25, lambda: watch and watch(child.pid)):
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.time() - started
            child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        output = log.read()
    if child.returncode != expected:
        shown = shlex.join(map(str, command))[:300]
        sys.exit(f"{output[-3000:]}\nThis ended with status {child.returncode}: {shown}")
    peak_bytes = usage.ru_maxrss * _BYTES_PER_RSS_UNIT
    return Finished(started, seconds, peak_bytes, output, usage.ru_utime + usage.ru_stime)


def call(
    function: str,
    python: str | Path = sys.executable,
    cache: Path | None = None,
    watch: Callable[[int], object] | None = None,
    **arguments: Any,
) -> dict[str, Any]:
    """Call `module.function` of `benchmarks.workers` in a new process.

    The dict that it returns gains `versions`, `peak_bytes`, and the times at which the process
    had `started` and had `imported` the module.
    """
    with scratch() as folder:
        file = folder / "call.json"
        file.write_text(json.dumps(arguments, default=BaseModel.model_dump))
        process = run([python, "-m", "benchmarks.workers", function, file], cache, watch=watch)
        result = json.loads(file.read_text())
    return result | {"started": process.started, "peak_bytes": process.peak_bytes}


@contextlib.contextmanager
def repeating(seconds: float, action: Callable[[], object]) -> Iterator[None]:
    """Call `action` again and again on another thread, with a pause before each call."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            action()

    with ThreadPoolExecutor(1) as pool:
        repeats = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
        repeats.result()


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="jaxrl-benchmark-") as folder:
        yield Path(folder)
