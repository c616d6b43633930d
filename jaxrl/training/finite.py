"""Finding NaN and infinity, and telling their source from what they spread to."""

import math
from collections.abc import Iterable, Iterator

import jax
import numpy as np

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.types import Tree
from jaxrl.ppo.agent import State
from jaxrl.ppo.train import Record
from jaxrl.training.program import Program
from jaxrl.training.progress import Progress

_COUNTED = {"nonfinite/observation": "an observation", "nonfinite/reward": "a reward"}


class NotFinite(JaxrlError):
    def __init__(self, what: str, first_step: int, last_step: int) -> None:
        super().__init__(
            f"NaN or infinity appeared in {what} between steps {first_step:,} and {last_step:,}.\n"
            "Training stopped, and no checkpoint holds it."
        )


def find_in_record(record: Record) -> str | None:
    """What is not finite, if anything. Within an update, each of these spoils the next."""
    bad = [what for name, what in _COUNTED.items() if name in record]
    bad += [
        f"a loss ({name})"
        for name, value in record.items()
        if name.startswith("loss/") and not math.isfinite(value)
    ]
    bad += ["the weights"] * ("nonfinite/weights" in record)
    return next(iter(bad), None)


def find_in_state(program: Program, state: State) -> Iterator[str | None]:
    """For each member, what would poison a checkpoint though it has not reached a metric yet."""
    parts = {
        "an observation": state.play.clones.observation,
        "the optimisers or normalisers": state.learner,
    }
    for member in program.members(parts):
        yield next((what for what, part in member.items() if not _is_finite(part)), None)


def new_faults(progress: Progress, faults: Iterable[str | None]) -> dict[int, str]:
    """Of each member's fault, those of the members that were sound so far."""
    pairs = enumerate(zip(faults, progress.scores, strict=True))
    return {member: fault for member, (fault, score) in pairs if fault and not score.diverged}


def name_fault(progress: Progress, faults: dict[int, str]) -> str:
    member, fault = min(faults.items())
    return fault + f" of member {member}" * (len(progress.scores) > 1)


def trace_to_source(
    program: Program, state: State, updates: range, found: str, progress: Progress
) -> NotFinite:
    """Run a block's `updates` again one by one, from the `state` before them.

    Over a whole block, a bad reward leads to bad weights, actions and then observations.
    """
    steps = program.config.buffer_size
    for update in updates if len(updates) > 1 else ():
        state, metrics = program.run(state, program.no_metrics, 1)
        records = (each.record() for each in program.members(metrics))
        if faults := new_faults(progress, map(find_in_record, records)):
            return NotFinite(name_fault(progress, faults), update * steps, (update + 1) * steps)
    return NotFinite(found, updates.start * steps, updates.stop * steps)


def finite_only(values: dict[str, float]) -> dict[str, float]:
    """Leave out statistics that JSON cannot hold. They are not worth ending a run for."""
    return {name: value for name, value in values.items() if math.isfinite(value)}


def _is_finite(tree: Tree) -> bool:
    return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree))
