"""What an update trains: the actor, the critic and each signal's model, through their epochs."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.envs.arrays import flatten, pad_rows, take
from jaxrl.envs.types import Trajectory, Tree
from jaxrl.ppo.hyper import Hyper
from jaxrl.ppo.losses import Batch, Coefficients, policy_statistics
from jaxrl.ppo.metrics import Mean
from jaxrl.ppo.shuffle import minibatch_indices, sequence_rows, side_key
from jaxrl.ppo.update import Model, SampleLoss, update
from jaxrl.recordings.types import Demonstrations, source_of
from jaxrl.signals.signal import Comparison, Transition

if TYPE_CHECKING:
    from jaxrl.ppo.learner import Learner, LearnerState

# The KL stop leaves this much room for the noise of one minibatch's estimate.
KL_MARGIN = 1.5


class Job(NamedTuple):
    """Some networks, and what they train on in one update."""

    networks: tuple[str, ...]
    loss: SampleLoss
    samples: Tree
    epochs: int
    key: Array  # for the order of the samples
    stop: Callable[[dict[str, Array]], Array] | None = None


def policy_jobs(
    learner: "Learner", key: Array, all_params: Tree, batch: Batch, hyper: Hyper, progress: Array
) -> list[Job]:
    coefficients = Coefficients(
        clip=hyper.clip.at(progress),
        entropy=hyper.entropy.at(progress),
        value_weight=hyper.value_weight,
        value_clip=hyper.value_clip,
        per_action=learner.config.ppo.ratio == "per_action",
    )

    def loss(params: Tree, samples: Batch) -> tuple[Array, dict[str, Array]]:
        starts = samples.episode_start.reshape(-1, learner.config.sequence_length)
        whole = all_params | params  # a job may train only one of the networks
        policy, value = learner.networks(whole, samples.observation, samples.memory, starts)
        losses, metrics = learner.loss(policy, value, samples, coefficients)
        metrics = metrics | policy_statistics(policy, samples, coefficients)
        # Once nothing is reported of the other network, the compiler drops it.
        owner = {name: "critic" if name == "loss/value" else "actor" for name in metrics}
        return losses, {name: each for name, each in metrics.items() if owner[name] in params}

    target = hyper.target_kl
    # NaN stops it too, or a diverged member would keep the others' loop turning.
    stop = None if target is None else lambda seen: ~(seen["policy/kl"] <= KL_MARGIN * target)
    apart = learner.placement.workers > 1 and learner.trains_apart
    groups = [("actor",), ("critic",)] if apart else [("actor", "critic")]
    return [Job(networks, loss, batch, learner.config.ppo.epochs, key, stop) for networks in groups]


def signal_jobs(
    learner: "Learner",
    keys: list[Array],
    state: "LearnerState",
    seen: Trajectory,
    demonstrations: dict[str, Demonstrations],
) -> Iterator[Job]:
    def loss(name: str, signal: Any, params: Tree, samples: Tree) -> Tree:
        stored, keys = samples
        played = learner.expand(stored)
        if signal.imitates:
            shown = demonstrations[source_of(learner.streams[name])]
            return signal.loss(params[name], _compare(learner, state, played, shown, keys))
        return signal.loss(params[name], played)

    transitions = Transition(seen.observation, seen.action, seen.next_observation)
    steps, columns = seen.valid.shape
    for (name, signal), key in zip(learner.signals.items(), keys, strict=True):
        if signal.loss:
            # Each sample has a key, which is the same on any number of shards.
            own = learner.placement.local_keys(side_key(key), columns * learner.placement.shards)
            drawn = jax.vmap(partial(jax.random.split, num=steps), out_axes=1)(own)
            samples = flatten((transitions, jax.random.key_data(drawn)))
            epochs = learner.trained[name].epochs or learner.config.ppo.epochs
            yield Job((name,), partial(loss, name, signal), samples, epochs, key)


def _compare(
    learner: "Learner",
    state: "LearnerState",
    played: Transition,
    shown: Demonstrations,
    keys: Array,
) -> Comparison:
    """Pair each of the policy's steps with a demonstrated one."""
    keys = jax.vmap(jax.random.split)(jax.random.wrap_key_data(keys))
    draw = partial(jax.random.randint, shape=(), minval=0, maxval=len(shown.episode_start))
    shown = take(shown, jax.vmap(draw)(keys[:, 0]))
    seen, _ = learner.inputs.expand(
        learner.inputs.normalize(state.observation_moments, shown.observation)
    )
    return Comparison(played, Transition(seen, shown.action, None), keys[:, 1])


def run_job(
    learner: "Learner", state: "LearnerState", job: Job, valid: Array, hyper: Hyper, progress: Array
) -> tuple[Model, dict[str, Mean]]:
    """Take the job's networks through its epochs, over the steps that are `valid [T, N]`."""
    steps, columns = valid.shape
    # Rows without weight fill up each column's last sequence.
    filler = -steps % learner.config.sequence_length
    samples, valid = pad_rows((job.samples, flatten(valid)), filler * columns)
    weight = valid / jnp.maximum(learner.placement.mean(valid.mean()), 1e-9)
    indices = _draw_minibatches(learner, job, steps + filler, columns)
    model = Model(
        params={name: state.params[name] for name in job.networks},
        opt_state={name: state.opt_state[name] for name in job.networks},
    )
    optimizers = learner.optimizers(hyper, progress, job.networks)
    model, metrics = update(
        model, job.loss, optimizers, samples, weight, indices, learner.placement, job.stop
    )
    for name in learner.signals.keys() & job.networks:
        means = {key: each.total / each.weight for key, each in metrics.items()}
        model.params[name] = learner.signals[name].adjust(model.params[name], means, len(indices))
    return model, metrics


def _draw_minibatches(learner: "Learner", job: Job, steps: int, columns: int) -> Array:
    """This shard's rows `[gradient steps, slices, size]` for all epochs, in whole sequences."""
    config, placement, slicing = learner.config, learner.placement, learner.slicing
    sizes = steps // config.sequence_length, columns * placement.shards, slicing.minibatch_sequences
    keys = jax.random.split(job.key, job.epochs)
    sequences = jax.vmap(lambda key: minibatch_indices(key, *sizes, placement))(keys)
    rows = sequence_rows(
        sequences[:, : config.ppo.max_minibatches], config.sequence_length, columns
    )
    return rows.reshape(-1, rows.shape[-1] // slicing.rows, slicing.rows)
