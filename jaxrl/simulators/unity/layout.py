"""A scene as clones and agents. Unity has no clones, so they are equal shares of its agents."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from jaxrl.config.unity import BehaviorRecord, SensorRecord
from jaxrl.simulators.base import ALONE, Spaces
from jaxrl.simulators.conversion import MASK
from jaxrl.simulators.unity.sensors import name_sensors


class Side(NamedTuple):
    """A behaviour's agents in one team."""

    behavior: str
    team: int
    record: BehaviorRecord
    agents: list[str]  # in one clone


class Layout(NamedTuple):
    clones: int  # in one player
    sides: list[Side]

    @property
    def spaces(self) -> Spaces:
        records = {agent: side.record for side in self.sides for agent in side.agents}
        teams: dict[str, list[str]] = {}
        for side in sorted(self.sides, key=lambda side: side.team):
            teams.setdefault(str(side.team), []).extend(side.agents)
        return Spaces(
            observation={agent: observation_space(each) for agent, each in records.items()},
            action={agent: _action_space(each) for agent, each in records.items()},
            teams=None if ALONE in records else teams,
            in_step=False,
        )


def lay_out(records: dict[str, BehaviorRecord]) -> Layout:
    counts = [count for record in records.values() for count in record.agents.values()]
    clones, sides = math.gcd(*counts), []
    for behavior, record in records.items():
        first = 0
        for team, count in record.agents.items():
            names = [f"{behavior}_{first + number}" for number in range(count // clones)]
            sides.append(Side(behavior, team, record, names if len(counts) > 1 else [ALONE]))
            first += len(names)
    return Layout(clones, sides)


def observation_space(record: BehaviorRecord) -> Any:
    keys = name_sensors(len(record.sensors))
    parts = dict(zip(keys, map(_sensor_space, record.sensors), strict=True))
    if record.branches:
        parts[MASK] = spaces.Box(0, 1, (sum(record.branches),), bool)
    return spaces.Dict(parts)


def _sensor_space(sensor: SensorRecord) -> Any:
    if sensor.png:
        return spaces.Box(0, 255, sensor.shape, np.uint8)
    # With these bounds a grid reaches the network as it is, which it does in ML-Agents.
    low, high = (0, 1) if len(sensor.shape) == 3 else (-np.inf, np.inf)
    return spaces.Box(low, high, sensor.shape, np.float32)


def _action_space(record: BehaviorRecord) -> Any:
    parts = {}
    if record.continuous:
        parts["continuous"] = spaces.Box(-1, 1, (record.continuous,), np.float32)
    if record.branches:
        parts["discrete"] = spaces.MultiDiscrete(record.branches)
    return spaces.Dict(parts)
