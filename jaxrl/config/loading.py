"""From an experiment, an ML-Agents file and `key=value` overrides to a validated `Config`."""

import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from jaxrl.config import mlagents
from jaxrl.config.errors import JaxrlError, suggest
from jaxrl.config.experiments import shipped_experiments
from jaxrl.config.explaining import MOST_PROBLEMS, explain
from jaxrl.config.fmu import find_fmu_beside
from jaxrl.config.overrides import FILE_KEYS, assign, flatten_settings, read_value, split_override
from jaxrl.config.settings import Config
from jaxrl.config.sweep import override_sweep, path_of
from jaxrl.config.yaml_text import SAVED, TYPED, Document, Limits, format_yaml, read_document

log = logging.getLogger("jaxrl")

_NO_EXPERIMENT = Document("", None, None)


class _Loaded(NamedTuple):
    config: Config
    settings: dict[str, Any]  # only those that were given
    remarks: mlagents.Remarks


def load_config(*arguments: str) -> Config:
    """Build a config as the command line does: `load_config("exp=car", "seed=1")`."""
    config, _, remarks = _load(arguments)
    for note in remarks.notes:
        log.warning(note)
    return config


def load_saved_config(path: Path, *arguments: str) -> Config:
    """The settings that a run has written, with the arguments laid over them."""
    return _load([*arguments, f"exp={path.absolute()}"], SAVED).config


def convert_to_text(path: str | os.PathLike[str], *arguments: str) -> str:
    """The experiment file that means the same as `mlagents=path` with these arguments."""
    _, settings, remarks = _load([*arguments, f"mlagents={path}"])
    return remarks.as_comments() + format_yaml({mlagents.MARK: True} | settings)


def split_argument(argument: str) -> tuple[str, str]:
    key, equals, text = argument.partition("=")
    key = key.lstrip("+")  # Hydra users type it out of habit
    if not (key and equals):
        raise JaxrlError(f"Settings are written key=value, as in exp=car, but got {argument!r}.")
    return key, text


def _load(arguments: Sequence[str], limits: Limits = TYPED) -> _Loaded:
    """Three layers, each over the last: the experiment, the ML-Agents file and the arguments."""
    pairs = [split_argument(argument) for argument in arguments]
    files = {key: text for key, text in pairs if key in FILE_KEYS}
    values = [(key, read_value(key, text)) for key, text in pairs if key not in FILE_KEYS]
    given = flatten_settings(dict(values))

    experiment = _read_experiment(files["exp"], limits) if "exp" in files else _NO_EXPERIMENT
    settings, remarks = _settings_of(experiment), mlagents.Remarks([], [])
    is_converted = settings.pop(mlagents.MARK, False) or "mlagents" in files
    if "mlagents" in files:
        _validate(settings, experiment, {})  # so that the conversion can rely on its shape
        settings, remarks = mlagents.convert(files["mlagents"], settings, given)
    _override(settings, values, given, is_converted)
    return _Loaded(_validate(settings, experiment, given), settings, remarks)


def _override(
    settings: dict[str, Any],
    values: list[tuple[str, Any]],
    given: dict[str, Any],
    is_converted: bool,
) -> None:
    swept = override_sweep(settings, given)
    plain = (pair for pair in values if pair[0].partition(".")[0] != "sweep")
    overrides = [each for pair in plain for each in split_override(settings, *pair)]
    if is_converted:
        mlagents.make_way_for([(path_of(key), None) for key in swept], settings)
        overrides = mlagents.make_way_for(overrides, settings)
    for override in overrides:
        assign(settings, *override)


def _read_experiment(name: str, limits: Limits) -> Document:
    shipped = shipped_experiments()
    path = shipped.get(name.lower(), Path(os.path.expanduser(name)))
    if not path.is_file():
        raise JaxrlError(
            f"exp={name} is neither a shipped experiment nor a file. {suggest(name, shipped)}\n"
            f"Shipped: {', '.join(shipped)}."
        )
    experiment = read_document(path, limits=limits)
    if not isinstance(experiment.data, dict | None):
        raise JaxrlError(f"{path} should hold lines such as `total_steps: 1e6`.")
    if {"behaviors", "default_settings"} & set(experiment.data or ()):
        raise JaxrlError(f"{path} is an ML-Agents file, so give it as mlagents={name}.")
    return experiment


def _settings_of(experiment: Document) -> dict[str, Any]:
    try:  # a copy parts what anchors share, so that an override changes one place only
        settings = json.loads(json.dumps(experiment.data or {}))
    except TypeError as error:
        problem = f"{experiment.source} holds something that is not a setting: {error}"
        raise JaxrlError(problem) from None
    find_fmu_beside(Path(experiment.source), settings)
    return settings


def _validate(settings: dict[str, Any], experiment: Document, given: dict[str, Any]) -> Config:
    def describe(problem: Any) -> str:
        place = problem["loc"]
        key = ".".join(map(str, place))
        is_written = place and len(experiment.lines(place)) == len(place)
        if is_written and not any(f"{each}.".startswith(f"{key}.") for each in given):
            return f"{experiment.locate(place)}: {explain(problem, Config)}"
        return explain(problem, Config, is_argument=True)

    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        raise JaxrlError("\n".join(map(describe, error.errors()[:MOST_PROBLEMS]))) from None
