"""A trained policy, loaded from its run folder."""

import dataclasses
import functools
import os
import warnings
from collections.abc import Callable
from typing import Any

import jax
from jax import Array

from jaxrl.envs.types import Tree
from jaxrl.ppo.agent import Agent
from jaxrl.ppo.learner import LearnerState
from jaxrl.ppo.members import as_member
from jaxrl.training.python_parts import rebuild_agent
from jaxrl.training.weights import locate, read_weights


@dataclasses.dataclass(frozen=True)
class Policy:
    agent: Agent
    state: LearnerState

    def __call__(self, observation: Tree, key: Array | None = None) -> Tree:
        """The action for one observation, or a batch. Greedy without a `key`."""
        return self._act(self.state, observation, key)

    def decide(self, observation: Tree, memory: Tree = None, key: Array | None = None) -> Tree:
        """The action, and the memory to pass at the next step. An episode starts with None."""
        return self._decide(self.state, observation, memory, key)

    @functools.cached_property
    def _act(self) -> Any:
        return jax.jit(self.agent.act)

    @functools.cached_property
    def _decide(self) -> Any:
        return jax.jit(self.agent.decide)


def load(
    run: str | os.PathLike[str],
    agent: Agent | None = None,
    *,
    checkpoint: str | int = "latest",
    member: int | None = None,
    notify: Callable[[str], object] = warnings.warn,
) -> Policy:
    """Load the `latest` checkpoint of a run, its `best`, or that of a step.

    Pass the `agent` if the run was given an environment or networks as Python objects.
    A population gives its best member unless `member` says otherwise, with that one's settings.
    """
    folder, _ = locate(os.fspath(run))
    agent = agent or rebuild_agent(folder, folder.read_config(), notify)
    state, values = read_weights(agent, os.fspath(run), notify, checkpoint, member)
    return Policy(as_member(agent, values), jax.device_put(state))
