"""Layers and encoders, against JAX's own convolution and pooling: outputs and gradients."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import KEY, assert_trees_close

from jaxrl.config.errors import JaxrlError
from jaxrl.config.learning import TrunkConfig
from jaxrl.networks.layers import Conv, Dense
from jaxrl.networks.trunks import make_trunk


def dense(params, x):
    return x.reshape(len(x), -1) @ params["kernel"] + params["bias"]


def conv(params, x, stride=1, padding="VALID"):
    layouts = ("NHWC", "HWIO", "NHWC")
    product = jax.lax.conv_general_dilated(
        x, params["kernel"], (stride, stride), padding, dimension_numbers=layouts
    )
    return product + params["bias"]


def convolutional(strides, params, x):
    for index, stride in enumerate(strides):
        x = nn.leaky_relu(conv(params[f"Conv_{index}"], x, stride))
    return nn.leaky_relu(dense(params["Dense_0"], x))


def resnet(params, x):
    layers = (functools.partial(conv, params[f"Conv_{i}"], padding="SAME") for i in range(15))
    for _ in range(3):
        x = nn.max_pool(next(layers)(x), (3, 3), (2, 2))
        for _ in range(2):
            first, second = next(layers), next(layers)
            x = x + second(nn.swish(first(nn.swish(x)))) / 2
    return nn.relu(dense(params["Dense_0"], nn.swish(x)))


def weight_shapes(module, x):
    return jax.eval_shape(module.init, KEY, x)["params"]


def assert_module_is(plain, module, shapes):
    """With random weights, on random inputs of these `shapes`."""
    random = np.random.default_rng(0)

    def draw(shape, scale=1.0):
        return np.float32(scale * random.normal(size=shape))

    x = jax.tree.map(draw, shapes, is_leaf=lambda node: isinstance(node, tuple))
    params = jax.tree.map(
        lambda w: draw(w.shape, np.prod(w.shape[:-1] or 10) ** -0.5), weight_shapes(module, x)
    )
    cotangent = draw(jax.eval_shape(plain, params, x).shape)

    def with_gradients(function, params, x):
        output, pull_back = jax.vjp(function, params, x)
        return output, pull_back(cotangent)

    def ours(params, x):
        return module.apply({"params": params}, x)

    results = (jax.jit(functools.partial(with_gradients, f))(params, x) for f in (ours, plain))
    assert_trees_close(*results, 2e-4)


@pytest.mark.parametrize(
    ("rows", "inputs", "width"), [(1, 1, 1), (7, 4, 64), (256, 64, 1), (256, 64, 3), (130, 400, 64)]
)
def test_dense_is_a_matrix_product(rows, inputs, width):
    assert_module_is(dense, Dense(width), (rows, inputs))


@pytest.mark.parametrize(
    ("shape", "size", "stride", "padded"),
    [
        ((3, 20, 20, 6), 8, 4, False),
        ((2, 23, 30, 1), 8, 4, False),
        ((2, 45, 39, 3), 8, 4, False),
        ((2, 11, 15, 4), 4, 2, False),
        ((1, 20, 7, 2), 6, 2, False),
        ((2, 4, 4, 16), 4, 2, False),
        ((1, 9, 6, 3), 4, 2, False),
        ((2, 5, 7, 2), 3, 1, False),
        ((2, 5, 4, 2), 3, 1, True),
    ],
)
def test_conv_is_a_convolution(shape, size, stride, padded):
    plain = functools.partial(conv, stride=stride, padding="SAME" if padded else "VALID")
    assert_module_is(plain, Conv(5, size, stride, padded), shape)


@pytest.mark.parametrize(
    ("encoder", "side", "encode", "weights"),
    [
        ("flat", 3, None, 0),
        ("fully_connected", 3, functools.partial(convolutional, []), 200),
        ("simple", 20, functools.partial(convolutional, [4, 2]), 10_552),
        ("nature_cnn", 36, functools.partial(convolutional, [4, 2, 1]), 74_408),
        ("match3", 5, functools.partial(convolutional, [1, 1]), 48_481),
        ("resnet", 15, resnet, 97_720),
    ],
)
def test_each_encoder_is_its_published_stack_on_the_smallest_grid_that_it_takes(
    encoder, side, encode, weights
):
    def plain(params, x):
        grid = encode(params["Encoder_0"], x["grid"]) if encode else x["grid"].reshape(2, -1)
        hidden = nn.elu(dense(params["Dense_0"], jnp.hstack([grid, x["vector"]])))
        return nn.elu(dense(params["Dense_1"], hidden))

    trunk = make_trunk(TrunkConfig(hidden=(8, 4), activation="elu", encoder=encoder), "actor")
    assert_module_is(plain, trunk, {"grid": (2, side, side + 1, 2), "vector": (2, 3)})
    held = weight_shapes(trunk, np.zeros((1, side, side + 1, 2), np.float32)).get("Encoder_0")
    assert sum(leaf.size for leaf in jax.tree.leaves(held)) == weights
    if side > 3:
        with pytest.raises(JaxrlError, match=f"actor.encoder={encoder}.*{side}"):
            weight_shapes(trunk, np.zeros((1, 99, side - 1, 2), np.float32))


def test_by_default_large_grids_are_convolved_and_small_ones_flattened():
    trunk = make_trunk(TrunkConfig(), "actor")
    for side, convolved in (19, False), (20, True):
        held = jax.tree.leaves(weight_shapes(trunk, np.zeros((1, side, side, 1), np.float32)))
        assert any(leaf.ndim == 4 for leaf in held) == convolved
