"""Our `tanh`, against NumPy's in double precision."""

import jax
import numpy as np

from jaxrl.networks.activations import tanh


def test_tanh_and_its_slope_are_right_to_a_few_roundings_at_every_scale():
    sizes = np.concatenate([np.geomspace(1e-30, 1e38, 10_000), np.linspace(0, 10, 100_000)])
    x = np.float32([*sizes, *-sizes, np.inf, -np.inf, np.nan])
    y, slope = jax.jit(jax.vmap(jax.value_and_grad(tanh)))(x)
    exact = np.tanh(np.float64(x))
    np.testing.assert_allclose(y, exact, rtol=5e-7)
    np.testing.assert_allclose(slope, 1 - exact**2, atol=1e-6)


def test_tanh_has_a_second_derivative_for_losses_that_hold_a_gradient():
    x = np.linspace(-3, 3, 13, dtype=np.float32)
    curvature = jax.jit(jax.vmap(jax.grad(jax.grad(tanh))))(x)
    np.testing.assert_allclose(curvature, -2 * np.tanh(x) / np.cosh(x) ** 2, atol=2e-6)
