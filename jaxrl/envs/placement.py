"""How devices share one agent, and what they exchange."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxrl.envs.arrays import zeros_like_result
from jaxrl.envs.types import Tree


@dataclasses.dataclass(frozen=True)
class Placement:
    """The platform, and the `shard_map` axis, if any, along which devices share one agent.

    They are either `shards`, each with a part of the clones, or `workers`, each with all of them.
    """

    platform: str = dataclasses.field(default_factory=jax.default_backend)
    axis: str | None = None
    shards: int = 1
    workers: int = 1

    @property
    def unroll(self) -> int:
        """The steps in one turn of a loop. An accelerator waits for the host at every turn."""
        return 1 if self.platform == "cpu" else 4

    def sum(self, tree: Tree) -> Tree:
        """Add up a pytree of floats over the shards."""
        return tree if self.shards == 1 else self._add_up(tree)

    def mean(self, tree: Tree) -> Tree:
        return jax.tree.map(lambda total: total / self.shards, self.sum(tree))

    def local_indices(self, count: int) -> Array:
        """This shard's part of `arange(count)`."""
        local = count // self.shards
        first = 0 if self.shards == 1 else jax.lax.axis_index(self.axis) * local
        return first + jnp.arange(local)

    def local_keys(self, key: Array, count: int) -> Array:
        """This shard's part of `count` keys, which do not depend on the number of shards."""
        return jax.vmap(jax.random.fold_in, (None, 0))(key, self.local_indices(count))

    def divide(self, tasks: Sequence[Callable[[], Tree]]) -> list[Tree]:
        """The results of all tasks, each computed by one of the workers."""
        if self.workers == 1:
            return [task() for task in tasks]
        tasks = [jax.jit(task) for task in tasks]  # so that each is traced once

        def work(worker: int) -> list[Tree]:
            return [
                task() if index % self.workers == worker else zeros_like_result(task)
                for index, task in enumerate(tasks)
            ]

        shifts = [partial(work, worker) for worker in range(self.workers)]
        return self._add_up(jax.lax.switch(jax.lax.axis_index(self.axis), shifts))

    def _add_up(self, tree: Tree) -> Tree:
        # Every array would be an exchange of its own.
        flat, unflatten = ravel_pytree(tree)
        return unflatten(jax.lax.psum(flat, self.axis))
