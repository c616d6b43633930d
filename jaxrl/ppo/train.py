"""Many updates in one compiled program."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.envs.arrays import zeros_like_result
from jaxrl.envs.types import Tree
from jaxrl.ppo.agent import Agent, State
from jaxrl.ppo.hyper import Hyper
from jaxrl.ppo.metrics import Metrics

Record = dict[str, float]


def run_updates(
    step: Callable[[State, Tree], tuple[State, Metrics]],
    state: State,
    metrics: Metrics,
    updates: Array | int,
    demonstrations: Tree = None,
) -> tuple[State, Metrics]:
    """A block of updates, merged into `metrics`. Any number of them is the same program."""

    def add_update(_: Array, carry: tuple[State, Metrics]) -> tuple[State, Metrics]:
        state, latest = step(carry[0], demonstrations)
        return state, carry[1].merge(latest)

    return jax.lax.fori_loop(0, updates, add_update, (state, metrics))


def make_train(
    agent: Agent, callback: Callable[[Record], object] | None = None
) -> Callable[..., tuple[State, dict[str, Array]]]:
    """A whole run as one pure `train(key, label=0, hyper=None, lessons=None)`, to `vmap`.

    It returns the final state and each metric's history, one entry for every `log.every` steps
    and NaN where there was nothing to report. `callback` gets the same entries on the host as
    they come, with `step`, and with `label` as `member` to tell `vmap`ped runs apart.
    `train` also takes `demonstrations`, as `agent.step` does.
    """
    config, step = agent.config, jax.jit(agent.step)
    cadence = config.updates_in(config.log.every)

    def report(callback: Callable, updates: Array, label: Array, metrics: Metrics) -> None:
        record = jax.device_get(metrics).record()
        callback({"step": int(updates) * config.buffer_size, "member": int(label), **record})

    def train(
        key: Array,
        label: Array | int = 0,
        hyper: Hyper | None = None,
        lessons: Tree = None,
        demonstrations: Tree = None,
    ) -> tuple[State, dict]:
        shown = demonstrations or agent.learner.read_demonstrations()

        def run_block(state: State, done: Array) -> tuple[State, Metrics]:
            updates = jnp.minimum(cadence, config.total_updates - done)
            nothing = zeros_like_result(step, state, shown)[1]
            state, metrics = run_updates(step, state, nothing, updates, shown)
            if callback:
                # Between the two loops and under no condition, which vmap would run every time.
                jax.debug.callback(partial(report, callback), state.learner.updates, label, metrics)
            return state, metrics

        starts = jnp.arange(0, config.total_updates, cadence)
        state, history = jax.lax.scan(run_block, agent.init(key, hyper, lessons), starts)
        return state, history.values()

    return train
