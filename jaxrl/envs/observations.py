"""An observation as a policy sees it: its sensors, and its action mask."""

import copy
import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.spaces import (
    MASK,
    UNBOUNDED,
    choices_of,
    leaf_name,
    named_parts,
)
from jaxrl.envs.types import Tree, Views, own_view


@dataclasses.dataclass(frozen=True)
class Sensor:
    """One leaf of an observation."""

    shape: tuple[int, ...]
    dtype: Any  # as stored in a trajectory
    choices: tuple[int, ...]  # of a discrete value
    bound: float | None  # the largest magnitude, if the space gives one

    @property
    def is_grid(self) -> bool:
        """Grids and images are `[height, width, channels]`."""
        return len(self.shape) == 3 and not self.choices


class ObservationSpec:
    """The leaves of an observation. Shapes come from an example, and meaning from the space."""

    def __init__(self, space: Any, example: Tree, binary_grids: bool = False) -> None:
        spaces = named_parts(space)

        def describe(path: Any, leaf: Any) -> Sensor:
            part = spaces.get(leaf_name(path))
            bound = float(np.max(np.abs(getattr(part, "high", np.inf))))
            bound = max(bound, float(np.max(np.abs(getattr(part, "low", 0)))))
            dtype = leaf.dtype
            if len(leaf.shape) == 3:
                declared = jnp.dtype(bool if binary_grids else getattr(part, "dtype", dtype))
                dtype = declared if declared.itemsize == 1 else dtype
            if dtype in (jnp.bool_, jnp.uint8):
                bound = min(bound, 1.0 if dtype == jnp.bool_ else 255.0)
            return Sensor(leaf.shape, dtype, choices_of(part), bound if bound < UNBOUNDED else None)

        self.sensors = jax.tree.map_with_path(describe, _with_plain_dicts(example))
        _check_seen(split_mask(self.sensors)[0])

    def compact(self, observation: Tree) -> Tree:
        return jax.tree.map(
            lambda x, sensor: jnp.asarray(x).astype(sensor.dtype),
            _with_plain_dicts(observation),
            own_view(self.sensors),
        )

    def as_batch(self, observation: Tree) -> tuple[tuple[int, ...], Tree]:
        """The leading axes of an observation `[..., *shape]`, and it as a batch `[B, *shape]`."""
        own = own_view(self.sensors)
        structure: Any = jax.tree.structure(own)
        sensors = jax.tree.leaves(own)
        try:
            parts = structure.flatten_up_to(_with_plain_dicts(observation))
            leaves = [jnp.asarray(x) for x in parts]
        except (TypeError, ValueError) as error:
            shapes = jax.tree.map(lambda sensor: list(sensor.shape), own)
            raise JaxrlError(f"An observation here is made of arrays shaped {shapes}.") from error
        leading = leaves[0].shape[: leaves[0].ndim - len(sensors[0].shape)]
        if [x.shape for x in leaves] != [leading + sensor.shape for sensor in sensors]:
            raise JaxrlError(
                f"Observations here have the shapes {[sensor.shape for sensor in sensors]}, after "
                f"any batch axes, but this one has {[x.shape for x in leaves]}."
            )
        batch = [x.reshape(math.prod(leading), *x.shape[len(leading) :]) for x in leaves]
        return leading, self.compact(jax.tree.unflatten(structure, batch))

    def beside(self, world: Tree) -> "ObservationSpec":
        """The same, with the sensors of what a centralised critic sees."""
        both = copy.copy(self)
        both.sensors = Views(self.sensors, world)
        return both

    def zeros(self, *batch: int) -> Tree:
        return jax.tree.map(lambda s: jnp.zeros((*batch, *s.shape), s.dtype), self.sensors)


def _with_plain_dicts(tree: Tree) -> Tree:
    """To JAX, an `OrderedDict` is another kind of tree than a dict, with another order."""

    def is_other_mapping(node: Any) -> bool:
        return isinstance(node, Mapping) and type(node) is not dict

    def convert(node: Any) -> Any:
        return _with_plain_dicts(dict(node)) if is_other_mapping(node) else node

    return jax.tree.map(convert, tree, is_leaf=is_other_mapping)


def _check_seen(sensors: Tree) -> None:
    names = [leaf_name(path) for path, _ in jax.tree.leaves_with_path(sensors)]
    if not names:
        raise JaxrlError("The observation holds nothing for the networks to see. Add a constant.")
    for name in names:
        if MASK in name.split("/"):
            raise JaxrlError(
                f"The observation's {name} would not mask anything. "
                f'Make the observation a dict, with "{MASK}" as one of its own keys.'
            )


def split_mask(observation: Tree) -> tuple[Tree, Tree]:
    """Part an observation into what the networks see and its action mask, which may be None."""
    if not (isinstance(observation, Mapping) and MASK in observation):
        return observation, None
    return {name: part for name, part in observation.items() if name != MASK}, observation[MASK]
