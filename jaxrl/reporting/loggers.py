"""TensorBoard, Weights & Biases and `log.callbacks`, which get the lines of `metrics.jsonl`."""

import contextlib
import struct
import time
from collections.abc import Callable, Iterator
from typing import Any

from jaxrl.config.errors import JaxrlError
from jaxrl.config.imports import import_named
from jaxrl.config.settings import Config
from jaxrl.ppo.train import Record
from jaxrl.training import run_files
from jaxrl.training.run_folder import RunFolder

Logger = Callable[[Record], None]


@contextlib.contextmanager
def open_loggers(config: Config, folder: RunFolder | None) -> Iterator[list[Logger]]:
    with contextlib.ExitStack() as stack:
        wanted = [_tensorboard(folder)] if folder and config.log.tensorboard else []
        wanted += [_wandb(config, folder)] if config.log.wandb else []
        yield [stack.enter_context(each) for each in wanted]


def named_callbacks(config: Config) -> list[Logger]:
    callbacks = {name: import_named(name, "log.callbacks") for name in config.log.callbacks}
    for name in (name for name, callback in callbacks.items() if not callable(callback)):
        raise JaxrlError(f"log.callbacks: {name} should be a function of one record.")
    return list(callbacks.values())


def _scalars(record: Record) -> Record:
    """A record's values. Each member of a population is a variant of the same tag."""
    suffix = f"/member{record['member']}" if "member" in record else ""
    return {
        name + suffix: value for name, value in record.items() if name not in ("step", "member")
    }


@contextlib.contextmanager
def _tensorboard(folder: RunFolder) -> Iterator[Logger]:
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import masked_crc32c

    path = folder / run_files.TENSORBOARD
    path.mkdir(exist_ok=True)
    # Rebuilt on a resume, since a crash may have left it ahead of the checkpoint or behind it.
    for old in path.glob("events.out.tfevents.*.jaxrl"):
        old.unlink()
    # Dating events from the run's start makes TensorBoard's relative time that of training.
    started = time.time() - max((record["time"] for record in folder.read_records()), default=0)

    # tensorboardX's writers sync the disk at each flush, and take an event for each value.
    def write(**fields: Any) -> None:
        event = Event(**fields).SerializeToString()
        for part in (struct.pack("<Q", len(event)), event):
            events.write(part + struct.pack("<I", masked_crc32c(part)))
        events.flush()

    def tensorboard(record: Record) -> None:
        values = [{"tag": tag, "simple_value": value} for tag, value in _scalars(record).items()]
        write(wall_time=started + record["time"], step=record["step"], summary={"value": values})

    with (path / f"events.out.tfevents.{int(time.time())}.jaxrl").open("wb") as events:
        write(wall_time=started, file_version="brain.Event:2")
        for record in folder.read_records():
            tensorboard(record)
        yield tensorboard


def import_wandb() -> Any:
    try:
        import wandb
    except ImportError:
        raise JaxrlError("log.wandb needs Weights & Biases: pip install wandb") from None
    return wandb


@contextlib.contextmanager
def _wandb(config: Config, folder: RunFolder | None) -> Iterator[Logger]:
    wandb = import_wandb()
    try:
        run = wandb.init(
            project=config.log.wandb,
            group=folder and folder.path.resolve().name,
            dir=folder and folder.path,
            config=config.as_plain(),
            settings=wandb.Settings(console="off"),  # it would upload every redraw of the live line
        )
    except wandb.Error as error:
        raise JaxrlError(f"Weights & Biases could not start: {error}") from error

    def weights_and_biases(record: Record) -> None:
        run.log(_scalars(record), step=record["step"])

    with run:
        yield weights_and_biases
