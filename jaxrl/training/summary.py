"""What `summary.json` says of a run that has ended."""

from typing import Any

import numpy as np

from jaxrl.ppo.agent import Agent, State
from jaxrl.training.checkpoints import digest, named_arrays
from jaxrl.training.devices import name_devices
from jaxrl.training.loop import Loop
from jaxrl.training.scoring import summarize
from jaxrl.training.stopping import still_learning


def make_summary(agent: Agent, loop: Loop, reason: str, compile_seconds: float) -> dict[str, Any]:
    config, program, progress = agent.config, loop.program, loop.progress
    left_on_device: Any = None
    states: list[State] = program.members(loop.state._replace(play=left_on_device))
    results = [loop.evaluator(state.learner) for state in states if config.eval.episodes]
    learning = still_learning(agent, progress)
    members = [
        {
            "seed": config.seed + index,
            "weights_digest": digest(named_arrays(state.learner.params)),
            "lessons": {
                name: parameter.stages[state.standing[name].lesson].name
                for name, parameter in agent.curricula.items()
            },
            "eval": summarize(results[index]) if results else None,
        }
        | ({"groups": _describe_groups(agent, state, learning[index])} if agent.groups else {})
        for index, state in enumerate(states)
    ]
    summary = {
        "steps": loop.step,
        "ended_by": reason,
        "devices": name_devices(program.devices),
        "compile_seconds": compile_seconds,
        "train_seconds": progress.seconds,
        "steps_per_second": loop.step * config.seeds / progress.seconds,
        **loop.account(),
        "weights_digest": digest(named_arrays(loop.state.learner.params)),
        "lessons": members[progress.best_member]["lessons"],
        "eval": summarize(*results) if results else None,
    }
    if agent.groups:
        summary["groups"] = members[progress.best_member]["groups"]
    population = {"best_member": progress.best_member, "members": members}
    return summary | population if config.seeds > 1 else summary


def _describe_groups(agent: Agent, state: State, learning: np.ndarray) -> dict[str, Any]:
    described: dict[str, Any] = {}
    for (name, group), goes_on in zip(agent.groups.items(), learning, strict=True):
        roles = {"scripted": group.own.script, "frozen": group.own.frozen, "stopped": not goes_on}
        role = next((role for role, holds in roles.items() if holds), "learning")
        described[name] = {"agents": group.agents, "state": role}
        if name in agent.learners:
            params = agent.state_of(state.learner, name).params
            described[name]["weights_digest"] = digest(named_arrays(params))
        if group.plays_itself:
            number, index = agent.learner.seats[name]
            described[name]["elo"] = float(state.leagues[number].ratings[index, -1])
    return described
