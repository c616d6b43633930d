"""Callbacks, and mishaps that strike at an exact point of a run."""

import atexit
import collections
import os
import resource
import signal
import threading

import jax

from jaxrl.training.run_folder import RunFolder

seen = []


def remember(record):
    seen.append(record | {"thread": threading.current_thread()})


def fail(record):
    return record["no such metric"]


def after_record(step, action, patch=setattr):
    """Act on the training thread. A callback would act at some later step, on its own thread."""
    append = RunFolder.append_records

    def append_and_act(folder, records):
        size = append(folder, records)
        if records[0]["step"] == step:
            action()
        return size

    patch(RunFolder, "append_records", append_and_act)


def die_while_saving(step):
    """SIGKILL once a checkpoint's files are written, and before it is given its name."""
    from etils import epath

    kind = type(epath.Path())
    rename = kind.rename

    def die_or_rename(path, target):
        if os.path.basename(target) == str(step):
            os.kill(os.getpid(), signal.SIGKILL)
        return rename(path, target)

    kind.rename = die_or_rename


def expire_after(seconds):
    """So that an endless update cannot outlive a test session that was itself killed."""
    signal.alarm(seconds)


def interrupt_at(step):
    after_record(step, lambda: signal.raise_signal(signal.SIGINT))


def signal_in_any_process_at(step, name):
    """Unlike `after_record`, this also works in a process that writes no records."""
    from jaxrl.training.loop import Loop

    log = Loop._log

    def log_and_signal(loop, records):
        log(loop, records)
        if loop.step == step:
            signal.raise_signal(signal.Signals[name])

    Loop._log = log_and_signal


def fill_disk_at(step, spare_bytes):
    """From then on no file grows past a limit, as on a full disk."""
    limit = (spare_bytes, resource.RLIM_INFINITY)
    after_record(step, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))


def report_cache_use():
    events = collections.Counter()
    jax.monitoring.register_event_listener(lambda name, **_: events.update([name.split("/")[-1]]))
    atexit.register(lambda: print(f"hits={events['cache_hits']} misses={events['cache_misses']}"))
