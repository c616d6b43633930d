"""The settings that are numbers, as traced arrays: changing them compiles nothing."""

import math
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jaxrl.config.learning import OptimizerConfig, StreamConfig
from jaxrl.config.settings import Config
from jaxrl.envs.types import Tree
from jaxrl.ppo.metrics import Latest, Mean


class Schedule(NamedTuple):
    """A straight line over the run. A constant ends where it starts."""

    start: Array
    end: Array

    def at(self, progress: Array | float) -> Array:
        return self.start + (self.end - self.start) * progress


class OptimizerHyper(NamedTuple):
    lr: Schedule
    beta1: Array
    beta2: Array
    epsilon: Array
    weight_decay: Array | None
    max_grad_norm: Array | None
    l2: Array | None = None


class CloningHyper(NamedTuple):
    optimizer: OptimizerHyper
    updates: Array  # over which its rate falls to 0


class Hyper(NamedTuple):
    """A setting that is switched off is None, and its code is left out of the program."""

    total_updates: Array
    initial_log_std: Array
    gamma: Array  # [streams], as are the next two
    strength: Array
    cap: Array
    gae_lambda: Array
    clip: Schedule
    entropy: Schedule
    value_weight: Array
    value_clip: Array | None
    target_kl: Array | None
    optimizers: dict[str, OptimizerHyper]
    cloning: CloningHyper | None = None


def make_hyper(
    config: Config, streams: dict[str, StreamConfig], optimizers: dict[str, OptimizerConfig]
) -> Hyper:
    ppo, settings = config.ppo, streams.values()
    numbers: Tree = {
        "total_updates": config.total_updates,
        "initial_log_std": math.log(config.actor.initial_std),
        "gamma": np.array([ppo.gamma if s.gamma is None else s.gamma for s in settings]),
        "strength": np.array([s.strength for s in settings]),
        "cap": np.array([s.cap or np.inf for s in settings]),
        "gae_lambda": ppo.gae_lambda,
        "clip": _schedule(ppo.clip, ppo.clip_schedule, ppo.clip_end),
        "entropy": _schedule(ppo.entropy, ppo.entropy_schedule, ppo.entropy_end),
        "value_weight": ppo.value_weight,
        "value_clip": ppo.value_clip,
        "target_kl": ppo.target_kl,
        "optimizers": {name: _optimizer(each) for name, each in optimizers.items()},
        "cloning": _cloning(config),
    }
    return jax.tree.map(np.float32, Hyper(**numbers))


def schedule_metrics(hyper: Hyper, progress: Array) -> dict[str, Mean]:
    schedules = {f"{name}_lr": optimizer.lr for name, optimizer in hyper.optimizers.items()}
    schedules |= {"clip": hyper.clip, "entropy": hyper.entropy}
    return {f"schedule/{name}": Latest(each.at(progress)) for name, each in schedules.items()}


def _schedule(start: Tree, kind: str, end: Tree) -> Schedule:
    return Schedule(start, end if kind == "linear" else start)


def _optimizer(config: Tree) -> OptimizerHyper:
    return OptimizerHyper(
        lr=_schedule(config.lr, config.lr_schedule, config.lr_end),
        beta1=config.beta1,
        beta2=config.beta2,
        epsilon=config.epsilon,
        weight_decay=config.weight_decay or None,
        max_grad_norm=config.max_grad_norm,
        l2=config.l2 or None,
    )


def _cloning(config: Config) -> Tree:
    if not (config.cloning and config.cloning.strength):
        return None
    rate, steps = config.actor.lr * config.cloning.strength, config.cloning.steps
    updates: Tree = config.updates_in(steps) if steps else np.inf
    return CloningHyper(
        _optimizer(OptimizerConfig(lr=rate, epsilon=1e-8, max_grad_norm=None)), updates
    )
