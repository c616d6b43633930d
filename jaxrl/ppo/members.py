"""What sets the members of a population apart, as arrays for one program."""

import copy
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxrl.config.errors import JaxrlError
from jaxrl.config.members import member_config, member_seeds, member_values
from jaxrl.config.settings import Config
from jaxrl.config.sweep import Values, is_parameter
from jaxrl.envs.arrays import stack
from jaxrl.envs.clones import Clones
from jaxrl.envs.curriculum import tabulate_lessons
from jaxrl.envs.types import Tree
from jaxrl.ppo.agent import Agent
from jaxrl.ppo.groups.cohort import Cohort
from jaxrl.ppo.groups.policies import Policies, groups_hyper


class Members(NamedTuple):
    """The arguments of `vmap(make_train(agent))`. Every leaf has a leading axis of members."""

    keys: Array
    labels: np.ndarray
    hyper: Tree
    lessons: Tree


def make_members(agent: Agent) -> Members:
    """The members that `seeds` and `sweep` describe, as `fit` would start them."""
    seeds, *numbers = starting_numbers(agent)
    return Members(jax.vmap(jax.random.key)(seeds), np.arange(len(seeds)), *numbers)


def starting_numbers(agent: Agent) -> tuple[np.ndarray, Tree, Tree]:
    _check_sweep(agent)
    seeds = np.array(member_seeds(agent.config), np.uint32)
    return seeds, *stack_numbers(agent, member_values(agent.config))


def stack_numbers(agent: Agent, members: Sequence[Values]) -> tuple[Tree, Tree]:
    """`hyper` and `lessons`, with a row for each member."""
    numbers = functools.cache(lambda pairs: _numbers(as_member(agent, dict(pairs))))
    return stack([numbers(tuple(values.items())) for values in members])


def as_member(agent: Agent, values: Values) -> Agent:
    """The same agent with one member's settings."""
    if not agent.config.sweep:
        return agent
    member, config = copy.copy(agent), member_config(agent.config, values)
    member.config, clones = config, config.env.num_envs
    member.lessons = {n: tabulate_lessons(config.env.params[n], clones) for n in agent.lessons}
    if agent.groups:
        member.learner = _policies(agent.learner, config)
    else:
        member.learner = agent.learner.retuned(config.for_group(*agent.learners))
    return member


def _check_sweep(agent: Agent) -> None:
    """Refuse a key whose values the one program cannot tell apart."""
    for key, spread in agent.config.sweep.items():
        members = [as_member(agent, {key: value}) for value in spread.corners]
        if is_parameter(key) and not _fit_one_program(agent, members):
            raise JaxrlError(
                f"sweep.{key}: this sets a shape, a space or a simulator, which all members share. "
                f"To train one run after another: jaxrl run -m {key}=A,B"
            )
        contents = {b"".join(x.tobytes() for x in jax.tree.leaves(_numbers(m))) for m in members}
        if len(contents) == 1 < len(members):
            raise JaxrlError(
                f"sweep.{key} would change nothing. Its values round alike, the other settings "
                "leave it unused, or every group or stream has a value of its own."
            )


def _fit_one_program(agent: Agent, members: list[Agent]) -> bool:
    clones = agent.clones
    if clones.source:  # whose parameters are those of all members
        return False
    # A spread's ends are its first and last values, and most grids are in order too.
    ends = [member.config.env for member in (members[0], members[-1])]
    compiled_in = agent.config.env.params.keys() - clones.drawn
    return all(
        all(env.params[name] == agent.config.env.params[name] for name in compiled_in)
        and _spaces(Clones(clones.env, env, clones.params)) == _spaces(clones)
        for env in ends
    )


def _spaces(clones: Clones) -> list:
    kinds: Any = clones.cast.kinds if clones.cast else [(None, clones.observations, clones.actions)]
    return [(seen.sensors, actions.signature) for _, seen, actions in kinds]


def _numbers(agent: Agent) -> tuple[Tree, Tree]:
    return agent.learner.hyper, agent.lessons


def _policies(policies: Policies, config: Config) -> Policies:
    def retune(cohort: Cohort) -> Cohort:
        if cohort.hyper is None:
            return cohort
        groups = [group._replace(config=config.for_group(group.name)) for group in cohort.groups]
        hyper = stack([cohort.player.retuned(group.config).hyper for group in groups])
        return dataclasses.replace(cohort, groups=groups, hyper=hyper)

    own = copy.copy(policies)
    own.cohorts = [retune(cohort) for cohort in policies.cohorts]
    own.hyper = groups_hyper(own.cohorts, config)
    return own
