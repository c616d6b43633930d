"""What every simulator offers. Arrays are numpy's, with a leading axis `[n]` of clones."""

import abc
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from jaxrl.config.parameters import Sampler
from jaxrl.config.settings import Config

Tree: TypeAlias = Any
"""Arrays in plain dicts and tuples, nested as a space is."""

Lesson: TypeAlias = Mapping[str, Sampler]
"""How each of `env.params` is drawn."""

ALONE = ""
"""The name of a simulator's only agent."""


class Spaces(NamedTuple):
    """Gymnasium spaces by agent. Discrete choices count from 0, and a grid is `[H, W, C]`."""

    observation: dict[str, Any]
    action: dict[str, Any]
    teams: dict[str, list[str]] | None = None
    world: Any = None  # what a centralised critic sees, if not all the observations
    # Whether a clone's agents decide together and share their episodes. If so, one that has left
    # goes on reporting `terminated` and ignoring its actions, until the last one ends the episode.
    in_step: bool = True


class Report(NamedTuple):
    """One agent's news from every clone. Where a flag is false, its fields may hold anything."""

    arrived: np.ndarray  # whether the next four fields give the result of its last action
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    next_observation: Tree  # from before any reset
    deciding: np.ndarray  # whether it waits for an action
    observation: Tree  # to act on, which after an ending is the first of a new episode


class Statistic(NamedTuple):
    """A number of the simulator's own, which is logged as `task/NAME`."""

    name: str
    value: float
    summed_up_by: Literal["mean", "latest", "sum"] = "mean"


class Exchange(NamedTuple):
    """A simulator's answer. It owns none of the arrays afterwards."""

    reports: dict[str, Report]
    world: Tree = None  # if `Spaces.world` is set: at `next_observation`, and at `observation`
    statistics: Sequence[Statistic] = ()
    # `[n]`, where a fleet had to restart a clone. Those report a reset, and their episode is lost.
    lost: np.ndarray | None = None


class Simulator(abc.ABC):
    """Some clones. Each starts a new episode by itself when its last one ends."""

    @abc.abstractmethod
    def reset(self, seed: int) -> Exchange:
        """Start a new episode in every clone. Nothing has `arrived`."""

    @abc.abstractmethod
    def step(self, actions: dict[str, Tree]) -> Exchange:
        """Act for the agents that were `deciding`. The other rows are to be ignored."""

    @abc.abstractmethod
    def teach(self, lesson: Lesson) -> None:
        """Set the parameters of the episodes that start from now on. It precedes any `reset`."""

    @abc.abstractmethod
    def close(self) -> None: ...


class Source(abc.ABC):
    """A kind of simulator with its settings. It is pickled for worker processes."""

    divisible = True  # If not, the clones stay in one part, which may be in a worker.

    @abc.abstractmethod
    def describe(self) -> Spaces:
        """Also refuses wrong settings, such as a name under `env.params`."""

    @abc.abstractmethod
    def open(self, clones: range) -> Simulator:
        """The clones of these numbers. What each plays depends on its number and the seed alone."""

    def settle(self, config: Config) -> Config:
        """The run's settings, with any that only the running simulator can tell."""
        return config

    def divide(self, clones: int) -> "Division | None":
        """How the clones must be split, if the fleet is not free to choose."""
        return None

    def close(self) -> None:  # noqa: B027
        """End whatever `settle` has started."""


class Division(NamedTuple):
    parts: list[range]
    in_workers: bool  # if not, each part's simulator looks after its own processes and time-outs
    exclusive: bool = False  # no second set of clones can run beside these

    @classmethod
    def even(cls, clones: int, workers: int) -> "Division":
        """Without workers, all are one part."""
        count = max(min(workers, clones), 1)
        edges = [clones * index // count for index in range(count + 1)]
        return cls([range(*pair) for pair in itertools.pairwise(edges)], in_workers=workers > 0)


def draw(sampler: Sampler, rng: np.random.Generator) -> float:
    low, high = np.array(sampler.intervals).T
    weights = high - low if (high > low).any() else np.ones(len(low))
    chosen = rng.choice(len(low), p=weights / weights.sum())
    return float(rng.uniform(low[chosen], high[chosen]) + rng.normal(0, sampler.deviation))
