"""Settings that vary across the members of a population: grids, ranges and their evolution."""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, model_serializer, model_validator

from jaxrl.config.errors import JaxrlError
from jaxrl.config.explaining import find_unknown
from jaxrl.config.fields import Number, Positive, Section, Steps
from jaxrl.config.learning import read_switch
from jaxrl.config.overrides import flatten_settings

Values = Mapping[str, float | None]
"""One member's value for each swept key."""

MAX_MEMBERS = 2**16
# Numbers that the program takes as arrays. Learners that differ in these alone are one program.
TRACED_KEYS = re.compile(
    r"(ppo|actor|critic|cloning|rewards\..*)\.("
    r"(lr|clip|entropy)(_schedule|_end)?|gamma|strength|cap|gae_lambda|value_weight|value_clip"
    r"|target_kl|beta1|beta2|epsilon|weight_decay|l2|max_grad_norm|steps)"
)
_ALSO_SWEPT = re.compile(r"actor\.initial_std|self_play\.(?!window)\w+")
# The names of groups and parameters may hold dots.
_OF_GROUP = re.compile(r"agents\.(.+?)\.((?:ppo|actor|critic|rewards|cloning|self_play)\..+)")
_OF_PARAMETER = re.compile(r"env\.params\.(.+?)(?:\.(lessons)\.(\d+)\.(threshold|value))?")
_WHOLE = re.compile(r"(.*\.)?(self_play\.(\w+_steps|team_change)|cloning\.steps)")
# At 0 or null these leave code out, which the other members need. In float32 the stand-ins are 0,
# and a limit that nothing reaches.
_STAND_INS = {
    **dict.fromkeys(("weight_decay", "l2", "strength"), 1e-300),
    **dict.fromkeys(("max_grad_norm", "value_clip", "target_kl"), 2.0**60),
}


class Spread(Section):
    """The values of one key. A bare list is a grid."""

    grid: Annotated[tuple[Number | None, ...], Field(min_length=1)] | None = None
    """These values. Several grids give every combination."""
    uniform: tuple[Number, Number] | None = None
    """`[low, high]`: drawn from that range."""
    log: tuple[Positive, Positive] | None = None
    """`[low, high]`: drawn evenly in the logarithm, as suits rates."""

    @model_validator(mode="before")
    @classmethod
    def _read_bare_list(cls, value: Any) -> Any:
        return value if isinstance(value, Spread) else _by_kind(value)

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError("should be a list of values, or one of uniform and log")
        if len(set(self.corners)) < len(self.corners):
            raise ValueError("should not repeat a value (seeds=N trains each N times)")
        if self._ends and self._ends[0] > self._ends[1]:
            raise ValueError("a range should start at its lower end")
        return self

    @model_serializer
    def _write_briefly(self) -> Any:
        return self.grid or {kind: value for kind, value in self if value}

    @property
    def corners(self) -> tuple[float | None, ...]:
        """The grid, or the ends of the range."""
        return self.grid or self._ends

    @property
    def largest(self) -> float | None:
        return max(self.corners, key=lambda value: abs(value or 0))

    @property
    def _ends(self) -> Any:
        return self.uniform or self.log

    def at(self, place: float, key: str) -> float | None:
        """The value at a `place` from 0 to 1, short enough to be typed again."""
        if self.grid:
            return self.grid[min(int(place * len(self.grid)), len(self.grid) - 1)]
        low, high = self._ends
        value = low * (high / low) ** place if self.log else low + place * (high - low)
        value = round(value) if _WHOLE.fullmatch(key) else float(f"{value:.6g}")
        return min(max(value, low), high)

    def place_of(self, value: Any) -> float:
        if self.grid:
            return (self.grid.index(value) + 0.5) / len(self.grid)
        low, high = self._ends
        if self.log:
            return math.log(value / low) / math.log(high / low)
        return (value - low) / (high - low)


class PBTConfig(Section):
    every: Steps = 50_000
    """Steps between rounds, in which the weak members copy the strong."""
    fraction: Annotated[Positive, Field(le=0.5)] = 0.25
    """The share of members that count as weak, and as strong."""
    perturb: Annotated[Number, Field(ge=0, le=1)] = 0.2
    """The furthest that a copied setting moves, as a share of its range."""


PBT = Annotated[PBTConfig | None, BeforeValidator(read_switch)]


class _Sweep(BaseModel):
    sweep: dict[str, Spread]


def by_key(sweep: Any) -> dict[str, Any]:
    """A `sweep` section, nested or dotted, as the spread of each dotted key."""
    spreads: dict[str, Any] = {}
    for key, value in flatten_settings(sweep).items():
        start, _, kind = key.rpartition(".")
        if kind in Spread.model_fields and start not in ("", "env.params"):
            key, value = start, value and {kind: value}
        if value and (other := spreads.get(key)):  # kept together, so that both are refused
            value = _by_kind(other) | _by_kind(value)
        spreads[key] = value
    return spreads


def _by_kind(spread: Any) -> dict[str, Any]:
    return spread if isinstance(spread, dict) else {"grid": spread}


def override_sweep(settings: dict[str, Any], given: dict[str, Any]) -> list[str]:
    """An argument replaces a file's spread, with another or a plain value. Returns its keys."""
    own = {key.removeprefix("sweep."): given[key] for key in given if key.startswith("sweep.")}
    if given.get("sweep") or not isinstance(settings.get("sweep") or {}, dict):
        raise JaxrlError("A sweep names a key and its values, as in sweep.actor.lr=[1e-4,1e-3].")
    written = {} if "sweep" in given else by_key(settings.get("sweep") or {})
    typed = by_key(own)
    for key in (key for key in typed if key in given and typed[key] is not None):
        raise JaxrlError(f"{key} and sweep.{key} are both given. Leave one out.")
    if own or "sweep" in settings:
        kept = [key for key in written if not any(_overlap(key, each) for each in given)]
        settings["sweep"] = {key: written[key] for key in kept} | typed
    return [key for key in typed if typed[key] is not None]


def _overlap(key: str, other: str) -> bool:
    return f"{key}.".startswith(f"{other}.") or other.startswith(f"{key}.")


def read_sweep(settings: Any, model: type[BaseModel]) -> Any:
    """Give each swept key its largest value, so that the program has all that any member needs."""
    if not (isinstance(settings, dict) and isinstance(sweep := settings.get("sweep"), dict)):
        return settings
    # Sorted, so that members are numbered alike however the keys were given.
    given = {key: each for key, each in sorted(by_key(sweep).items()) if each is not None}
    for key in (key for key in given if not _can_vary(key)):
        raise ValueError(
            find_unknown(model, path_of(key), "sweep.")
            or f"sweep.{key}: this is compiled into the program, which all members share. "
            f"To train one run after another: jaxrl run -m {key}=A,B"
        )
    spreads = _Sweep(sweep=given).sweep
    largest = {key: spread.largest for key, spread in spreads.items()}
    return with_values(settings, largest) | {"sweep": spreads}


def with_values(settings: Any, values: Values) -> dict[str, Any]:
    """Settings to validate, in which only the sections that change are opened up."""
    settings = _opened(settings)
    for key, value in values.items():
        settings = _replace(settings, path_of(key), value, key)
    return settings


def keep_code(values: Values, sweep: Mapping[str, Spread]) -> Values:
    """The same values, in a form that switches off nothing that another member has on."""
    stand_ins = {
        key: stand_in
        for key, value in values.items()
        if (stand_in := _STAND_INS.get(key.rpartition(".")[2]))
        if value == (0 if stand_in < 1 else None) and sweep[key].largest and not is_parameter(key)
    }
    return {**values, **stand_ins}


def is_parameter(key: str) -> bool:
    return bool(_OF_PARAMETER.fullmatch(key))


def path_of(key: str) -> list[str]:
    if group := _OF_GROUP.fullmatch(key):
        return ["agents", group[1], *group[2].split(".")]
    if parameter := _OF_PARAMETER.fullmatch(key):
        return ["env", "params", *filter(None, parameter.groups())]
    return key.split(".")


def _can_vary(key: str) -> bool:
    own = group[2] if (group := _OF_GROUP.fullmatch(key)) else key
    is_number = TRACED_KEYS.fullmatch(own) and not own.endswith("_schedule")
    return bool(is_number or _ALSO_SWEPT.fullmatch(own) or is_parameter(key))


def _replace(section: Any, path: list[str], value: Any, key: str) -> Any:
    if not path:
        return value
    name, *rest = path
    if not name.isdecimal() or path_of(key)[-3:-1] != ["lessons", name]:
        section = _opened(section)
        return section | {name: _replace(section.get(name), rest, value, key)}
    lessons = list(section) if isinstance(section, list | tuple) else []
    if int(name) >= len(lessons):
        raise ValueError(f"sweep.{key}: there is no lesson {name}, counting from 0")
    lessons[int(name)] = _replace(lessons[int(name)], rest, value, key)
    return lessons


def _opened(section: Any) -> dict[str, Any]:
    if isinstance(section, BaseModel):
        return {name: getattr(section, name) for name in section.model_fields_set}
    return section if isinstance(section, dict) else {}
