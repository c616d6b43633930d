"""Deciding how a run's members and clones are shared among the devices."""

import math
from typing import Any

from jaxrl.envs.placement import Placement
from jaxrl.ppo.agent import Agent
from jaxrl.ppo.arrays import largest_divisor

AXIS = "devices"
# With fewer clones than this in a step, a rollout's time goes to starting kernels.
_FEWEST_CLONES = 32


def split_work(agent: Agent, devices: list[Any]) -> tuple[int, Placement]:
    """How many ways to split the members, or else how the devices share each of them."""
    config, platform = agent.config, devices[0].platform
    learners = list(agent.learners.values())
    # With less of a minibatch than this, a shard waits longer than it works.
    useful = (each.config.ppo.minibatch_size // max(each.cached_rows // 2, 64) for each in learners)
    by_member = largest_divisor(config.population, len(devices))
    by_clone = largest_divisor(
        math.gcd(config.env.num_envs, *(each.minibatch_sequences for each in learners)),
        min(len(devices), max(useful, default=1)),
    )
    if by_clone > by_member:  # members need no exchange, so they win a tie
        return 1, Placement(platform, AXIS, shards=by_clone)
    trains_apart = any(each.trains_apart for each in learners)
    if by_member == 1 < len(devices) and platform == "cpu" and trains_apart:
        return 1, Placement(platform, AXIS, workers=2)
    return by_member, Placement(platform)


def members_together(agent: Agent, members: int) -> int:
    """How many of a device's members go through a block at once."""
    fewest = _FEWEST_CLONES // agent.config.env.num_envs
    return min(
        (each.together(members, fewest) for each in agent.learners.values()), default=members
    )
