"""Fitting a Unity recording to a policy: its actions to observations, and its sensors to ours."""

import math
from typing import NamedTuple

import jax
import numpy as np

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.actions import ActionSpec, check_choices
from jaxrl.envs.observations import Sensor, split_mask
from jaxrl.envs.spaces import MASK, leaf_name
from jaxrl.envs.types import Action, Tree
from jaxrl.recordings.arrays import compact, list_shapes, place_choices
from jaxrl.recordings.types import Demonstrations, check_size
from jaxrl.recordings.unity_file import UnityDemo
from jaxrl.simulators.unity.sensors import UnitySensor, name_sensors

_WHITE = 255


class Pairs(NamedTuple):
    """For each decision `[S]`, the records that hold its observation and its action."""

    observation: np.ndarray
    action: np.ndarray
    episode_start: np.ndarray


def pair_records(demo: UnityDemo) -> Pairs:
    """Find the action that answered each observation. `docs/imitation.md` has the evidence."""
    done, rows = demo.done, np.arange(len(demo.done) - 1)
    if not demo.has_action[-1]:
        # The actions were already moved back a record, which left the last one without. In these
        # files, a record that is done shows the first observation of the next episode.
        return Pairs(rows, rows, done[rows] | (rows == 0))
    # Each record holds the action before it, and one that is done shows a final observation.
    # Most recorders leave a stale action in that one, so only a changed action is trusted there.
    is_stale = done[1:] & (demo.actions[:-1] == demo.actions[1:]).all(axis=1)
    rows = rows[~done[:-1] & ~is_stale]
    return Pairs(rows, rows + 1, np.diff(np.cumsum(done)[rows], prepend=-1) > 0)


def fit_demo(
    demo: UnityDemo, sensors: Tree, actions: ActionSpec, action_scale: float
) -> Demonstrations:
    """Demonstrations for a policy with these spaces."""
    if (demo.dimensions, demo.branches) != (actions.dimensions, actions.branches):
        raise JaxrlError(
            "Its actions do not fit this environment.\n"
            f"  recorded:  {_describe_actions(demo)}\n"
            f"  here:      {_describe_actions(actions)}"
        )
    seen, mask = split_mask(sensors)
    wanted = {leaf_name(path): each for path, each in jax.tree.leaves_with_path(seen)}
    in_order = isinstance(seen, tuple) or list(wanted) == name_sensors(len(wanted))
    sources = match_sensors(demo.sensors, wanted, in_order)
    pairs = pair_records(demo)
    if not (steps := len(pairs.action)):
        raise JaxrlError("It holds no observation with the action that answered it. Record more.")
    check_size(steps * sum(math.prod(s.shape) * s.dtype.itemsize for s in wanted.values()))

    def read(name: str, sensor: Sensor) -> np.ndarray:
        parts = [_scale(demo.observations[i][pairs.observation], sensor) for i in sources[name]]
        values = np.hstack(parts) if len(parts) > 1 else parts[0]
        return compact(f"The sensor {name}".strip(), values.reshape(steps, *sensor.shape), sensor)

    observation = jax.tree.map_with_path(lambda path, each: read(leaf_name(path), each), seen)
    if not np.isfinite(values := demo.actions[pairs.action]).all():
        raise JaxrlError("It holds an action that is no finite number.")
    continuous, discrete = np.hsplit(values, [demo.dimensions])
    action: Tree = (
        np.clip(continuous, -1, 1) * np.float32(action_scale),
        check_choices(discrete, demo.branches).astype(np.int32),
    )
    if mask is not None:
        allowed = ~demo.forbidden[pairs.observation]
        allowed[place_choices(action[1], demo.branches)] = True  # a heuristic may ignore the mask
        observation[MASK] = _shape_mask(allowed, mask)
    return Demonstrations(observation, Action(*action), pairs.episode_start)


def match_sensors(
    recorded: list[UnitySensor], wanted: dict[str, Sensor], in_order: bool
) -> dict[str, list[int]]:
    """For each wanted sensor, the numbers of the recorded ones that make it up."""
    spare = {number: each for number, each in enumerate(recorded) if math.prod(each.shape)}
    shapes = [_form(sensor.shape) for sensor in wanted.values()]
    if in_order and shapes == [_form(each.shape) for each in spare.values()]:
        return {name: [number] for name, number in zip(wanted, spare, strict=True)}
    found: dict[str, list[int]] = {}
    for name in wanted:
        named = [n for n, each in spare.items() if name and each.name.lower() == name.lower()]
        if len(named) == 1:
            found[name] = named
            del spare[named[0]]
    for name, shape in zip(wanted, shapes, strict=True):
        alike = [number for number, each in spare.items() if _form(each.shape) == shape]
        rivals = [n for n in wanted if n not in found and _form(wanted[n].shape) == shape]
        if rivals == [name] and len(alike) == 1:
            found[name] = alike
            del spare[alike[0]]
    missing = [name for name in wanted if name not in found]
    if len(missing) == 1 and all(len(each.shape) == 1 for each in spare.values()):
        found[missing[0]], spare = list(spare), {}  # vectors join, as they do in ML-Agents

    def fits(name: str) -> bool:
        parts = [recorded[number].shape for number in found.get(name, [])]
        shape = parts[0] if len(parts) == 1 else (sum(part[0] for part in parts),)
        return _form(shape) == _form(wanted[name].shape)

    if spare or not all(map(fits, wanted)):
        raise JaxrlError(
            "Its sensors do not match this environment's observation.\n"
            f"  recorded:  {list_shapes([(each.name, each.shape) for each in recorded])}\n"
            f"  here:      {list_shapes([(name, each.shape) for name, each in wanted.items()])}\n"
            "Each needs a partner of its shape, and of its name if several have that shape."
        )
    return found


def _form(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A grid must match axis for axis, and all else only in size."""
    return shape if len(shape) == 3 else (math.prod(shape),)


def _scale(values: np.ndarray, sensor: Sensor) -> np.ndarray:
    """Unity's images run from 0 to 1, and ours do too unless their bound is 255."""
    has_bytes = sensor.is_grid and sensor.bound == _WHITE
    if values.dtype == np.uint8:
        return values if has_bytes else values / np.float32(_WHITE)
    if has_bytes and not (values.min() >= 0 and values.max() <= 1):
        raise JaxrlError("A grid holds values outside 0 to 1, so it is no image, but here it is.")
    return np.round(values * _WHITE) if has_bytes else values


def _shape_mask(allowed: np.ndarray, mask: Tree) -> Tree:
    sensors, structure = jax.tree.flatten(mask)
    parts = np.hsplit(allowed, np.cumsum([math.prod(each.shape) for each in sensors])[:-1])
    leaves = [x.reshape(-1, *s.shape).astype(s.dtype) for x, s in zip(parts, sensors, strict=True)]
    return jax.tree.unflatten(structure, leaves)


def _describe_actions(spec: ActionSpec | UnityDemo) -> str:
    return f"{spec.dimensions} continuous, and discrete branches {list(spec.branches[:20])}"
