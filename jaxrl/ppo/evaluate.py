"""Scoring a policy on fresh episodes."""

from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.arrays import choose, zeros_like_result
from jaxrl.envs.clones import Clone, Outcome
from jaxrl.envs.types import Tree
from jaxrl.ppo.agent import Agent
from jaxrl.ppo.groups.league import Games
from jaxrl.ppo.groups.matches import arrange_match, oppose, score_match
from jaxrl.ppo.learner import LearnerState

# Episodes are played this many at a time, which bounds the memory and the wait for stragglers.
_AT_ONCE = 256


class Episodes(NamedTuple):
    """The result of each episode `[episodes]`."""

    total: Array
    length: Array
    ended: Array  # false if it was cut off at `eval.max_steps`
    stats: dict[str, Array]


class _Playing(NamedTuple):
    time: Array
    clones: Clone
    episodes: Episodes
    games: Games


def evaluate(
    agent: Agent,
    state: LearnerState,
    key: Array,
    episodes: int,
    sample: bool = False,
    opponent: LearnerState | Literal["random"] | None = None,
    lessons: Tree = None,
) -> Episodes:
    """Play whole episodes in the last lesson, one for each clone so that none is favoured.

    With an `opponent`, `state` plays one team in each episode, and the opponent all others.
    `lessons` holds the environment's parameters, and defaults to the config's.
    """
    if episodes < 1:
        raise JaxrlError(f"An evaluation needs at least one episode, and got {episodes}.")
    if opponent is not None and not agent.groups:
        raise JaxrlError("This environment has one agent, so it takes no opponent.")
    if not isinstance(opponent, str):
        opponent = jax.tree.map(jnp.asarray, opponent)  # JAX cannot `vmap` our layers over numpy
    rounds = -(-episodes // _AT_ONCE)
    keys = jax.random.split(key, (rounds, -(-episodes // rounds)))
    numbers = jnp.arange(keys.shape[0] * keys.shape[1]).reshape(rounds, -1)
    play = partial(_play, agent, state, sample=sample, opponent=opponent, lessons=lessons)
    results = jax.lax.map(lambda each: play(*each), (keys, numbers))
    return jax.tree.map(lambda x: x.reshape(-1)[:episodes], results)


def start_final_lesson(agent: Agent, keys: Array, lessons: Tree = None) -> Clone:
    lessons = jax.tree.map(jnp.asarray, lessons or agent.lessons)
    clones = agent.start_clones(keys, lessons, dict.fromkeys(lessons, -1))
    return clones._replace(memory=agent.learner.blank_memory(len(keys), critic=False))


def play_step(
    agent: Any, state: LearnerState, key: Array, clones: Clone, sample: bool, match: Tree = None
) -> tuple[Clone, Outcome]:
    """One step of `clones [N]`, which start no new episodes. Returns them and their outcomes."""
    action_key, step_key = jax.random.split(key)
    count = len(clones.episode_start)
    noise = agent.learner.draw_noise(action_key, count)
    decision = agent.learner.decide(state, clones.observation, clones.memory, noise, not sample)
    if match and match.opponent is not None:
        decision = oppose(agent, match, jax.random.fold_in(key, 2), clones, decision)
    clones = clones._replace(memory=decision.memory)
    return jax.vmap(agent.clones.advance)(
        jax.random.split(step_key, count), clones, decision.command
    )


def _play(
    agent: Any,
    state: LearnerState,
    keys: Array,
    numbers: Array,
    sample: bool,
    opponent: Tree,
    lessons: Tree,
) -> Episodes:
    match = arrange_match(agent, opponent, numbers) if agent.groups else None
    step = jax.jit(lambda key, clones: play_step(agent, state, key, clones, sample, match))

    def advance(playing: _Playing) -> _Playing:
        time, clones, so_far, games = playing
        # `start_clones` splits each key in two, so the steps' keys are numbered from there.
        clones, outcome = step(jax.random.fold_in(keys[0], time + 2), clones)
        reward = outcome.rewards["extrinsic"]
        now = Episodes(
            so_far.total + reward, so_far.length + 1, clones.episode_start, outcome.stats
        )
        terminated = outcome.terminated
        later = Games(
            games.last_reward + reward * terminated, terminated.reshape(len(keys), -1).all(1)
        )
        return _Playing(time + 1, clones, *choose(so_far.ended, (so_far, games), (now, later)))

    def unfinished(playing: _Playing) -> Array:
        return ~playing.episodes.ended.all() & (playing.time < agent.config.eval.max_steps)

    clones = start_final_lesson(agent, keys, lessons)
    _, nothing = zeros_like_result(step, keys[0], clones)
    zero = nothing.rewards["extrinsic"]
    start = Episodes(zero, jnp.zeros(len(keys)), jnp.zeros(len(keys), bool), nothing.stats)
    playing = _Playing(jnp.int32(0), clones, start, Games(zero, start.ended))
    *_, played, games = jax.lax.while_loop(unfinished, advance, playing)
    if match is None:
        return played
    total, stats = score_match(agent, match, played.total, games)
    return played._replace(total=total, stats=played.stats | stats)
