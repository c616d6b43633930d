"""Parameter sampling and lessons, as arrays: a new lesson is a new index, not a new program."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.config.parameters import Parameter
from jaxrl.envs.episodes import Endings, Window
from jaxrl.envs.placement import Placement
from jaxrl.envs.types import Tree

# The share of the smoothed return that one update keeps.
SMOOTHING = 0.25


class Lessons(NamedTuple):
    """One parameter's curriculum. Every field has a leading axis of lessons."""

    intervals: Array  # [L, ranges, 2]
    odds: Array  # [L, ranges], summing to 1
    deviation: Array
    threshold: Array  # infinite for the last lesson
    by_progress: Array
    smoothing: Array
    quota: Array  # episodes that each clone must finish


class Standing(NamedTuple):
    """How far one parameter's curriculum has come."""

    lesson: Array
    smoothed: Array
    measured: Array  # whether `smoothed` holds a return of this lesson


def tabulate_lessons(parameter: Parameter, clones: int) -> Lessons:
    stages = parameter.stages
    ranges = max(len(stage.value.intervals) for stage in stages)
    intervals = np.zeros((len(stages), ranges, 2), np.float32)
    odds = np.zeros((len(stages), ranges), np.float32)
    for row, stage in enumerate(stages):
        given = np.array(stage.value.intervals)
        lengths = given[:, 1] - given[:, 0]
        weights = lengths if lengths.any() else np.ones(len(given))
        intervals[row, : len(given)], odds[row, : len(given)] = given, weights / weights.sum()
    columns: Tree = {
        "intervals": intervals,
        "odds": odds,
        "deviation": np.array([stage.value.deviation for stage in stages], np.float32),
        "threshold": np.array([stage.threshold for stage in stages[:-1]] + [np.inf], np.float32),
        "by_progress": np.array([stage.measure == "progress" for stage in stages], np.bool_),
        "smoothing": np.array([SMOOTHING * stage.smoothing for stage in stages], np.float32),
        "quota": np.array(lesson_quotas(parameter, clones), np.int32),
    }
    return Lessons(**columns)


def lesson_quotas(parameter: Parameter, clones: int) -> list[int]:
    """Each clone's share of `min_episodes`. A mean return needs at least one episode."""
    return [
        -(-max(stage.min_episodes, stage.measure == "reward") // clones)
        for stage in parameter.stages
    ]


def first_standing() -> Standing:
    return Standing(jnp.int32(0), jnp.float32(0), jnp.bool_(False))


def sample_parameters(
    lessons: dict[str, Lessons], current: dict[str, Array], key: Array, count: int
) -> dict[str, Array]:
    """Draw `[count]` values of each parameter, in its `current` lesson."""
    # One draw serves all, since each call of the generator takes long to compile.
    chance = jax.random.uniform(key, (len(lessons), 3, count), minval=1e-7)
    return {
        name: _sample(_row(lessons[name], current[name]), *chance[index])
        for index, name in enumerate(sorted(lessons))
    }


def _row(lessons: Lessons, lesson: int | Array) -> Lessons:
    return jax.tree.map(lambda column: jnp.asarray(column)[lesson], lessons)


def _sample(lesson: Lessons, pick: Array, position: Array, noise: Array) -> Array:
    """From uniform numbers to a range by its odds, a point in it, and Gaussian noise."""
    cumulative = jnp.cumsum(lesson.odds)
    chosen = jnp.sum(pick[:, None] * cumulative[-1] > cumulative, axis=1)
    low, high = lesson.intervals[chosen].T
    return low + position * (high - low) + lesson.deviation * jax.scipy.special.ndtri(noise)


def enter_lesson(window: Window, endings: Endings, name: str, standing: Standing) -> Window:
    """Enter the episodes that began in the present lesson of the parameter `name`."""
    if endings.lessons is None:
        return window.add(endings.total, endings.counted)
    # A simulator hears of a new lesson later, so more than one episode may be of the old one.
    window = window._replace(entered=jnp.maximum(window.entered, 0))
    return window.add(endings.total, endings.counted & (endings.lessons[name] == standing.lesson))


def judge_lesson(
    lessons: Lessons, standing: Standing, window: Window, progress: Array, placement: Placement
) -> tuple[Standing, Window]:
    """Move on by at most one lesson, once every clone has played its share of episodes.

    `window` holds only episodes begun in this lesson. `progress` is the share of the run done.
    """
    lesson = _row(lessons, standing.lesson)
    total, episodes = placement.sum(window.latest(lesson.quota))
    ready = episodes >= lesson.quota * len(window.entered) * placement.shards
    mean = total / jnp.maximum(episodes, 1)
    kept = jnp.where(standing.measured, lesson.smoothing, 0)
    smoothed = kept * standing.smoothed + (1 - kept) * mean
    passed = ready & (jnp.where(lesson.by_progress, progress, smoothed) > lesson.threshold)
    # Episodes under way, even at their first step, drew their parameters in the old lesson.
    window = window._replace(entered=jnp.where(passed, -1, window.entered))
    return Standing(standing.lesson + passed, smoothed, ready & ~passed), window
