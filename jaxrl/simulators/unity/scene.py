"""One player as a simulator."""

import time
from typing import Any

import numpy as np

from jaxrl.config.errors import JaxrlError
from jaxrl.simulators.base import Exchange, Lesson, Report, Simulator, Statistic, Tree
from jaxrl.simulators.unity import channels, messages
from jaxrl.simulators.unity.layout import Layout
from jaxrl.simulators.unity.player import Player
from jaxrl.simulators.unity.slots import Slots
from jaxrl.simulators.unity.survey import check_brain


class Scene(Simulator):
    def __init__(self, player: Player, layout: Layout) -> None:
        self._player = player
        self._sides = {(side.behavior, side.team): side for side in layout.sides}
        self._slots = {key: Slots(side, layout.clones) for key, side in self._sides.items()}
        self._names: dict[Slots, str] = {}  # as Unity calls those that it has shown
        self._lesson: Lesson = {}
        self._unsent: Lesson = {}
        self._rng = np.random.default_rng(0)

    def teach(self, lesson: Lesson) -> None:
        self._lesson = self._unsent = lesson

    def reset(self, seed: int) -> Exchange:
        self._rng = np.random.default_rng([seed, self._player.number])
        self._unsent = self._lesson
        for slots in self._slots.values():
            slots.end_episodes()
        return self._await_news(*self._player.reset(seed, self._take_lesson()))

    def step(self, actions: dict[str, Tree]) -> Exchange:
        return self._await_news(*self._act(actions))

    def close(self) -> None:
        self._player.close()

    def _act(self, actions: dict[str, Tree]) -> tuple[dict[str, Any], list[Statistic]]:
        message = messages.Message()
        for slots, name in self._names.items():
            if slots.asking:
                slots.write(actions, message.input.orders.brains.add(name=name))
        return self._player.exchange(message, self._take_lesson())

    def _take_lesson(self) -> bytes:
        lesson, self._unsent = self._unsent, {}
        return channels.write_lesson(lesson, self._rng)

    def _await_news(self, infos: dict[str, Any], statistics: list[Statistic]) -> Exchange:
        """Unity also calls about agents that end without having decided."""
        deadline = time.monotonic() + self._player.timeout
        reports = self._read(infos)
        while not any(slots.has_news for slots in self._slots.values()):
            if time.monotonic() > deadline:
                raise self._player.silence()
            infos, more = self._player.exchange(messages.Message())
            reports, statistics = self._read(infos), statistics + more
        return Exchange(reports, statistics=statistics)

    def _read(self, infos: dict[str, Any]) -> dict[str, Report]:
        for name in infos.keys() - self._names.values():
            self._admit(name)
        reports: dict[str, Report] = {}
        for slots in self._slots.values():
            name = self._names.get(slots, "")
            agents = list(infos.get(name, ()))
            reports |= slots.read(self._player.brains[name] if agents else None, agents)
        return reports

    def _admit(self, name: str) -> None:
        brain = self._player.brains[name]
        if (key := (brain.behavior, brain.team)) not in self._sides:
            raise JaxrlError(
                f"Team {brain.team} of {brain.behavior} has appeared in the scene, and this run "
                "does not know it.\nStart a new run with a longer env.unity.survey, or have one "
                "of its agents decide when the scene starts."
            )
        check_brain(brain, self._sides[key].record)
        self._names[self._slots[key]] = name
