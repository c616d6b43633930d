"""Unity's agents, which come and go, in a fixed number of slots."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxrl.config.errors import JaxrlError
from jaxrl.simulators.base import Report, Tree
from jaxrl.simulators.conversion import MASK
from jaxrl.simulators.unity import messages
from jaxrl.simulators.unity.layout import Side, observation_space
from jaxrl.simulators.unity.player import Brain
from jaxrl.simulators.unity.sensors import name_sensors
from jaxrl.simulators.unity.survey import too_many_agents


class _News:
    def __init__(self, count: int) -> None:
        self.reward = np.zeros(count, np.float32)
        self.terminated, self.truncated = np.zeros((2, count), bool)
        self.arrived: dict[int, int] = {}  # from a slot to the row of its info
        self.deciding: dict[int, int] = {}


class Slots:
    """Those of one side, clone by clone. An agent holds a slot for an episode."""

    def __init__(self, side: Side, clones: int) -> None:
        self._side, self._count = side, clones * len(side.agents)
        self._spaces = dict(observation_space(side.record))
        self._keys = name_sensors(len(side.record.sensors))
        self._held: dict[int, int] = {}
        # Taken in turn, since lessons and evaluations wait for episodes from every slot.
        self._free = deque(range(self._count))
        self.asking: list[int] = []  # a slot for each action that Unity waits for
        self.has_news = False

    def end_episodes(self) -> None:
        self._free.extend(self._held.values())
        self._held.clear()

    def read(self, brain: Brain | None, infos: Sequence[Any]) -> dict[str, Report]:
        """An exchange's infos as reports by agent. Without infos, `brain` is None."""
        news, values, self.asking = _News(self._count), {}, []
        if brain:
            values = self._decode(brain, infos)
            self._follow(brain, infos, news)
            _check_finite(news.reward, "a reward", brain)
        self.has_news = bool(news.arrived or news.deciding)
        arrived, next_observation = self._place(values, news.arrived)
        outcome = arrived, news.reward, news.terminated, news.truncated, next_observation
        return self._by_agent(Report(*outcome, *self._place(values, news.deciding)))

    def write(self, actions: dict[str, Tree], message: Any) -> None:
        """Add an action for each request, in their order."""

        def gather(key: str) -> list[list]:
            if key not in actions[self._side.agents[0]]:
                return [[]] * len(self.asking)
            rows = np.stack([actions[agent][key] for agent in self._side.agents], axis=1)
            return rows.reshape(self._count, -1)[self.asking].tolist()

        for continuous, discrete in zip(gather("continuous"), gather("discrete"), strict=True):
            messages.add_action(message, continuous, discrete)

    def _follow(self, brain: Brain, infos: Sequence[Any], news: _News) -> None:
        """In order, since an agent may end and decide in one exchange, even several times."""
        begun = set()  # slots whose episode began here, and so has no result yet
        for row, info in enumerate(infos):
            agent, done = info.id, info.done
            if (slot := self._held.get(agent)) is None:
                if done:
                    continue  # it has not decided since its last ending
                begun.add(slot := self._take(agent, brain))
            if slot not in begun:
                news.arrived[slot] = row
                news.reward[slot] += info.reward + info.group_reward
                if done:
                    (news.truncated if info.max_step_reached else news.terminated)[slot] = True
            if done:
                self._free.append(self._held.pop(agent))
                news.deciding.pop(slot, None)
            else:
                self.asking.append(slot)
                news.deciding[slot] = row

    def _take(self, agent: int, brain: Brain) -> int:
        if not self._free:
            raise too_many_agents(brain, self._count)
        slot = self._held[agent] = self._free.popleft()
        return slot

    def _decode(self, brain: Brain, infos: Sequence[Any]) -> dict[str, np.ndarray]:
        """The observation `[infos, ...]`."""
        values, observations = {}, [info.observations for info in infos]
        try:
            if set(map(len, observations)) != {len(brain.sensors)}:
                raise JaxrlError("They differ in their number of sensors.")
            for number, (key, sensor) in enumerate(zip(self._keys, brain.sensors, strict=True)):
                values[key] = part = sensor.read_many([each[number] for each in observations])
                if sensor.is_png and part.dtype != np.uint8:  # grey, as the mean of its colours
                    values[key] = np.round(part * 255)
        except JaxrlError as error:
            raise JaxrlError(f"The agents of {brain.behavior} must be alike. {error}") from error
        for key, sensor in zip(self._keys, brain.sensors, strict=True):
            if not sensor.is_png:
                _check_finite(values[key], f"a value of the sensor {sensor.name or key}", brain)
        if choices := sum(brain.record.branches):
            masks = (info.forbidden for info in infos)  # empty, until an agent first masks
            joined = b"".join(each if len(each) == choices else bytes(choices) for each in masks)
            values[MASK] = np.frombuffer(joined, np.uint8).reshape(-1, choices) == 0
        return values

    def _place(self, values: dict[str, np.ndarray], rows: dict[int, int]) -> tuple[Any, Tree]:
        """Which slots have a row, and an observation with those rows in them."""
        flags = np.zeros(self._count, bool)
        observation = {
            key: (np.ones if key == MASK else np.zeros)((self._count, *space.shape), space.dtype)
            for key, space in self._spaces.items()
        }
        if rows:
            slots, chosen = np.array([list(rows), list(rows.values())])
            flags[slots] = True
            for key, part in observation.items():
                part[slots] = values[key][chosen]
        return flags, observation

    def _by_agent(self, report: Report) -> dict[str, Report]:
        agents = self._side.agents

        def pick(field: Tree, seat: int) -> Tree:
            if isinstance(field, dict):
                return {key: part[seat :: len(agents)] for key, part in field.items()}
            return field[seat :: len(agents)]

        return {
            agent: Report(*[pick(field, seat) for field in report])
            for seat, agent in enumerate(agents)
        }


def _check_finite(values: np.ndarray, what: str, brain: Brain) -> None:
    if not np.isfinite(values).all():
        raise JaxrlError(
            f"In the behaviour {brain.behavior}, {what} is NaN or infinite. Look in the scene "
            "for a division by zero, or a body that the physics has thrown away."
        )
