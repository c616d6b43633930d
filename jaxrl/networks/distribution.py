"""The distribution over actions: Gaussian dimensions beside categorical branches."""

import itertools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.envs.actions import ActionSpec
from jaxrl.envs.types import Action

# Finite, so that a forbidden choice has probability 0 without any 0 x infinity.
_FORBIDDEN = -1e9


class Distribution(NamedTuple):
    """Independent parts: first the continuous dimensions, then the discrete branches."""

    mean: Array  # [B, dimensions]
    log_std: Array  # [dimensions]
    logits: tuple[Array, ...]  # [B, choices] for each branch

    @property
    def branches(self) -> tuple[Array, ...]:
        """The log-probabilities `[B, choices]` of each branch."""
        return tuple(map(jax.nn.log_softmax, self.logits))

    def mode(self) -> Action:
        choices = [jnp.argmax(branch, axis=-1) for branch in self.logits]
        return Action(self.mean, _columns(choices, len(self.mean)).astype(jnp.int32))

    def sample(self, noise: Array) -> Action:
        """Turn `draw_noise`'s numbers into an action, with Gumbel's trick for the branches."""
        sizes = [self.mean.shape[-1], *(branch.shape[-1] for branch in self.logits)]
        normal, *gumbels = _split(noise, sizes)
        mean = self.mean + jnp.exp(self.log_std) * normal
        return Distribution(mean, self.log_std, tuple(map(jnp.add, self.logits, gumbels))).mode()

    def log_prob(self, action: Action) -> Array:
        """`[B, parts]`. Their sum is the joint log-probability."""
        distance = (action.continuous - self.mean) * jnp.exp(-self.log_std)
        gaussian = -0.5 * distance**2 - self.log_std - 0.5 * math.log(2 * math.pi)
        chosen = [
            jnp.sum(branch, -1, where=jnp.arange(branch.shape[-1]) == action.discrete[..., i, None])
            for i, branch in enumerate(self.branches)
        ]
        return jnp.concatenate([gaussian, *(each[..., None] for each in chosen)], axis=-1)

    def entropy(self, average_dimensions: bool = False) -> Array:
        """`[B]`, summed over the parts. ML-Agents averages the continuous ones."""
        gaussian = jnp.sum(self.log_std + 0.5 * math.log(2 * math.pi * math.e))
        if average_dimensions:
            gaussian /= max(len(self.log_std), 1)
        categorical = (-jnp.sum(jnp.exp(branch) * branch, -1) for branch in self.branches)
        return sum(categorical, jnp.full(len(self.mean), gaussian))


def output_sizes(actions: ActionSpec) -> list[int]:
    """How a policy's outputs divide: the means, then the logits of each branch."""
    return [actions.dimensions, *actions.branches]


def make_distribution(
    actions: ActionSpec, outputs: Array, log_std: Array, mask: Array | None = None
) -> Distribution:
    """Read `outputs [B, dimensions + choices]`. `mask [B, choices]` is true where allowed."""
    mean, *logits = _split(outputs, output_sizes(actions))
    if mask is not None:
        allowed = _split(mask, list(actions.branches))
        logits = list(map(_forbid, allowed, logits))
    return Distribution(mean, log_std, tuple(logits))


def draw_noise(key: Array, actions: ActionSpec, count: int) -> Array:
    """The randomness of `count` actions, which can be drawn before any policy has run."""
    normal_key, gumbel_key = jax.random.split(key)
    normal = jax.random.normal(normal_key, (count, actions.dimensions))
    gumbel = jax.random.gumbel(gumbel_key, (count, sum(actions.branches)))
    return jnp.concatenate([normal, gumbel], axis=-1)


def _forbid(allowed: Array, logits: Array) -> Array:
    """With nothing allowed, all choices are equally likely."""
    return jnp.where(allowed, logits, jnp.where(allowed.any(-1, keepdims=True), _FORBIDDEN, 0))


def _split(x: Array, sizes: list[int]) -> list[Array]:
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [x[..., start:end] for start, end in edges]


def _columns(columns: list[Array], rows: int) -> Array:
    return jnp.stack(columns, axis=-1) if columns else jnp.zeros((rows, 0))
