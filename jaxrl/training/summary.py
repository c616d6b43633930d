"""What `summary.json` says of a run that has ended."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from jaxrl.config.members import member_seeds, member_values
from jaxrl.config.settings import Config
from jaxrl.ppo.agent import Agent, State
from jaxrl.ppo.evaluate import Episodes
from jaxrl.ppo.train import Record
from jaxrl.training.checkpoints import digest, named_arrays
from jaxrl.training.devices import name_devices
from jaxrl.training.intervals import describe_spread
from jaxrl.training.loop import Loop
from jaxrl.training.population import PARENT, evaluate_members, set_aside
from jaxrl.training.progress import Progress
from jaxrl.training.scoring import summarize
from jaxrl.training.stopping import still_learning


def make_summary(agent: Agent, loop: Loop, reason: str, compile_seconds: float) -> dict[str, Any]:
    config, program, progress = agent.config, loop.program, loop.progress
    left_on_device: Any = None
    states: list[State] = program.members(loop.state._replace(play=left_on_device))
    # Compiling is mostly one core's work, so these two take little longer than one.
    with ThreadPoolExecutor(1) as pool:
        preparing = pool.submit(loop.prepare_account)
        results = _evaluate(loop, states) if config.eval.episodes else {}
    preparing.result()
    learning = still_learning(agent, progress)
    members = [
        {
            "seed": seed,
            "weights_digest": digest(named_arrays(state.learner.params)),
            "lessons": {
                name: parameter.stages[state.standing[name].lesson].name
                for name, parameter in agent.curricula.items()
            },
            "eval": summarize(results[index]) if index in results else None,
        }
        | ({"groups": _describe_groups(agent, state, learning[index])} if agent.groups else {})
        for index, (seed, state) in enumerate(zip(member_seeds(config), states, strict=True))
    ]
    summary = {
        "steps": loop.step,
        "ended_by": reason,
        "devices": name_devices(program.devices),
        "compile_seconds": compile_seconds,
        "train_seconds": progress.seconds,
        "steps_per_second": loop.step * config.population / progress.seconds,
        **loop.account(),
        "weights_digest": digest(named_arrays(loop.state.learner.params)),
        "lessons": members[progress.best_member]["lessons"],
        "eval": summarize(*results.values()) if results else None,
    }
    if agent.groups:
        summary["groups"] = members[progress.best_member]["groups"]
    if config.population > 1:
        summary |= _describe_population(config, progress, members)
    summary["average_return"] = progress.scores[progress.best_member].average
    if config.pbt and loop.folder:
        summary["lineage"] = trace_lineage(config, loop.folder.read_records(), progress.best_member)
    return summary


def _evaluate(loop: Loop, states: list[State]) -> dict[int, Episodes]:
    learners = [state.learner for state in states]
    results = evaluate_members(loop.evaluator, loop.program, learners, loop.progress, draw=0)
    faults = (None if member in results else "a reward" for member in range(len(states)))
    set_aside(loop.progress, faults, loop.step)
    return results


def trace_lineage(config: Config, records: Iterable[Record], member: int) -> list[dict[str, Any]]:
    """The members that trained these weights, each from which step and with which settings."""
    lineage: list[dict[str, Any]] = []
    for record in reversed([record for record in records if PARENT in record]):
        if record["member"] == member and (not lineage or record["step"] < lineage[-1]["step"]):
            settings = {key: record.get(f"sweep/{key}") for key in config.sweep}
            lineage.append({"step": record["step"], "member": member, "settings": settings})
            member = int(record[PARENT])
    founder = {"step": 0, "member": member, "settings": member_values(config)[member]}
    return [founder, *reversed(lineage)]


def _describe_population(config: Config, progress: Progress, members: list[dict]) -> dict[str, Any]:
    for member, score, values in zip(members, progress.scores, progress.settings, strict=True):
        member |= {"settings": values, "diverged": score.diverged, "average_return": score.average}
    returns = [
        member["eval"]["return_mean"] if member["eval"] else member["average_return"]
        for member in members
    ]
    described = {
        "best_member": progress.best_member,
        "ranking": progress.ranking,
        "returns": describe_spread(returns),
    }
    grid = [key for key, spread in config.sweep.items() if spread.grid]
    # Under population-based training, a member does not stay at its point.
    if grid and config.seeds > 1 and not config.pbt:
        described["grid"] = [
            {
                "settings": {key: progress.settings[first][key] for key in grid},
                "returns": describe_spread(returns[first : first + config.seeds]),
            }
            for first in range(0, len(members), config.seeds)
        ]
    return described | {"members": members}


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
