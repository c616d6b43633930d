"""Parts of a fleet in processes of their own, which exchange pickles over their standard pipes.

Both sides simply block on the pipes. A worker that is late is killed, which ends the wait.
"""

import contextlib
import io
import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from typing import Any, BinaryIO

import cloudpickle
import numpy as np
import psutil

from jaxrl.config.errors import JaxrlError, describe_error
from jaxrl.simulators.base import Exchange, Source
from jaxrl.simulators.guard import Guard, descendants, kill_all
from jaxrl.simulators.parts import Failure, Host, Order, Part, in_background, timed_out

# Not `multiprocessing`, which either forks JAX's threads or runs the user's script again.
_PROGRAM = f"""import sys
sys.path[:], sys.argv[1:] = sys.argv[1:], []
from {__name__} import serve
serve()"""
# The workers are the parallelism, and the learner has the accelerator.
_DEFAULTS = {"OMP_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu", "PYTHONUNBUFFERED": "1"}
_USUAL_PIPE, _WIDEST_PIPE = 2**16, 2**20  # bytes
_PATROL_SECONDS = 0.05


class Crew:
    """Starts workers, and kills those that are late."""

    def __init__(self, source: Source) -> None:
        self._source = pack(source)
        self._guard = Guard()
        self._workers: list[Worker] = []
        self._closed = threading.Event()
        in_background(self._patrol)

    def hire(self, clones: range) -> "Worker":
        worker = Worker(self._guard, self._source, clones)
        self._workers = [*(w for w in self._workers if not w.ended), worker]
        return worker

    def close(self) -> None:
        self._closed.set()
        self._guard.close()

    def _patrol(self) -> None:
        while not self._closed.wait(_PATROL_SECONDS):
            for worker in self._workers:
                worker.end_if_late_or_dead()


class Worker(Part):
    def __init__(self, guard: Guard, source: bytes, clones: range) -> None:
        self.clones, self.ended, self._guard = clones, False, guard
        self._process: Any = guard.start(
            [sys.executable, "-c", _PROGRAM, *map(str, sys.path), os.getcwd()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_DEFAULTS | dict(os.environ),
        )
        self._greeting = pickle.dumps((source, clones))
        self._offspring: list[psutil.Process] = []
        self._seconds = self._due = 0.0
        self._deadline = self._dismissal = math.inf
        self._late = self._resetting = False
        self._ending = threading.Lock()

    def post(self, order: Order, seconds: float) -> None:
        self._seconds, self._resetting = seconds, order.actions is None
        self._deadline = self._due = time.monotonic() + seconds
        self._write(self._greeting + _encode(tuple(order)))
        self._deadline, self._greeting = math.inf, b""

    def fetch(self) -> Exchange | Failure:
        # Its answer may have long been waiting, while the fleet waited for another's.
        self._deadline = max(self._due, time.monotonic() + min(self._seconds, 1.0))
        try:
            answer = pickle.load(self._process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            return self._find_cause()
        self._deadline = math.inf
        if self._resetting:  # Once it has died, nothing leads to those that left its group.
            self._offspring = descendants(self._process.pid)
        return answer

    def dismiss(self) -> None:
        self._dismissal = time.monotonic() + self.grace(self._deadline < math.inf)
        self._write(pickle.dumps(None))

    def wait(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(max(self._dismissal - time.monotonic(), 0))
        self._end()
        for pipe in (self._process.stdin, self._process.stdout):
            with contextlib.suppress(OSError):
                pipe.close()

    def end_if_late_or_dead(self) -> None:
        if self._process.poll() is not None:  # A child of its own may be holding the pipe open.
            self._end()
        elif time.monotonic() > min(self._deadline, self._dismissal):
            self._late = True
            self._end()

    def _write(self, message: bytes) -> None:
        with contextlib.suppress(OSError, ValueError):  # `fetch` finds out why.
            self._process.stdin.write(message)
            self._process.stdin.flush()

    def _end(self) -> None:
        with self._ending:
            if not self.ended:
                self._guard.kill(self._process)
                kill_all(self._offspring)
                self.ended = True

    def _find_cause(self) -> Failure:
        code = self._process.wait()
        if self._late:
            return timed_out(self._seconds)
        if code < 0:
            return Failure(f"died of signal {-code} ({signal.strsignal(-code)})")
        return Failure(f"ended with exit code {code}")


def pack(source: Source) -> bytes:
    """Classes from the user's script travel whole, since a worker does not run that."""
    try:
        return cloudpickle.dumps(source)
    except Exception as error:
        raise JaxrlError(_cannot_travel(error)) from error


def _cannot_travel(error: Exception) -> str:
    return (
        f"The simulator cannot be sent to a worker process. {describe_error(error)}\n"
        "Define it in a module that can be imported, or set env.workers=0."
    )


def _encode(message: Any) -> bytes:
    pickler = pickle.Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {np.ndarray: _reduce_array}
    pickler.dump(message)
    return file.getvalue()


def _reduce_array(array: np.ndarray) -> tuple:
    """In half the time of numpy's own way, which also pickles a dtype object."""
    whole: Any = np.ascontiguousarray(array)
    return np.ndarray, (array.shape, array.dtype.char, pickle.PickleBuffer(whole))


def serve() -> None:
    """A worker's whole life."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The simulator must neither read the orders nor print among the answers.
    orders, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    with contextlib.suppress(EOFError, BrokenPipeError):  # The run has gone.
        source, clones = pickle.load(orders)
        try:
            host = Host(pickle.loads(source), clones)
        except Exception as error:
            pickle.dump(Failure(_cannot_travel(error), curable=False), answers)
            answers.flush()
        else:
            _obey(host, orders, answers)


def _obey(host: Host, orders: BinaryIO, answers: BinaryIO) -> None:
    room = _USUAL_PIPE
    while (order := pickle.load(orders)) is not None:
        answer = _encode(host.answer(order))
        if len(answer) > room:  # If images fit, the worker need not wait for its turn to be read.
            room = 2 * len(answer)
            _widen(answers, min(room, _WIDEST_PIPE))
        answers.write(answer)
        answers.flush()
    host.close()


def _widen(pipe: BinaryIO, size: int) -> None:
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):  # A user's pipes share a quota.
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, size)
