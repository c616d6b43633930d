"""Side channels: each message is its channel's id, its length, and little-endian values."""

import math
import struct
import uuid
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxrl.config.errors import JaxrlError
from jaxrl.config.parameters import Sampler
from jaxrl.config.unity import Engine
from jaxrl.simulators.base import Lesson, Statistic

_ENGINE = uuid.UUID("e951342c-4f7e-11ea-b238-784f4387d1f7").bytes_le
_PARAMETERS = uuid.UUID("534c891e-810f-11ea-a9d0-822485860400").bytes_le
_STATISTICS = uuid.UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520").bytes_le
_HEAD = struct.Struct("<16sI")
_CONSTANT, _SAMPLER = 0, 1
_UNIFORM, _GAUSSIAN, _RANGES = 0, 1, 2
_SUMMED_UP_BY: dict[int, Any] = {1: "latest", 2: "sum"}  # a histogram is logged as its mean


def write_engine(engine: Engine) -> bytes:
    settings = (
        struct.pack("<3i", 0, engine.width, engine.height),
        struct.pack("<2i", 1, engine.quality_level),
        struct.pack("<if", 2, engine.time_scale),
        struct.pack("<2i", 3, engine.target_frame_rate),
        struct.pack("<2i", 4, engine.capture_frame_rate),
    )
    return b"".join(_frame(_ENGINE, each) for each in settings)


def write_lesson(lesson: Lesson, rng: np.random.Generator) -> bytes:
    """Unity draws from the samplers itself, and `rng` seeds them."""

    def write(name: str, sampler: Sampler) -> bytes:
        key = struct.pack("<i", len(name)) + name.encode("ascii")
        return _frame(_PARAMETERS, key + _write_sampler(sampler, int(rng.integers(2**31))))

    return b"".join(write(name, sampler) for name, sampler in lesson.items())


def check_parameter(name: str, sampler: Sampler) -> None:
    if not name.isascii():
        raise JaxrlError(f"env.params.{name}: Unity reads only ASCII names. Rename it.")
    if sampler.ranges and all(low == high for low, high in sampler.ranges):
        raise JaxrlError(
            f"env.params.{name}: Unity picks a range by its length, and these have none. "
            "Widen them, and round the value in the scene."
        )


def read_statistics(data: bytes) -> Iterator[Statistic]:
    """What the scene gave its `StatsRecorder`. Other channels are passed over."""
    place = 0
    try:
        while place < len(data):
            channel, size = _HEAD.unpack_from(data, place)
            start = place + _HEAD.size
            place = start + size
            if channel == _STATISTICS:
                (length,) = struct.unpack_from("<I", data, start)
                name, value, method = struct.unpack(f"<{length}sfi", data[start + 4 : place])
                if math.isfinite(value):
                    summed_up_by = _SUMMED_UP_BY.get(method, "mean")
                    yield Statistic(name.decode(errors="replace"), value, summed_up_by)
    except struct.error:
        raise JaxrlError("Unity sent a side channel's message that is cut short.") from None


def _write_sampler(sampler: Sampler, seed: int) -> bytes:
    if sampler.constant is not None:
        return struct.pack("<if", _CONSTANT, sampler.constant)
    if sampler.ranges:
        ends = np.array(sampler.ranges, "<f4")
        return struct.pack("<4i", _SAMPLER, seed, _RANGES, ends.size) + ends.tobytes()
    kind, pair = (_GAUSSIAN, sampler.gaussian) if sampler.gaussian else (_UNIFORM, sampler.uniform)
    return struct.pack("<3i", _SAMPLER, seed, kind) + np.array(pair, "<f4").tobytes()


def _frame(channel: bytes, content: bytes) -> bytes:
    return _HEAD.pack(channel, len(content)) + content
