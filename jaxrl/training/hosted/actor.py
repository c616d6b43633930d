"""The policies of every agent in every clone, as one compiled call."""

import functools
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxlib import xla_client

from jaxrl.envs.arrays import choose, flatten, name_columns, take
from jaxrl.envs.clones import Clone
from jaxrl.envs.types import Tree
from jaxrl.networks.inputs import join
from jaxrl.ppo.agent import Agent
from jaxrl.ppo.groups.matches import Match, oppose
from jaxrl.ppo.learner import LearnerState
from jaxrl.simulators.base import ALONE

# Random numbers are drawn for about this many decisions at a time.
_DRAWN_AHEAD = 2**14


class Kept(NamedTuple):
    """What learning needs of a decision."""

    action: Tree
    log_prob: Tree
    memory: Tree  # from before it


@functools.cache
def _acting_device() -> Any:
    """A CPU runtime of the actor's own, which runs each call at once on the calling thread.

    JAX's usual one hands calls to the threads that also run updates, at 100 µs each or more.
    """
    client: Any = xla_client.make_cpu_client(asynchronous=False, num_devices=1)
    return client.local_devices()[0]


class Actor:
    """Its arguments and results are dicts by agent, of arrays `[members * clones]`.

    An array that enters or leaves a call costs as much as a small network, so few do.
    """

    def __init__(
        self,
        agent: Agent,
        clones: int,
        members: int = 1,
        greedy: bool = False,
        match: Match | None = None,
    ) -> None:
        self.agent: Any = agent
        self.clones, self.members, self._greedy, self.match = clones, members, greedy, match
        self.names = agent.clones.cast.agents if agent.clones.cast else (ALONE,)
        self._calls_ahead = max(_DRAWN_AHEAD // (members * clones), 1)
        commands, kept = jax.eval_shape(self._try_out)
        self._commands, self._kept = _Packed(commands), {n: _Packed(x) for n, x in kept.items()}
        self.widths = {name: each.width for name, each in self._kept.items()}
        self._act, self._draw = jax.jit(self._for_all), jax.jit(self._draw_chance)

    def load(self, weights: LearnerState) -> None:
        """Any thread may call this, and the next decision uses them."""
        leaves, self._structure = jax.tree.flatten(weights._replace(opt_state=None))
        self._weights = jax.device_put(list(map(np.asarray, leaves)), _acting_device())

    def restart(self, seed: int) -> None:
        self._seeds, self._calls = np.random.default_rng(seed), 0
        blank = jax.eval_shape(lambda: self.agent.learner.blank_memory(self.members * self.clones))
        memory = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), blank)
        self._carry = jax.device_put((np.int32(0), memory), _acting_device())

    def __call__(self, seen: Tree, deciding: Tree, starting: Tree) -> tuple[Tree, Tree]:
        """The simulator's actions, and a row of floats to keep of each decision."""
        if self._calls % self._calls_ahead == 0:
            seed = self._seeds.integers(2**32, size=2, dtype=np.uint32)
            self._chance = self._draw(jax.device_put(seed, _acting_device()))
        self._calls += 1
        self._carry, rows = self._act(
            self._weights, self._chance, self._carry, seen, deciding, starting
        )
        rows, kept = np.asarray(rows), {}
        for name, width in self.widths.items():
            kept[name], rows = rows[:, :width], rows[:, width:]
        return self._commands.unpack(rows), kept

    def unpack(self, rows: dict[str, Array]) -> Kept:
        """From the rows `[T, N]` that were kept, as a `Trajectory` holds them."""
        kept = {name: packed.unpack(rows[name]) for name, packed in self._kept.items()}
        fields = ({name: each[i] for name, each in kept.items()} for i in range(len(Kept._fields)))
        return Kept(*(self._by_cohort(field, axis=2) for field in fields))

    def _try_out(self) -> Tree:
        learner, key = self.agent.learner, jax.random.key(0)
        seen = jax.tree.map(lambda x: x[None], self.agent.clones.blank)
        chance = learner.draw_noise(key, 1), None
        return self._decide(learner.init(key), chance, learner.blank_memory(1), seen)[:2]

    def _draw_chance(self, seed: Array) -> Tree:
        def draw(key: Array) -> Tree:
            noise_key, opponent_key = jax.random.split(key)
            noise = self.agent.learner.draw_noise(noise_key, self.members * self.clones)
            return noise, opponent_key if self.match and self.match.opponent is not None else None

        return jax.vmap(draw)(jax.random.split(jax.random.wrap_key_data(seed), self._calls_ahead))

    def _for_all(self, weights: list[Array], chance: Tree, carry: Tree, *news: Tree) -> Tree:
        turn, inputs = carry[0], (take(chance, carry[0]), carry[1], *news)
        state = jax.tree.unflatten(self._structure, weights)
        if self.members == 1:
            memory, rows = self._for_one(state, *inputs)
        else:
            apart = jax.tree.map(
                lambda x: x.reshape(self.members, self.clones, *x.shape[1:]), inputs
            )
            memory, rows = flatten(jax.vmap(self._for_one)(state, *apart))
        return ((turn + 1) % self._calls_ahead, memory), rows

    def _for_one(
        self, state: Tree, chance: Tree, memory: Tree, seen: Tree, deciding: Tree, starting: Tree
    ) -> Tree:
        # A member that has diverged shares its simulator, and may yet take another's weights.
        blank, memory = jax.tree.map(jnp.zeros_like, memory), jax.tree.map(jnp.nan_to_num, memory)
        before = jax.tree.map(choose, self._by_cohort(starting), blank, memory)
        command, kept, after = self._decide(state, chance, before, seen)
        rows = jnp.nan_to_num(join([kept, command]).astype(jnp.float32))
        return jax.tree.map(choose, self._by_cohort(deciding), after, before), rows

    def _decide(self, state: Tree, chance: Tree, memory: Tree, seen: Tree) -> Tree:
        (noise, opponent_key), observation = chance, jax.vmap(self.agent.clones.compact)(seen)
        decision = self.agent.learner.decide(state, observation, memory, noise, self._greedy)
        fields = map(self._by_agent, (decision.action, decision.log_prob, memory))
        kept = {name: Kept(*each) for name, *each in zip(self.names, *fields, strict=True)}
        if opponent_key is not None and self.match:
            clones = Clone(observation, None, {}, jnp.bool_(False), memory=memory)
            decision = oppose(self.agent, self.match, opponent_key, clones, decision)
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


class _Packed:
    """Where `join` puts the leaves of a tree, given the `shapes` of one row."""

    def __init__(self, shapes: Tree) -> None:
        leaves, self._structure = jax.tree.flatten(shapes)
        edges = list(itertools.accumulate((leaf.size for leaf in leaves), initial=0))
        self.width = edges[-1]
        self._parts = [
            (slice(*span), leaf.shape[1:], leaf.dtype)
            for span, leaf in zip(itertools.pairwise(edges), leaves, strict=True)
        ]

    def unpack(self, rows: Tree) -> Tree:
        """On the host or the device."""
        parts = (
            rows[..., columns].reshape(rows.shape[:-1] + shape).astype(dtype)
            for columns, shape, dtype in self._parts
        )
        return jax.tree.unflatten(self._structure, parts)
