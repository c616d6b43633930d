"""The policies of every agent in every clone, as one compiled call."""

import itertools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.clones import Clone
from jaxrl.envs.types import Tree
from jaxrl.networks.inputs import join
from jaxrl.ppo.agent import Agent
from jaxrl.ppo.arrays import choose, flatten, name_columns
from jaxrl.ppo.groups.matches import Match, oppose
from jaxrl.ppo.learner import LearnerState
from jaxrl.simulators.base import ALONE


class Kept(NamedTuple):
    """What learning needs of a decision."""

    action: Tree
    log_prob: Tree
    memory: Tree  # from before it


def acting_device() -> Any:
    """A CPU, where a call waits for no update and crosses no bus."""
    try:
        return jax.local_devices(backend="cpu")[-1]
    except RuntimeError:
        raise JaxrlError(
            "A simulator's policy acts on the CPU. Add cpu to JAX_PLATFORMS."
        ) from None


class Actor:
    """Its arguments and results are dicts by agent, of arrays `[members * clones]`."""

    def __init__(
        self,
        agent: Agent,
        clones: int,
        members: int = 1,
        greedy: bool = False,
        match: Match | None = None,
    ) -> None:
        self.agent: Any = agent
        self.clones, self.members, self._greedy, self._match = clones, members, greedy, match
        self.names = self.agent.clones.cast.agents if agent.groups else (ALONE,)
        self._act = jax.jit(self._for_members if members > 1 else self._for_one)
        self._device = acting_device()
        self._weights: Tree = None

    def load(self, weights: LearnerState) -> None:
        """Any thread may call this, and the next decision uses them."""
        self._weights = jax.device_put(weights._replace(opt_state=None), self._device)

    def restart(self, seed: int) -> None:
        key = np.random.default_rng(seed).integers(2**32, size=(self.members, 2), dtype=np.uint32)
        memory = jax.eval_shape(lambda: self.agent.learner.blank_memory(self.members * self.clones))
        memory = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), memory)
        self._carry = jax.device_put((key, memory), self._device)

    def __call__(self, seen: Tree, deciding: Tree, starting: Tree) -> tuple[Tree, Tree]:
        """The simulator's actions, and a row of floats to keep of each decision."""
        self._carry, results = self._act(self._weights, self._carry, seen, deciding, starting)
        return jax.tree.map(np.asarray, results)

    def unpack(self, rows: dict[str, Array]) -> Kept:
        """From the rows `[T, N]` that were kept, as a `Trajectory` holds them."""
        kept = {name: _unpack(rows[name], shapes) for name, shapes in self.kept_shapes().items()}
        fields = ({name: each[i] for name, each in kept.items()} for i in range(len(Kept._fields)))
        return Kept(*(self._by_cohort(field, axis=2) for field in fields))

    def kept_shapes(self) -> dict[str, Kept]:
        def decide() -> Tree:
            clones = self.agent.clones
            weights = self.agent.learner.init(key := jax.random.key(0))
            seen = jax.tree.map(lambda x: x[None], clones.blank)
            return self._decide(weights, key, self.agent.learner.blank_memory(1), seen)[1]

        return jax.eval_shape(decide)

    def _for_members(self, weights: Tree, *inputs: Tree) -> Tree:
        apart = jax.tree.map(
            lambda x: x.reshape(self.members, len(x) // self.members, *x.shape[1:]), inputs
        )
        return flatten(jax.vmap(self._for_one)(weights, *apart))

    def _for_one(
        self, weights: Tree, carry: Tree, seen: Tree, deciding: Tree, starting: Tree
    ) -> Tree:
        key, next_key = jax.random.split(jax.random.wrap_key_data(carry[0][0]))
        blank = jax.tree.map(jnp.zeros_like, carry[1])
        before = jax.tree.map(choose, self._by_cohort(starting), blank, carry[1])
        command, kept, after = self._decide(weights, key, before, seen)
        memory = jax.tree.map(choose, self._by_cohort(deciding), after, before)
        # Each array that leaves the call costs as much as a small network.
        rows = {name: join([jnp.zeros((self.clones, 0)), each]) for name, each in kept.items()}
        # A member that has diverged must not bring down the simulator that the others use.
        command = jax.tree.map(jnp.nan_to_num, command)
        return (jax.random.key_data(next_key)[None], memory), (command, rows)

    def _decide(self, weights: Tree, key: Array, memory: Tree, seen: Tree) -> Tree:
        learner, observation = self.agent.learner, jax.vmap(self.agent.clones.compact)(seen)
        noise = learner.draw_noise(key, len(jax.tree.leaves(seen)[0]))
        decision = learner.decide(weights, observation, memory, noise, self._greedy)
        fields = map(self._by_agent, (decision.action, decision.log_prob, memory))
        kept = {name: Kept(*each) for name, *each in zip(self.names, *fields, strict=True)}
        if self._match and self._match.opponent is not None:
            clones = Clone(observation, None, {}, jnp.bool_(False), memory=memory)
            decision = oppose(self.agent, self._match, jax.random.fold_in(key, 2), clones, decision)
        command = decision.command if self.agent.groups else {ALONE: decision.command}
        return command, kept, decision.memory

    def _by_agent(self, by_cohort: Tree) -> list[Tree]:
        if not self.agent.groups:
            return [by_cohort]
        named: dict[str, Tree] = {}
        for cohort, columns in zip(self.agent.learner.cohorts, by_cohort, strict=True):
            named |= name_columns(columns, cohort.agents)
        return [named[name] for name in self.names]

    def _by_cohort(self, by_agent: dict[str, Tree], axis: int = 1) -> Tree:
        if not self.agent.groups:
            return by_agent[ALONE]
        return tuple(
            jax.tree.map(lambda *x: jnp.stack(x, axis), *(by_agent[n] for n in cohort.agents))
            for cohort in self.agent.learner.cohorts
        )


def _unpack(rows: Array, shapes: Tree) -> Tree:
    leaves, structure = jax.tree.flatten(shapes)
    edges = itertools.accumulate((math.prod(leaf.shape) for leaf in leaves), initial=0)
    parts = (
        rows[..., start:end].reshape(*rows.shape[:-1], *leaf.shape[1:]).astype(leaf.dtype)
        for leaf, (start, end) in zip(leaves, itertools.pairwise(edges), strict=True)
    )
    return jax.tree.unflatten(structure, parts)
