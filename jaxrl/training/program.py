"""An agent compiled for its devices: members under `vmap`, shards under `shard_map`."""

import functools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Spec

from jaxrl.envs.arrays import count_bytes
from jaxrl.envs.types import Tree
from jaxrl.ppo.agent import Agent, State
from jaxrl.ppo.members import starting_numbers
from jaxrl.ppo.metrics import Metrics
from jaxrl.ppo.slices import vmap_in_groups
from jaxrl.ppo.train import run_updates
from jaxrl.training.devices import check_memory, fetch, name_devices, place, tidying_up_afterwards
from jaxrl.training.split import AXIS, CLONE_AXIS, choose_devices, members_together, split_work

_COMPILER_OPTIONS: dict[str, dict[str, Any]] = {
    "cpu": {
        # The default of 256 leaves half of an AVX-512 unit idle. Other CPUs use their widest.
        "xla_cpu_prefer_vector_width": 512,
        # The cores already have a device each, and waking a thread costs more than a slice's work.
        "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    },
    # Even a short run of kernels is launched quicker as one graph.
    "gpu": {"xla_gpu_graph_min_graph_size": 1},
}


class Program:
    """In a population, every leaf of the state and the metrics has a leading member axis."""

    def __init__(self, agent: Agent, devices: list[Any]) -> None:
        self.config = agent.config
        member_ways, placement = split_work(agent, devices)
        self.devices = choose_devices(devices, member_ways * placement.shards * placement.workers)
        self._mesh = Mesh(np.array(self.devices).reshape(member_ways, -1), (AXIS, CLONE_AXIS))
        self.agent = agent.placed(placement)
        self._together = members_together(self.agent, self.config.population // member_ways)
        self._member_ways = member_ways
        axis = CLONE_AXIS if placement.shards > 1 else None
        members = [AXIS if member_ways > 1 else None] * (self.config.population > 1)
        self._whole, self._by_clone = Spec(*members), Spec(*members, axis)
        specs: Tree = dict.fromkeys(State._fields, self._whole) | {"play": self._by_clone}
        self._state_specs = State(**specs)
        self._collection: Any = None

    @property
    def whereabouts(self) -> str:
        return f"Environment, actor and critic are on {', '.join(name_devices(self.devices))}."

    @tidying_up_afterwards()
    def compile(self) -> None:
        """Compile, having checked the memory needed: roughly at first, and exactly after."""
        agent, whole, states = self.agent, self._whole, self._state_specs
        init = self._spread(
            lambda seed, *numbers: agent.init(jax.random.key(seed), *numbers),
            (whole, whole, whole),
            states,
        )
        traced_init = init.trace(*self._init_arguments)
        self.state_shapes = self._with_shardings(traced_init.out_info, states)
        buffers = self._together * self._member_ways
        buffer = buffers * self.config.buffer_size * agent.learner.bytes_per_sample
        check_memory(count_bytes(self.state_shapes) + buffer, self.devices)
        with ThreadPoolExecutor(1) as pool:
            compiling = pool.submit(traced_init.lower().compile)
            # An argument, since a constant would be copied into the program and its cache entry.
            self._shown = self.put(agent.learner.read_demonstrations(), Spec())
            self._block = self._compile_block()
            self._init = compiling.result()
        if use := self._block.memory_analysis():
            each = use.temp_size_in_bytes + use.argument_size_in_bytes + use.output_size_in_bytes
            shared = count_bytes(self._shown) if self.devices[0].platform == "cpu" else 0
            check_memory((each - shared) * len(self.devices) + shared, self.devices)

    def _compile_block(self) -> Any:
        step, whole, states = jax.jit(self.agent.step), self._whole, self._state_specs
        metrics_of = self._spread(lambda *x: step(*x)[1], (states, None), whole)
        self.no_metrics = self._zeros(metrics_of.trace(self.state_shapes, self._shown).out_info)
        block = self._spread(
            functools.partial(run_updates, step), (states, whole, None, None), (states, whole)
        )
        return block.lower(self.state_shapes, self.no_metrics, np.int32(0), self._shown).compile()

    def _zeros(self, shapes: Tree) -> Tree:
        return self.put_whole(jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes))

    def init(self) -> State:
        return self._init(*self._init_arguments)

    def run(self, state: State, metrics: Metrics, updates: int) -> tuple[State, Metrics]:
        """Start some updates, whose metrics merge into `metrics`, and return without waiting."""
        return self._block(state, metrics, np.int32(updates), self._shown)

    def put(self, tree: Tree, specs: Tree = None) -> Tree:
        """Move a state from the host to where it belongs, or any tree by its `specs`."""
        specs = self._state_specs if specs is None else specs
        return place(tree, jax.tree.map(lambda spec: NamedSharding(self._mesh, spec), specs))

    def put_whole(self, tree: Tree) -> Tree:
        """Move a tree that every shard holds all of, such as metrics."""
        return self.put(tree, self._whole)

    def members(self, tree: Tree) -> list[Tree]:
        """Fetch a tree to the host, as one tree for each member."""
        tree = fetch(tree)
        if self.config.population == 1:
            return [tree]
        return [jax.tree.map(lambda x, i=i: x[i], tree) for i in range(self.config.population)]

    def from_rows(self, tree: Tree) -> Tree:
        """A tree with a row for each member, as the program has it: a lone one has no such axis."""
        return tree if self.config.population > 1 else jax.tree.map(lambda x: x[0], tree)

    @tidying_up_afterwards()
    def compile_collection(self) -> None:
        """The rollout alone, for `time_collection`. Another thread may call this beforehand."""

        def collect(state: State) -> Tree:
            clones, trajectory, _ = self.agent.collect(jax.random.wrap_key_data(state.key), state)
            return clones, jax.tree.map(lambda x: x.swapaxes(0, 1), trajectory)

        if self._collection is None:
            spread = self._spread(collect, (self._state_specs,), self._by_clone)
            self._collection = spread.lower(self.state_shapes).compile()

    def time_collection(self, state: State) -> float:
        """The seconds that one rollout takes alone. It cannot be timed inside an update."""
        self.compile_collection()
        times: list[float] = []
        # Several processes must all make equally many calls.
        while len(times) < 5 and (sum(times) < 0.1 or self._mesh.is_multi_process):
            start = time.perf_counter()
            jax.block_until_ready(self._collection(state))
            times.append(time.perf_counter() - start)
        return min(times)

    @functools.cached_property
    def _init_arguments(self) -> Tree:
        """Passed in, not compiled in, so that the cache serves other seeds and settings too."""
        return self.from_rows(starting_numbers(self.agent))

    def _spread(self, function: Callable, inputs: tuple, outputs: Tree) -> Any:
        """Apply a function of one member and shard to all. An input's spec is None if common."""
        if self.config.population > 1:
            axes = [None if spec is None else 0 for spec in inputs]
            function = vmap_in_groups(function, axes, self._together)
        specs = tuple(Spec() if spec is None else spec for spec in inputs), outputs
        return jax.jit(
            functools.partial(_shard_safely, function, self._mesh, *specs),
            compiler_options=_COMPILER_OPTIONS.get(self.devices[0].platform),
        )

    def _with_shardings(self, shapes: Tree, specs: Tree) -> Tree:
        def placed(spec: Spec, x: Any) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=NamedSharding(self._mesh, spec))

        return jax.tree.map(
            lambda spec, part: jax.tree.map(functools.partial(placed, spec), part), specs, shapes
        )


def _shard_safely(
    function: Callable, mesh: Mesh, inputs: tuple, outputs: Tree, *given: Tree
) -> Tree:
    """`shard_map`, into which XLA crashes if an empty array is passed.

    An empty argument goes in with one element, and the `jit` keeps empty constants inside.
    """

    def fill(x: Any) -> Any:
        return x if x.size else np.zeros([size or 1 for size in x.shape], x.dtype)

    def empty(x: Any, original: Any) -> Any:
        return x if original.size else x[tuple(slice(size) for size in original.shape)]

    inside = jax.jit(lambda *filled: function(*jax.tree.map(empty, filled, given)))
    sharded = jax.shard_map(inside, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False)
    return sharded(*jax.tree.map(fill, given))
