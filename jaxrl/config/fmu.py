"""The settings of `env.id=fmu`. `docs/fmu.md` explains them."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from jaxrl.config.fields import Number, Positive, Section, Size, Whole
from jaxrl.config.overrides import look_up
from jaxrl.config.parameters import Parameter

# Each clone is a process, so there are fewer than of other environments.
_CLONES = 8


def _split_names(names: Any) -> Any:
    """`x[1,2], y` is two names. YAML would want quotes around the first in a list."""
    if not isinstance(names, str):
        return names
    return [name.strip() for name in re.findall(r"(?:[^,\[]|\[[^\[\]]*\]?)+", names)]


def _read_lone_number(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Names = Annotated[tuple[str, ...], BeforeValidator(_split_names), Field(min_length=1)]
Numbers = Annotated[tuple[Number, ...], BeforeValidator(_read_lone_number), Field(min_length=1)]


class InputConfig(Section):
    """What an agent may give an input. Whatever is left out comes from the FMU."""

    low: Numbers | None = None
    """The lower bound of a continuous input: one number, or one for each element."""
    high: Numbers | None = None
    """Its upper bound."""
    values: Annotated[tuple[Numbers, ...], Field(min_length=1)] | None = None
    """The choices of a discrete input: numbers for each element, or lists for the whole vector."""

    @model_validator(mode="before")
    @classmethod
    def _read_short_forms(cls, value: Any) -> Any:
        if isinstance(value, list):
            raise ValueError("should be {low: ..., high: ...} or {values: [...]}")
        return {} if value is None else value

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if self.values and (self.low or self.high):
            raise ValueError("should have bounds or values, not both")
        return self


class PortsConfig(Section):
    """The variables that an RL Agent block's ports would be wired to."""

    observation: Names | None = None
    """Required. The [names](fmu.md#names) of the outputs that the agent sees, joined into one
    vector. Local variables and parameters will do too."""
    action: dict[str, InputConfig] | None = None
    """Required. The [inputs that it drives](fmu.md#actions). They hold their values for a
    sample."""
    reward: str | None = None
    """Required. An output, which is read at the end of each sample."""
    done: str | None = None
    """An output that ends the episode when it is not zero."""

    @field_validator("action", mode="before")
    @classmethod
    def _read_bare_names(cls, action: Any) -> Any:
        names = _split_names(action)
        is_list = isinstance(names, list) and all(isinstance(name, str) for name in names)
        return dict.fromkeys(names) if is_list else action


class AgentPortsConfig(PortsConfig):
    team: str | None = None
    """The name of its team, for self-play."""


def _make_absolute(path: str) -> str:
    """The run's saved settings must find the file from any directory."""
    return os.path.abspath(os.path.expanduser(path))


class FmuConfig(PortsConfig):
    path: Annotated[str, AfterValidator(_make_absolute)]
    """The FMU. In an experiment file, a relative path starts from that file's folder, unless only
    the working directory has it. The run keeps the full path, so give it again if the FMU moves."""
    sample_time: Positive | None = None
    """Seconds between decisions, by default the model's step. It must be a multiple of the fixed
    step, which is checked if the FMU states one."""
    max_steps: Size | None = None
    """The most decisions in an episode, by default those up to the model's stop time. Reaching it
    is a time-out, so the critic values what would follow."""
    warm_up_steps: Annotated[Whole, Field(ge=0, le=10**6)] = 0
    """Samples that pass before the first observation, with the inputs at their start values. Use 1
    if the outputs are all zero until the model has stepped."""
    fast_reset: bool = False
    """Start episodes with the FMU's own reset function. By default the binary is loaded anew, which
    takes a few milliseconds and also clears what that function forgets."""
    agents: Annotated[dict[str, AgentPortsConfig], Field(max_length=1000)] = Field(
        default_factory=dict
    )
    """[Several agents](fmu.md#several-agents), by name."""


def adapt_to_fmu(env: dict[str, Any]) -> dict[str, Any]:
    """Give the `env` section of an FMU's run its own default, and its dotted names."""
    if str(env.get("id")).lower() != "fmu":
        return env
    params = {"params": _join_names(env["params"])} if isinstance(env.get("params"), dict) else {}
    return {"num_envs": _CLONES} | env | params


def _join_names(params: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """`env.params.plant.mass=2` arrives as nested sections, but names one variable."""
    joined: dict[str, Any] = {}
    for name, value in params.items():
        parts = value.items() if isinstance(value, dict) else ()
        is_sampler = any(key in Parameter.model_fields or isinstance(x, list) for key, x in parts)
        is_nested = parts and not is_sampler
        joined |= _join_names(value, f"{prefix}{name}.") if is_nested else {prefix + name: value}
    return joined


def find_fmu_beside(experiment: Path, settings: dict[str, Any]) -> None:
    """Start a relative path from the file's folder, unless only the working directory has it."""
    if isinstance(path := look_up(settings, ["env", "fmu", "path"]), str):
        beside = experiment.parent / os.path.expanduser(path)
        if os.path.exists(beside) or not os.path.exists(path):
            settings["env"]["fmu"]["path"] = str(beside)
