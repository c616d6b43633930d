"""From rewards and values `[T, N, streams]` to the samples that the loss learns from."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.config.learning import PPOConfig
from jaxrl.envs.arrays import choose, flatten
from jaxrl.envs.placement import Placement
from jaxrl.envs.types import Trajectory
from jaxrl.networks.moments import Moments, describe
from jaxrl.ppo.advantages import compute_advantages
from jaxrl.ppo.hyper import Hyper
from jaxrl.ppo.losses import Batch
from jaxrl.ppo.metrics import Mean

# One rare action must not outweigh the rest of its minibatch.
MOST_LAG_WEIGHT = 2.0


def make_batch(
    trajectory: Trajectory,
    reward: Array,
    output: Array,
    next_output: Array,
    episodic: np.ndarray,
    moments: Moments,
    hyper: Hyper,
    config: PPOConfig,
    placement: Placement,
    lag: Array | None = None,
) -> tuple[Batch, Moments, dict[str, Mean]]:
    """Run GAE on each stream with its own discount, and add up the advantages.

    The critic's outputs are in units of the returns' running `moments`, so the scale of a reward
    does not matter. A stream that is not `episodic` takes a termination for a time-out.

    If an earlier policy acted, `lag [T, N]` is the present one's probability over its, which
    weights each advantage. Cutting the traces by it too, as V-trace does, slows learning.
    """
    terminated, truncated = trajectory.terminated[..., None], trajectory.truncated[..., None]
    value, next_value = output, next_output
    if config.normalize_rewards:
        value, next_value = moments.restore(output), moments.restore(next_output)
    reward, value, next_value = choose(trajectory.valid, (reward, value, next_value), (0, 0, 0))
    advantages = compute_advantages(
        reward,
        value,
        next_value,
        terminated=terminated & episodic,
        truncated=terminated | truncated,
        gamma=hyper.gamma,
        gae_lambda=hyper.gae_lambda,
    )
    flat, advantages, value = flatten((trajectory, advantages, value))
    target, advantage = value + advantages, advantages.sum(-1)

    columns = jnp.stack([advantage, advantages[:, 0], target[:, 0]], axis=-1)
    (mean, *_), variances, _ = describe(columns, flat.valid, placement)
    variance, error_variance, target_variance = variances
    if config.normalize_rewards:
        moments = moments.update(target, flat.valid, placement)
        target = moments.standardize(target)
    if config.normalize_advantages:
        advantage = (advantage - mean) / (jnp.sqrt(variance) + 1e-8)
    elif config.normalize_rewards:
        advantage /= jnp.linalg.norm(moments.std)
    if lag is not None:
        advantage *= jnp.minimum(flatten(lag), MOST_LAG_WEIGHT)

    strength = hyper.strength[0]
    starts = flat.episode_start & flat.valid & (strength != 0)
    explained = jnp.where(target_variance > 0, 1 - error_variance / target_variance, 0)
    metrics = {
        "episode/q0": Mean.of(value[:, 0] / strength, starts),
        "value/explained_variance": Mean(explained, target_variance > 0),
    }
    batch = Batch(flat.observation, flat.action, flat.log_prob, flatten(output), target, advantage)
    return batch._replace(memory=flat.memory, episode_start=flat.episode_start), moments, metrics
