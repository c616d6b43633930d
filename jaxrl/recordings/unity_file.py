"""Reading the records of a Unity `.demo` file. In shapes, `R` counts them."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import proto
from google.protobuf.message import DecodeError

from jaxrl.config.errors import JaxrlError
from jaxrl.recordings.types import check_size
from jaxrl.simulators.unity import messages
from jaxrl.simulators.unity.sensors import UnitySensor

MAX_SENSORS = 256
_BRAIN_OFFSET = 33
_AGAIN = "Copy or record it again."


class UnityDemo(NamedTuple):
    """A file's records as they are stored, before actions are paired with observations."""

    meta: Any
    dimensions: int
    branches: tuple[int, ...]
    sensors: list[UnitySensor]
    observations: list[np.ndarray]  # [R, ...] for each sensor
    actions: np.ndarray  # [R, dimensions + branches]
    has_action: np.ndarray
    forbidden: np.ndarray  # [R, choices]
    rewards: np.ndarray
    done: np.ndarray


def read_demo(path: Path) -> UnityDemo:
    check_size(size := path.stat().st_size)
    file = io.BytesIO(path.read_bytes())
    meta = _parse(messages.DemonstrationMeta, file, "its header")
    if meta.api_version not in (0, 1) or file.tell() > _BRAIN_OFFSET:
        raise JaxrlError("It is no .demo file of version 0 or 1, which are those that jaxrl reads.")
    file.seek(_BRAIN_OFFSET)
    brain = _parse(messages.BrainParameters, file, "its header")
    count = meta.number_steps
    if count < 1:
        raise JaxrlError(
            "Its header counts no steps. Unity writes the count when a recording ends, so record "
            "it again and leave play mode normally."
        )
    if count > size:
        raise JaxrlError(f"It is cut short: {size:,} bytes cannot hold {count:,} steps. {_AGAIN}")
    record = _parse(messages.Record, file, f"step 1 of {count:,}")
    demo = _allocate(meta, brain, record.info.observations)
    for row in range(count):
        place = f"step {row + 1:,} of {count:,}"
        record = _parse(messages.Record, file, place) if row else record
        try:
            _store(demo, row, record)
        except JaxrlError as error:
            raise JaxrlError(f"It is damaged at {place}. {error} {_AGAIN}") from error
    return demo


def _parse(kind: Any, file: io.BytesIO, place: str) -> Any:
    try:
        if (message := proto.parse_length_prefixed(kind, file)) is not None:
            return message
    except (DecodeError, OverflowError, ValueError):
        if file.read(1):
            raise JaxrlError(f"It is damaged at {place}, or is no .demo file. {_AGAIN}") from None
    raise JaxrlError(f"It is cut short at {place}. {_AGAIN}")


def _allocate(meta: Any, brain: Any, observations: Any) -> UnityDemo:
    dimensions, branches = messages.read_action_sizes(brain)
    if dimensions < 0 or min(branches, default=dimensions) < 1:
        raise JaxrlError(f"Its header describes no actions, so it is damaged. {_AGAIN}")
    if not 0 < len(observations) <= MAX_SENSORS:
        raise JaxrlError(
            f"Its first step has {len(observations)} sensors, where 1 to {MAX_SENSORS} are "
            "expected. It is damaged, or from a very old ML-Agents. Record it again."
        )
    sensors = [UnitySensor(each) for each in observations]
    count, width = meta.number_steps, dimensions + len(branches)
    check_size(count * (sum(each.bytes_per_step for each in sensors) + 4 * width + sum(branches)))
    return UnityDemo(
        meta,
        dimensions,
        branches,
        sensors,
        observations=[np.zeros((count, *each.shape), each.dtype) for each in sensors],
        actions=np.zeros((count, width), np.float32),
        has_action=np.zeros(count, bool),
        forbidden=np.zeros((count, sum(branches)), bool),
        rewards=np.zeros(count, np.float32),
        done=np.zeros(count, bool),
    )


def _store(demo: UnityDemo, row: int, record: Any) -> None:
    info, action = record.info, record.action
    _check_count("sensors", len(info.observations), len(demo.sensors))
    for sensor, column, message in zip(
        demo.sensors, demo.observations, info.observations, strict=True
    ):
        column[row] = sensor.read(message)
    values = [*action.continuous, *action.discrete] or list(action.old_values)
    if values or row < len(demo.done) - 1:
        _check_count("action values", len(values), demo.actions.shape[1])
        demo.actions[row], demo.has_action[row] = values, True
    if info.forbidden:
        _check_count("mask entries", len(info.forbidden), demo.forbidden.shape[1])
        demo.forbidden[row] = list(info.forbidden)
    demo.rewards[row], demo.done[row] = info.reward, info.done


def _check_count(what: str, found: int, expected: int) -> None:
    if found != expected:
        raise JaxrlError(f"There are {found} {what} instead of {expected}.")
