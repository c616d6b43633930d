"""What only the command line sets, since it owns the process: CPU devices, cache and messages."""

import logging
import os
import sys
from typing import Any

import platformdirs
import psutil
from rich.console import Console

from jaxrl.config.machine import count_cores
from jaxrl.config.settings import Config

# Beyond this, the shards of a minibatch are too small to gain from more.
_MOST_CPU_DEVICES = 16
_CACHE_BYTES = 2 * 1024**3


def prepare_process(config: Config) -> None:
    if config.device == "cpu":  # or JAX would still take most of a GPU's memory
        os.environ.setdefault("JAX_PLATFORMS", "cpu")
    set_up_jax()
    sys.unraisablehook = _report_unraisable


def set_up_jax() -> None:
    """Give JAX a device for each core and a compile cache, unless the user has chosen."""
    cores = min(count_cores(), psutil.cpu_count(logical=False) or 1, _MOST_CPU_DEVICES)
    if "host_platform_device_count" not in os.environ.get("XLA_FLAGS", ""):
        os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(cores))
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = platformdirs.user_cache_dir("jaxrl")
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_CACHE_BYTES))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")


def open_console(stderr: bool = False) -> Console:
    """A console that prints users' text as it is, and shows the `jaxrl` logger's messages."""
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=stderr)

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            console.print(record.getMessage())

    logger = logging.getLogger("jaxrl")
    logger.handlers, logger.propagate = [Handler()], False
    logger.setLevel(logging.INFO)
    # Orbax logs a traceback for each failure that it also raises, and that we then explain.
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    logging.getLogger("asyncio").addFilter(_is_not_about_a_checkpoint)
    return console


def _is_not_about_a_checkpoint(record: logging.LogRecord) -> bool:
    # Orbax raises the first failure of its tasks, and asyncio would print each of the others.
    return not any(word in record.getMessage() for word in ("orbax", "OCDBT"))


def _report_unraisable(event: Any) -> None:
    # After a failure, which we explain, Orbax's other reads and writes find their loop closed.
    if str(event.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(event)
