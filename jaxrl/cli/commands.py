"""What each command does."""

import io
import json
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxrl.cli.process import open_console, set_up_jax
from jaxrl.config.errors import JaxrlError
from jaxrl.config.loading import convert_to_text, load_config, split_argument
from jaxrl.config.overrides import FILE_KEYS
from jaxrl.config.settings import Config
from jaxrl.config.yaml_text import format_yaml
from jaxrl.reporting.terminal import TerminalProgress, describe_evaluation, describe_summary
from jaxrl.training import run_files
from jaxrl.training.run_folder import RunFolder

if TYPE_CHECKING:
    from jaxrl.training.policy import Policy

_NAMING_KEYS = ("run_dir", "resume", "env.id", "seed")
# With nothing but these, the default task is surely not what is meant.
_RESUMING_KEYS = {"run_dir", "resume", "total_steps", "device", "cluster"}


def run(settings: list[str], show: bool) -> None:
    config, folder = _resolve(settings)
    if show:
        _print_yaml(format_yaml(config.as_plain()))
        return
    folder.check_usable(config)
    _prepare_process(config)
    from jaxrl.fitting import fit
    from jaxrl.training.joining import join_cluster

    console = open_console()
    console.quiet = not join_cluster(config).leads
    with TerminalProgress(config, console) as progress:
        summary = fit(config, [progress]).summary
    console.print(describe_summary(summary))
    console.print(f"The run is in {folder.path}.")
    if summary["ended_by"] == "request":
        console.print(f"To carry on:\n  {folder.resume_command}")


def evaluate(as_json: bool, **source: Any) -> None:
    policy, device = _load(**source)
    if not policy.agent.config.eval.episodes:
        raise JaxrlError("This run has eval.episodes=0. Add eval.episodes=100 to the command.")
    from jaxrl.training.hosted.evaluation import open_evaluator
    from jaxrl.training.scoring import summarize

    with open_evaluator(policy.agent, device) as evaluator:
        scores = summarize(evaluator(policy.state))
    print(json.dumps(scores) if as_json else describe_evaluation(scores))


def play(output: Path | None, **source: Any) -> None:
    policy, _ = _load(**source)
    from jaxrl.reporting.replay import Replayer

    output = output or RunFolder(source["run"]) / run_files.REPLAY
    total, length = Replayer(policy.agent).write(policy.state, output, policy.agent.config.seed)
    print(f"Wrote {output}: {length} steps, with a return of {total:.4g}.")


def record(output: Path | None, episodes: int, group: str | None, **source: Any) -> None:
    policy, _ = _load(**source)
    from jaxrl.reporting.recording import record_policy

    print("\n".join(record_policy(policy, RunFolder(source["run"]), output, episodes, group)))


def export(output: Path | None, target: str, group: str | None, **source: Any) -> None:
    policy, _ = _load(**source)
    from jaxrl.interop.export import export_policy

    print("\n".join(export_policy(policy, RunFolder(source["run"]), output, target, group)))


def convert(file: Path, settings: list[str]) -> None:
    _print_yaml(convert_to_text(file, *settings))


def monitor(directory: Path, port: int) -> None:
    from jaxrl.reporting.monitor import serve

    serve(directory, port)


def _print_yaml(text: str) -> None:
    """In UTF-8 whatever the locale, so that it can be saved with `>` and read back."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    print(text, end="")


def _resolve(settings: list[str]) -> tuple[Config, RunFolder]:
    """The config and its folder. Without a file, a resumed run keeps its own settings."""
    given = dict(map(split_argument, settings))
    # Overrides that fit the run's own settings need not fit the defaults, so few are read yet.
    naming = (f"{key}={given[key]}" for key in _NAMING_KEYS if key in given)
    files = [Path(given[key]).stem for key in FILE_KEYS if key in given]
    config = load_config(*(settings if files else naming))
    name = re.sub(r"[^\w-]", "_", "-".join(files) or config.env.id)
    run_dir = config.run_dir or f"runs/{name}" + (f"-seed{config.seed}" if config.seed else "")
    folder = RunFolder(run_dir)
    resumes = config.resume and folder.holds_run
    sections = {key.partition(".")[0] for key in given}
    if config.resume and not resumes and sections <= _RESUMING_KEYS:
        raise JaxrlError(f"There is no run to resume in {run_dir}. Name its folder with run_dir.")
    if not files:
        config = folder.read_config(*settings) if resumes else load_config(*settings)
    elif resumes and not config.init_from:
        config = config.model_copy(update={"init_from": folder.read_config().init_from})
    return config.model_copy(update={"run_dir": run_dir}), folder


def _prepare_process(config: Config) -> None:
    if config.device == "cpu":  # or JAX would still take most of a GPU's memory
        os.environ.setdefault("JAX_PLATFORMS", "cpu")
    set_up_jax()
    sys.unraisablehook = _report_unraisable


def _report_unraisable(event: Any) -> None:
    # After a failure, which we explain, Orbax's other reads and writes find their loop closed.
    if str(event.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(event)


def _load(
    run: str, settings: list[str], checkpoint: str, member: int | None
) -> tuple["Policy", Any]:
    # A run that was trained on a GPU should open on a machine without one.
    config = RunFolder(run).read_config("device=auto", "pbt=null", *settings)
    _prepare_process(config)
    import jax

    from jaxrl.ppo.making import make_ppo
    from jaxrl.training.devices import find_devices
    from jaxrl.training.policy import load

    notify = open_console(stderr=True).print
    device = find_devices(config.device, notify)[0]
    jax.config.update("jax_default_device", device)
    agent = make_ppo(None, config)
    return load(run, agent, checkpoint=checkpoint, member=member, notify=notify), device
