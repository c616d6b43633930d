"""Deciding how a run's members and clones are shared among the devices."""

import math
from collections.abc import Iterator
from typing import Any

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.arrays import divisors
from jaxrl.envs.placement import Placement
from jaxrl.ppo.agent import Agent

# The mesh has a row for each share of the members, whose devices share their clones.
AXIS, CLONE_AXIS = "members", "clones"
# With fewer clones than this in a step, a rollout's time goes to starting kernels.
_FEWEST_CLONES = 32


def split_work(agent: Agent, devices: list[Any]) -> tuple[int, Placement]:
    """How many ways to split the members, and how the devices share each of them."""
    platform, count, processes = devices[0].platform, len(devices), len(_by_process(devices))
    learners = list(agent.learners.values())
    slicings = [each.slicing for each in learners]
    sizes = math.gcd(agent.config.env.num_envs, *(each.minibatch_sequences for each in slicings))
    # With less of a minibatch than this, a core waits longer than it works.
    useful = (
        each.config.ppo.minibatch_size // max(each.cached_rows // 2, 128) for each in slicings
    )
    most_shards = max(processes, *useful, 1) if platform == "cpu" else count
    splits = [
        (ways * shards, ways)  # members need no exchange, so they win a tie
        for ways in divisors(agent.config.population)
        for shards in divisors(sizes)
        if shards <= min(count // ways, most_shards) and ways * shards % processes == 0
    ]
    if not splits:
        raise JaxrlError(
            f"This run cannot be shared evenly by {processes} processes. {_remedy(agent, count)}"
        )
    used, ways = max(splits)
    if used > ways:
        return ways, Placement(platform, CLONE_AXIS, shards=used // ways)
    if used == 1 < count and platform == "cpu" and any(each.trains_apart for each in learners):
        return 1, Placement(platform, CLONE_AXIS, workers=2)
    return ways, Placement(platform)


def choose_devices(devices: list[Any], count: int) -> list[Any]:
    """Equally many from each process. Neighbours stay together, to share a member."""
    groups = _by_process(devices)
    return [device for own in groups for device in own[: count // len(groups)]]


def note_idle_devices(agent: Agent, used: int, devices: list[Any]) -> Iterator[str]:
    if used < len(devices) and devices[0].platform != "cpu" and not agent.config.env.simulator:
        yield f"This run uses {used} of {len(devices)} devices. {_remedy(agent, len(devices))}"


def _remedy(agent: Agent, devices: int) -> str:
    shards = devices // math.gcd(agent.config.population, devices)
    length = math.lcm(*(each.config.sequence_length for each in agent.learners.values()))
    return (
        f"To use all {devices} devices, make env.num_envs a multiple of {shards} and "
        f"ppo.minibatch_size a multiple of {shards * length}.\n"
        f"Or train a multiple of {devices} seeds."
    )


def _by_process(devices: list[Any]) -> list[list[Any]]:
    processes = sorted({device.process_index for device in devices})
    return [[device for device in devices if device.process_index == each] for each in processes]


def members_together(agent: Agent, members: int) -> int:
    """How many of a device's members go through a block at once."""
    fewest = _FEWEST_CLONES // agent.config.env.num_envs
    counts = (each.slicing.together(members, fewest) for each in agent.learners.values())
    return min(counts, default=members)
