"""The host's part in a population: setting diverged members aside, scoring all, and evolving."""

import logging
from collections.abc import Iterable
from itertools import cycle, islice
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxrl.config.settings import Config
from jaxrl.config.sweep import Values, is_parameter
from jaxrl.envs.types import Tree
from jaxrl.ppo.agent import Agent, State
from jaxrl.ppo.evaluate import Episodes
from jaxrl.ppo.evolution import choose_parents, inherit, inherit_in_simulator, perturb
from jaxrl.ppo.learner import LearnerState
from jaxrl.ppo.members import as_member, stack_numbers
from jaxrl.ppo.train import Record
from jaxrl.training.finite import name_fault, new_faults
from jaxrl.training.program import Program
from jaxrl.training.progress import Progress, Score, rank_member

log = logging.getLogger("jaxrl")

PARENT = "pbt/parent"
_APART_FROM_TRAINING = 2**31 - 2
# These have no effect after the start, so a copy keeps its parent's.
_OF_THE_START = ("initial_std", "initial_elo")


def set_aside(progress: Progress, faults: Iterable[str | None], step: int) -> str | None:
    """Mark each member that has a fault. If that would leave none, return one fault instead."""
    new = new_faults(progress, faults)
    if len(new) == len(progress.sound):
        return name_fault(progress, new)
    if new:
        named = ", ".join(map(str, list(new)[:10])) + ", ..." * (len(new) > 10)
        log.warning(
            f"NaN or infinity appeared in member{'s' * (len(new) > 1)} {named} by step {step:,}. "
            "The others train on."
        )
        progress.scores = [
            Score(diverged=True) if member in new else score
            for member, score in enumerate(progress.scores)
        ]
    return None


def evaluate_members(
    evaluator: Any, program: Program, learners: list[LearnerState], progress: Progress, draw: int
) -> dict[int, Episodes]:
    """The episodes of each member that stays finite, with its own environment parameters."""
    agent, count, sound = program.agent, len(learners), progress.sound
    tasks = [(learners[member], lessons_of(agent, progress, member)) for member in sound]
    # One by one, an accelerator would spend its time waiting for launches.
    if count > 1 and program.devices[0].platform != "cpu" and not agent.clones.source:
        played = evaluator.together(list(islice(cycle(tasks), count)), draw)  # always one shape
    else:
        played = [
            evaluator(state, draw, own) if own else evaluator(state, draw) for state, own in tasks
        ]
    results = dict(zip(sound, played, strict=False))
    # If none is finite, summing them up reports it.
    return {m: each for m, each in results.items() if np.isfinite(each.total).all()} or results


def lessons_of(agent: Agent, progress: Progress, member: int) -> Tree:
    """A member's own environment parameters, or None if they are the run's."""
    varies = any(map(is_parameter, agent.config.sweep))
    return as_member(agent, progress.settings[member]).lessons if varies else None


def evolves_now(config: Config, updates: int) -> bool:
    is_due = config.pbt is not None and updates % config.updates_in(config.pbt.every) == 0
    return is_due and updates < config.total_updates


def evolve(program: Program, state: State, progress: Progress) -> tuple[State, dict[int, int]]:
    """One round of population-based training. Also returns the parent of each that copied."""
    parents, settings = plan_round(program.config, progress)
    copies = {member: parent for member, parent in enumerate(parents) if parent != member}
    if not copies:
        return state, copies
    progress.settings = settings
    progress.scores = [progress.scores[parent] for parent in parents]
    progress.groups = {name: [each[p] for p in parents] for name, each in progress.groups.items()}
    hyper = program.put_whole(stack_numbers(program.agent, settings)[0])
    return _copy(program, state, parents)._replace(hyper=hyper), copies


def compile_round(program: Program, state: State, progress: Progress) -> None:
    """By a round that is thrown away, so that compiling does not count as training."""
    if program.config.pbt:
        _copy(program, state, plan_round(program.config, progress)[0])


def plan_round(config: Config, progress: Progress) -> tuple[list[int], list[Values]]:
    """Each member's parent and next settings, from nothing but the scores and the seed."""
    pbt: Any = config.pbt
    moving = config.sweep.items() if pbt.perturb else ()
    spreads = {key: each for key, each in moving if not key.endswith(_OF_THE_START)}
    places = [
        [each.place_of(own[key]) for key, each in spreads.items()] for own in progress.settings
    ]
    # On a grid, a neighbour must be within reach.
    reach = [max(pbt.perturb, 1 / len(s.grid)) if s.grid else pbt.perturb for s in spreads.values()]
    numbers = (
        np.array(x, np.float32) for x in (_fitness(progress.scores), pbt.fraction, places, reach)
    )
    parents, moved = (
        each.tolist() for each in _plan(np.uint32(config.seed), progress.updates, *numbers)
    )

    def settings_of(member: int, parent: int) -> Values:
        if parent == member:
            return progress.settings[parent]
        own = zip(spreads.items(), moved[member], strict=True)
        return {**progress.settings[parent], **{key: s.at(place, key) for (key, s), place in own}}

    return parents, [settings_of(*pair) for pair in enumerate(parents)]


def describe_settings(progress: Progress, copies: dict[int, int]) -> list[Record]:
    """For each member's record: the settings that it goes on with, and whom it has just copied."""
    return [
        {f"sweep/{key}": value for key, value in values.items() if value is not None}
        | ({PARENT: copies[member]} if member in copies else {})
        for member, values in enumerate(progress.settings)
    ]


def _copy(program: Program, state: State, parents: list[int]) -> State:
    shardings = jax.tree.map(lambda x: x.sharding, state)
    copy = inherit_in_simulator if program.agent.clones.source else inherit
    return jax.jit(copy, out_shardings=shardings)(state, np.array(parents, np.int32))


def _fitness(scores: list[Score]) -> list[float]:
    """Equal for equal scores. Evaluations are left out, since they never alter training."""
    ranks = [rank_member(score._replace(evaluation=0)) for score in scores]
    places = {each: place for place, each in enumerate(sorted(set(ranks)))}
    return [-np.inf if s.diverged else places[each] for s, each in zip(scores, ranks, strict=True)]


@jax.jit
def _plan(
    seed: Array, updates: Array, fitness: Array, fraction: Array, places: Array, reach: Array
) -> tuple[Array, Array]:
    key = jax.random.fold_in(jax.random.key(seed), _APART_FROM_TRAINING)
    parent_key, move_key = jax.random.split(jax.random.fold_in(key, updates))
    parents = choose_parents(parent_key, fitness, fraction)
    return parents, perturb(move_key, places[parents], reach)
