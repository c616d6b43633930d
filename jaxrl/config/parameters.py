"""Environment parameters: constants, samplers and curricula."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_serializer, model_validator

from jaxrl.config.fields import AnyCase, NonNegative, Number, Section, Whole

Interval = tuple[Number, Number]


class Sampler(Section):
    """How a parameter is drawn at the start of each episode. A bare number is a constant."""

    constant: Number | None = None
    """Always this value."""
    uniform: Interval | None = None
    """`[low, high]`: evenly from that range."""
    gaussian: tuple[Number, NonNegative] | None = None
    """`[mean, deviation]`: from a normal distribution, without bounds."""
    ranges: Annotated[tuple[Interval, ...], Field(min_length=1, max_length=100)] | None = None
    """`[[low, high], ...]`: evenly from these ranges, each chosen by its length."""

    @model_validator(mode="before")
    @classmethod
    def _read_bare_number(cls, value: Any) -> Any:
        if isinstance(value, bool):
            return {"constant": float(value)}
        return {"constant": value} if isinstance(value, int | float | str) else value

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError(f"should be a number, or one of {', '.join(type(self).model_fields)}")
        for low, high in self.intervals:
            if low > high:
                raise ValueError(f"the range [{low:g}, {high:g}] should start at its lower end")
        return self

    @model_serializer(mode="wrap")
    def _write_briefly(self, write: Any) -> Any:
        if self.constant is not None:
            return self.constant
        return {kind: value for kind, value in write(self).items() if value is not None}

    @property
    def intervals(self) -> tuple[tuple[float, float], ...]:
        """Every sampler is a uniform draw from these, plus Gaussian noise of `deviation`."""
        point = self.gaussian[0] if self.gaussian else self.constant
        if point is not None:
            return ((point, point),)
        return (self.uniform,) if self.uniform else self.ranges or ()

    @property
    def deviation(self) -> float:
        return self.gaussian[1] if self.gaussian else 0.0


class Lesson(Section):
    """One stage of a curriculum, passed when `measure` exceeds `threshold`."""

    name: str
    """Shown in the progress line and the summary."""
    value: Sampler
    """A constant or a sampler."""
    threshold: Number | None = None
    """The lesson is passed when its measure exceeds this. The last needs none."""
    measure: Annotated[Literal["reward", "progress"], AnyCase] = "reward"
    """The mean return of the latest `min_episodes`, or the share of `total_steps` that is done."""
    min_episodes: Annotated[Whole, Field(ge=0, le=10**6)] = 100
    """The fewest episodes in the lesson, under either measure. It is rounded up to equally many of
    each clone."""
    smoothing: bool = True
    """At each update, the measured return keeps a quarter of its last value in the lesson."""
    group: str | None = None
    """With several agents, the group whose return is measured. By default, the mean of all that
    learn."""

    @model_validator(mode="after")
    def _check_progress(self) -> Self:
        if self.measure == "progress" and not 0 <= (self.threshold or 0) <= 1:
            raise ValueError("a progress threshold is a share of total_steps, from 0 to 1")
        return self


class Parameter(Sampler):
    """A sampler, or a curriculum of them."""

    lessons: Annotated[tuple[Lesson, ...], Field(min_length=1, max_length=1000)] | None = None
    """A curriculum: from the current lesson's `value`."""

    @model_validator(mode="after")
    def _check_thresholds(self) -> Self:
        for lesson in self.stages[:-1]:
            if lesson.threshold is None:
                raise ValueError(f"lesson {lesson.name} is not the last, so it needs a threshold")
        return self

    @property
    def stages(self) -> tuple[Lesson, ...]:
        """The lessons. A plain sampler is a curriculum of one."""
        return self.lessons or (Lesson(name="", value=self),)
