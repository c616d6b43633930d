"""Episodes in running models."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jaxrl.simulators.base import Exchange, Lesson, Report, Simulator, Tree, draw
from jaxrl.simulators.fmu.instance import Instance, ModelFailure, Port, explaining_failures
from jaxrl.simulators.fmu.signals import Signal
from jaxrl.simulators.fmu.wiring import Wiring

_LARGEST = float(np.finfo(np.float32).max)


def _spans(parts: Iterable[list[Signal]]) -> list[slice]:
    """Where each part lies once they are joined."""
    ends = itertools.accumulate(map(len, parts), initial=0)
    return [slice(*pair) for pair in itertools.pairwise(ends)]


class Outcome(NamedTuple):
    """One clone's step. Observations are those of all agents, joined, and the rest is by agent."""

    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    next_observation: np.ndarray
    observation: np.ndarray


class Clone:
    """One model, which plays one episode after another."""

    _steps: int
    _finished: np.ndarray  # by agent

    def __init__(self, instance: Instance, wiring: Wiring, version: int, fast_reset: bool) -> None:
        self.instance, self._wiring, self._fast_reset = instance, wiring, fast_reset
        agents = wiring.agents.values()
        seen = [signal for agent in agents for signal in agent.observation]
        flags = [signal for agent in agents for signal in agent.done]
        self._read = seen + [agent.reward for agent in agents] + flags
        self._outputs = Port(self._read, version)
        self._seen, self._rewards = slice(len(seen)), slice(len(seen), len(seen) + len(agents))
        # [agent, flag]: whether the flag is one of the agent's.
        self._heeds = np.repeat(np.eye(len(agents), dtype=bool), [len(a.done) for a in agents], 1)

        driven = [signal for agent in agents for signal in agent.actions.signals]
        self._driven = _spans(agent.actions.signals for agent in agents)
        self._starts = [signal.starts[signal.offset] for signal in driven]
        self._drawn = [(name, s) for name in sorted(wiring.params) for s in wiring.params[name]]
        self._is_input = np.array([signal.is_input for _, signal in self._drawn], bool)
        # Drawn inputs go with the actions, since they may be elements of the same array.
        self._inputs = Port(driven + [s for _, s in self._drawn if s.is_input], version)
        self._presets = Port([s for _, s in self._drawn if not s.is_input], version)

    def reset(self, rng: np.random.Generator, lesson: Lesson) -> Outcome:
        self._rng = rng
        observation, nobody = self._start(lesson), self._finished
        return Outcome(np.zeros(len(nobody)), nobody, nobody, observation, observation)

    def step(self, actions: dict[str, Tree], row: int, lesson: Lesson) -> Outcome:
        clock, finished = self._wiring.clock, self._finished
        for index, (name, agent) in enumerate(self._wiring.agents.items()):
            if not finished[index]:
                self._given[self._driven[index]] = agent.actions.values(actions[name], row)
        self._inputs.write(self.instance.fmu, self._given)
        has_ended = self._advance()
        values = self._outputs.read(self.instance.fmu)
        rewards = values[self._rewards]
        rewards[finished] = 0
        self._check_finite(values)

        # A model that stops at its stop time has only run out of time.
        is_stop_time = has_ended and -1e-6 <= self._steps - clock.steps_to_stop <= 1 + 1e-6
        terminated = finished | self._heeds @ (values[self._rewards.stop :] != 0)
        terminated |= has_ended and not is_stop_time
        is_late = is_stop_time or self._steps >= clock.warm_up_steps + clock.max_steps
        self._finished, seen = terminated, values[self._seen]
        observation = self._start(lesson) if is_late or terminated.all() else seen
        return Outcome(rewards, terminated, ~terminated & is_late, seen, observation)

    def _start(self, lesson: Lesson) -> np.ndarray:
        """Begin an episode, and return its first observation."""
        drawn = np.array(
            [min(max(draw(lesson[name], self._rng), s.low), s.high) for name, s in self._drawn]
        )
        self._given = np.concatenate([self._starts, drawn[self._is_input]])
        self._finished, self._steps = np.zeros(len(self._driven), bool), 0
        self.instance.renew(self._fast_reset)
        fmu, clock = self.instance.fmu, self._wiring.clock
        self._presets.write(fmu, drawn[~self._is_input])
        fmu.begin(clock.start)
        self._inputs.write(fmu, self._given)
        fmu.exitInitializationMode()
        if any(self._advance() for _ in range(clock.warm_up_steps)):
            raise ModelFailure("The model ended its simulation within env.fmu.warm_up_steps.")
        observation = self._outputs.read(fmu)[self._seen]
        self._check_finite(observation)
        return observation

    def _advance(self) -> bool:
        time = self._time
        self._steps += 1
        return self.instance.fmu.advance(time, self._wiring.clock.sample_time)

    @property
    def _time(self) -> float:
        """A product, since a sum would drift away from the model's own steps."""
        return self._wiring.clock.start + self._steps * self._wiring.clock.sample_time

    def _check_finite(self, values: np.ndarray) -> None:
        if not (is_finite := np.abs(values) <= _LARGEST).all():
            index = is_finite.argmin()
            raise ModelFailure(
                f"The FMU's {self._read[index].name} is {values[index]:g} at {self._time:g} s."
            )


class FmuSimulator(Simulator):
    def __init__(self, clones: dict[int, Clone], wiring: Wiring) -> None:
        self._clones = clones
        spans = _spans(agent.observation for agent in wiring.agents.values())
        self._seen_by = dict(zip(wiring.agents, spans, strict=True))
        self._lesson: Lesson = {}

    def teach(self, lesson: Lesson) -> None:
        self._lesson = lesson

    def reset(self, seed: int) -> Exchange:
        with explaining_failures():
            outcomes = [
                clone.reset(np.random.default_rng([seed, number]), self._lesson)
                for number, clone in self._clones.items()
            ]
        return self._report(outcomes, arrived=False)

    def step(self, actions: dict[str, Tree]) -> Exchange:
        with explaining_failures():
            clones = enumerate(self._clones.values())
            outcomes = [clone.step(actions, row, self._lesson) for row, clone in clones]
        return self._report(outcomes, arrived=True)

    def close(self) -> None:
        for clone in self._clones.values():
            clone.instance.close()

    def _report(self, outcomes: list[Outcome], arrived: bool) -> Exchange:
        types = (np.float32, bool, bool, np.float32, np.float32)
        batch = Outcome(*map(np.array, zip(*outcomes, strict=True), types))
        everyone = np.ones(len(outcomes), bool)
        reports = {
            name: Report(
                everyone & arrived,
                batch.reward[:, index],
                batch.terminated[:, index],
                batch.truncated[:, index],
                batch.next_observation[:, seen],
                everyone,
                batch.observation[:, seen],
            )
            for index, (name, seen) in enumerate(self._seen_by.items())
        }
        return Exchange(reports)
