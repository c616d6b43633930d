"""Stable-Baselines3's PPO on Gymnasium's version of a task, with the settings of a jaxrl config."""

import contextlib
import time
from typing import Any

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv

ACTIVATIONS = {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU, "swish": torch.nn.SiLU}
_MOST_PROCESSES = 16


def train(config: Any, seconds: float, **stepping: Any) -> dict[str, Any]:
    """Whole updates for about so long. Nothing, for a population or a task that Gymnasium lacks."""
    if config.seeds > 1 or _task(config) not in gymnasium.registry:
        return {}
    model = make_model(PPO, config, ACTIVATIONS[config.actor.activation], **stepping)
    with contextlib.closing(model.env):
        model.learn(0)  # resets the clones
        elapsed = time_updates(model, seconds)
    weights = [x for x in model.policy.parameters() if x.ndim == 2]
    return {
        "train_seconds": elapsed,
        "steps": model.num_timesteps,
        "gradient_steps": int(model.policy.optimizer.state[weights[0]]["step"]),
        "weights": sum(x.numel() for x in weights),
    }


def train_at_best(config: Any, seconds: float) -> dict[str, Any]:
    """The fastest of its ways to step the clones and use the cores."""
    ways: dict[str, tuple[int, dict[str, Any]]] = {
        "DummyVecEnv": (torch.get_num_threads(), {}),
        "DummyVecEnv, one thread": (1, {}),
    }
    if config.env.num_envs <= _MOST_PROCESSES:
        forked = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
        ways["SubprocVecEnv, one thread"] = 1, forked
    results: list[dict[str, Any]] = []
    for way, (threads, stepping) in ways.items():
        torch.set_num_threads(threads)
        results.append(train(config, seconds, **stepping) | {"way": way})
    return max(results, key=lambda result: result["steps"] / result["train_seconds"])


def make_model(algorithm: Any, config: Any, activation: Any, **stepping: Any) -> Any:
    ppo = config.ppo
    return algorithm(
        "MlpPolicy",
        make_vec_env(_task(config), config.env.num_envs, **stepping),
        n_steps=ppo.rollout_steps,
        batch_size=ppo.minibatch_size,
        n_epochs=ppo.epochs,
        learning_rate=config.actor.lr,
        ent_coef=ppo.entropy,
        policy_kwargs={
            "net_arch": {"pi": config.actor.hidden, "vf": config.critic.hidden},
            "activation_fn": activation,
        },
        seed=config.seed,
    )


def time_updates(model: Any, seconds: float) -> float:
    started, elapsed = time.perf_counter(), 0.0
    while elapsed < seconds:
        model.learn(1, reset_num_timesteps=False)
        elapsed = time.perf_counter() - started
    return elapsed


def _task(config: Any) -> str:
    return config.env.id.removeprefix("gymnasium/")
