"""Evaluating several agents: each group's return, and games against an opponent."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.arrays import choose, name_columns
from jaxrl.envs.clones import Clone
from jaxrl.envs.types import Tree
from jaxrl.ppo.collect import Decision
from jaxrl.ppo.groups.agent import ManyAgents
from jaxrl.ppo.groups.league import Games
from jaxrl.ppo.groups.scripts import random_script


class Match(NamedTuple):
    """Whom the policies play in `N` episodes."""

    opponent: Any  # None, "random", or weights
    ours: Array  # [N, A]: the agents that the policies play themselves


def arrange_match(agent: ManyAgents, opponent: Any, episodes: Array) -> Match:
    """Against an opponent, the teams that learn take the `episodes [N]` in turn."""
    team_of = agent.learner.cast.team_of
    if opponent is None:
        return Match(None, jnp.ones((len(episodes), len(team_of)), bool))
    teams = jnp.asarray(playing_teams(agent, opponent))
    return Match(opponent, teams[episodes % len(teams), None] == team_of)


def playing_teams(agent: ManyAgents, opponent: Any) -> np.ndarray:
    team_of = agent.learner.cast.team_of
    if isinstance(opponent, str) and opponent != "random":
        raise JaxrlError('An opponent is "random" or weights, such as jaxrl.load(RUN).state.')
    if not team_of.any():
        raise JaxrlError("An opponent needs an environment with two teams or more.")
    return np.unique(team_of[agent.counted])


def oppose(agent: ManyAgents, match: Match, key: Array, clones: Clone, own: Decision) -> Decision:
    """Give the agents that are not ours to the opponent, which draws its actions."""
    policies, cast = agent.learner, agent.learner.cast
    if isinstance(match.opponent, str):
        command: Tree = {}
        memory = own.memory
        for number, kind in enumerate(cast.kinds):
            keys = jax.random.split(
                jax.random.fold_in(key, number), (len(match.ours), len(kind.agents))
            )
            drawn = jax.vmap(jax.vmap(random_script(kind)))(keys, clones.observation.own[number])
            command |= name_columns(drawn, kind.agents)
    else:
        noise = policies.draw_noise(key, len(match.ours))
        command, *_, memory = policies.decide(
            match.opponent, clones.observation, clones.memory, noise
        )
    return own._replace(
        command={
            name: choose(match.ours[:, place], own.command[name], command[name])
            for place, name in enumerate(cast.agents)
        },
        memory=tuple(
            choose(match.ours[:, cohort.places], *pair)
            for cohort, *pair in zip(policies.cohorts, own.memory, memory, strict=True)
        ),
    )


def score_match(agent: ManyAgents, match: Match, total: Array, games: Games) -> tuple[Array, Tree]:
    """The return `[N]` and statistics, from each agent's `total [N, A]`.

    A group's return is NaN where the opponent played all its agents.
    """
    counted, members = match.ours & agent.counted, match.ours[:, None] & agent.membership
    by_group = jnp.sum(total[:, None] * members, axis=-1) / members.sum(-1)
    stats = name_columns(by_group, [f"return_mean/{name}" for name in agent.groups])
    if match.opponent is not None:
        results = {"wins": 1, "draws": 0, "losses": -1}.items()
        stats |= {name: games.decided & (games.result(counted) == n) for name, n in results}
        stats["timeouts"] = ~games.decided
    return total.mean(-1, where=counted), stats
