"""The processes of one run: what they tell each other, and what they do when one fails."""

import atexit
import collections
import contextlib
import dataclasses
import json
import os
import re
import secrets
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
from jax._src.distributed import global_state  # its key-value store has no public name

from jaxrl.config.errors import JaxrlError, first_line
from jaxrl.config.loading import flatten_settings
from jaxrl.config.settings import Config
from jaxrl.training import run_files
from jaxrl.training.run_folder import RunFolder, write_whole

# A peer may compile or evaluate for any time. Heartbeats tell whether it is still alive.
_PATIENCE_MILLISECONDS = 24 * 3600 * 1000
_LOST_PEER = re.compile("gloo|nccl|coordination|barrier", re.IGNORECASE)
_turns: collections.Counter[str] = collections.Counter()


class PeerFailed(JaxrlError):
    """Another process has reported an error, and every process has heard it."""


@dataclasses.dataclass(frozen=True)
class Cluster:
    """All processes must call these methods in the same order. A lone one waits for nobody."""

    size: int = 1
    index: int = 0
    timeout: int = 0  # seconds

    @property
    def leads(self) -> bool:
        """Whether this is the process that writes the logs and holds the folder's lock."""
        return self.index == 0

    def exchange(self, value: Any = None, channel: str = "run") -> list[Any]:
        """Each process's `value`, as JSON holds it. Every thread needs a `channel` of its own."""
        if self.size == 1:
            return [value]
        heard = self._gather({"value": value}, channel)
        for index, message in enumerate(heard):
            if "error" in message:
                raise PeerFailed(f"Process {index} has stopped: {message['error']}")
        return [message["value"] for message in heard]

    def check_same(self, facts: dict[str, Any], remedy: str) -> None:
        first, *others = self.exchange(facts)
        for index, theirs in enumerate(others, 1):
            if lines := [
                f"  {key} is {first.get(key, 'unset')} and {theirs.get(key, 'unset')}"[:200]
                for key in first | theirs
                if first.get(key) != theirs.get(key)
            ]:
                raise JaxrlError(
                    "\n".join([f"Processes 0 and {index} differ:", *lines[:8], remedy])
                )

    def check_settings(self, config: Config) -> None:
        self.check_same(
            flatten_settings(config.as_plain() | {"cluster": None})
            | {"JAX's version": jax.__version__, "the number of devices": jax.local_device_count()},
            "Start all alike, but for cluster.process. For separate runs, add cluster.processes=1.",
        )

    @contextlib.contextmanager
    def claim(self, folder: RunFolder, config: Config) -> Iterator[None]:
        """The leader holds the folder for all."""
        with folder.claim(config) if self.leads else contextlib.nullcontext():
            if self.size > 1:
                self._check_shared(folder)
            yield

    def _check_shared(self, folder: RunFolder) -> None:
        """On a disk that is not shared, every checkpoint would lack the others' shards."""
        path, token = folder / run_files.ROLL_CALL, secrets.token_hex()
        if self.leads:
            write_whole(path, token.encode())
        try:
            token, deadline = self.exchange(token)[0], time.monotonic() + self.timeout
            # A network disk may take a while to show a new file.
            while not (sees := _holds(path, token)) and time.monotonic() < deadline:
                time.sleep(0.2)
            seen = self.exchange(sees)
        finally:
            if self.leads:
                path.unlink()
        if not all(seen):
            raise JaxrlError(
                f"Process {seen.index(False)} does not see what process 0 writes in {folder.path}. "
                "Choose a run_dir on a disk that all machines share."
            )

    @contextlib.contextmanager
    def ending_together(self, advice: str) -> Iterator[None]:
        """An error in one process ends the others at their next exchange."""
        try:
            yield
            self.exchange()
        except BaseException as error:
            if self.size == 1:
                raise
            if _is_lost_peer(error):
                _leave_without_waiting()
                raise JaxrlError(
                    f"Another process has died or is out of reach ({first_line(error)[:200]}).\n"
                    f"{advice}"
                ) from error
            self._take_leave(error)
            raise

    def _take_leave(self, error: BaseException) -> None:
        try:
            if not isinstance(error, PeerFailed):
                farewell = {"error": str(error) or type(error).__name__}
                self._gather(farewell, "run", 1000 * self.timeout)
            self._gather({}, "leaving", 1000 * self.timeout)
        except jax.errors.JaxRuntimeError:  # some wait for us on a device, or within a save
            _leave_without_waiting()

    def _gather(
        self, message: dict[str, Any], channel: str, patience: int = _PATIENCE_MILLISECONDS
    ) -> list[dict[str, Any]]:
        client: Any = global_state.client
        # Two folders take turns, so a quick process cannot overwrite what a slow one has to read.
        _turns[channel] += 1
        folder = f"jaxrl/{channel}/{_turns[channel] % 2}"
        client.key_value_set(f"{folder}/{self.index:05}", json.dumps(message), allow_overwrite=True)
        client.wait_at_barrier(folder, patience)
        return [json.loads(text) for _, text in sorted(client.key_value_dir_get(folder))]


ALONE = Cluster()


def _holds(path: Path, text: str) -> bool:
    try:
        return path.read_text() == text
    except OSError:
        return False


def _is_lost_peer(error: BaseException) -> bool:
    from_jax = isinstance(error, jax.errors.JaxRuntimeError) or type(error) is ValueError
    return from_jax and bool(_LOST_PEER.search(str(error)))


def _leave_without_waiting() -> None:
    """At exit, JAX would wait for processes that will never come."""

    def leave() -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)

    atexit.register(leave)
