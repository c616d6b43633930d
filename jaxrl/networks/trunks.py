"""The default trunk: an encoder for each grid or image, then dense layers over everything."""

from functools import partial

import flax.linen as nn
import jax
from jax import Array

from jaxrl.config.errors import JaxrlError
from jaxrl.config.imports import import_named
from jaxrl.config.learning import TrunkConfig
from jaxrl.envs.observations import Sensor
from jaxrl.envs.types import Tree
from jaxrl.networks.activations import find_activation
from jaxrl.networks.inputs import join
from jaxrl.networks.layers import Conv, Dense, max_pool

# Filters, size and stride of each layer, as in ML-Agents' encoders of the same names.
CONVOLUTIONS = {
    "fully_connected": (),
    "simple": ((16, 8, 4), (32, 4, 2)),
    "nature_cnn": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
    "match3": ((35, 3, 1), (144, 3, 1)),
}
SMALLEST_SIDE = {"simple": 20, "nature_cnn": 36, "match3": 5, "resnet": 15}


class Encoder(nn.Module):
    """From a grid `[B, height, width, channels]` to `[B, width]` features."""

    kind: str
    width: int
    dtype: str = "float32"

    @nn.compact
    def __call__(self, x: Array) -> Array:
        conv, dense = partial(Conv, dtype=self.dtype), partial(Dense, dtype=self.dtype)
        if self.kind == "resnet":  # Espeholt et al. 2018, IMPALA
            for filters in (16, 32, 32):
                x = max_pool(conv(filters, 3, padded=True)(x))
                for _ in range(2):
                    inner = conv(filters, 3, padded=True)(nn.swish(x))
                    x += conv(filters, 3, padded=True)(nn.swish(inner)) / 2
            return nn.relu(dense(self.width)(join(nn.swish(x))))
        for layer in CONVOLUTIONS[self.kind]:
            x = nn.leaky_relu(conv(*layer)(x))
        return nn.leaky_relu(dense(self.width, gain=2**0.5)(join(x)))


class Trunk(nn.Module):
    """From an observation `[B, ...]` to features `[B, width]`. `section` names it in errors."""

    config: TrunkConfig
    section: str = "actor"
    dtype: str = "float32"

    @nn.compact
    def __call__(self, observation: Tree) -> Array:
        x = join(jax.tree.map(self._encode, observation))
        activation = find_activation(self.config.activation)
        for width in self.config.hidden:
            x = activation(Dense(width, gain=2**0.5, dtype=self.dtype)(x))
        return x

    @nn.nowrap
    def _encode(self, x: Array) -> Array:
        if x.ndim != 4:
            return x
        kind = choose_encoder(self.config, x.shape[1:])
        if min(x.shape[1:3]) < SMALLEST_SIDE.get(kind, 0):
            raise JaxrlError(
                f"{self.section}.encoder={kind} needs grids with sides of {SMALLEST_SIDE[kind]} "
                f"or more, but one is {x.shape[1]}x{x.shape[2]}. Try flat or fully_connected."
            )
        return x if kind == "flat" else Encoder(kind, (*self.config.hidden, 128)[0], self.dtype)(x)


def choose_encoder(config: TrunkConfig, shape: tuple[int, ...]) -> str:
    """The kind for a grid `[height, width, channels]`."""
    if config.encoder != "auto":
        return config.encoder
    return "simple" if min(shape[:2]) >= SMALLEST_SIDE["simple"] else "flat"


def is_convolved(config: TrunkConfig, sensor: Sensor) -> bool:
    return sensor.is_grid and choose_encoder(config, sensor.shape) in SMALLEST_SIDE


def make_trunk(config: TrunkConfig, section: str, dtype: str = "float32") -> nn.Module:
    if config.module is None:
        return Trunk(config, section, dtype)
    return import_named(config.module, f"{section}.module")()
