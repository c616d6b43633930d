"""The values in Unity's observation messages, with grids as `[height, width, channels]`."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import PngImagePlugin

from jaxrl.config.errors import JaxrlError, first_line

MAX_VALUES = 2**24
MAX_CHANNELS = 1024
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG = 1
_CHANNELS_FIRST = [1, 2, 2]  # as dimension properties: a plain axis, then two spatial ones
_VARIABLE_LENGTH = 4  # a dimension property
_GOAL = 1  # an observation type


def name_sensors(count: int) -> list[str]:
    """The keys of a scene's observation, which sort in Unity's order."""
    return [f"obs_{number:0{max(len(str(count - 1)), 2)}}" for number in range(count)]


class UnitySensor:
    """One sensor, as its first message describes it. PNG pixels stay bytes unless averaged."""

    def __init__(self, message: Any, from_package_3: bool = False) -> None:
        self.name, self._declared = message.name, tuple(message.shape)
        self._compression, self._mapping = message.compression, list(message.channel_mapping)
        self._label = f"The sensor {self.name[:80]}" if self.name else "A sensor"
        self._check_kind(message)
        declared = self._declared
        if not (0 < len(declared) <= 3 and min(declared) >= 0 and _size(declared) <= MAX_VALUES):
            raise JaxrlError(
                f"{self._label} has the shape {list(declared[:8])}. "
                f"A sensor has 1 to 3 axes and at most {MAX_VALUES:,} values."
            )
        self.is_png = self._compression == _PNG and len(declared) == 3
        if self._compression and not self.is_png:
            raise JaxrlError(f"{self._label} is compressed, but is no PNG image.")
        self._channels_first = self._has_channels_first(message, from_package_3)
        self.shape = (*declared[1:], declared[0]) if self._channels_first else declared
        self._sources = self._find_sources() if self.is_png else []
        is_plain = self.is_png and all(len(each) == 1 for each in self._sources)
        self.dtype = np.dtype(np.uint8 if is_plain else np.float32)

    @property
    def bytes_per_step(self) -> int:
        """What one message expands to, with any channels that are then dropped."""
        decoded = math.prod(self.shape[:2]) * len(self._mapping) * self.is_png
        return max(math.prod(self.shape) * self.dtype.itemsize, decoded)

    def read(self, message: Any) -> np.ndarray:
        if tuple(message.shape) != self._declared or message.compression != self._compression:
            raise JaxrlError(f"{self._label} changes its shape or its compression.")
        return self.read_many([message])[0]

    def read_many(self, messages: Sequence[Any]) -> np.ndarray:
        """`[messages, *shape]`. It checks the size of each, but not the shape that it declares."""
        if self.is_png:
            return np.stack([self._read_pixels(each) for each in messages])
        rows = [each.floats.data for each in messages]
        for size in set(map(len, rows)) - {4 * math.prod(self.shape)}:
            raise JaxrlError(
                f"{self._label} has {size // 4} values, but the shape {list(self._declared)}."
            )
        values = np.frombuffer(b"".join(rows), "<f4").reshape(len(rows), *self._declared)
        return np.moveaxis(values, 1, -1) if self._channels_first else values

    def _check_kind(self, message: Any) -> None:
        """ML-Agents gives these two a network of their own, which jaxrl does not have."""
        if _VARIABLE_LENGTH in message.dimension_properties:
            raise JaxrlError(
                f"{self._label} is a variable-length observation, which jaxrl does not have.\n"
                "Write its entries to a VectorSensor, padded with zeros."
            )
        if message.observation_type == _GOAL:
            raise JaxrlError(
                f"{self._label} is a goal observation, which jaxrl does not have.\n"
                "Set the sensor's Observation Type to Default."
            )

    def _has_channels_first(self, message: Any, from_package_3: bool) -> bool:
        """Version 3 moved the channels first. A file has no version, only dimension properties."""
        if self.is_png:
            width, height = self._open(self._split(message)[0]).size
            fits = [self._declared[1:] == (height, width), self._declared[:2] == (height, width)]
            if fits[0] != fits[1]:
                return fits[0]
        says_so = from_package_3 or list(message.dimension_properties) == _CHANNELS_FIRST
        return len(self._declared) == 3 and says_so

    def _find_sources(self) -> list[list[int]]:
        """For each channel, the decoded ones that it is the mean of."""
        channels = self.shape[-1]
        if not 0 < channels <= MAX_CHANNELS or len(self._mapping) > 3 * MAX_CHANNELS:
            raise JaxrlError(f"{self._label} should have 1 to {MAX_CHANNELS} channels.")
        mapping = self._mapping or ([0, 0, 0] if channels == 1 else list(range(channels)))
        if set(mapping) - {-1} != set(range(channels)):
            raise JaxrlError(f"{self._label} has {channels} channels, which its mapping lacks.")
        return [np.flatnonzero(np.equal(mapping, each)).tolist() for each in range(channels)]

    def _read_pixels(self, message: Any) -> np.ndarray:
        files, count = self._split(message), max(map(max, self._sources)) // 3 + 1
        pixels = np.concatenate([self._decode(each) for each in files[:count]], axis=-1)
        if len(files) < count:
            raise JaxrlError(f"{self._label} needs {count} PNG images, and has {len(files)}.")
        if self.dtype == np.uint8:
            return pixels[..., [each[0] for each in self._sources]]
        return np.stack([pixels[..., each].mean(-1) / 255 for each in self._sources], axis=-1)

    def _split(self, message: Any) -> list[bytes]:
        if not message.compressed.startswith(_PNG_SIGNATURE):
            raise JaxrlError(f"{self._label} holds no PNG image.")
        return message.compressed.split(_PNG_SIGNATURE, MAX_CHANNELS + 1)[1:]

    def _open(self, body: bytes) -> PngImagePlugin.PngImageFile:
        """Reads the header alone, so that the size is known before anything expands."""
        try:
            return PngImagePlugin.PngImageFile(io.BytesIO(_PNG_SIGNATURE + body))
        except Exception as error:  # Pillow's kinds of error are many
            raise self._damaged(error) from error

    def _decode(self, body: bytes) -> np.ndarray:
        image = self._open(body)
        if (image.height, image.width) != self.shape[:2]:
            raise JaxrlError(
                f"{self._label} has the shape {list(self._declared)}, but its PNG image is "
                f"{image.height} high and {image.width} wide."
            )
        try:
            return np.asarray(image.convert("RGB"))
        except Exception as error:
            raise self._damaged(error) from error

    def _damaged(self, error: Exception) -> JaxrlError:
        return JaxrlError(f"{self._label} has a damaged PNG image ({first_line(error)}).")


def _size(shape: tuple[int, ...]) -> int:
    return math.prod(max(size, 1) for size in shape)
