"""Scoring and recording a policy in a simulator."""

import contextlib
import functools
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxrl.ppo.agent import Agent
from jaxrl.ppo.evaluate import Episodes
from jaxrl.ppo.groups.league import Games
from jaxrl.ppo.groups.matches import arrange_match, score_match
from jaxrl.ppo.learner import LearnerState
from jaxrl.recordings.playing import Episode, join
from jaxrl.simulators.fleet import Fleet
from jaxrl.training.hosted.actor import Actor
from jaxrl.training.hosted.episodes import Part, play_on_host
from jaxrl.training.hosted.player import Player, lesson_of
from jaxrl.training.scoring import APART_FROM_TRAINING, Evaluator, find_opponent

log = logging.getLogger("jaxrl")


def open_evaluator(agent: Agent, device: Any) -> contextlib.AbstractContextManager:
    if agent.clones.source:
        return contextlib.closing(HostedEvaluator(agent, find_opponent(agent)))
    return contextlib.nullcontext(Evaluator(agent, device))


class HostedEvaluator:
    """Plays in the last lesson, on clones of its own unless it must `borrow` the run's."""

    def __init__(self, agent: Any, opponent: Any = None) -> None:
        self._agent, self._config, self._opponent = agent, agent.config, opponent
        self._own: Fleet | None = None
        self.workers = self._config.env.workers
        self.borrow: Callable[[], contextlib.AbstractContextManager] | None = None
        self._match = agent.groups and arrange_match(
            agent, opponent, np.arange(self._config.env.num_envs)
        )

    def __call__(self, state: LearnerState, draw: int = 0, lessons: Any = None) -> Episodes:
        played = self._play(state, draw, self._config.eval.episodes)

        def table(field: str) -> np.ndarray:
            return np.array(
                [[getattr(part, field) for part in parts.values()] for _, parts in played]
            )

        total, stats = table("total")[:, 0], {}
        if self._match:
            match = self._match._replace(
                ours=self._match.ours[np.array([clone for clone, _ in played])]
            )
            games = Games(table("last_reward"), table("terminated").all(1))
            total, stats = score_match(self._agent, match, table("total"), games)
        return Episodes(total, table("length").max(1), table("ended").all(1), stats)

    def together(self, members: list[tuple[LearnerState, Any]], draw: int) -> list[Episodes]:
        return [self(state, draw) for state, _ in members]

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
            for _, parts in self._play(state, 0, count, records=True)
        ]

    def close(self) -> None:
        if self._own:
            self._own.close()
            self._agent.clones.source.close()

    def _play(self, state: LearnerState, draw: int, count: int, records: bool = False) -> list:
        config = self._config
        seed = np.random.default_rng([config.seed, APART_FROM_TRAINING, draw]).integers(2**31)
        self._actor.load(state)
        with self.borrow() if self.borrow else contextlib.nullcontext(self._fleet()) as fleet:
            player = Player(fleet, self._actor)
            player.reset(int(seed))
            return play_on_host(player, count, config.eval.max_steps, records)

    @functools.cached_property
    def _actor(self) -> Actor:
        greedy, clones = not self._config.eval.sample, self._config.env.num_envs
        match = None if self._opponent is None else self._match
        return Actor(self._agent, clones, greedy=greedy, match=match)

    def _fleet(self) -> Fleet:
        env = self._config.env.model_copy(update={"workers": self.workers})
        source = self._agent.clones.source
        lesson = lesson_of(env.params, {})
        self._own = self._own or Fleet(source, env, env.num_envs, lesson, log.warning)
        return self._own
