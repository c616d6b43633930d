"""Whole episodes in a simulator, equally many from each clone so that none is favoured."""

import dataclasses
from collections.abc import Callable, Iterator

import jax
import numpy as np

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.arrays import count_bytes
from jaxrl.recordings.types import Recording, check_size
from jaxrl.training.hosted.player import Player

# An agent that is not heard of for this many exchanges, while no other is needed, is not there.
_PATIENCE = 10_000


@dataclasses.dataclass
class Part:
    """One agent's part in an episode."""

    total: float = 0.0
    length: int = 0
    last_reward: float = 0.0  # of the step at which it terminated
    terminated: bool = False
    ended: bool = False  # false if it was cut off
    steps: list[Recording] = dataclasses.field(default_factory=list)


def play_on_host(
    player: Player, count: int, max_steps: int, halted: Callable[[], bool], records: bool = False
) -> list[dict[str, Part]]:
    """After a reset, play `count` episodes."""
    names, clones = player.actor.names, range(player.actor.clones)
    parts = {(name, clone): [Part()] for name in names for clone in clones}
    quota = [len(range(clone, count, len(clones))) for clone in clones]
    needed, quiet, size = {column for column in parts if quota[column[1]]}, 0, 0
    while needed and quiet < _PATIENCE and not halted():
        deciding, choices = player.deciding, player.decide()
        for name, clone in needed if records else ():
            if deciding[name][clone]:
                step = Recording(choices[name].observation, player.actions[name], None)
                row = jax.tree.map(lambda x, clone=clone: np.array(x[clone, None]), step)
                parts[name, clone][-1].steps.append(row)
                check_size(size := size + count_bytes(row))
        quiet += 1
        for column, news in _hear(player, set(needed)):
            own, quiet = parts[column], 0
            _enter(own, *news)
            if len(own) > quota[column[1]]:
                needed.discard(column)
                own.pop()
            elif own[-1].length >= max_steps:
                needed -= (
                    {(name, column[1]) for name in names} if player.shares_episodes else {column}
                )
    for column in needed:
        parts[column].pop()
    episodes = [
        dict(zip(names, episode, strict=True))
        for clone in clones
        if quota[clone]
        for episode in zip(*(parts[name, clone] for name in names), strict=False)
    ]
    if not episodes:
        raise JaxrlError("No episode could be played, since an agent never decided.")
    return episodes


def _hear(player: Player, needed: set[tuple[str, int]]) -> Iterator[tuple[tuple[str, int], tuple]]:
    results, exchange, heard = player.hear(), player.exchange, []
    lost = np.zeros(player.actor.clones, bool) if exchange.lost is None else exchange.lost
    for name, result in results.items():
        fields = result.reward, result.terminated, result.valid, player.over[name], lost
        rows = list(zip(*(field.tolist() for field in fields), strict=True))
        arrived = np.flatnonzero(exchange.reports[name].arrived).tolist()
        heard += [((name, clone), rows[clone]) for clone in arrived]
    return (each for each in heard if each[0] in needed)


def _enter(
    parts: list[Part], reward: float, terminated: bool, valid: bool, over: bool, lost: bool
) -> None:
    part = parts[-1]
    if valid:
        part.total, part.length = part.total + reward, part.length + 1
        part.last_reward, part.terminated = reward * terminated, terminated
    if lost:  # it is played again
        parts[-1] = Part()
    elif over:
        part.ended = True
        parts.append(Part())
