"""An optimiser for each network, with traced settings."""

import jax.numpy as jnp
import optax
from jax import Array

from jaxrl.envs.types import Tree
from jaxrl.ppo.hyper import OptimizerHyper


def make_optimizer(
    hyper: OptimizerHyper, progress: Array | float, kind: str = "adam", clip_by: str = "network"
) -> optax.GradientTransformation:
    """Penalise, clip, scale, decay, step. One flat vector takes the fewest operations."""
    scaling = {
        "adam": optax.scale_by_adam(hyper.beta1, hyper.beta2, hyper.epsilon),
        "rmsprop": optax.scale_by_rms(hyper.beta2, hyper.epsilon, eps_in_sqrt=False),
        "sgd": optax.trace(hyper.beta1),
    }
    clip = optax.clip if clip_by == "value" else _clip_each_array
    limit = hyper.max_grad_norm
    prepare = optax.chain(_decay(hyper.l2), optax.identity() if limit is None else clip(limit))
    rate = hyper.lr.at(progress)
    step = scaling[kind], _decay(hyper.weight_decay), optax.scale_by_learning_rate(rate)
    if clip_by == "array":
        return optax.chain(prepare, optax.flatten(optax.chain(*step)))
    return optax.flatten(optax.chain(prepare, *step))


def sparing(
    optimizer: optax.GradientTransformation, fixed: tuple[str, ...]
) -> optax.GradientTransformation:
    """Leave some entries of the parameters alone, and keep them out of the others' clipping."""
    if not fixed:
        return optimizer
    masked = optax.chain(  # a stored optimiser may hold momentum for them
        optimizer,
        optax.masked(optax.set_to_zero(), lambda params: {name: name in fixed for name in params}),
    )

    def hide(tree: Tree) -> Tree:
        return tree | {name: optax.tree.zeros_like(tree[name]) for name in tree if name in fixed}

    def update(grads: Tree, state: Tree, params: Tree = None) -> tuple[Tree, Tree]:
        return masked.update(hide(grads), state, hide(params))

    return optax.GradientTransformation(masked.init, update)


def _decay(rate: Array | None) -> optax.GradientTransformation:
    return optax.identity() if rate is None else optax.add_decayed_weights(rate)


def _clip_each_array(limit: Array) -> optax.GradientTransformation:
    """By one factor, where optax's clipping would divide every entry."""
    return optax.stateless_with_tree_map(
        lambda x, _: x * jnp.minimum(limit / jnp.linalg.norm(x.ravel()), 1)
    )
