"""Epochs of minibatch gradient steps, for any loss that is a mean over samples."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.arrays import take, zeros_like_result
from jaxrl.envs.placement import Placement
from jaxrl.envs.types import Tree
from jaxrl.ppo.metrics import Mean

SampleLoss = Callable[[Tree, Tree], tuple[Array, dict[str, Array]]]
"""From parameters and samples `[B, ...]` to each sample's loss and metrics, all `[B]`."""


class Model(NamedTuple):
    """Parameters and optimiser states, each a dict with an entry for every network."""

    params: dict[str, Tree]
    opt_state: dict[str, Tree]


def update(
    model: Model,
    loss: SampleLoss,
    optimizers: Mapping[str, optax.GradientTransformation],
    samples: Tree,
    weight: Array,
    indices: Array,
    placement: Placement,
    stop: Callable[[dict[str, Array]], Array] | None = None,
) -> tuple[Model, dict[str, Mean]]:
    """Take a gradient step on each minibatch of `samples [B, ...]`, weighted by `weight [B]`.

    `indices` is `[steps, slices, size]`: a step's gradient is added up slice by slice. Once
    `stop` holds for a minibatch's metrics, that step and all later ones are skipped.
    """

    def slice_loss(params: Tree, rows: Array) -> tuple[Array, dict[str, Array]]:
        chosen, weights = take((samples, weight), rows)
        weights /= indices[0].size * placement.shards
        results = loss(params, chosen)
        if any(jnp.shape(x) not in ((), rows.shape) for x in jax.tree.leaves(results)):
            raise JaxrlError(
                f"A loss and its metrics should each have the shape [B], here {rows.shape}, "
                f"but these have {jax.tree.map(jnp.shape, results)}."
            )
        return jax.tree.map(lambda x: jnp.sum(x * weights), results)

    def minibatch_gradient(params: Tree, slices: Array) -> tuple[Tree, dict[str, Array]]:
        gradient = jax.jit(jax.grad(slice_loss, has_aux=True))
        return placement.sum(_sum_over(lambda rows: gradient(params, rows), slices))

    def descend(model: Model, slices: Array) -> tuple[Model, dict[str, Array]]:
        grads, metrics = minibatch_gradient(model.params, slices)
        params, opt_state = {}, {}
        for name, optimizer in optimizers.items():
            change, opt_state[name] = optimizer.update(
                grads[name], model.opt_state[name], model.params[name]
            )
            params[name] = optax.apply_updates(model.params[name], change)
        return Model(params, opt_state), metrics

    if stop is None:
        model, metrics = jax.lax.scan(descend, model, indices, unroll=placement.unroll)
        return model, {name: Mean(each.sum(), len(indices)) for name, each in metrics.items()}
    return _descend_until(stop, descend, model, indices)


class _Descent(NamedTuple):
    stopped: Array
    steps: Array
    model: Model
    sums: dict[str, Array]  # of the metrics


def _descend_until(
    stop: Callable[[dict[str, Array]], Array], descend: Callable, model: Model, indices: Array
) -> tuple[Model, dict[str, Mean]]:
    def attempt(before: _Descent) -> _Descent:
        moved, metrics = descend(before.model, indices[before.steps])
        stopped = stop(metrics)
        model = optax.tree.where(stopped, before.model, moved)
        return _Descent(stopped, before.steps + 1, model, optax.tree.add(before.sums, metrics))

    def goes_on(descent: _Descent) -> Array:
        return ~descent.stopped & (descent.steps < len(indices))

    _, no_metrics = zeros_like_result(descend, model, indices[0])
    start = _Descent(jnp.bool_(False), jnp.int32(0), model, no_metrics)
    end = jax.lax.while_loop(goes_on, attempt, start)
    return end.model, {name: Mean(total, end.steps) for name, total in end.sums.items()}


def _sum_over(function: Callable[[Array], Tree], rows: Array) -> Tree:
    if len(rows) == 1:
        return function(rows[0])

    def add(total: Tree, row: Array) -> tuple[Tree, None]:
        return optax.tree.add(total, function(row)), None

    return jax.lax.scan(add, zeros_like_result(function, rows[0]), rows)[0]
