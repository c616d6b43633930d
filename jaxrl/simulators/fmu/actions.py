"""An agent's actions, and the values that they give the model's inputs."""

from typing import Any, NamedTuple

import numpy as np

from jaxrl.config.errors import JaxrlError
from jaxrl.config.fmu import InputConfig
from jaxrl.simulators.base import Tree
from jaxrl.simulators.fmu.signals import DRIVEN, Catalogue, Signal


class Branch(NamedTuple):
    """One choice, whose every option is a row of values for the signals."""

    signals: list[Signal]
    options: np.ndarray


class Actions:
    """Continuous inputs make one box, and discrete ones its branches, in the order written."""

    def __init__(self, inputs: dict[str, InputConfig], catalogue: Catalogue, key: str) -> None:
        self._continuous: list[Signal] = []
        self._branches: list[Branch] = []
        for name, config in inputs.items():
            signals, where = catalogue.find(name, key, DRIVEN), f"{key}.{name}"
            if config.values or (signals[0].choices and not (config.low or config.high)):
                self._branches += _make_branches(signals, config, where)
            else:
                self._continuous += _with_bounds(signals, config, where)
        self._low = np.array([signal.low for signal in self._continuous])
        self._high = np.array([signal.high for signal in self._continuous])
        self.signals = self._continuous + [s for each in self._branches for s in each.signals]

    def space(self) -> Any:
        from gymnasium import spaces  # which workers can do without

        parts: list[Any] = []
        if self._continuous:
            parts.append(spaces.Box(self._low.astype("float32"), self._high.astype("float32")))
        if sizes := [len(branch.options) for branch in self._branches]:
            parts.append(spaces.MultiDiscrete(sizes) if sizes[1:] else spaces.Discrete(sizes[0]))
        return spaces.Tuple(parts) if parts[1:] else parts[0]

    def values(self, actions: Tree, row: int) -> np.ndarray:
        """What one clone's action gives each of `signals`."""
        parts = actions if self._continuous and self._branches else (actions, actions)
        values = []
        if self._continuous:  # a bound in float32 may lie just outside the model's
            values.append(np.minimum(np.maximum(parts[0][row], self._low), self._high))
        if self._branches:
            chosen = zip(self._branches, np.ravel(parts[1][row]), strict=True)
            values += [branch.options[choice] for branch, choice in chosen]
        return np.concatenate(values)


def _with_bounds(signals: list[Signal], config: InputConfig, key: str) -> list[Signal]:
    lows = _for_each(signals, config.low or tuple(each.low for each in signals), key)
    highs = _for_each(signals, config.high or tuple(each.high for each in signals), key)
    bounded = []
    for signal, low, high in zip(signals, lows, highs, strict=True):
        # Exporters write "no bound" as the largest number of the type.
        if max(-low, high) >= (2**31 - 1 if signal.is_whole else 1e30):
            raise JaxrlError(
                f"{key} needs bounds or a list of values, since the FMU gives it none: "
                "{low: -1, high: 1} or {values: [-1, 0, 1]}."
            )
        if low > high:
            raise JaxrlError(f"{key}: low ({low:g}) should not be above high ({high:g}).")
        check_range(signal, low, high, key)
        bounded.append(signal._replace(low=low, high=high))
    return bounded


def _make_branches(signals: list[Signal], config: InputConfig, key: str) -> list[Branch]:
    """Rows of values are one choice for a whole vector. Otherwise each element has its own."""
    if config.values and max(map(len, config.values)) > 1:
        rows = [_for_each(signals, row, key) for row in config.values]
        branches = [Branch(signals, np.array(rows))]
    else:
        branches = [
            Branch([each], np.reshape(config.values or each.choices, (-1, 1))) for each in signals
        ]
    for branch in branches:
        for signal, values in zip(branch.signals, branch.options.T, strict=True):
            if not values.size:
                raise JaxrlError(f"{key} mixes kinds of input. Name {signal.name} by itself.")
            check_range(signal, values.min(), values.max(), key)
            if signal.is_whole and not np.isin(values, signal.choices or values.round()).all():
                allowed = list(signal.choices) or "whole numbers"
                raise JaxrlError(f"{key}: {signal.name} takes only {allowed}.")
    return branches


def _for_each(signals: list[Signal], numbers: tuple[float, ...], key: str) -> np.ndarray:
    if len(numbers) not in (1, len(signals)):
        raise JaxrlError(f"{key} has {len(signals)} element(s), but is given {len(numbers)}.")
    return np.broadcast_to(numbers, len(signals))


def check_range(signal: Signal, low: float, high: float, key: str) -> None:
    if low < signal.low or high > signal.high:
        raise JaxrlError(
            f"{key} reaches {low if low < signal.low else high:g}, but the FMU allows "
            f"{signal.name} only from {signal.low:g} to {signal.high:g}."
        )
