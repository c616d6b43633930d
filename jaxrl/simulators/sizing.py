"""How many worker processes suit a simulator, judging by a few steps of a spare clone."""

import math
import os
import statistics
import time
from typing import Any, NamedTuple

import numpy as np

from jaxrl.config.errors import JaxrlError
from jaxrl.config.machine import count_cores
from jaxrl.simulators.base import Exchange, Lesson, Source, Tree
from jaxrl.simulators.conversion import MASK
from jaxrl.simulators.guard import descendants, kill_all
from jaxrl.simulators.parts import Host, Order, in_background
from jaxrl.simulators.trees import map_leaves
from jaxrl.simulators.workers import pack

_WORTH_A_WORKER = 500e-6  # seconds of stepping, beside which a round trip is small
_MOST_WAITING = 32  # Each is a Python process, with its memory and its time to start.
_STEPS, _SECONDS, _CLONES = 30, 0.2, 4


class Cost(NamedTuple):
    """Of one clone's step."""

    seconds: float
    computing: float  # the share of that in which it uses a core
    starts_processes: bool = False


# Of a simulator that fails or hangs here. It may need a main thread, which a worker has.
_UNFIT = Cost(math.inf, 1.0, starts_processes=True)


def count_workers(cost: Cost, clones: int, cores: int) -> int:
    fitting = max(cores, min(round(cores / max(cost.computing, 1e-3)), _MOST_WAITING))
    wanted = fitting if cost.computing < 0.5 else cores
    count = int(min(wanted, clones, clones * cost.seconds / _WORTH_A_WORKER))
    # One worker would only add its round trip, but it does take its processes with it.
    return count if count > 1 else int(cost.starts_processes)


def choose_workers(source: Source, clones: int, lesson: Lesson, patience: float) -> int:
    try:
        pack(source)
    except JaxrlError:
        return 0
    spaces, costs = source.describe().action, []
    spare = min(clones, _CLONES)
    before = set(descendants(os.getpid()))
    in_background(lambda: costs.append(_measure(source, spaces, spare, lesson))).join(patience)
    if not costs:  # The spare clones hang, and will never close what they have started.
        kill_all([each for each in descendants(os.getpid()) if each not in before])
    return count_workers(costs[0] if costs else _UNFIT, clones, count_cores())


def _measure(source: Source, spaces: dict[str, Any], clones: int, lesson: Lesson) -> Cost:
    host, before = Host(source, range(clones)), descendants(os.getpid())
    answer = host.answer(Order(lesson, 0, None))
    starts_processes = not set(descendants(os.getpid())) <= set(before)
    walls: list[float] = []
    busy = 0.0
    while isinstance(answer, Exchange) and len(walls) < _STEPS and sum(walls) < _SECONDS:
        actions = {
            agent: _guess(spaces[agent], report.observation, clones)
            for agent, report in answer.reports.items()
        }
        wall, core = time.perf_counter(), time.thread_time()
        answer = host.answer(Order(None, None, actions))
        busy += time.thread_time() - core
        walls.append(time.perf_counter() - wall)
    host.close()
    if not walls:
        return _UNFIT
    usual = statistics.median(walls)  # Other threads and programs lengthen some steps.
    return Cost(usual / clones, min(busy / len(walls) / usual, 1.0), starts_processes)


def _guess(space: Any, observation: Tree, clones: int) -> Tree:
    """Random actions, or the first allowed choice where a mask leaves that plain."""
    mask = observation.get(MASK) if isinstance(observation, dict) else None
    if isinstance(mask, np.ndarray) and hasattr(space, "n"):
        return mask.reshape(clones, -1).argmax(1).astype(np.int32)
    return map_leaves(lambda *rows: np.stack(rows), *[space.sample() for _ in range(clones)])
