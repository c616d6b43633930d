"""A rollout on the host, where each agent of each clone fills a column at its own pace."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.envs.cast import WORLD
from jaxrl.envs.types import Trajectory, Tree
from jaxrl.simulators.base import ALONE
from jaxrl.training.hosted.actor import Actor
from jaxrl.training.hosted.player import Choice, Result


class Steps(NamedTuple):
    """One agent's `[C, T]`. A column that was not filled ends in zeros, which are not `valid`."""

    choice: Choice
    result: Result


class Sheet:
    """Exchanges are noted as they come and written several at a time, which is far quicker."""

    def __init__(self, row: Steps, clones: int, steps: int) -> None:
        self._row, self._steps = row, steps
        self._firsts, self._spare = np.arange(clones) * steps, clones * steps
        self._choices_noted: list[tuple[np.ndarray, Choice]] = []
        self._results_noted: list[tuple[np.ndarray, Result]] = []
        self._renew()

    def note_choice(self, choice: Choice, deciding: np.ndarray) -> None:
        self._choices_noted.append((deciding, choice))

    def note_result(self, result: Result, arrived: np.ndarray) -> None:
        self._results_noted.append((arrived, result))

    def write(self) -> int:
        """Write the notes down, and return how many more steps every column has room for."""
        if self._results_noted:
            arrived = np.array([where for where, _ in self._results_noted])
            rows = self._firsts + self.filled + arrived.cumsum(0) - arrived
            self._write(self._choices, self._choices_noted, rows)
            self._write(self._results, self._results_noted, rows)
            self.filled += arrived.sum(0)
        return self._steps - self.filled.max()

    def turn(self) -> Steps:
        """Hand over the steps. A choice that still waits for its result starts the next sheet."""
        choices, results, shape = self._choices, self._results, (len(self._firsts), self._steps)
        open_clones = np.flatnonzero(self.filled < self._steps)
        waiting = (self._firsts + self.filled)[open_clones]
        self._renew()
        for old, new in zip(choices, self._choices, strict=True):
            new[self._firsts[open_clones]], old[waiting] = old[waiting], 0
        leaves = (x[:-1].reshape(shape + x.shape[1:]) for x in (*choices, *results))
        return jax.tree.unflatten(jax.tree.structure(self._row), leaves)

    def _renew(self) -> None:
        self.filled = np.zeros(len(self._firsts), int)
        self._choices, self._results = (
            [np.zeros((self._spare + 1, *x.shape), x.dtype) for x in jax.tree.leaves(half)]
            for half in self._row
        )

    def _write(self, arrays: list[np.ndarray], notes: list, rows: np.ndarray) -> None:
        """It costs the same whichever clones a note is for: the others' go to a spare row."""
        if notes:
            leaves, width = jax.tree.leaves(notes), 1 + len(arrays)
            rows = np.where(leaves[::width], rows, self._spare)
            for index, array in enumerate(arrays, 1):
                array[rows] = leaves[index::width]
            notes.clear()


def blank_rows(actor: Actor) -> dict[str, Steps]:
    """One step of each agent, for its shapes."""
    blank, flag = actor.agent.clones.blank, np.zeros((), bool)
    lessons = dict.fromkeys(actor.agent.curricula, np.zeros((), np.int32))
    rows = {}
    for name, width in actor.widths.items():
        world = blank.get(WORLD) if name == actor.names[0] else None
        kept = np.zeros(width, np.float32)
        rows[name] = Steps(
            Choice(blank[name], world, kept, flag, lessons),
            Result(blank[name], world, np.zeros((), np.float32), flag, flag, flag),
        )
    return rows


def as_trajectory(actor: Actor, rollout: dict[str, Steps]) -> Trajectory:
    """On the device, from one member's steps `[N, T]` by agent."""
    rollout = jax.tree.map(lambda x: x.swapaxes(0, 1), rollout)
    clones, first = actor.agent.clones, rollout[actor.names[0]]

    def observe(seen: dict[str, Tree], world: Tree) -> Tree:
        return jax.vmap(jax.vmap(clones.compact))(seen | {WORLD: world})

    def side_by_side(part: Any) -> Tree:
        if ALONE in rollout:
            return part(first)
        return jax.tree.map(lambda *x: jnp.stack(x, -1), *(part(rollout[n]) for n in actor.names))

    kept = actor.unpack({name: each.choice.kept for name, each in rollout.items()})
    reward, terminated, truncated, valid = side_by_side(lambda steps: steps.result[2:])
    if not clones.bootstraps:
        terminated |= truncated & valid
    return Trajectory(
        observation=observe(
            {n: s.choice.observation for n, s in rollout.items()}, first.choice.world
        ),
        action=kept.action,
        log_prob=kept.log_prob,
        rewards={"extrinsic": jnp.where(valid, reward, 0)},
        next_observation=observe(
            {n: s.result.next_observation for n, s in rollout.items()}, first.result.next_world
        ),
        terminated=terminated,
        truncated=truncated,
        episode_start=side_by_side(lambda steps: steps.choice.episode_start),
        valid=valid,
        memory=kept.memory,
        lessons=side_by_side(lambda steps: steps.choice.lessons),
    )
