"""The settings of how a run is logged, saved, evaluated and stopped."""

from typing import Annotated, Any

from pydantic import Field, field_validator

from jaxrl.config.fields import Number, Positive, Section, Size, Steps, Whole


class LogConfig(Section):
    every: Steps = 20_000
    """Steps between records."""
    window: Annotated[Whole, Field(ge=1, le=10**6)] = 100
    """Episodes in the running average, rounded up to equally many of each clone."""
    tensorboard: bool = True
    """Write TensorBoard's event file."""
    replay: bool = True
    """Keep `replay.gif` recent, for the [monitor](monitor.md)."""
    wandb: str | None = None
    """The Weights & Biases project to log to. `true` is the project `jaxrl`."""
    callbacks: tuple[str, ...] = ()
    """[Functions to call](runs.md#callbacks) with each record, as `module:function`."""

    @field_validator("wandb", mode="before")
    @classmethod
    def _read_switch(cls, project: Any) -> Any:
        """`log.wandb=false` must not upload the run to a project of that name."""
        word = str(project).lower()
        if word in ("", "0", "false", "no", "none", "off"):
            return None
        return "jaxrl" if word in ("1", "true", "yes", "on") else project

    @field_validator("callbacks", mode="before")
    @classmethod
    def _read_lone_callback(cls, callbacks: Any) -> Any:
        return [callbacks] if isinstance(callbacks, str) else callbacks or ()


class CheckpointConfig(Section):
    every: Steps | None = None
    """Steps between checkpoints. By default, one every minute of training."""
    keep: Size = 3
    """How many of the newest to keep, besides the best."""


class EvalConfig(Section):
    episodes: Annotated[Whole, Field(ge=0, le=10**6)] = 100
    """Episodes in an evaluation. 0 skips the final one."""
    sample: bool = False
    """Draw actions, instead of taking the likeliest."""
    every: Steps | None = None
    """Steps between evaluations during training."""
    max_steps: Size = 100_000
    """An episode is cut off here, and counted under `cut_off`."""
    opponent: str | None = None
    """With several teams, [whom the policy plays](agents.md#self-play)."""


class GoalsConfig(Section):
    """The stop rules that judge results."""

    average_return: Number | None = None
    """Stop when the running average of a full window reaches this."""
    eval_return: Number | None = None
    """Stop when an evaluation's mean return reaches this. Needs `eval.every`."""
    average_length: Positive | None = None
    """Stop when the mean length of a record's episodes reaches this, once the window is full."""
    episodes: Steps | None = None
    """Stop after this many episodes."""


class StopConfig(GoalsConfig):
    seconds: Positive | None = None
    """Stop after this much training time, summed over resumes."""
