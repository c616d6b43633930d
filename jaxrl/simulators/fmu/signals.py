"""From the names in the settings to the numbers in a model."""

import collections
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxrl.config.errors import JaxrlError, suggest

MAX_ELEMENTS = 1_000_000
_INDEX = re.compile(r"\[(\d+(?:,\d+)*)\]")


class Signal(NamedTuple):
    """One number: a scalar variable, or an element of an array."""

    name: str
    kind: str  # as in the name of the function that gets it
    reference: int
    offset: int
    starts: np.ndarray  # of the whole array, which is only ever set whole
    is_input: bool
    low: float
    high: float
    choices: tuple[int, ...]  # of a boolean or an enumeration

    @property
    def address(self) -> tuple[str, int, int]:
        """Equal for two names of the same number."""
        return self.kind, self.reference, self.offset

    @property
    def is_whole(self) -> bool:
        return not self.kind.startswith(("Real", "Float"))


class Role(NamedTuple):
    wanted: str
    allows: Callable[[Any], bool]


def _has_start(variable: Any) -> bool:
    is_free = variable.variability != "constant" and variable.causality != "structuralParameter"
    return is_free and (variable.causality == "input" or variable.initial in ("exact", "approx"))


OBSERVED = Role("an output", lambda variable: variable.causality != "input")
RESULT = Role("an output", lambda variable: variable.causality in ("output", "local"))
DRIVEN = Role("an input", lambda variable: variable.causality == "input")
PRESET = Role("a parameter, or a variable with a start value", _has_start)


class Catalogue:
    """A model's variables. The name of a vector or a bus stands for all that it holds."""

    def __init__(self, model: Any) -> None:
        self._is_fmi2 = model.fmiVersion.startswith("2")
        self._variables = model.modelVariables
        self._under = collections.defaultdict(list)
        for variable in self._variables:
            for name in map(_tidy, [variable.name, *(each.name for each in variable.aliases)]):
                for end in re.finditer(r"[.\[]|$", name):
                    self._under[name[: end.start()]].append(variable)

    def find(self, name: str, key: str, role: Role) -> list[Signal]:
        """The signals of a name that was given under `key`."""
        array, _, index = _tidy(name).rpartition("[")
        if variables := self._under.get(_tidy(name)):
            return self._expand(variables, key, role)
        arrays = [each for each in self._under.get(array, ()) if each.shape]
        elements = self._expand(arrays[:1], key, role)
        if found := [each for each in elements if each.name.endswith(f"[{index}")]:
            return found
        known = [each for each, under in self._under.items() if all(map(role.allows, under))]
        known += [each.name for each in elements]
        raise JaxrlError(
            f"{key}: the FMU has no variable {name}. {suggest(name, known)}\n"
            f"{self._list_options(role)}"
        )

    def _list_options(self, role: Role) -> str:
        allowed = sorted(filter(role.allows, self._variables), key=lambda v: v.causality == "local")
        names = list(dict.fromkeys(_INDEX.sub("", variable.name) for variable in allowed))
        return f"It offers: {', '.join(names[:20]) or 'nothing'}{', ...' * (len(names) > 20)}"

    def _expand(self, variables: list[Any], key: str, role: Role) -> list[Signal]:
        for variable in variables:
            if not role.allows(variable):
                raise JaxrlError(
                    f"{key} needs {role.wanted}, but {variable.name} has the causality "
                    f"{variable.causality} ({variable.variability}).\n{self._list_options(role)}"
                )
            if variable.type in ("String", "Binary", "Clock"):
                raise JaxrlError(f"{key} needs numbers, but {variable.name} is a {variable.type}.")
        if sum(math.prod(variable.shape) for variable in variables) > MAX_ELEMENTS:
            raise JaxrlError(f"{key} names more than the limit of {MAX_ELEMENTS:,} numbers.")
        try:
            return [signal for each in _in_order(variables) for signal in self._signals(each)]
        except ValueError as error:
            raise JaxrlError(f"{key}: the FMU describes it wrongly ({error}).") from error

    def _signals(self, variable: Any) -> Iterator[Signal]:
        kind = variable.type
        if kind == "Enumeration":
            kind = "Integer" if self._is_fmi2 else "Int64"
        words = (variable.start or "0").replace("true", "1").replace("false", "0").split()
        starts = np.broadcast_to(np.array(words, float), math.prod(variable.shape))
        items = variable.declaredType.items if variable.declaredType else ()
        choices = (0, 1) if kind == "Boolean" else tuple(int(item.value) for item in items)
        facts = (variable.causality == "input", *_bounds(variable, choices), choices)
        for offset, index in enumerate(np.ndindex(variable.shape)):
            suffix = f"[{','.join(str(i + 1) for i in index)}]" if index else ""
            yield Signal(
                variable.name + suffix, kind, variable.valueReference, offset, starts, *facts
            )


def _tidy(name: str) -> str:
    return name.replace(", ", ",")


def _in_order(variables: list[Any]) -> list[Any]:
    """As declared, except that `x[2]` precedes `x[10]`."""
    first_seen: dict[str, int] = {}

    def place(variable: Any) -> list[tuple[int, ...]]:
        parts = _INDEX.split(_tidy(variable.name))  # text and indices by turns
        return [
            tuple(map(int, part.split(",")))
            if i % 2
            else (first_seen.setdefault("".join(parts[: i + 1 : 2]), len(first_seen)),)
            for i, part in enumerate(parts)
        ]

    return sorted(dict.fromkeys(variables), key=place)


def _bounds(variable: Any, choices: tuple[int, ...]) -> tuple[float, float]:
    """The variable's own, or else those of its type."""
    low, high = (min(choices), max(choices)) if choices else (-math.inf, math.inf)
    if "Int" in variable.type:
        limits = np.iinfo(variable.type.replace("Integer", "Int32").lower())
        low, high = limits.min, limits.max
    declared = variable.declaredType or variable
    return float(variable.min or declared.min or low), float(variable.max or declared.max or high)
