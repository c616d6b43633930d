"""The layers that the default networks are made of. `dtype` is that of a product's factors."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.networks.products import convolve, matmul


class Dense(nn.Module):
    """`x @ kernel + bias`, with weights of deviation `gain / sqrt(inputs)`."""

    width: int
    gain: float = 1.0
    dtype: str = "float32"

    @nn.compact
    def __call__(self, x: Array) -> Array:
        start = nn.initializers.variance_scaling(self.gain**2, "fan_in", "uniform")
        kernel = self.param("kernel", start, (x.shape[-1], self.width))
        product = matmul(x, kernel, self.dtype)
        return product + self.param("bias", nn.initializers.zeros, (self.width,))


class Conv(nn.Module):
    """A square convolution over `[B, height, width, channels]`. `stride` divides `size`."""

    filters: int
    size: int
    stride: int = 1
    padded: bool = False
    dtype: str = "float32"

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (self.size, self.size, x.shape[-1], self.filters)
        kernel = self.param("kernel", nn.initializers.he_uniform(), shape)
        if self.padded:
            x = jnp.pad(x, [(0, 0), *[(self.size // 2,) * 2] * 2, (0, 0)])
        bias = self.param("bias", nn.initializers.zeros, (self.filters,))
        return convolve(x, kernel, self.stride, self.dtype) + bias


def max_pool(x: Array) -> Array:
    """An unpadded 3 x 3 maximum with stride 2, as slices, whose gradient is quick everywhere."""
    for axis in (1, 2):
        last = (x.shape[axis] - 3) // 2 * 2
        thirds = (jax.lax.slice_in_dim(x, i, i + last + 1, 2, axis) for i in range(3))
        x = functools.reduce(jnp.maximum, thirds)
    return x
