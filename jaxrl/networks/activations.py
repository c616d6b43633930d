"""Activations, in the form that each platform runs fastest."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

# `tanh(x) / x` as a ratio of polynomials in `x**2`, fitted for the least relative error (1.5e-7)
# up to the edge. Beyond it, `tanh` is 1 to float32's precision.
_ABOVE = (1.14751447e-05, 0.00295581063, 0.129303575, 1.0)
_BELOW = (2.47324266e-07, 0.000239315341, 0.0238357969, 0.462636113, 1.0)
_EDGE = 8.0


def find_activation(name: str) -> Callable[[Array], Array]:
    return tanh if name == "tanh" else getattr(nn, name)


@jax.custom_jvp
@jax.jit
def tanh(x: Array) -> Array:
    """XLA's own is a longer fraction with special cases, and takes a CPU twice the time."""
    return jax.lax.platform_dependent(x, cpu=_tanh_as_fraction, default=jnp.tanh)


tanh.defjvps(lambda change, y, _: change * (1 - y * y))


def _tanh_as_fraction(x: Array) -> Array:
    x = jnp.clip(x, -_EDGE, _EDGE)
    return x * _polynomial(_ABOVE, x * x) / _polynomial(_BELOW, x * x)


def _polynomial(coefficients: tuple[float, ...], x: Array) -> Array:
    total = jnp.full_like(x, coefficients[0])
    for each in coefficients[1:]:
        total = total * x + each
    return total
