"""What fresh episodes cost a rollout."""

import functools
import time
from typing import Any

import jax

import jaxrl


def time_rollouts(settings: list[str], rollouts: int) -> dict[str, Any]:
    """The CPU's microseconds for a step of a new policy, with `slow_reset` off and on."""
    agent, key = jaxrl.make_ppo(None, jaxrl.load_config(*settings)), jax.random.key(0)
    start, times = jax.jit(agent.init)(key), {}
    for name, slow in {"prepared": False, "on_demand": True}.items():
        agent.clones.slow_reset = slow
        collect = jax.jit(functools.partial(agent.collect)).lower(key, start).compile()
        state, began = start, time.process_time()
        for each in jax.random.split(key, rollouts):
            clones = jax.block_until_ready(collect(each, state))[0]
            state = state._replace(play=state.play._replace(clones=clones))
        times[name] = 1e6 * (time.process_time() - began) / rollouts / agent.config.buffer_size
    return times
