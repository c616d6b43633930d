"""Evaluation from the host: compiled once, and summed up in a few numbers."""

import functools
import logging
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.arrays import stack
from jaxrl.envs.types import Tree
from jaxrl.ppo.agent import Agent
from jaxrl.ppo.evaluate import Episodes, evaluate
from jaxrl.ppo.learner import LearnerState
from jaxrl.training.finite import finite_only
from jaxrl.training.weights import Lender, assemble

APART_FROM_TRAINING = 2**31 - 1


class Evaluator:
    """Plays the episodes that `eval.*` asks for. They depend on `seed` and `draw` alone."""

    def __init__(self, agent: Agent, device: Any) -> None:
        settings = agent.config.eval
        play = functools.partial(
            evaluate,
            agent,
            episodes=settings.episodes,
            sample=settings.sample,
            opponent=find_opponent(agent),
        )
        self._play = jax.jit(
            lambda state, lessons, seed, draw: play(state, _key(seed, draw), lessons=lessons)
        )
        self._play_all = jax.jit(jax.vmap(self._play, (0, 0, None, None)))
        self._lessons = agent.lessons
        self._seed, self._device = np.uint32(agent.config.seed), device

    def __call__(self, state: LearnerState, draw: int = 0, lessons: Tree = None) -> Episodes:
        """Draw 0 is for final scores, so that no checkpoint is chosen on those episodes."""
        return self._run(self._play, (state, lessons or self._lessons), draw)

    def together(self, members: list[tuple[LearnerState, Tree]], draw: int) -> list[Episodes]:
        """The same for the weights and lessons of several members, in one batch."""
        played = self._run(self._play_all, stack(members), draw)
        return [jax.tree.map(itemgetter(row), played) for row in range(len(members))]

    def _run(self, play: Any, member: Tree, draw: int) -> Episodes:
        member = jax.device_put(member, self._device)
        return jax.device_get(play(*member, self._seed, np.uint32(draw)))


def find_opponent(agent: Agent) -> Any:
    plays_itself = any(group.plays_itself for group in agent.groups.values())
    name = agent.config.eval.opponent or ("random" if plays_itself else "self")
    if name.lower() in ("random", "self"):
        return "random" if name.lower() == "random" else None
    lender = Lender(name, logging.getLogger("jaxrl").warning)
    learners = agent.learners.items()
    return assemble(
        agent, {group: lender.lend(group, each, only_to_act=True) for group, each in learners}
    )


def _key(seed: jax.Array, draw: jax.Array) -> jax.Array:
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), APART_FROM_TRAINING), draw)


def summarize(*results: Episodes) -> dict[str, float]:
    episodes = jax.tree.map(lambda *parts: np.concatenate(parts).astype(float), *results)
    if not np.isfinite(episodes.total).all():
        raise JaxrlError("NaN or infinity appeared in a reward during evaluation.")
    # A group has no return in the episodes that the opponent played for it.
    stats = {
        name: each[~np.isnan(each)] if name.startswith("return_mean/") else each
        for name, each in episodes.stats.items()
    }
    summary = finite_only(
        {name: float(each.mean()) for name, each in stats.items() if len(each)}
    ) | {
        "return_mean": float(episodes.total.mean()),
        "return_std": float(episodes.total.std()),
        "length_mean": float(episodes.length.mean()),
        "episodes": len(episodes.total),
    }
    cut_off = int(np.sum(episodes.ended == 0))
    return summary | {"cut_off": cut_off} if cut_off else summary
