"""ML-Agents' own Python package drives a player, and notes what it sees. Python 3.10."""

import socket
from typing import Any

import numpy as np


def choose(vector: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Actions that depend on all of an observation, so that any mix-up changes what follows."""
    mixed = np.abs(vector.astype(np.float64)).sum(1) * 1000
    first = (allowed[:, :3] * (1 + (mixed[:, None] * [1, 2, 3]) % 1)).argmax(1)
    return np.sin(mixed[:, None]).astype(np.float32), np.stack([first, mixed.astype(int) % 2], 1)


def drive(path: str, arguments: list[str], seeds: Any, exchanges: int, folder: str) -> dict:
    from mlagents_envs.base_env import ActionTuple
    from mlagents_envs.environment import UnityEnvironment
    from mlagents_envs.side_channel import (
        engine_configuration_channel,
        environment_parameters_channel,
        stats_side_channel,
    )

    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise SystemExit("ML-Agents listens on every interface, and there are more than loopback.")
    engine = engine_configuration_channel.EngineConfigurationChannel()
    engine.set_configuration_parameters(84, 84, 5, 20, -1, 60)
    lesson = environment_parameters_channel.EnvironmentParametersChannel()
    lesson.set_uniform_sampler_parameters("level", 1, 2, seeds.level)
    lesson.set_gaussian_sampler_parameters("wind", 3, 4, seeds.wind)
    lesson.set_multirangeuniform_sampler_parameters("mass", [(5, 6), (7, 9)], seeds.mass)
    lesson.set_float_parameter("size", 0.5)
    statistics = stats_side_channel.StatsSideChannel()
    env = UnityEnvironment(
        path,
        additional_args=arguments,
        side_channels=[engine, lesson, statistics],
        log_folder=folder,
    )
    seen: dict[str, list] = {"events": [], "statistics": []}
    waiting: set[int] = set()
    count = 0
    while count < exchanges:
        if count == exchanges // 2:
            env.reset()
            waiting.clear()
        else:
            env.step()
        events = []
        for name in env.behavior_specs:
            deciding, ended = env.get_steps(name)
            events += _list_events(name, deciding, ended, waiting)
            if len(deciding):
                actions = choose(deciding.obs[-1], ~np.hstack(deciding.action_mask))
                env.set_actions(name, ActionTuple(*actions))
        for name, values in statistics.get_and_reset_stats().items():
            seen["statistics"] += [[name, value, method.name] for value, method in values]
        seen["events"] += [[count, *event] for event in events]
        count += bool(events)
    env.close()
    return seen


def _list_events(name: str, deciding: Any, ended: Any, waiting: set[int]) -> list[list]:
    """As ML-Agents' trainer has it, only an agent that has acted has a result."""
    events = []
    for steps in (ended, deciding):
        for agent, step in steps.items():
            grids = (np.moveaxis(x, 0, -1) if x.ndim == 3 else x for x in step.obs[::-1])
            values = np.concatenate([x.ravel() for x in grids]).tolist()
            if agent in waiting:
                ending = "truncated" if steps is ended and step.interrupted else "terminated"
                reward = float(step.reward) + float(step.group_reward)
                events.append([name, ending if steps is ended else "going on", [*values, reward]])
                waiting.remove(agent)
            if steps is deciding:
                events.append([name, "deciding", values + (~np.hstack(step.action_mask)).tolist()])
                waiting.add(int(agent))
    return events
