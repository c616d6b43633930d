"""`jaxrl run -m`: one run after another, for settings that cannot share a program."""

import os
from typing import Any, NamedTuple

from jaxrl.cli.process import open_console, prepare_process
from jaxrl.cli.resolving import name_folder, resolve
from jaxrl.cli.training import train
from jaxrl.config.choices import find_choices, name_runs
from jaxrl.config.errors import JaxrlError, describe_error
from jaxrl.config.loading import load_config, split_argument
from jaxrl.config.settings import Config
from jaxrl.reporting.tables import describe_runs
from jaxrl.training import run_files
from jaxrl.training.run_folder import RunFolder, as_saved

_HOW_TO_RESUME = "To carry on, repeat the command with resume=true."


class Run(NamedTuple):
    label: str
    config: Config
    folder: RunFolder


def plan_runs(settings: list[str]) -> list[Run]:
    """Every run, each in a sub-folder of its own."""
    choices = find_choices(settings)
    named = name_runs(choices)
    common = {key: text for key, text in map(split_argument, settings) if key not in choices}
    whole = load_config(*(f"{key}={common[key]}" for key in common.keys() & {"run_dir", "resume"}))
    env = common.get("env.id", "several" if choices.keys() & {"exp", "env.id"} else whole.env.id)
    parent = RunFolder(whole.run_dir or f"{name_folder(common, env)}-multirun")
    if parent.holds_run or parent.path.is_file():
        raise JaxrlError(f"{parent.path} is taken. Choose another run_dir to hold these runs.")
    runs = []
    for name, own in named.items():
        resumes = whole.resume and RunFolder(parent / name).holds_run
        place = f"run_dir={parent / name}", f"resume={resumes}"
        try:
            resolved = resolve([*(f"{key}={text}" for key, text in common.items()), *own, *place])
        except JaxrlError as error:
            raise _about(" ".join(own), error) from error
        runs.append(Run(" ".join(own), *resolved))
    return runs


def train_all(runs: list[Run]) -> None:
    for run in runs:
        run.folder.check_usable(run.config)
    prepare_process(next((r.config for r in runs if r.config.device != "cpu"), runs[0].config))
    summaries = {run.label: _finished(run) for run in runs}
    waiting = [run for run in runs if not summaries[run.label]]
    for run in waiting:
        _check_agent(run)
    console = open_console()
    for run in waiting:
        console.print(f"\nRun {runs.index(run) + 1} of {len(runs)}: {run.label}")
        try:
            summaries[run.label] = train(run.config, run.folder, console)
        except Exception as error:
            # Several processes may no longer be at the same point.
            if os.environ.get("JAXRL_TRACEBACK") or _join(run).size > 1:
                raise
            is_plain = isinstance(error, JaxrlError | OSError)
            console.print(f"error: {error if is_plain else describe_error(error)}")
        except KeyboardInterrupt as interruption:
            interruption.args = (f"Stopped in {run.label}. {_HOW_TO_RESUME}",)
            raise
        _forget_programs()
    console.print(describe_runs(summaries))
    console.print(f"The runs are in {runs[0].folder.path.parent}.")
    if failures := list(summaries.values()).count(None):
        raise JaxrlError(f"{failures} of the {len(runs)} runs failed. {_HOW_TO_RESUME}")


def _finished(run: Run) -> dict[str, Any] | None:
    """The summary of a run that has ended by itself, with these very settings."""
    summary = run.folder.read_json(run_files.SUMMARY)
    is_same = summary and as_saved(run.folder.read_config()) == as_saved(run.config)
    return summary if is_same and summary["ended_by"] != "request" else None


def _check_agent(run: Run) -> None:
    """What only the environment can tell. A simulator is not started just for this."""
    from jaxrl.ppo.making import make_ppo
    from jaxrl.ppo.members import starting_numbers

    try:
        _join(run)  # which cannot be done once there is an agent
        if not run.config.env.simulator:
            starting_numbers(make_ppo(None, run.config))
    except JaxrlError as error:
        raise _about(run.label, error) from error


def _join(run: Run) -> Any:
    from jaxrl.training.joining import join_cluster

    return join_cluster(run.config)


def _forget_programs() -> None:
    """Or the memory would grow with every run."""
    import jax

    jax.clear_caches()


def _about(label: str, error: JaxrlError) -> JaxrlError:
    return JaxrlError(f"With {label}:\n{error}")
