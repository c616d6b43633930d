"""What Gymnasium and PettingZoo share: starting, seeds, parameters and statistics."""

import contextlib
import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np

from jaxrl.config.errors import JaxrlError, describe_error, first_line, suggest
from jaxrl.config.settings import EnvConfig
from jaxrl.simulators.base import Lesson, Report, Statistic, Tree, draw

_NUMBERS = numbers.Real, np.bool_


class Clone:
    """One environment, whose episodes depend only on the run's seed and its own number."""

    def __init__(self, env: Any, number: int) -> None:
        self.env, self._number = env, number

    def reset(self, lesson: Lesson, seed: int | None = None) -> tuple[Any, Any]:
        if seed is not None:
            self._rng = np.random.default_rng([seed, self._number])
            seed = int(self._rng.integers(2**31))
        for name, sampler in lesson.items():
            _set_parameter(self.env.unwrapped, name, draw(sampler, self._rng))
        return self.env.reset(seed=seed)


@contextlib.contextmanager
def explaining(config: EnvConfig) -> Iterator[None]:
    """Turn an environment's failure to start into a few plain lines."""
    try:
        yield
    except JaxrlError:
        raise
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        raise JaxrlError(f"env.id={config.id} lacks a package. {first_line(error)}") from error
    except Exception as error:
        raise JaxrlError(
            f"env.id={config.id} cannot be started with env.kwargs={config.kwargs}.\n"
            + describe_error(error)
        ) from error


def check_parameters(env: Any, names: Iterable[str]) -> None:
    for name in names:
        if not isinstance(getattr(env.unwrapped, name, None), _NUMBERS):
            known = [key for key, x in vars(env.unwrapped).items() if isinstance(x, _NUMBERS)]
            raise JaxrlError(
                f"env.params.{name} should name an attribute of {type(env.unwrapped).__name__} "
                f"that holds a number. {suggest(name, known)}"
            )


def _set_parameter(env: Any, name: str, value: float) -> None:
    """A count or a switch stays one, unless it is given a fraction."""
    old = getattr(env, name)
    setattr(env, name, type(old)(value) if value.is_integer() else value)


def read_statistics(info: Mapping[str, Any]) -> list[Statistic]:
    """From the `info` of an episode's last step."""
    stats = info.get("stats")
    found = {"success": info.get("is_success"), **(stats if isinstance(stats, Mapping) else {})}
    return [Statistic(str(name), float(x)) for name, x in found.items() if isinstance(x, _NUMBERS)]


def report_reset(observation: Tree, clones: int) -> Report:
    no, reward = np.zeros(clones, bool), np.zeros(clones, np.float32)
    return Report(no, reward, no.copy(), no.copy(), observation, ~no, observation)
