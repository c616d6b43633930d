"""Passes of a learner's networks over a finished rollout `[T, N]`, with normalised observations."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.envs.arrays import flatten, pad_rows
from jaxrl.envs.types import Trajectory, Tree
from jaxrl.ppo.hyper import Hyper
from jaxrl.ppo.slices import map_slices, map_successors
from jaxrl.signals.signal import Transition

if TYPE_CHECKING:
    from jaxrl.ppo.learner import Learner, LearnerState


def stream_rewards(
    learner: "Learner", state: "LearnerState", seen: Trajectory, hyper: Hyper
) -> Array:
    """Every stream's reward `[T, N, streams]`, times its strength."""

    def reward(name: str) -> Array:
        if name not in learner.signals:
            return seen.rewards[name]
        signal, params = learner.signals[name], state.params[name]
        steps = Transition(seen.observation, seen.action, seen.next_observation)
        computed = _map_rollout(
            learner, lambda part: signal.reward(params, learner.expand(part)), steps
        )
        # An untrained model's errors are only noise.
        return jnp.where(state.updates > 0, computed, 0) if signal.loss else computed

    rewards = jnp.stack([reward(name) for name in learner.streams], axis=-1)
    return jnp.clip(rewards * hyper.strength, -hyper.cap, hyper.cap)


def critic_outputs(learner: "Learner", params: Tree, seen: Trajectory) -> tuple[Array, Array]:
    """Before and after each step. After a time-out, the critic still has its memory."""

    def judge(part: Tree) -> tuple[Array, Array]:
        observation, next_observation, memory = part
        output, memory = learner.networks.judge(params, observation, memory)
        next_output, _ = learner.networks.judge(params, next_observation, memory)
        return output, next_output

    if seen.memory or learner.placement.platform != "cpu":
        return _map_rollout(learner, judge, (seen.observation, seen.next_observation, seen.memory))

    def value(observation: Tree) -> Array:
        return learner.networks.judge(params, observation, None)[0]

    output = _map_rollout(learner, value, seen.observation)
    steps = seen.observation, seen.next_observation
    return output, map_successors(value, *steps, output, learner.slicing.rows)


def catch_up(learner: "Learner", params: Tree, seen: Trajectory) -> tuple[Trajectory, Array]:
    """Take the present policy for the one to stay near (Hilton et al. 2022).

    Also returns how much likelier it is to take each action than the one that acted.
    """
    steps, length = len(seen.valid), learner.config.sequence_length

    def in_sequences(x: Array) -> Array:
        padded = pad_rows(x, -steps % length)
        return padded.reshape(len(padded) // length, length, *x.shape[1:]).swapaxes(1, 2)

    def log_prob(sequences: Tree) -> Array:
        """Over whole sequences, as the loss will take them."""
        inputs, starts = sequences
        observation, memory, action = flatten(inputs)
        policy, _ = learner.networks.act(params, observation, memory, starts)
        return policy.log_prob(action).reshape(*starts.shape, -1)

    parts = (seen.observation, seen.memory, seen.action), seen.episode_start
    present = _map_rollout(learner, log_prob, jax.tree.map(in_sequences, parts), length)
    present = flatten(present.swapaxes(1, 2))[:steps]
    gap = jnp.where(seen.valid[..., None], present - seen.log_prob, 0)
    gap = gap if learner.config.ppo.ratio == "per_action" else gap.sum(-1, keepdims=True)
    return seen._replace(log_prob=present), jnp.exp(gap).mean(-1)


def _map_rollout(
    learner: "Learner", function: Callable[[Tree], Tree], rollout: Tree, length: int = 1
) -> Tree:
    """In slices that bound the memory. Each entry may be a sequence of some `length`."""
    rows = max(learner.slicing.rows, learner.slicing.cached_rows)
    result = map_slices(function, flatten(rollout), rows // length)
    axes = jax.tree.leaves(rollout)[0].shape[:2]
    return jax.tree.map(lambda x: x.reshape(*axes, *x.shape[1:]), result)
