"""Scoring and recording a policy in a simulator."""

import contextlib
import functools
import logging
import threading
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxrl.ppo.agent import Agent
from jaxrl.ppo.evaluate import Episodes
from jaxrl.ppo.groups.league import Games
from jaxrl.ppo.groups.matches import arrange_match, playing_teams, score_match
from jaxrl.ppo.learner import LearnerState
from jaxrl.recordings.playing import Episode, join
from jaxrl.simulators.fleet import Fleet
from jaxrl.training.hosted.actor import Actor
from jaxrl.training.hosted.episodes import Part, play_on_host
from jaxrl.training.hosted.player import Player, lesson_of
from jaxrl.training.hosted.stepper import Stepper
from jaxrl.training.scoring import APART_FROM_TRAINING, Evaluator, find_opponent

log = logging.getLogger("jaxrl")


def open_evaluator(agent: Agent, device: Any) -> contextlib.AbstractContextManager:
    if agent.clones.source:
        return contextlib.closing(HostedEvaluator(agent, find_opponent(agent)))
    return contextlib.nullcontext(Evaluator(agent, device))


class GaveUp(Exception):
    """The run was asked to stop during an evaluation."""


class HostedEvaluator:
    """Plays in the last lesson, on clones of its own unless it must `borrow` the run's."""

    def __init__(self, agent: Any, opponent: Any = None) -> None:
        self._agent, self._config, self._own = agent, agent.config, contextlib.ExitStack()
        self.borrow: Callable[[], Stepper] | None = None
        self.gives_up: Callable[[], object] = lambda: False
        # The teams play in turn. In Unity, the agents of a clone need not share an arena.
        turns = len(playing_teams(agent, opponent)) if agent.groups and opponent is not None else 1
        clones, greedy = self._config.env.num_envs, not self._config.eval.sample
        matches = (
            arrange_match(agent, opponent, jnp.full(clones, turn)) if agent.groups else None
            for turn in range(turns)
        )
        self._actors = [Actor(agent, clones, greedy=greedy, match=match) for match in matches]

    def __call__(self, state: LearnerState, draw: int = 0, lessons: Any = None) -> Episodes:
        episodes, turns = range(self._config.eval.episodes), len(self._actors)
        return join(
            [
                self._score(actor, self._play(actor, state, draw, len(episodes[turn::turns])))
                for turn, actor in enumerate(self._actors[: len(episodes)])
            ]
        )

    def record(self, state: LearnerState, count: int) -> list[Episode]:
        def recording(part: Part) -> Any:
            steps = join(part.steps[: part.length])
            return steps._replace(episode_start=np.arange(part.length) == 0)

        return [
            Episode(
                {name: recording(part) for name, part in parts.items()},
                {name: part.total for name, part in parts.items()},
                all(part.ended for part in parts.values()),
            )
            for parts in self._play(self._actors[0], state, 0, count, records=True)
        ]

    def close(self) -> None:
        self._own.close()

    def _score(self, actor: Actor, played: list[dict[str, Part]]) -> Episodes:
        def table(field: str) -> Any:
            return np.array([[getattr(part, field) for part in each.values()] for each in played])

        total = table("total")[:, 0]
        stats: dict[str, Any] = {}
        if actor.match:
            match = actor.match._replace(ours=actor.match.ours[np.zeros(len(played), int)])
            games = Games(table("last_reward"), table("terminated").all(1))
            total, stats = score_match(self._agent, match, table("total"), games)
        return Episodes(total, table("length").max(1), table("ended").all(1), stats)

    def _play(
        self, actor: Actor, state: LearnerState, draw: int, count: int, records: bool = False
    ) -> list[dict[str, Part]]:
        config, halted = self._config, threading.Event()
        seed = np.random.default_rng([config.seed, APART_FROM_TRAINING, draw]).integers(2**31)
        stepper = self.borrow() if self.borrow else self._stepper

        def play() -> list[dict[str, Part]]:
            actor.load(state)
            player = Player(stepper.fleet, actor)
            player.reset(int(seed))
            return play_on_host(player, count, config.eval.max_steps, halted.is_set, records)

        try:
            if stepper.finish(played := stepper.submit(play), self.gives_up):
                return played.result()
            raise GaveUp
        finally:
            halted.set()

    @functools.cached_property
    def _stepper(self) -> Stepper:
        env, source = self._config.env, self._agent.clones.source
        self._own.callback(source.close)
        fleet = Fleet(source, env, env.num_envs, lesson_of(env.params, {}), log.warning)
        return self._own.enter_context(contextlib.closing(Stepper(fleet)))
