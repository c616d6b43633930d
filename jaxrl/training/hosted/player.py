"""Exchanges between an actor and a fleet, as each agent's choices and their results."""

import functools
import time
from collections.abc import Mapping
from typing import NamedTuple

import jax
import numpy as np

from jaxrl.config.parameters import Parameter
from jaxrl.envs.cast import WORLD
from jaxrl.envs.types import Tree
from jaxrl.simulators.base import Exchange, Lesson, Report
from jaxrl.simulators.fleet import Fleet
from jaxrl.simulators.trees import with_rows
from jaxrl.training.hosted.actor import Actor


class Choice(NamedTuple):
    """One agent's, in every clone `[C]`. The first agent also carries the world's state."""

    observation: Tree
    world: Tree
    kept: np.ndarray
    episode_start: np.ndarray
    lessons: dict[str, np.ndarray]  # in which the episode began


class Result(NamedTuple):
    next_observation: Tree
    next_world: Tree
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    valid: np.ndarray  # false once the agent has left, and for the step at which a clone was lost


def lesson_of(parameters: Mapping[str, Parameter], numbers: Mapping[str, int]) -> Lesson:
    """A parameter without a number is in its last lesson."""
    return {name: each.stages[numbers.get(name, -1)].value for name, each in parameters.items()}


class Player:
    """After a `reset`, call `decide` and `hear` in turn."""

    def __init__(self, fleet: Fleet, actor: Actor) -> None:
        self.fleet, self.actor, agent = fleet, actor, actor.agent
        self._parameters = agent.config.env.params
        self.shares_episodes = len(actor.names) > 1 and agent.clones.cast.in_step
        self._everywhere = np.ones(actor.members * actor.clones, bool)
        self._decision: Tree = None
        self.simulator_seconds = 0.0  # of the last exchange
        self.teach({})

    def teach(self, lessons: dict[str, int]) -> None:
        self.lessons = lessons
        self.fleet.teach(lesson_of(self._parameters, lessons))

    def reset(self, seed: int) -> dict[str, Result]:
        """Start afresh, and return the results that cut off whatever was being played."""
        self.actor.restart(seed)
        self.starting = dict.fromkeys(self.actor.names, self._everywhere)
        self._playing = dict(self.starting)
        began = dict.fromkeys(self.lessons, np.zeros(len(self._everywhere), np.int32))
        self._began = dict.fromkeys(self.actor.names, began)
        return self._read(self.fleet.reset(seed)._replace(lost=self._everywhere))

    def warm_up(self) -> None:
        """Compile the policy. No agent decides, so no memory moves."""
        self.actor(self._seen(), dict.fromkeys(self.starting, ~self._everywhere), self.starting)

    def decide(self) -> dict[str, Choice]:
        """Send the actions. A choice means something only where its agent was `deciding`."""
        seen = self._seen()
        # Unity also calls with nothing but endings, and then any actions will do.
        if self._decision is None or any(map(np.count_nonzero, self.deciding.values())):
            self._decision = self.actor(seen, self.deciding, self.starting)
        self.actions, kept = self._decision
        self._sent, world = time.perf_counter(), seen.get(WORLD)
        self.fleet.send(self.actions)
        choices = {}
        for name in self.actor.names:
            choices[name] = Choice(
                seen[name], world, kept[name], self.starting[name], self._began[name]
            )
            world = None
        return choices

    def hear(self) -> dict[str, Result]:
        """Wait for the answer. A result means something only where it has `arrived`."""
        exchange = self.fleet.receive()
        self.simulator_seconds = time.perf_counter() - self._sent
        self.starting = {name: self.starting[name] & ~did for name, did in self.deciding.items()}
        return self._read(exchange)

    def _seen(self) -> dict[str, Tree]:
        seen = {name: report.observation for name, report in self.exchange.reports.items()}
        return seen if self.exchange.world is None else seen | {WORLD: self.exchange.world[1]}

    def _read(self, exchange: Exchange) -> dict[str, Result]:
        self.exchange = exchange = exchange if exchange.lost is None else _cut_off(exchange)
        self.deciding: Tree = {name: report.deciding for name, report in exchange.reports.items()}
        ended = {n: r.arrived & (r.terminated | r.truncated) for n, r in exchange.reports.items()}
        self.over, valid = ended, self._playing
        if self.shares_episodes:
            over = functools.reduce(np.logical_and, ended.values())
            self.over = dict.fromkeys(ended, over)
            self._playing = {name: over | valid[name] & ~ended[name] for name in ended}
        results, world = {}, exchange.world and exchange.world[0]
        for name in self.actor.names:
            report, over = exchange.reports[name], self.over[name]
            self.starting[name] = self.starting[name] | over
            self._began[name] = {
                parameter: np.where(over, self.lessons[parameter], old)
                for parameter, old in self._began[name].items()
            }
            counts = valid[name] if exchange.lost is None else valid[name] & ~exchange.lost
            results[name] = Result(
                report.next_observation,
                world,
                report.reward,
                report.terminated,
                report.truncated,
                counts,
            )
            world = None
        return results


def _cut_off(exchange: Exchange) -> Exchange:
    """In a lost clone, each agent's episode ends as by a time-out."""
    lost: Tree = exchange.lost

    def blank(tree: Tree) -> Tree:
        return with_rows(tree, lost, jax.tree.map(lambda _: 0, tree))

    def cut(report: Report) -> Report:
        return report._replace(
            arrived=report.arrived | lost,
            reward=blank(report.reward),
            terminated=report.terminated & ~lost,
            truncated=report.truncated | lost,
            next_observation=blank(report.next_observation),
        )

    reports = {name: cut(report) for name, report in exchange.reports.items()}
    world = exchange.world and (blank(exchange.world[0]), exchange.world[1])
    return exchange._replace(reports=reports, world=world)
