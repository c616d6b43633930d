"""Between Gymnasium's spaces, with their many types and offsets, and the few that we train on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from jaxrl.config.errors import JaxrlError, first_line
from jaxrl.simulators.base import Tree
from jaxrl.simulators.trees import map_leaves

MASK = "action_mask"
_LEAVES = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary
_INTEGER = np.iinfo(np.int32)


class Observations:
    """Turns what environments show into arrays `[n]`. A mask in `info` joins them."""

    def __init__(self, space: Any, first_info: Any = None) -> None:
        theirs = _as_tree(space, "observation")
        self._is_dict = isinstance(theirs, dict)
        self._all_allowed = None
        if MASK in (first_info or ()) and not (self._is_dict and MASK in theirs):
            self._all_allowed = _allow_all(first_info[MASK])
            mask = map_leaves(lambda x: spaces.MultiBinary(x.shape), self._all_allowed)
            theirs = self._beside(theirs, mask)
        self._sensors = map_leaves(_Sensor, theirs)
        if isinstance(theirs, dict) and MASK in theirs:
            self._sensors[MASK] = map_leaves(
                lambda x: _Sensor(spaces.MultiBinary(x.shape)), theirs[MASK]
            )
        self.space = _as_space(map_leaves(lambda sensor: sensor.space, self._sensors))

    def stack(self, observations: Sequence[Any], infos: Sequence[Any]) -> Tree:
        """From one observation and one `info` for each clone."""
        if self._all_allowed is not None:
            masks = [info.get(MASK, self._all_allowed) for info in infos]
            observations = list(map(self._beside, observations, masks))
        try:
            return _stack(self._sensors, observations)
        except (IndexError, KeyError, TypeError, ValueError) as error:
            raise _misfit(error) from error

    def convert(self, batch: Any, info: Any) -> Tree:
        """From a vector environment's, which are stacked already."""
        try:
            if self._all_allowed is not None:
                batch = self._beside(batch, info[MASK])
            return map_leaves(_Sensor.convert, self._sensors, batch)
        except (IndexError, KeyError, TypeError, ValueError) as error:
            raise _misfit(error) from error

    def _beside(self, observation: Any, mask: Any) -> dict[str, Any]:
        return {**(observation if self._is_dict else {"observation": observation}), MASK: mask}


class Actions:
    """Turns arrays `[n]` into what environments take."""

    def __init__(self, space: Any) -> None:
        self._controls = map_leaves(_Control, _as_tree(space, "action"))
        self.space = _as_space(map_leaves(lambda control: control.space, self._controls))

    def convert(self, actions: Tree) -> Tree:
        return map_leaves(_Control.convert, self._controls, actions)

    def split(self, actions: Tree) -> list[Any]:
        return _split(self.convert(actions))


class _Sensor:
    def __init__(self, space: Any) -> None:
        self._shape, self._start = space.shape, _start(space)
        self._channels_first = False
        if isinstance(space, spaces.MultiBinary):
            self.space = spaces.Box(0, 1, space.shape, np.bool_)
        elif not isinstance(space, spaces.Box):
            self.space = _from_zero(space)
        else:
            low, high = _bounds(space)
            if space.dtype == np.uint8 and len(space.shape) == 2 and high.max() == 255:
                low, high = low[..., None], high[..., None]
            elif space.dtype == np.uint8 and len(space.shape) == 3:
                depth, height, width = space.shape
                self._channels_first = depth < min(height, width) and width > 4
            if self._channels_first:
                low, high = np.moveaxis(low, 0, -1), np.moveaxis(high, 0, -1)
            self.space = spaces.Box(low, high, dtype=low.dtype)
        self._dtype = self.space.dtype if isinstance(self.space, spaces.Box) else np.int32
        self._rows = (-1, *self.space.shape)

    def convert(self, values: Any) -> np.ndarray:
        """Always a copy, since an environment may go on writing to its own array."""
        batch = np.array(values, self._dtype)
        if batch.shape[1:] != self._shape and batch.size != len(batch) * np.prod(self._shape):
            raise ValueError(f"the shape is {batch.shape[1:]} instead of {self._shape}")
        if self._start is not None:
            batch -= self._start
        if self._channels_first:
            return np.ascontiguousarray(np.moveaxis(batch, 1, -1))
        return batch.reshape(self._rows)


class _Control:
    def __init__(self, space: Any) -> None:
        self._theirs, self._start, self._rounds = space, _start(space), False
        if isinstance(space, spaces.MultiBinary):
            self.space = spaces.MultiDiscrete(np.full(space.shape, 2))
        elif not isinstance(space, spaces.Box):
            self.space = _from_zero(space)
        else:
            low, high = _bounds(space)
            dtype = np.float32 if low.dtype == np.float32 else np.int32
            self.space = spaces.Box(low.astype(dtype), high.astype(dtype), dtype=dtype)
            self._rounds = dtype == np.float32 and space.dtype != dtype

    def convert(self, actions: np.ndarray) -> np.ndarray:
        theirs = self._theirs
        if self._start is not None:
            actions = actions + self._start
        if self._rounds:  # A bound in float32 may lie just outside the true one.
            actions = np.clip(actions, theirs.low, theirs.high)
        return np.array(actions, theirs.dtype)


def _as_tree(space: Any, role: str) -> Tree:
    if isinstance(space, spaces.Dict):
        return {name: _as_tree(part, role) for name, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_as_tree(part, role) for part in space)
    if not isinstance(space, _LEAVES):
        raise JaxrlError(
            f"The {role} space holds a {type(space).__name__}, which cannot be trained on.\n"
            "Wrap the environment so that it uses only Gymnasium's Box, Discrete, MultiDiscrete, "
            "MultiBinary, Dict and Tuple."
        )
    return space


def _as_space(tree: Tree) -> Any:
    if isinstance(tree, dict):
        return spaces.Dict({name: _as_space(part) for name, part in tree.items()})
    return spaces.Tuple(map(_as_space, tree)) if isinstance(tree, tuple) else tree


def _start(space: Any) -> np.ndarray | None:
    start = np.asarray(getattr(space, "start", 0), np.int32)
    return start if start.any() else None


def _from_zero(space: Any) -> Any:
    is_one = isinstance(space, spaces.Discrete)
    return spaces.Discrete(int(space.n)) if is_one else spaces.MultiDiscrete(space.nvec)


def _bounds(box: Any) -> tuple[np.ndarray, np.ndarray]:
    """In the type that holds the box's values: its own if that is bool or uint8."""
    if box.dtype in (np.bool_, np.uint8):
        return box.low, box.high
    fits = (
        box.dtype.kind != "f" and box.low.min() >= _INTEGER.min and box.high.max() <= _INTEGER.max
    )
    with np.errstate(over="ignore"):
        dtype = np.int32 if fits else np.float32
        return box.low.astype(dtype), box.high.astype(dtype)


def _allow_all(mask: Any) -> Tree:
    if isinstance(mask, Mapping):
        return {name: _allow_all(part) for name, part in mask.items()}
    if isinstance(mask, tuple | list) and np.ndim(mask[0]):  # an array for each branch
        return tuple(map(_allow_all, mask))
    return np.ones(np.shape(mask), bool)


def _stack(sensors: Tree, rows: Sequence[Any]) -> Tree:
    if isinstance(sensors, dict):
        return {name: _stack(part, [row[name] for row in rows]) for name, part in sensors.items()}
    if isinstance(sensors, tuple):
        return tuple(_stack(part, [row[i] for row in rows]) for i, part in enumerate(sensors))
    return sensors.convert(rows)


def _split(actions: Tree) -> list[Any]:
    if isinstance(actions, dict):
        return [dict(zip(actions, row, strict=True)) for row in _split(tuple(actions.values()))]
    if isinstance(actions, tuple):
        return list(zip(*map(_split, actions), strict=True))
    # Python's own integers are quicker to check and to compute with.
    return actions.tolist() if actions.ndim == 1 and actions.dtype.kind == "i" else list(actions)


def _misfit(error: Exception) -> JaxrlError:
    return JaxrlError(
        "An observation does not fit the environment's observation space. "
        f"{type(error).__name__}: {first_line(error)}"
    )
