"""Matrix products and convolutions, in the form that each platform runs fastest.

Each rounds its factors to `dtype`, as do its gradients. All results are float32.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

# The compiler would fuse a copy into its neighbour, which a CPU then runs element by element.
_apart = jax.lax.optimization_barrier
_NARROW = 4  # inputs of a layer, or outputs for its gradient


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def matmul(x: Array, kernel: Array, dtype: str = "float32") -> Array:
    """`x [B, inputs] @ kernel [inputs, outputs]`, with a quicker gradient on a CPU."""
    multiply = _narrow_product if 0 < len(kernel) <= _NARROW else _product
    return multiply(x.astype(dtype), kernel.astype(dtype))


def _product(a: Array, b: Array) -> Array:
    """A CPU has no bfloat16 kernel for some shapes, so it widens the rounded factors again."""
    natively = functools.partial(jnp.matmul, preferred_element_type=jnp.float32)
    if a.dtype == jnp.float32:
        return natively(a, b)
    return jax.lax.platform_dependent(
        a, b, cpu=lambda *factors: jnp.matmul(*_widen(*factors)), default=natively
    )


def _widen(*factors: Array) -> list[Array]:
    return [each.astype(jnp.float32) for each in _apart(factors)]


@jax.jit
def _narrow_product(x: Array, kernel: Array) -> Array:
    """On a CPU, a few outer products fuse into the next operation, which a product cannot."""

    def add_up(*factors: Array) -> Array:
        x, kernel = _widen(*factors)
        return functools.reduce(jnp.add, (x[:, i, None] * row for i, row in enumerate(kernel)))

    return jax.lax.platform_dependent(x, kernel, cpu=add_up, default=_product)


@functools.partial(jax.jit, static_argnums=0)
def _matmul_gradients(dtype: str, saved: tuple[Array, Array], change: Array) -> tuple[Array, Array]:
    x, kernel = saved
    by_kernel = jax.lax.platform_dependent(
        x.astype(dtype),
        change.astype(dtype),
        cpu=_transposed_product,
        default=lambda x, change: _product(x.T, change),
    )
    # By `matmul` again, for losses that hold a gradient.
    return matmul(change, kernel.T, dtype), by_kernel


matmul.defvjp(lambda x, kernel, dtype: (matmul(x, kernel, dtype), (x, kernel)), _matmul_gradients)


def _transposed_product(a: Array, b: Array) -> Array:
    """`a.T @ b`. XLA's fast CPU kernels take no transposed left side, so copy the narrower."""
    if a.shape[1] > b.shape[1]:
        return _apart(_transposed_product(b, a)).T
    # With an extra axis, it is copied once and row by row. A matrix would be copied again to
    # change its layout, and a vector by a slower loop.
    return _product(_apart(a.T[:, None]).squeeze(1), b)


@functools.partial(jax.jit, static_argnames=("stride", "dtype"))
def convolve(x: Array, kernel: Array, stride: int, dtype: str = "float32") -> Array:
    """Unpadded, of `x [B, height, width, channels]` with `kernel [size, size, channels, out]`."""
    return jax.lax.platform_dependent(
        x,
        kernel,
        cpu=functools.partial(_convolve_by_product, stride=stride, dtype=dtype),
        default=functools.partial(_convolve_natively, stride=stride, dtype=dtype),
    )


def _convolve_natively(x: Array, kernel: Array, stride: int, dtype: str) -> Array:
    layouts = ("NHWC", "HWIO", "NHWC")
    # JAX has no gradient for a convolution whose result is wider than its factors.
    return jax.lax.conv_general_dilated(
        x.astype(dtype), kernel.astype(dtype), (stride, stride), "VALID", None, None, layouts
    ).astype(jnp.float32)


def _convolve_by_product(x: Array, kernel: Array, stride: int, dtype: str) -> Array:
    """The same as one matrix product. On a CPU, the native gradient is very slow in a loop."""
    size, filters = kernel.shape[0], kernel.shape[-1]
    rows, columns = ((side - size) // stride + 1 for side in x.shape[1:3])
    covered = x[:, : (rows - 1) * stride + size, : (columns - 1) * stride + size]
    if max(rows, columns) <= size:
        patches = _cut_by_position(covered, size, stride)
    elif stride == 1:
        patches = _cut_by_offset(covered, size)
    else:
        return _convolve_blocks(covered, kernel, stride, dtype)
    weights = kernel.reshape(-1, filters)
    product = matmul(patches.reshape(-1, len(weights)), weights, dtype)
    return product.reshape(-1, rows, columns, filters)


def _convolve_blocks(x: Array, kernel: Array, stride: int, dtype: str) -> Array:
    """Multiply each `stride x stride` block by every part of the kernel, and add up neighbours.

    Overlapping patches would copy each pixel several times.
    """
    reach, (channels, filters) = len(kernel) // stride, kernel.shape[2:]
    height, width = x.shape[1] // stride, x.shape[2] // stride
    blocks = _apart(x.reshape(-1, stride, width, stride * channels).swapaxes(1, 2))
    parts = kernel.reshape(reach, stride, reach, stride * channels, filters)
    weights = parts.transpose(1, 3, 0, 2, 4).reshape(stride * stride * channels, -1)
    product = matmul(blocks.reshape(-1, len(weights)), weights, dtype)
    by_part = jnp.split(product.reshape(len(x), height, width, -1), reach * reach, axis=-1)
    shifted = (
        part[:, i : i + height - reach + 1, j : j + width - reach + 1]
        for (i, j), part in zip(np.ndindex(reach, reach), by_part, strict=True)
    )
    return _apart(functools.reduce(jnp.add, shifted))


def _cut_by_position(x: Array, size: int, stride: int) -> Array:
    """Patches `[B, rows, columns, ...]` from a slice for each column, then for each row."""
    batch, height, width, channels = x.shape
    lines = _apart(x.reshape(batch, height, -1))
    starts = range(0, width - size + 1, stride)
    strips = jnp.stack([lines[..., i * channels : (i + size) * channels] for i in starts], axis=1)
    strips, line = _apart(strips).reshape(batch, len(starts), -1), size * channels
    starts = range(0, height - size + 1, stride)
    return _apart(jnp.stack([strips[..., i * line : (i + size) * line] for i in starts], axis=1))


def _cut_by_offset(x: Array, size: int) -> Array:
    """The same at stride 1 from a slice for each offset, which is fewer for a large image."""
    rows, columns = (side - size + 1 for side in x.shape[1:3])
    x = _apart(x)
    strips = _apart(jnp.concatenate([x[:, :, i : i + columns] for i in range(size)], axis=-1))
    return jnp.concatenate([strips[:, i : i + rows] for i in range(size)], axis=-1)
