"""Recording whole episodes of compiled clones, whoever acts in them."""

from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.envs.arrays import count_bytes
from jaxrl.envs.clones import Clone, Clones, Outcome
from jaxrl.envs.types import Tree
from jaxrl.recordings.types import Recording, check_size

# Episodes are played this many at a time, in calls of this many steps.
_AT_ONCE = 16
_STRETCH = 64

Start = Callable[[Array, Array], Clone]
"""From keys `[N]` and the numbers of their episodes, to fresh clones."""

Decide = Callable[[Array, Clone], tuple[Tree, Tree]]
"""From a key and clones `[N]`, to the actions that the environment takes, and the next memory."""


class Episode(NamedTuple):
    """One episode on the host. An environment's only agent has the name ""."""

    recordings: dict[str, Recording]  # by agent, up to the step at which it finished
    returns: dict[str, float]
    ended: bool  # false if it was cut off


class _Steps(NamedTuple):
    """Each field but the last is a dict by agent."""

    observation: Tree
    action: Tree
    reward: Tree
    valid: Tree
    ended: Tree


def play_episodes(
    clones: Clones, start: Start, decide: Decide, seed: int, max_steps: int, episodes: int
) -> Iterator[Episode]:
    """Yield episodes in the order they began, so that stopping early favours no short ones."""
    count, size = min(episodes, _AT_ONCE), 0

    @jax.jit
    def begin(key: Array, first: Array) -> Tree:
        keys = jax.random.split(jax.random.fold_in(key, first), count + 1)
        return keys[0], start(keys[1:], first + jnp.arange(count)), jnp.zeros(count, bool)

    def step(carry: Tree, _: None) -> tuple[Tree, _Steps]:
        key, before, was_over = carry
        keys = jax.random.split(key, count + 2)
        action, memory = decide(keys[1], before)
        after, outcome = jax.vmap(clones.advance)(keys[2:], before._replace(memory=memory), action)
        is_over = was_over | after.episode_start
        return (keys[0], after, is_over), _by_agent(clones, before, action, outcome, is_over)

    stretch = jax.jit(lambda carry: jax.lax.scan(step, carry, length=_STRETCH))
    for first in range(0, episodes, count):
        carry = begin(jax.random.key(seed), np.int32(first))
        parts: list[list[_Steps]] = [[] for _ in range(min(count, episodes - first))]
        playing, time = list(range(len(parts))), 0
        while playing and time < max_steps:
            carry, steps = stretch(carry)
            steps = jax.device_get(steps)
            for clone in playing:
                length = min((~steps.ended[:, clone]).sum() + 1, max_steps - time)
                own = jax.tree.map(itemgetter((slice(length), clone)), steps)
                parts[clone].append(jax.tree.map(np.copy, own))
                check_size(size := size + count_bytes(own))
            playing, time = [each for each in playing if not steps.ended[-1, each]], time + _STRETCH
        yield from (_as_episode(join(own)) for own in parts)


def join(parts: Sequence[Tree]) -> Tree:
    """Trees of arrays `[S, ...]`, one after the other."""
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)


def gather(episodes: Sequence[Episode], agents: Sequence[str]) -> Recording:
    """What these agents did, with each agent's episode in one piece."""
    return join([episode.recordings[name] for episode in episodes for name in agents or [""]])


def _by_agent(clones: Clones, before: Clone, action: Tree, outcome: Outcome, over: Array) -> _Steps:
    reward, cast = outcome.rewards["extrinsic"], clones.cast
    if cast is None:
        alone = ({"": x} for x in (before.observation, action, reward, outcome.valid))
        return _Steps._make([*alone, over])

    def columns(tree: Tree, names: Sequence[str]) -> dict[str, Tree]:
        return {n: jax.tree.map(itemgetter((slice(None), i)), tree) for i, n in enumerate(names)}

    seen: dict[str, Tree] = {}
    for kind, own in zip(cast.kinds, before.observation.own, strict=True):
        seen |= columns(own, kind.agents)
    rewards, valid = columns(reward, cast.agents), columns(outcome.valid, cast.agents)
    return _Steps(seen, action, rewards, valid, over)


def _as_episode(steps: _Steps) -> Episode:
    recordings = {}
    for name, valid in steps.valid.items():
        whole = Recording(steps.observation[name], steps.action[name], np.arange(len(valid)) == 0)
        recordings[name] = jax.tree.map(itemgetter(slice(valid.sum())), whole)
    returns = {name: float(reward.sum()) for name, reward in steps.reward.items()}
    return Episode(recordings, returns, bool(steps.ended[-1]))
