"""Behavioural cloning: after each update, the actor learns to do as the demonstrations do."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.arrays import when, zeros_like_result
from jaxrl.envs.placement import Placement
from jaxrl.envs.types import Action, Tree
from jaxrl.networks.distribution import Distribution
from jaxrl.ppo.hyper import CloningHyper
from jaxrl.ppo.metrics import Mean
from jaxrl.ppo.optimizers import make_optimizer
from jaxrl.ppo.shuffle import permutation, sequence_rows
from jaxrl.ppo.update import Model, update
from jaxrl.recordings.types import Demonstrations

if TYPE_CHECKING:
    from jaxrl.ppo.learner import Learner, LearnerState


def cloning_loss(policy: Distribution, shown: Action) -> Array:
    """`[B]`: the expected squared error of a drawn action, plus the cross-entropy of the branches,
    each as a mean over its parts."""
    dimensions, branches = policy.mean.shape[-1], len(policy.logits)
    squares = (policy.mean - shown.continuous) ** 2 + jnp.exp(2 * policy.log_std)
    surprise = -policy.log_prob(shown)[:, dimensions:]
    return squares.sum(-1) / max(dimensions, 1) + surprise.sum(-1) / max(branches, 1)


def imitate(
    learner: "Learner",
    key: Array,
    state: "LearnerState",
    shown: Demonstrations,
    hyper: CloningHyper,
) -> tuple[Model, dict[str, Mean]]:
    """The epochs on the demonstrations, unless their rate has annealed to nothing."""
    length = learner.config.sequence_length if learner.config.actor.memory else 1

    def loss(params: Tree, samples: Demonstrations) -> tuple[Array, dict[str, Array]]:
        seen = learner.inputs.normalize(state.observation_moments, samples.observation)
        starts = samples.episode_start.reshape(-1, length)
        policy, _ = learner.networks.act(
            params, seen, learner.blank_memory(starts.size, False), starts
        )
        losses = cloning_loss(policy, samples.action)
        return losses, {"loss/cloning": losses}

    progress, count = state.updates / hyper.updates, len(shown.episode_start)
    indices, placement = _minibatches(learner, key, count, length)
    optimizers = {"actor": make_optimizer(hyper.optimizer, progress)}

    @jax.jit
    def descend(model: Model) -> Tree:
        return jax.tree.map(
            jnp.asarray, update(model, loss, optimizers, shown, jnp.ones(count), indices, placement)
        )

    model = Model({"actor": state.params["actor"]}, {"actor": state.opt_state["cloning"]})
    unchanged = model, zeros_like_result(descend, model)[1]
    model, metrics = when(progress < 1, lambda before: descend(before[0]), unchanged)
    return Model(model.params, {"cloning": model.opt_state["actor"]}), metrics


def _minibatches(
    learner: "Learner", key: Array, count: int, length: int
) -> tuple[Array, Placement]:
    """This shard's rows `[steps, slices, size]`, in whole sequences of that `length`."""
    settings, placement, sequences = learner.config.cloning, learner.placement, count // length
    assert settings
    if not sequences:
        raise JaxrlError(f"The demonstrations have {count} steps, fewer than ppo.sequence_length.")
    wanted = settings.minibatch_size or learner.config.ppo.minibatch_size
    size = min(max(wanted // length, 1), sequences)
    steps = max(min(sequences, (settings.samples_per_update or count) // length) // size, 1)
    if size % placement.shards:  # then every shard does all of it
        placement = Placement(placement.platform)
    order = jax.vmap(lambda key: permutation(key, sequences))(
        jax.random.split(key, settings.epochs)
    )
    chosen = order[:, : steps * size].reshape(-1, size)[:, placement.local_indices(size)]
    rows = learner.slicing.rows_for(chosen.shape[1], length)
    return sequence_rows(chosen, length, 1).reshape(len(chosen), -1, rows), placement
