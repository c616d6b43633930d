"""An action space as a policy sees it, and the way to and from the environment's actions."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.spaces import MASK, as_tree, choices_of, leaf_name, named_parts, shape_of, span_of
from jaxrl.envs.types import Action, Tree


def _check_action_part(part: Any) -> None:
    kind, choices = type(part).__name__, choices_of(part)
    if not (hasattr(part, "low") or (choices and len(choices) == math.prod(shape_of(part)))):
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
        tree = as_tree(space)
        self._parts, self._structure = jax.tree.flatten(tree)
        for part in self._parts:
            _check_action_part(part)
        self.branches = tuple(size for part in self._parts for size in choices_of(part))
        self.dimensions = sum(math.prod(shape_of(p)) for p in self._parts if not choices_of(p))
        if not (self.branches or self.dimensions):
            raise JaxrlError("action_space is empty, so there is nothing to learn.")
        parts = named_parts(space).items()
        self._mask_sizes = {name: sum(choices_of(part)) for name, part in parts if choices_of(part)}
        # JAX sorts a dict's keys, so one array would not follow the order that the user wrote.
        self._needs_named_mask = isinstance(tree, dict) and len(self._mask_sizes) > 1

    @property
    def signature(self) -> tuple:
        """Equal for spaces that mean the same."""

        def describe(part: Any) -> tuple:
            if choices_of(part):
                return shape_of(part), choices_of(part)
            bounds = (np.broadcast_to(x, shape_of(part)).tolist() for x in (part.low, part.high))
            return shape_of(part), jnp.dtype(part.dtype), *bounds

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
            shape = shape_of(part)
            size = math.prod(shape)
            if choices_of(part):
                taken, discrete = discrete[..., :size], discrete[..., size:]
                parts.append(taken.reshape(batch + shape))
            else:
                taken, continuous = continuous[..., :size], continuous[..., size:]
                parts.append(_into_box(taken.reshape(batch + shape), part))
        return jax.tree.unflatten(self._structure, parts)

    @property
    def example(self) -> Tree:
        """Zeros on the host, in the shapes of one action as the environment takes it."""
        return jax.tree.unflatten(self._structure, [np.zeros(shape_of(p)) for p in self._parts])

    def from_env(self, action: Tree, scale: float = 1.0) -> Action:
        """The inverse of `to_env`, for actions `[S, ...]` on the host that the space contains."""
        leaves = jax.tree.leaves(action)
        steps = len(leaves[0])
        continuous, discrete = [np.zeros((steps, 0))], [np.zeros((steps, 0))]
        for part, value in zip(self._parts, leaves, strict=True):
            if choices_of(part):
                discrete.append(check_choices(value.reshape(steps, -1), choices_of(part)))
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


def _out_of_box(value: np.ndarray, box: Any) -> np.ndarray:
    low, high, middle, half = (np.broadcast_to(x, value.shape) for x in span_of(box))
    inside = np.clip(value, low, high)
    for place in map(tuple, np.argwhere(~np.isclose(value, inside, atol=1e-5))[:1]):
        raise JaxrlError(
            f"The action at step {place[0]} is {value[place]:g}, outside the bounds "
            f"{low[place]:g} to {high[place]:g}. Clip the actions, or convert their units."
        )
    return (inside - middle) / np.where(half > 0, half, 1)


def _into_box(unit: Array, box: Any) -> Array:
    low, high, middle, half = span_of(box)
    value = jnp.clip(middle + unit * half, low, high)
    return jnp.round(value).astype(box.dtype) if jnp.issubdtype(box.dtype, jnp.integer) else value
