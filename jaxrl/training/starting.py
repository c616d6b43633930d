"""The state that a run starts from: new, resumed, or with another run's weights."""

import functools
from collections.abc import Callable

import jax
import numpy as np

from jaxrl.config.errors import JaxrlError
from jaxrl.config.members import member_values
from jaxrl.ppo.agent import Agent, State
from jaxrl.ppo.learner import LearnerState
from jaxrl.ppo.members import stack_numbers
from jaxrl.ppo.metrics import Metrics
from jaxrl.training.checkpoints import Checkpoint, Checkpoints
from jaxrl.training.program import Program
from jaxrl.training.progress import Progress
from jaxrl.training.weights import Lender, transplant


def read_start(
    agent: Agent, devices: int, checkpoints: Checkpoints | None, notify: Callable[[str], object]
) -> tuple[Checkpoint | None, dict[str, LearnerState]]:
    """The checkpoint to resume from, or else the weights of each group with an `init_from`."""
    config = agent.config
    if checkpoints and checkpoints.steps():
        saved = checkpoints.read()
        if saved.info["updates"] > config.total_updates:
            raise JaxrlError(
                f"total_steps is {config.total_steps:,}, but this run has already trained for "
                f"{saved.info['updates'] * config.buffer_size:,}. Raise total_steps."
            )
        if saved.info["devices"] != devices:
            notify(
                f"This run moves from {saved.info['devices']} to {devices} devices. "
                "It carries on, but no longer bit for bit."
            )
        return saved, {}
    return None, _read_donors(agent, notify)


def _read_donors(agent: Agent, notify: Callable[[str], object]) -> dict[str, LearnerState]:
    donors, lender = {}, functools.cache(lambda run: Lender(run, notify))
    for name, learner in agent.learners.items():
        own = agent.config.group(name)
        if run := own.init_from or agent.config.init_from:
            donors[name] = lender(run).lend(name, learner, only_to_act=own.frozen)
        elif own.frozen:
            raise JaxrlError(
                f"{name} is frozen, and would keep random weights. "
                f"Name a run for it with agents.{name}.init_from."
            )
    return donors


def resume(agent: Agent, program: Program, saved: Checkpoint) -> tuple[State, Metrics, Progress]:
    state = saved.fill(program.state_shapes._replace(hyper=None), "state.")
    progress = Progress.from_json(saved.info)
    # Made anew, since `total_steps` may have grown.
    state = state._replace(hyper=program.from_rows(stack_numbers(agent, progress.settings)[0]))
    metrics = program.put_whole(saved.fill(program.no_metrics, "metrics."))
    return program.put(state), metrics, progress


def start(program: Program, donors: dict[str, LearnerState]) -> tuple[State, Metrics, Progress]:
    state = program.init()
    if donors:
        members = [
            transplant(program.agent, each, donors) for each in program.members(state.learner)
        ]
        learner = jax.tree.map(lambda x, *each: np.reshape(each, x.shape), state.learner, *members)
        state = program.put(state._replace(learner=learner))
    config = program.config
    return state, program.no_metrics, Progress.start(config.population, member_values(config))
