"""Checking a recording's arrays against a policy's spaces, and putting them in its units."""

import math
from collections.abc import Mapping

import jax
import numpy as np

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.actions import ActionSpec
from jaxrl.envs.observations import Sensor, split_mask
from jaxrl.envs.spaces import MASK, leaf_name
from jaxrl.envs.types import Tree
from jaxrl.recordings.types import Demonstrations, Recording

_MASK = f"observation/{MASK}"
_MAX_LISTED = 12


def name_leaves(tree: Tree) -> dict[str, Tree]:
    """By names such as `observation/grid`. A list is a leaf, since it stands for an array."""
    leaves = jax.tree.leaves_with_path(tree, is_leaf=lambda node: isinstance(node, list))
    return {leaf_name(path): leaf for path, leaf in leaves}


def list_shapes(shapes: list[tuple[str, tuple[int, ...]]]) -> str:
    listed = [f"{name[:80]} {list(shape)}".strip() for name, shape in shapes[:_MAX_LISTED]]
    return ", ".join(listed + ["..."] * (len(shapes) > _MAX_LISTED)) or "nothing"


def fit_arrays(
    named: Mapping[str, Tree], sensors: Tree, actions: ActionSpec, action_scale: float
) -> Demonstrations:
    """Demonstrations from the named leaves of a `Recording`, for a policy with these spaces."""
    wanted = Recording(sensors, actions.example, np.False_)
    shapes = {name: leaf.shape for name, leaf in name_leaves(wanted).items()}
    arrays = _complete({name: _as_numbers(name, leaf) for name, leaf in named.items()}, shapes)
    for name, sensor in name_leaves(Recording(sensors, None)).items():
        arrays[name] = compact(name, arrays[name], sensor)
    observation, command, start = jax.tree.map_with_path(
        lambda path, _: arrays[leaf_name(path)], wanted
    )
    if not np.isin(start, (0, 1)).all():
        raise JaxrlError("episode_start should be true or false at each step.")
    start = start.astype(bool)
    start[0] = True
    action = actions.from_env(command, action_scale)
    _check_allowed(split_mask(observation)[1], action.discrete, actions.branches)
    return Demonstrations(observation, action, start)


def compact(name: str, values: np.ndarray, sensor: Sensor) -> np.ndarray:
    """The values `[S, ...]` in the sensor's type, unless that would change their meaning."""
    with np.errstate(invalid="ignore", over="ignore"):
        stored = values.astype(sensor.dtype, copy=False)
    if stored.dtype.kind not in "biu":
        _refuse(name, values, ~np.isfinite(stored), "which is no finite number")
    elif stored is not values:
        _refuse(name, values, stored != values, f"but here it is of type {stored.dtype}")
    if sensor.choices:
        flat = stored.reshape(len(stored), -1)
        wrong = (flat < 0) | (flat >= sensor.choices)
        _refuse(name, flat, wrong, f"but here it is a choice below {max(sensor.choices)}")
    elif sensor.is_grid and sensor.bound == 1 and values.dtype == np.uint8 != stored.dtype:
        _refuse(name, values, values > 1, "but images here run from 0 to 1")
    return stored


def place_choices(discrete: np.ndarray, branches: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """Where the actions `[S, branches]` lie in a mask `[S, choices]`."""
    return np.arange(len(discrete))[:, None], discrete + np.cumsum((0, *branches))[:-1]


def _as_numbers(name: str, leaf: Tree) -> np.ndarray:
    try:
        values = np.asarray(leaf)
    except ValueError as error:
        raise JaxrlError(f"{name} should have the same shape at every step.") from error
    if not (np.can_cast(values.dtype, float) and values.ndim):
        raise JaxrlError(f"{name} should be an array of numbers, with a row for each step.")
    if name.startswith("action"):
        _refuse(name, values, ~np.isfinite(values), "which is no finite number")
    return values


def _complete(given: dict[str, np.ndarray], shapes: dict[str, tuple]) -> dict[str, np.ndarray]:
    """Each array in its shape. A mask that is left out allows everything."""

    def squeeze(shape: tuple[int, ...]) -> list[int]:
        return [size for size in shape if size != 1]

    optional = {name: True for name in shapes if f"{name}/".startswith(f"{_MASK}/")}
    optional["episode_start"] = False
    if given.keys() | optional != shapes.keys() or any(
        squeeze(values.shape[1:]) != squeeze(shapes[name]) for name, values in given.items()
    ):
        found = [(name, values.shape[1:]) for name, values in given.items()]
        raise JaxrlError(
            "The arrays do not fit this environment. After the axis of steps,\n"
            f"  they are:       {list_shapes(found)}\n"
            f"  and should be:  {list_shapes(list(shapes.items()))}"
        )
    lengths = {name: len(values) for name, values in given.items()}
    steps = max(lengths.values())
    if not 0 < min(lengths.values()) == steps:
        raise JaxrlError(
            f"Every array needs one row for each step, and at least one, but they have {lengths}. "
            "Leave out an episode's last observation, which no action answered."
        )
    filled = {name: np.full((steps, *shapes[name]), fill) for name, fill in optional.items()}
    return filled | {name: x.reshape(steps, *shapes[name]) for name, x in given.items()}


def _check_allowed(mask: Tree, discrete: Tree, branches: tuple[int, ...]) -> None:
    if mask is None:
        return
    allowed = np.hstack([x.reshape(-1, math.prod(x.shape[1:])) for x in jax.tree.leaves(mask)])
    forbidden = allowed[place_choices(discrete, branches)] == 0
    _refuse("The action", discrete, forbidden, f"which {MASK} forbids (true means allowed)")


def _refuse(name: str, values: np.ndarray, wrong: np.ndarray, why: str) -> None:
    if wrong.any():
        place = np.unravel_index(wrong.argmax(), wrong.shape)
        raise JaxrlError(f"{name} holds {values[place]:g} at step {place[0]}, {why}.")
