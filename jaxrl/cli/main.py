"""The `jaxrl` command. Each stage imports only what it needs, so help and typos answer at once."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from jaxrl.config.errors import JaxrlError, suggest
from jaxrl.config.experiments import shipped_experiments
from jaxrl.training.run_files import DEFAULT_PARENT

_RUN_HELP = """\
examples:
  jaxrl run exp=car
  jaxrl run env.id=Acrobot-v1 total_steps=1e6 actor.hidden=[128,128]
  jaxrl run exp=my_experiment.yaml seeds=8 device=gpu
  jaxrl run exp=cartpole seeds=4 sweep.actor.lr=[1e-4,3e-4,1e-3]
  jaxrl run exp=cartpole seeds=16 sweep.actor.lr.log=[1e-5,1e-2] pbt=true
  jaxrl run -m exp=cartpole actor.hidden=[64],[128,128] ppo.epochs=2,4
  jaxrl run exp=car mlagents=trainer_config.yaml
  jaxrl run run_dir=runs/car resume=true

shipped experiments: {experiments}
`--show` prints every key with the value it would have."""


def make_parser() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser("jaxrl", description="PPO as pure JAX functions.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    add = subparsers.add_parser
    run = add(
        "run",
        help="train",
        epilog=_RUN_HELP.format(experiments=", ".join(shipped_experiments())),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    run.add_argument("--show", action="store_true", help="print the settings and do not train")
    run.add_argument(
        "-m", "--multirun", action="store_true", help="one run for each choice, as in key=A,B"
    )
    evaluate = add("eval", help="score a run's policy on fresh episodes")
    play = add("play", help="write a GIF of one episode")
    record = add("record", help="save episodes of a run's policy as demonstrations")
    export = add("export", help="write a run's actor as an ONNX file")
    for command in (evaluate, play, record, export):
        command.add_argument("run", metavar="RUN", help="a run folder")
        command.add_argument("--checkpoint", default="latest", help="latest, best, or a step")
        command.add_argument("--member", type=int, help="of a population; by default the best")
    evaluate.add_argument("--json", dest="as_json", action="store_true", help="print JSON")
    play.add_argument("-o", "--output", type=Path, help="by default, replay.gif in the run folder")
    record.add_argument("-o", "--output", type=Path, help="by default, in the run folder")
    record.add_argument("--episodes", type=int, default=100)
    targets = ["onnx", "unity", "matlab"]
    export.add_argument("--for", dest="target", type=str.lower, choices=targets, default="onnx")
    export.add_argument("-o", "--output", type=Path, help="by default, in the run folder")
    for command in (record, export):
        command.add_argument("--group", help="of several agents; by default each in turn")
    convert = add("convert", help="print an ML-Agents trainer YAML as an experiment file")
    convert.add_argument("file", type=Path, metavar="FILE")
    for command in (run, evaluate, play, record, export, convert):
        command.add_argument("settings", nargs="*", default=[], metavar="key=value")
    monitor = add("monitor", help="serve a live page of the runs in a folder")
    monitor.add_argument("directory", nargs="?", default=DEFAULT_PARENT, type=Path, metavar="DIR")
    monitor.add_argument("--port", type=int, default=8765, help="0 takes any free one")

    return parser, dict(subparsers.choices)


def main(arguments: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    parser, by_name = make_parser()
    if name.startswith("-"):
        parser.parse_args([name])
    try:
        if name not in by_name:
            hint = f"To train: jaxrl run {name}" if "=" in name else suggest(name, by_name)
            raise JaxrlError(f"Unknown command {name}. {hint}")
        options = vars(by_name[name].parse_intermixed_args(rest))
        from jaxrl.cli import commands

        getattr(commands, "evaluate" if name == "eval" else name)(**options)
    except (JaxrlError, OSError) as error:
        if os.environ.get("JAXRL_TRACEBACK"):
            raise
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interruption:
        print(str(interruption) or "Interrupted.", file=sys.stderr)
        return 128 + getattr(interruption, "signal", 2)
    return 0
