"""Reasons to end a run early: stop rules and signals."""

import contextlib
import math
import os
import signal
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxrl.config.settings import Config, GoalsConfig
from jaxrl.ppo.agent import Agent
from jaxrl.ppo.train import Record
from jaxrl.training.progress import Progress, Results, Score

GROUPS_STOPPED = "agents.*.stop"
_SHOW_CURSOR = b"\x1b[?25h"


def met_rule(agent: Agent, progress: Progress) -> str | None:
    """The first rule on results that every sound member meets. Rules are judged at records only."""
    if progress.logged_updates != progress.updates:
        return None
    sound = progress.sound
    met = [
        _met(agent.config.stop, Results(progress.episodes[m], progress.scores[m])) for m in sound
    ]
    for rule in (rule for rule in met[0] if all(rule in others for others in met)):
        return f"stop.{rule}"
    learners = [group.learns for group in agent.groups.values()]
    all_stopped = any(learners) and not still_learning(agent, progress)[sound][:, learners].any()
    return GROUPS_STOPPED if all_stopped else None


def still_learning(agent: Agent, progress: Progress) -> np.ndarray:
    """`[members, groups]`: false where a group has met a stop rule or a budget of its own."""

    def is_spent(own: Config) -> bool:
        steps = own.total_updates * own.buffer_size
        return (
            own.total_steps < agent.config.total_steps
            and progress.updates * agent.config.buffer_size >= steps
        )

    stopped = [
        [
            is_spent(group.config) or bool(_met(group.own.stop, each))
            for each in _results(progress, name)
        ]
        for name, group in agent.groups.items()
    ]
    return ~np.array(stopped, bool).T


def note_results(agent: Agent, progress: Progress, records: list[Record]) -> None:
    """Take each member's record into the results of the groups that are still learning."""

    def update(name: str, old: Results, record: Record) -> Results:
        if _met(agent.groups[name].own.stop, old):
            return old
        episodes = old.episodes + int(record.get(f"episode/count/{name}", 0))
        return Results(episodes, Score.of(record, f"/{name}"))

    progress.groups = {
        name: [update(name, *pair) for pair in zip(_results(progress, name), records, strict=True)]
        for name in agent.groups
    }


def _results(progress: Progress, group: str) -> list[Results]:
    return progress.groups.get(group, [Results()] * len(progress.scores))


def _met(rules: GoalsConfig, results: Results) -> list[str]:
    score = results.score
    reached = {
        "average_return": score.average_return if score.window_full else -math.inf,
        "average_length": score.length if score.window_full else 0,
        "eval_return": score.evaluation,
        "episodes": results.episodes,
    }
    goals = rules.model_dump(exclude_none=True)
    return [rule for rule, value in reached.items() if value >= goals.get(rule, math.inf)]


@contextlib.contextmanager
def catch_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM in the list given. A Ctrl-C after either exits at once.

    A second SIGTERM does not, since `timeout` and schedulers often send two.
    """
    caught: list[int] = []

    def handle(number: int, _: Any) -> None:
        if not caught:
            caught.append(number)
            _say(b"\nStopping after this block. Press Ctrl-C again to leave without saving.\n")
        elif number == signal.SIGINT:
            _say(_SHOW_CURSOR * os.isatty(2) + b"\nLeft at once. The last checkpoint is intact.\n")
            os._exit(128 + number)

    on_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main else ()
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _say(message: bytes) -> None:
    # Unbuffered, since a handler may interrupt a print. The same Ctrl-C may have ended a `tee`.
    with contextlib.suppress(OSError):
        os.write(2, message)
