"""Self-play among groups: teams take turns to learn, against past policies of the others."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.arrays import flatten
from jaxrl.envs.episodes import Tally
from jaxrl.envs.types import Trajectory, Tree
from jaxrl.ppo.agent import State
from jaxrl.ppo.groups.cohort import Cohort
from jaxrl.ppo.groups.league import (
    advance_league,
    follow_games,
    places_in_play,
    rating_change,
    start_league,
    weights_at,
)
from jaxrl.ppo.groups.policies import GroupsHyper, Policies, join_cohorts, split_cohorts
from jaxrl.ppo.learner import LearnerState
from jaxrl.ppo.metrics import Latest, by_group


class SelfPlay:
    """Its state is `leagues`: a `League [G]` for each cohort that takes part, by its number."""

    def __init__(self, policies: Policies, buffer_size: int) -> None:
        self._policies, cast = policies, policies.cast
        self._cohorts = {n: c for n, c in enumerate(policies.cohorts) if c.groups[0].plays_itself}
        self._takes_part = np.isin(
            cast.agents, [a for c in self._cohorts.values() for a in c.agents]
        )
        self._teams = np.unique(cast.team_of[self._takes_part])
        if len(self._teams) == 1:
            raise JaxrlError("self_play needs agents that learn in two teams or more, and has one.")
        turn = int(policies.hyper.team_change) * buffer_size
        for group in (group for cohort in self._cohorts.values() for group in cohort.groups):
            teams = cast.team_of[np.isin(cast.agents, group.agents)]
            waits, cloning = turn * int(self._teams.searchsorted(teams.min())), group.config.cloning
            if waits >= min(group.config.total_steps, (cloning and cloning.steps) or math.inf):
                raise JaxrlError(
                    f"{group.name} first learns at step {waits:,}, when its total_steps or "
                    "cloning.steps are over. Raise them, or lower self_play.team_change."
                )

    def init(self, state: LearnerState, hyper: GroupsHyper) -> dict[int, Tree]:
        def start(number: int, group: Tree) -> Tree:
            sizes = group.config.self_play.window, len(group.sides)
            return jax.vmap(start_league, (0, 0, None, None))(
                _weights(state, number), hyper.rules[number], *sizes
            )

        return {number: start(number, cohort.groups[0]) for number, cohort in self._cohorts.items()}

    def learning_team(self, state: LearnerState, hyper: GroupsHyper) -> Array:
        teams = jnp.asarray(self._teams if self._cohorts else [0])
        return teams[state.updates // hyper.team_change % len(teams)]

    def at_work(self, team: Array) -> Tree:
        """`[agents]`: false for those that only stand in as opponents."""
        return ~self._takes_part | (team == self._policies.cast.team_of)

    def lineup(self, state: LearnerState, leagues: Tree, team: Array) -> LearnerState:
        """The weights that act, with those of each side where a group plays itself."""

        def field(league: Tree, weights: LearnerState, learning: Array) -> LearnerState:
            return jax.vmap(partial(weights_at, league, weights))(places_in_play(league, learning))

        states = split_cohorts(state)
        for number, cohort in self._cohorts.items():
            sides = jax.vmap(field)(leagues[number], _weights(state, number), _sides(cohort, team))
            states[number] = flatten(sides)
        return join_cohorts(state.updates, states)

    def learning_side(self, number: int, share: Trajectory, team: Array) -> tuple[Trajectory, Tree]:
        """The part of a cohort's `share [T, N, A]` to learn from, and which groups have any."""
        if number not in self._cohorts:
            return share, True
        learning = _sides(self._cohorts[number], team)
        agents = jnp.arange(share.valid.shape[2]).reshape(*learning.shape, -1)
        chosen = agents[jnp.arange(len(learning)), learning.argmax(1)].ravel()
        return jax.tree.map(lambda x: x[:, :, chosen], share), learning.any(1)

    def advance(
        self, key: Array, learned: State, trajectory: Trajectory, team: Array
    ) -> tuple[Tree, Tally, dict]:
        """Rate the games of a rollout, and go on to the state that has `learned` from it."""
        leagues, state, hyper = learned.leagues, learned.learner, learned.hyper
        last_reward = learned.play.seats.last_reward
        if not self._cohorts:
            return leagues, last_reward, {}
        last_reward, results = self._results(last_reward, trajectory, team)
        gained = rating_change(self._lead(leagues, team), *results)
        advance = jax.vmap(partial(advance_league, gained=gained, updates=state.updates))
        leagues, metrics = dict(leagues), {"self_play/team": Latest(team)}
        for number, cohort in self._cohorts.items():
            keys = jax.random.split(jax.random.fold_in(key, number), len(cohort.groups))
            weights, learning = _weights(state, number), _sides(cohort, team)
            leagues[number] = advance(keys, leagues[number], weights, hyper.rules[number], learning)
            elo = {"self_play/elo": Latest(leagues[number].ratings[:, -1])}
            metrics |= by_group(elo, [group.name for group in cohort.groups])
        return leagues, last_reward, metrics

    def _lead(self, leagues: Tree, team: Array) -> Array:
        """The mean rating of the learning sides, less that of the others."""
        ratings, learning = [], []
        for number, cohort in self._cohorts.items():
            league, sides = leagues[number], _sides(cohort, team)
            playing = jnp.take_along_axis(league.ratings, places_in_play(league, sides), axis=1)
            ratings.append(playing.ravel())
            learning.append(sides.ravel())
        rated, ours = jnp.concatenate(ratings), jnp.concatenate(learning)
        return rated.mean(where=ours) - rated.mean(where=~ours)

    def _results(self, tally: Tally, trajectory: Trajectory, team: Array) -> tuple[Tally, Tree]:
        """The learning team's points, and the number of games that were decided."""
        ours = self._takes_part & self.at_work(team)
        if self._policies.cast.in_step:
            tally, games = follow_games(tally, trajectory)
            result, decided = games.result(ours), games.decided
        else:  # each agent's episode is a game
            result = jnp.sign(trajectory.rewards["extrinsic"])
            decided = trajectory.terminated & ours
        results = jnp.sum((result + 1) / 2 * decided), jnp.sum(1.0 * decided)
        return tally, self._policies.placement.sum(results)


def _weights(state: LearnerState, number: int) -> LearnerState:
    return split_cohorts(state)[number]._replace(updates=None, opt_state=None)


def _sides(cohort: Cohort, team: Array) -> Array:
    """`[G, sides]`: which are in the learning `team`."""
    teams = cohort.cast.team_of[cohort.places].reshape(
        len(cohort.groups), len(cohort.groups[0].sides), -1
    )
    return team == teams[..., 0]
