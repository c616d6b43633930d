"""From the arguments of `jaxrl run` to a config and a folder."""

import re
from pathlib import Path

from jaxrl.config.errors import JaxrlError
from jaxrl.config.loading import load_config, split_argument
from jaxrl.config.overrides import FILE_KEYS
from jaxrl.config.settings import Config
from jaxrl.training.run_files import DEFAULT_PARENT
from jaxrl.training.run_folder import RunFolder

_NAMING_KEYS = ("run_dir", "resume", "env.id", "seed")
# With nothing but these, the default task is surely not what is meant.
_RESUMING_KEYS = {"run_dir", "resume", "total_steps", "device", "cluster"}


def resolve(settings: list[str]) -> tuple[Config, RunFolder]:
    """The config and its folder. Without a file, a resumed run keeps its own settings."""
    given = dict(map(split_argument, settings))
    has_file = any(key in given for key in FILE_KEYS)
    # Overrides that fit the run's own settings need not fit the defaults, so few are read yet.
    naming = [f"{key}={given[key]}" for key in _NAMING_KEYS if key in given]
    config = load_config(*(settings if has_file else naming))
    suffix = f"-seed{config.seed}" if config.seed else ""
    run_dir = config.run_dir or name_folder(given, config.env.id) + suffix
    folder = RunFolder(run_dir)
    resumes = config.resume and folder.holds_run
    if config.resume and not resumes and {key.partition(".")[0] for key in given} <= _RESUMING_KEYS:
        raise JaxrlError(f"There is no run to resume in {run_dir}. Name its folder with run_dir.")

    # Provisional sizes are in other units than the saved ones, and cannot be laid over them.
    if resumes and not (has_file or config.env.is_provisional):
        config = folder.read_config(*settings)
    else:
        config = config if has_file else load_config(*settings)
        if resumes and not config.init_from:
            config = config.model_copy(update={"init_from": folder.read_config().init_from})
    return config.model_copy(update={"run_dir": run_dir}), folder


def name_folder(given: dict[str, str], env: str) -> str:
    """After the files among the arguments, or else the environment."""
    files = "-".join(Path(given[key]).stem for key in FILE_KEYS if key in given)
    return f"{DEFAULT_PARENT}/" + re.sub(r"[^\w-]", "_", files or env)
