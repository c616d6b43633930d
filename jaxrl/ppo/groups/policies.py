"""All the groups' policies, with the methods by which one `Learner` starts and acts."""

import copy
import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.config.errors import JaxrlError
from jaxrl.config.settings import MAX_COUNT, Config
from jaxrl.envs.arrays import name_columns, stack
from jaxrl.envs.cast import Cast
from jaxrl.envs.placement import Placement
from jaxrl.envs.types import Tree
from jaxrl.ppo.collect import Decision
from jaxrl.ppo.groups.cohort import Cohort, form_cohorts
from jaxrl.ppo.groups.league import make_rules
from jaxrl.ppo.groups.roster import Group, form_groups
from jaxrl.ppo.learner import Learner, LearnerState


class GroupsHyper(NamedTuple):
    """The traced settings of a run with several agents."""

    total_updates: Array
    learning: Array  # [groups]: false once a group has met its stop rule
    cohorts: tuple  # each one's `Hyper [G]`
    rules: tuple  # each one's `Rules [G]` of self-play, or None
    team_change: Array  # the updates in a team's turn


class Policies:
    """Its `LearnerState` has in each field but `updates` a tuple: each cohort's arrays `[G]`."""

    def __init__(
        self,
        config: Config,
        cast: Cast,
        make_learner: Callable[[Group], Learner],
        placement: Placement,
    ) -> None:
        self.cast, self.placement = cast, placement
        self.groups = {group.name: group for group in form_groups(config, cast)}
        groups = list(self.groups.values())
        self.cohorts = form_cohorts(groups, cast, make_learner, config.rollout_steps)
        self.seats = {
            group.name: (number, index)
            for number, cohort in enumerate(self.cohorts)
            for index, group in enumerate(cohort.groups)
        }
        self.hyper = groups_hyper(self.cohorts, config)

    @property
    def bytes_per_sample(self) -> int:
        cohorts = (cohort for cohort in self.cohorts if cohort.learns)
        return sum(len(c.agents) * c.period * c.player.bytes_per_sample for c in cohorts)

    def placed(self, placement: Placement) -> "Policies":
        """The same policies, for other devices."""
        moved = copy.copy(self)
        moved.placement = placement
        moved.cohorts = [
            dataclasses.replace(cohort, player=cohort.player.placed(placement))
            for cohort in self.cohorts
        ]
        return moved

    def init(self, key: Array, hyper: GroupsHyper | None = None) -> LearnerState:
        def start(cohort: Cohort, own: Tree) -> LearnerState:
            # A group starts alike whichever others share its cohort.
            numbers = np.array([cohort.cast.agents.index(g.agents[0]) for g in cohort.groups])
            keys = jax.vmap(jax.random.fold_in, (None, 0))(key, numbers)
            return jax.vmap(cohort.player.init)(keys, own)

        states = list(map(start, self.cohorts, (hyper or self.hyper).cohorts))
        return join_cohorts(jnp.int32(0), states)

    def read_demonstrations(self) -> tuple:
        return tuple(c.player.read_demonstrations() if c.learns else {} for c in self.cohorts)

    def state_of(self, state: LearnerState, group: str) -> LearnerState:
        number, index = self.seats[group]
        part = split_cohorts(state)[number]._replace(updates=None)
        return jax.tree.map(lambda x: x[index, ...], part)._replace(updates=state.updates)

    def blank_memory(self, count: int, critic: bool = True) -> Tree:
        return tuple(cohort.blank_memory(count, critic) for cohort in self.cohorts)

    def draw_noise(self, key: Array, count: int) -> Tree:
        keys = jax.random.split(key, len(self.cohorts))
        return tuple(c.draw_noise(key, count) for c, key in zip(self.cohorts, keys, strict=True))

    def decide(
        self,
        state: LearnerState,
        observation: Tree,
        memory: Tree,
        noise: Tree,
        greedy: bool = False,
    ) -> Decision:
        """Act in clones `[N]`. The command is a dict by agent, and the rest is by cohort."""
        parts = zip(self.cohorts, split_cohorts(state), memory, noise, strict=True)
        decisions = [
            c.decide(own, observation, held, drawn, greedy) for c, own, held, drawn in parts
        ]
        commands, *rest = zip(*decisions, strict=True)
        command: dict[str, Tree] = {}
        for cohort, columns in zip(self.cohorts, commands, strict=True):
            command |= name_columns(columns, cohort.agents)
        return Decision(command, *rest)


def groups_hyper(cohorts: list[Cohort], config: Config) -> GroupsHyper:
    numbers: Tree = {
        "total_updates": np.float32(config.total_updates),
        "learning": np.ones(sum(len(cohort.groups) for cohort in cohorts), bool),
        "cohorts": tuple(cohort.hyper for cohort in cohorts),
        "rules": tuple(_rules(cohort, config) for cohort in cohorts),
        "team_change": np.int32(_team_change(cohorts, config)),
    }
    return GroupsHyper(**numbers)


def split_cohorts(state: LearnerState) -> list[LearnerState]:
    fields = (field or [None] * len(state.params) for field in state[1:])
    return [LearnerState(state.updates, *parts) for parts in zip(*fields, strict=True)]


def join_cohorts(updates: Array, states: Sequence[LearnerState]) -> LearnerState:
    fields: Tree = zip(*(state[1:] for state in states), strict=True)
    return LearnerState(updates, *fields)


def _rules(cohort: Cohort, run: Config) -> Tree:
    if not cohort.groups[0].plays_itself:
        return None
    settings: Tree = [group.config.self_play for group in cohort.groups]
    return stack([make_rules(own, run) for own in settings])


def _team_change(cohorts: list[Cohort], run: Config) -> int:
    """The updates in a team's turn, which ends where no buffer is part full."""
    playing = [cohort for cohort in cohorts if cohort.groups[0].plays_itself]
    settings: Tree = [group.config.self_play for cohort in playing for group in cohort.groups]
    steps = {each.team_change for each in settings}
    if len(steps) > 1:
        raise JaxrlError(
            "The teams take turns, so every group needs the same self_play.team_change."
        )
    period = math.lcm(*(cohort.period for cohort in playing))
    return min(-(-run.updates_in(max(steps, default=1)) // period) * period, MAX_COUNT)
