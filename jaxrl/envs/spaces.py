"""What an environment's spaces mean for a policy.

Spaces are recognised by their attributes, so that this module needs no gymnax.
"""

import copy
import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.types import Action, Tree, Views, own_view

MASK = "action_mask"
# Environments write "no bound" as infinity or as the largest float32.
_UNBOUNDED = 1e30


class MultiDiscrete:
    """Several choices at once: branch `i` is an integer below `nvec[i]`."""

    def __init__(self, nvec: Sequence[int]) -> None:
        self.nvec = np.asarray(nvec, np.int32)
        self.shape = self.nvec.shape
        self.dtype = jnp.int32

    def sample(self, key: Array) -> Array:
        return jax.random.randint(key, self.shape, 0, self.nvec)

    def contains(self, x: Array) -> Array:
        return jnp.all((x >= 0) & (x < self.nvec))


def _as_tree(space: Any) -> Tree:
    inner = getattr(space, "spaces", None)
    if inner is None:
        return space
    if isinstance(inner, Mapping):
        return {name: _as_tree(part) for name, part in inner.items()}
    return tuple(map(_as_tree, inner))


def _choices(space: Any) -> tuple[int, ...]:
    """The size of each branch of a discrete space. Other spaces have none."""
    return tuple(map(int, np.ravel(getattr(space, "nvec", getattr(space, "n", ())))))


def _shape(space: Any) -> tuple[int, ...]:
    return tuple(map(int, np.ravel(space.shape)))  # gymnax takes a bare number for a shape


def _check_action_part(part: Any) -> None:
    kind, choices = type(part).__name__, _choices(part)
    if not (hasattr(part, "low") or (choices and len(choices) == math.prod(_shape(part)))):
        raise JaxrlError(
            f"action_space holds a {kind}. "
            "Build it from Box, Discrete, MultiDiscrete, Dict and Tuple."
        )
    if not (min(choices) >= 1 if choices else np.all(np.less_equal(part.low, part.high))):
        raise JaxrlError(
            f"action_space holds a {kind} with no action in it. "
            "A branch needs one choice or more, and a Box needs low <= high."
        )


class ActionSpec:
    """An action space as one vector of continuous dimensions and one of discrete branches."""

    def __init__(self, space: Any) -> None:
        tree = _as_tree(space)
        self._parts, self._structure = jax.tree.flatten(tree)
        for part in self._parts:
            _check_action_part(part)
        self.branches = tuple(size for part in self._parts for size in _choices(part))
        self.dimensions = sum(math.prod(_shape(p)) for p in self._parts if not _choices(p))
        if not (self.branches or self.dimensions):
            raise JaxrlError("action_space is empty, so there is nothing to learn.")
        parts = _named_parts(space).items()
        self._mask_sizes = {name: sum(_choices(part)) for name, part in parts if _choices(part)}
        # JAX sorts a dict's keys, so one array would not follow the order that the user wrote.
        self._needs_named_mask = isinstance(tree, dict) and len(self._mask_sizes) > 1

    @property
    def signature(self) -> tuple:
        """Equal for spaces that mean the same."""

        def describe(part: Any) -> tuple:
            if _choices(part):
                return _shape(part), _choices(part)
            bounds = (np.broadcast_to(x, _shape(part)).tolist() for x in (part.low, part.high))
            return _shape(part), jnp.dtype(part.dtype), *bounds

        return self._structure, list(map(describe, self._parts))

    def check_mask(self, mask: Tree) -> None:
        """Refuse the mask of one observation, unless it lines up with the discrete choices."""
        leaves = jax.tree.leaves_with_path(mask)
        sizes = {leaf_name(path): math.prod(jnp.shape(leaf)) for path, leaf in leaves}
        if self._needs_named_mask and sizes != self._mask_sizes:
            raise JaxrlError(
                f"The observation's {MASK} should be a dict like the action's discrete entries, "
                f"with the sizes {self._mask_sizes}."
            )
        if sum(sizes.values()) != sum(self.branches):
            raise JaxrlError(
                f"The observation's {MASK} has {sum(sizes.values())} entries, but the action "
                f"space has {sum(self.branches)} discrete choices."
            )

    def zeros(self, count: int) -> Action:
        discrete = jnp.zeros((count, len(self.branches)), jnp.int32)
        return Action(jnp.zeros((count, self.dimensions)), discrete)

    def neutral(self) -> Tree:
        """One action as the environment takes it: the first choices, and the middle of each box."""
        return self.to_env(jax.tree.map(lambda x: x[0], self.zeros(1)))

    def to_env(self, action: Action, scale: float | Array = 1.0) -> Tree:
        """Shape an action `[...]` like the space, with `±scale` mapped onto a box's bounds."""
        batch, parts = action.discrete.shape[:-1], []
        continuous, discrete = action.continuous / scale, action.discrete
        for part in self._parts:
            shape = _shape(part)
            size = math.prod(shape)
            if _choices(part):
                taken, discrete = discrete[..., :size], discrete[..., size:]
                parts.append(taken.reshape(batch + shape))
            else:
                taken, continuous = continuous[..., :size], continuous[..., size:]
                parts.append(_into_box(taken.reshape(batch + shape), part))
        return jax.tree.unflatten(self._structure, parts)

    @property
    def example(self) -> Tree:
        """Zeros on the host, in the shapes of one action as the environment takes it."""
        return jax.tree.unflatten(self._structure, [np.zeros(_shape(p)) for p in self._parts])

    def from_env(self, action: Tree, scale: float = 1.0) -> Action:
        """The inverse of `to_env`, for actions `[S, ...]` on the host that the space contains."""
        leaves = jax.tree.leaves(action)
        steps = len(leaves[0])
        continuous, discrete = [np.zeros((steps, 0))], [np.zeros((steps, 0))]
        for part, value in zip(self._parts, leaves, strict=True):
            if _choices(part):
                discrete.append(check_choices(value.reshape(steps, -1), _choices(part)))
            else:
                continuous.append(scale * _out_of_box(value, part).reshape(steps, -1))
        joined: Tree = np.hstack(continuous).astype("float32"), np.hstack(discrete).astype("int32")
        return Action(*joined)


def check_choices(value: np.ndarray, choices: tuple[int, ...]) -> np.ndarray:
    for step, branch in np.argwhere((value < 0) | (value >= choices) | (value % 1 != 0))[:1]:
        raise JaxrlError(
            f"The action at step {step} is {value[step, branch]:g}, where the choices are the "
            f"whole numbers from 0 to {choices[branch] - 1}."
        )
    return value


def _span(box: Any) -> tuple[np.ndarray, ...]:
    """A box's bounds, then the middle and half the width of what `±1` maps onto."""
    low, high = np.asarray(box.low, np.float32), np.asarray(box.high, np.float32)
    has_low, has_high = low > -_UNBOUNDED, high < _UNBOUNDED
    # With one bound, a new policy starts 1 inside it, where its actions are not all clipped.
    start = np.where(has_low, low, np.where(has_high, high - 2, -1))
    end = np.where(has_high, high, start + 2)
    return low, high, (start + end) / 2, (end - start) / 2


def _out_of_box(value: np.ndarray, box: Any) -> np.ndarray:
    low, high, middle, half = (np.broadcast_to(x, value.shape) for x in _span(box))
    inside = np.clip(value, low, high)
    for place in map(tuple, np.argwhere(~np.isclose(value, inside, atol=1e-5))[:1]):
        raise JaxrlError(
            f"The action at step {place[0]} is {value[place]:g}, outside the bounds "
            f"{low[place]:g} to {high[place]:g}. Clip the actions, or convert their units."
        )
    return (inside - middle) / np.where(half > 0, half, 1)


def _into_box(unit: Array, box: Any) -> Array:
    low, high, middle, half = _span(box)
    value = jnp.clip(middle + unit * half, low, high)
    return jnp.round(value).astype(box.dtype) if jnp.issubdtype(box.dtype, jnp.integer) else value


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
        spaces = _named_parts(space)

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
            return Sensor(leaf.shape, dtype, _choices(part), bound if bound < _UNBOUNDED else None)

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


def _named_parts(space: Any) -> dict[str, Any]:
    return {leaf_name(path): part for path, part in jax.tree.leaves_with_path(_as_tree(space))}


def declared_shapes(space: Any) -> dict[str, tuple[int, ...]]:
    return {name: _shape(part) for name, part in _named_parts(space).items()}


def blank_value(space: Any) -> Tree:
    """Zeros on the host, in a space's shapes and JAX's types."""
    return jax.tree.map(
        lambda part: np.zeros(_shape(part), jax.dtypes.canonicalize_dtype(part.dtype)),
        _as_tree(space),
    )


def random_values(space: Any, rng: np.random.Generator, count: int) -> Tree:
    """`[count]` on the host, evenly among a space's choices and within its bounds or `±1`."""

    def draw(part: Any, blank: np.ndarray) -> np.ndarray:
        size = (count, *blank.shape)
        if _choices(part):
            return rng.integers(np.reshape(_choices(part), blank.shape), size=size)
        _, _, middle, half = _span(part)
        values = middle + half * rng.uniform(-1, 1, size)
        return (values if blank.dtype.kind == "f" else values.round()).astype(blank.dtype)

    return jax.tree.map(draw, _as_tree(space), blank_value(space))


def leaf_name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def split_mask(observation: Tree) -> tuple[Tree, Tree]:
    """Part an observation into what the networks see and its action mask, which may be None."""
    if not (isinstance(observation, Mapping) and MASK in observation):
        return observation, None
    return {name: part for name, part in observation.items() if name != MASK}, observation[MASK]
