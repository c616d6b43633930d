"""SBX's PPO, which is Stable-Baselines3's loop around networks in JAX."""

from typing import Any

import jax
from flax import linen
from sbx import PPO

from benchmarks.workers.sb3_ppo import make_model, time_updates


def train(config: Any, seconds: float) -> dict[str, Any]:
    """Whole updates for about so long, after two that compile."""
    model = make_model(PPO, config, getattr(linen, config.actor.activation))
    model.learn(2 * config.env.num_envs * config.ppo.rollout_steps)
    steps, gradient_steps = model.num_timesteps, int(model.policy.actor_state.step)
    elapsed = time_updates(model, seconds)
    parameters = jax.tree.leaves([model.policy.actor_state.params, model.policy.vf_state.params])
    return {
        "train_seconds": elapsed,
        "steps": model.num_timesteps - steps,
        "gradient_steps": int(model.policy.actor_state.step) - gradient_steps,
        "weights": sum(x.size for x in parameters if x.ndim == 2),
    }
