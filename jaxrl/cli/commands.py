"""What each command does."""

import io
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxrl.cli.resolving import resolve
from jaxrl.config.choices import find_choices
from jaxrl.config.errors import JaxrlError
from jaxrl.config.loading import convert_to_text
from jaxrl.config.yaml_text import format_yaml
from jaxrl.training import run_files
from jaxrl.training.run_folder import RunFolder

if TYPE_CHECKING:
    from jaxrl.training.policy import Policy


def run(settings: list[str], show: bool, multirun: bool) -> None:
    if multirun:
        return _run_several(settings, show)
    try:
        config, folder = resolve(settings)
    except JaxrlError as error:
        if find_choices(settings):
            raise JaxrlError(f"{error}\nFor a run with each value in turn, add -m.") from error
        raise
    if show:
        return _print_yaml(format_yaml(config.as_plain()))
    folder.check_usable(config)
    from jaxrl.cli.process import open_console, prepare_process
    from jaxrl.cli.training import train

    prepare_process(config)
    train(config, folder, open_console())


def _run_several(settings: list[str], show: bool) -> None:
    from jaxrl.cli.multirun import plan_runs, train_all

    runs = plan_runs(settings)
    if show:
        return _print_yaml("---\n".join(format_yaml(each.config.as_plain()) for each in runs))
    train_all(runs)


def evaluate(as_json: bool, **source: Any) -> None:
    policy, device = _load(**source)
    if not policy.agent.config.eval.episodes:
        raise JaxrlError("This run has eval.episodes=0. Add eval.episodes=100 to the command.")
    from jaxrl.reporting.terminal import describe_evaluation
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


def _load(
    run: str, settings: list[str], checkpoint: str, member: int | None
) -> tuple["Policy", Any]:
    # A run that was trained on a GPU should open on a machine without one.
    config = RunFolder(run).read_config("device=auto", "pbt=null", *settings)
    from jaxrl.cli.process import open_console, prepare_process

    prepare_process(config)
    import jax

    from jaxrl.training.devices import find_devices
    from jaxrl.training.policy import load
    from jaxrl.training.python_parts import rebuild_agent

    notify = open_console(stderr=True).print
    device = find_devices(config.device, notify)[0]
    jax.config.update("jax_default_device", device)
    agent = rebuild_agent(RunFolder(run), config, notify)
    return load(run, agent, checkpoint=checkpoint, member=member, notify=notify), device
