"""The settings of `env.id=unity`. `docs/unity.md` explains them."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from jaxrl.config.fields import AnyCase, Positive, Section, Size, Whole

Count = Annotated[Whole, Field(ge=0, le=2**24)]
Rate = Annotated[Whole, Field(ge=-1, le=2**24)]
Port = Annotated[Whole, Field(ge=1, le=65535)]
Players = Annotated[Whole, Field(ge=1, le=256)]
Agents = Annotated[Whole, Field(ge=1, le=2**16)]


class SensorRecord(Section):
    name: str = ""
    shape: tuple[Count, ...]
    png: bool = False


class BehaviorRecord(Section):
    """What a run has seen of a behaviour. Users give only `agents`, to leave room for more."""

    agents: dict[int, Agents] = Field(default_factory=dict)  # in one player, by team
    continuous: Count = 0
    branches: tuple[Size, ...] = ()
    sensors: tuple[SensorRecord, ...] = ()

    @field_validator("agents", mode="before")
    @classmethod
    def _read_bare_number(cls, agents: Any) -> Any:
        return agents if isinstance(agents, dict) else {0: agents}


class Engine(Section):
    """As ML-Agents' `engine_settings`."""

    width: Size = 84
    height: Size = 84
    quality_level: Count = 5
    time_scale: Positive = 20.0
    target_frame_rate: Rate = -1
    capture_frame_rate: Count = 60
    no_graphics: bool = False
    no_graphics_monitor: bool = False


class UnityConfig(Engine):
    path: Annotated[str, Field(min_length=1)] | None = None
    args: tuple[str, ...] = ()
    players: Players = 1
    areas: Size = 1
    port: Port | None = None
    survey: Size = 100
    behaviors: dict[str, BehaviorRecord] = Field(default_factory=dict)
    steps_of: Annotated[Literal["agents", "clones"], AnyCase] = "agents"

    def recalling(self, saved: "UnityConfig") -> "UnityConfig":
        """With the behaviours that a run has recorded, under whatever is given here."""
        behaviors = dict(saved.behaviors)
        for name, given in self.behaviors.items():
            known = given if given.sensors else behaviors.get(name, given)
            behaviors[name] = known.model_copy(update={"agents": known.agents | given.agents})
        return self.model_copy(update={"behaviors": behaviors})

    @field_validator("args", mode="before")
    @classmethod
    def _read_lone_argument(cls, args: Any) -> Any:
        return [args] if isinstance(args, str) else args or ()

    @model_validator(mode="after")
    def _check_players(self) -> Self:
        if self.players > 1 and not self.path:
            raise ValueError(
                "the editor is one player, so name a build with env.unity.path or set "
                "env.unity.players=1"
            )
        if (self.port or 0) + self.players > 2**16:
            raise ValueError("each player takes the next port, and the last is 65535")
        return self
