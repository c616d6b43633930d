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
    """The sensor's name in the scene."""
    shape: tuple[Count, ...]
    """The shape of its reading."""
    png: bool = False
    """Whether it arrives as PNG images."""


class BehaviorRecord(Section):
    """What a run has seen of a behaviour. Users give only `agents`, to leave room for more."""

    agents: dict[int, Agents] = Field(default_factory=dict)
    """Its agents in one player, by Team ID. A bare number is for team 0."""
    continuous: Count = 0
    """The number of its continuous actions."""
    branches: tuple[Size, ...] = ()
    """The sizes of its discrete branches."""
    sensors: tuple[SensorRecord, ...] = ()
    """Its sensors, in Unity's order."""

    @field_validator("agents", mode="before")
    @classmethod
    def _read_bare_number(cls, agents: Any) -> Any:
        return agents if isinstance(agents, dict) else {0: agents}


class Engine(Section):
    """As ML-Agents' `engine_settings`."""

    width: Size = 84
    """The width of a player's window."""
    height: Size = 84
    """Its height."""
    quality_level: Count = 5
    """The index of a level in the project's Quality settings."""
    time_scale: Positive = 20.0
    """Unity's `Time.timeScale`."""
    target_frame_rate: Rate = -1
    """Unity's `Application.targetFrameRate`."""
    capture_frame_rate: Count = 60
    """Unity's `Time.captureFramerate`."""
    no_graphics: bool = False
    """Start the players with `-nographics -batchmode`."""
    no_graphics_monitor: bool = False
    """The same, except for the first player."""


class UnityConfig(Engine):
    path: Annotated[str, Field(min_length=1)] | None = None
    """A build's `.x86_64`, `.exe` or `.app`, whose extension may be left out. `null` is the
    editor."""
    args: tuple[str, ...] = ()
    """More arguments for each player."""
    players: Players = 1
    """Copies of the build. Player n gets the seed `seed` + n when it starts."""
    areas: Size = 1
    """The count for a Training Area Replicator."""
    port: Port | None = None
    """The first player's, and the others count up. By default it is 5004 for the editor, and any
    free ones for builds."""
    survey: Size = 100
    """The exchanges that are played at the start, to find the behaviours and count their agents."""
    behaviors: dict[str, BehaviorRecord] = Field(default_factory=dict)
    """What was found. The run records it in `config.yaml`."""
    steps_of: Annotated[Literal["agents", "clones"], AnyCase] = "agents"
    """What the settings' steps count. The run [rescales](unity.md#agents-clones-and-steps) them,
    and records `clones`."""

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
