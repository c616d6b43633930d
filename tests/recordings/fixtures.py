"""Spaces to load into, and a `.demo` writer that spells out protobuf's bytes by itself."""

import io
import struct

import jax
import numpy as np
from gymnax.environments import spaces
from PIL import Image

from jaxrl.envs.actions import ActionSpec
from jaxrl.envs.observations import ObservationSpec
from jaxrl.envs.spaces import MultiDiscrete
from jaxrl.recordings.loading import load_demonstrations


def box(*shape, high=1.0, dtype=np.float32):
    return spaces.Box(0, high, shape, dtype)


HYBRID = spaces.Dict({"force": spaces.Box(0, 10, (2,)), "gear": MultiDiscrete([3, 2])})


def as_space(tree):
    if isinstance(tree, dict):
        return spaces.Dict({name: as_space(part) for name, part in tree.items()})
    return spaces.Tuple(tree) if isinstance(tree, tuple) else tree


def load(source, seen, chosen=HYBRID, scale=1.0):
    """Load for a policy whose observation is a box, or a dict or tuple of them."""
    example = jax.tree.map(lambda part: np.zeros(part.shape, part.dtype), seen)
    specs = ObservationSpec(as_space(seen), example), ActionSpec(chosen)
    return load_demonstrations(source, None, *specs, scale, config=None)


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def framed(content):
    return varint(len(content)) + content


def whole(field, number):
    return varint(field << 3) + varint(int(number))


def nested(field, content):
    return varint(field << 3 | 2) + framed(content)


def wholes(field, numbers):
    return nested(field, b"".join(varint(int(each)) for each in numbers))


def floats(field, numbers):
    return nested(field, np.asarray(numbers, "<f4").tobytes())


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(np.uint8(pixels)).save(file, "PNG")
    return file.getvalue()


def sensor(values=None, name="", shape=None, images=None, mapping=(), properties=()):
    data = whole(2, 1) + nested(3, b"".join(images)) if images else nested(4, floats(1, values))
    shape = wholes(1, shape or np.shape(values))
    return shape + data + wholes(5, mapping) + wholes(6, properties) + nested(8, name.encode())


def record(sensors, action=(0, 0, 0, 0), done=False, forbidden=(), old=False):
    """The action is two continuous values and then the discrete ones, unless it is `old`."""
    info = varint(7 << 3 | 5) + struct.pack("<f", 1) + whole(8, done) + wholes(11, forbidden)
    info += b"".join(nested(13, each) for each in sensors)
    chosen = floats(1, action) if old else floats(6, action[:2]) + wholes(7, action[2:])
    return framed(nested(1, info) + nested(2, chosen))


def demo(records, brain=None, count=None, version=1):
    meta = whole(1, version) + nested(2, b"Ours") + whole(3, count or len(records))
    brain = brain or nested(9, whole(1, 2) + whole(2, 2) + wholes(3, [3, 2]))
    return framed(meta).ljust(33, b"\0") + framed(brain) + b"".join(records) + meta
