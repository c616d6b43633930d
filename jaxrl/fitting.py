"""`fit`: a whole run, with its folder, checkpoints and loggers."""

import contextlib
import functools
import logging
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax

from jaxrl.config.errors import JaxrlError, describe_error, first_line
from jaxrl.config.settings import Config
from jaxrl.ppo.agent import Agent, State
from jaxrl.ppo.making import make_ppo
from jaxrl.ppo.train import Record
from jaxrl.reporting.loggers import import_wandb, named_callbacks, open_loggers
from jaxrl.reporting.replay import ReplayWriter
from jaxrl.simulators.sources import connect
from jaxrl.training import run_files
from jaxrl.training.checkpoints import Checkpoints
from jaxrl.training.cluster import Cluster
from jaxrl.training.cluster_loop import ClusterLoop
from jaxrl.training.devices import KEYS_TO_LOWER, find_devices, name_devices
from jaxrl.training.hosted.evaluation import open_evaluator
from jaxrl.training.hosted.loop import HostedLoop
from jaxrl.training.hosted.program import HostedProgram
from jaxrl.training.joining import join_cluster
from jaxrl.training.loop import Loop
from jaxrl.training.notes import note_short_updates, note_unused_settings
from jaxrl.training.program import Program
from jaxrl.training.python_parts import check_same_parts
from jaxrl.training.relay import Relay
from jaxrl.training.run_folder import RunFolder
from jaxrl.training.split import note_idle_devices
from jaxrl.training.starting import read_start, resume, start
from jaxrl.training.stopping import catch_signals
from jaxrl.training.summary import make_summary

log = logging.getLogger("jaxrl")

Callback = Callable[[Record], object]


class Result(NamedTuple):
    state: State
    summary: dict[str, Any]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended the run, after it was saved."""

    def __init__(self, message: str, number: int) -> None:
        super().__init__(message)
        self.signal = number


def fit(agent: Agent | Config, callbacks: Iterable[Callback] = ()) -> Result:
    """Train to `total_steps` or a stop rule, on the devices that JAX offers.

    Each callback is a function of one record, and runs on a thread of its own. Files are
    written only if `run_dir` is set. Messages go to the `jaxrl` logger. Of several processes,
    only the first runs the callbacks.
    """
    config = agent.config if isinstance(agent, Agent) else agent
    folder = RunFolder(config.run_dir) if config.run_dir else None
    if config.resume and not folder:
        raise JaxrlError("resume=true needs the run_dir to carry on from.")
    # The command cannot rebuild an agent that was made in Python.
    how_to_resume = folder.resume_command if folder and agent is config else "fit with resume=true"
    cluster = join_cluster(config)
    with cluster.ending_together(f"To carry on: {how_to_resume}" if folder else "Start again."):
        cluster.check_settings(config)
        return _fit(agent, config, callbacks, cluster, folder, how_to_resume)


def _fit(
    agent: Agent | Config,
    config: Config,
    callbacks: Iterable[Callback],
    cluster: Cluster,
    folder: RunFolder | None,
    how_to_resume: str,
) -> Result:
    notes: list[str] = []
    devices = find_devices(config.device, notes.append)
    callbacks = [*callbacks, *named_callbacks(config)] if cluster.leads else []
    if config.log.wandb:
        import_wandb()  # so that a missing extra is named before anything compiles

    with jax.default_device(devices[0]), contextlib.ExitStack() as stack:
        if not isinstance(agent, Agent):
            agent = stack.enter_context(_open_agent(config, folder))
        shared = jax.devices(devices[0].platform) if cluster.size > 1 else devices
        program = _lay_out(agent, shared, notes)
        stack.enter_context(_explain_shortages(folder))
        if folder:
            stack.enter_context(cluster.claim(folder, agent.config))
            check_same_parts(folder, agent)
        loop, compile_seconds = _prepare(agent, program, cluster, folder, stack)
        if loop.folder:
            stack.enter_context(_record_in(loop.folder, agent, loop))
        if cluster.leads:
            loggers = stack.enter_context(open_loggers(agent.config, folder))
            loop.relays += [Relay(logger, lossless=True) for logger in loggers]
        loop.relays += [Relay(callback) for callback in callbacks]

        reason, signals = _train(loop)
        outcome = f"Stopped at step {loop.step:,}."
        if folder:
            outcome = f"Saved at step {loop.step:,}. To carry on:\n  {how_to_resume}"
        _raise_if_cut_short(loop, signals, outcome)
        cluster.exchange()  # or a process that has just failed would be waited for on the devices
        try:  # all is saved, so a signal need not wait for the evaluation
            summary = make_summary(agent, loop, reason, compile_seconds)
        except KeyboardInterrupt:
            raise Interrupted(outcome, signal.SIGINT) from None
        if loop.folder:
            loop.folder.write_json(run_files.SUMMARY, summary)
        return Result(loop.state, summary)


@contextlib.contextmanager
def _open_agent(config: Config, folder: RunFolder | None) -> Iterator[Agent]:
    """The agent of these settings, with its simulator connected if it has one."""
    if config.env.simulator and config.resume and folder and folder.holds_run:
        config = config.model_copy(update={"env": config.env.recalling(folder.read_config().env)})
    with connect(config) as (env, settled):
        yield make_ppo(env, settled)


def _lay_out(agent: Agent, devices: list[Any], notes: list[str]) -> Program:
    """Share the work among the devices, and say how."""
    if agent.groups and not any(group.learns for group in agent.groups.values()):
        raise JaxrlError("Every group is frozen or scripted, so there is nothing to train.")
    program = (HostedProgram if agent.clones.source else Program)(agent, devices)
    log.info(program.whereabouts)
    idle = note_idle_devices(agent, len(program.devices), devices)
    for note in [*notes, *idle, *note_unused_settings(agent), *note_short_updates(agent)]:
        log.warning(note)
    return program


def _prepare(
    agent: Agent,
    program: Program,
    cluster: Cluster,
    folder: RunFolder | None,
    stack: contextlib.ExitStack,
) -> tuple[Loop, float]:
    """Read what the run starts from before compiling, so that a refusal comes quickly."""
    checkpoints = Checkpoints(folder, log.warning, cluster) if folder else None
    saved, donors = read_start(agent, len(program.devices), checkpoints, log.warning)
    cluster.check_same({"the checkpoint": saved and saved.path.name}, "Is their disk shared?")
    own = next(each for each in program.devices if each.process_index == jax.process_index())
    evaluator = stack.enter_context(open_evaluator(agent, own))

    started = time.perf_counter()
    program.compile()
    cluster.exchange()  # a first collective would wait only 30 s for one that is still compiling
    state, metrics, progress = resume(agent, program, saved) if saved else start(program, donors)
    parts = program, state, metrics, progress, evaluator
    kind: Any = HostedLoop if agent.clones.source else Loop
    if cluster.size > 1:
        kind = functools.partial(ClusterLoop, cluster=cluster)
    loop = kind(*parts, [], folder if cluster.leads else None, checkpoints)
    stack.callback(loop.close)
    if checkpoints and agent.config.resume and cluster.leads:
        checkpoints.set_aside_after(loop.step)
        where = f"Resuming at step {loop.step:,} of {agent.config.total_steps:,}."
        log.info(where if saved else "No checkpoint yet: starting afresh.")
    return loop, time.perf_counter() - started


@contextlib.contextmanager
def _explain_shortages(folder: RunFolder | None) -> Iterator[None]:
    """Say what to do when the disk or the device's memory runs out."""
    try:
        yield
    except OSError as error:
        if folder is None:
            raise
        raise folder.cannot_write(first_line(error)) from error
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise JaxrlError(f"Out of memory ({first_line(error)}).\n{KEYS_TO_LOWER}") from error


@contextlib.contextmanager
def _record_in(folder: RunFolder, agent: Agent, loop: Loop) -> Iterator[None]:
    """Start the folder's files, and keep its status true however the run ends."""

    def set_status(state: str) -> None:
        status = {"state": state, "devices": name_devices(loop.program.devices)}
        lists = {"groups": list(agent.groups), "from_python": agent.from_python}
        folder.write_json(run_files.STATUS, status | {k: v for k, v in lists.items() if v})

    folder.begin(agent.config, loop.progress.metrics_bytes)
    set_status("running")
    ending = "failed"
    try:
        with ReplayWriter(agent, loop, folder):
            yield
        ending = "finished" if loop.progress.updates >= agent.config.total_updates else "stopped"
    except Interrupted:
        ending = "stopped"
        raise
    finally:
        with contextlib.suppress(OSError):  # a full disk has been reported already
            set_status(ending)


def _train(loop: Loop) -> tuple[str, list[int]]:
    """Run the loop, and wait for its callbacks and last save. Returns its reason and signals."""
    with catch_signals() as signals:
        try:
            return loop.run(signals), signals
        finally:
            for relay in loop.relays:
                relay.close(hurry=signals)
            if loop.checkpoints:
                loop.checkpoints.wait()


def _raise_if_cut_short(loop: Loop, signals: list[int], outcome: str) -> None:
    for relay in loop.relays:
        if relay.error:
            raise JaxrlError(
                f"The callback {relay.name} raised {describe_error(relay.error)}\n{outcome}"
            ) from relay.error
    if loop.failure:
        raise JaxrlError(f"{loop.failure}\n{outcome}") from loop.failure
    if signals:
        raise Interrupted(outcome, signals[0])
