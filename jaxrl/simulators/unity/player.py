"""A conversation with one Unity player: the editor, or a build that we start."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

from jaxrl.config.errors import JaxrlError
from jaxrl.config.unity import BehaviorRecord, SensorRecord, UnityConfig
from jaxrl.simulators.base import Statistic
from jaxrl.simulators.unity import channels, messages
from jaxrl.simulators.unity.build import Build
from jaxrl.simulators.unity.link import Link
from jaxrl.simulators.unity.sensors import UnitySensor

log = logging.getLogger("jaxrl")

EDITOR_PORT = 5004
_PROTOCOL, _PACKAGE = "1.5.0", "1.1.0"  # of the ML-Agents trainer that we speak like
_POLL_SECONDS = 0.1
_WHY_SILENT = (
    "The scene needs an Agent whose Behavior Type is Default, and that requests decisions. "
    "If it is only slow or paused, raise env.timeout."
)


class Brain(NamedTuple):
    """The agents of one behaviour in one team, which Unity names `Behavior?team=0`."""

    behavior: str
    team: int
    sensors: list[UnitySensor]
    record: BehaviorRecord  # without the number of agents


class Player:
    """It raises `ConnectionError` where a new start may help."""

    def __init__(self, config: UnityConfig, number: int, timeout: float, logs: Path | None) -> None:
        self.number, self.timeout, self._config = number, timeout, config
        self.brains: dict[str, Brain] = {}
        self._name = f"Unity player {number}" if config.path else "The Unity editor"
        self._package: str | None = None
        self._is_closed = False
        usual_port = 0 if config.path else EDITOR_PORT
        self._link = Link(config.port + number if config.port else usual_port)
        try:
            self._build = Build(config, number, self._link.port, logs) if config.path else None
        except BaseException:
            self._link.close()
            raise

    def reset(self, seed: int, side_channels: bytes) -> tuple[dict[str, Any], list[Statistic]]:
        """Unity takes a seed only when it connects."""
        if self._package is None:
            self._shake_hands(seed)
            side_channels = channels.write_engine(self._config) + side_channels
        return self.exchange(messages.Message(), side_channels, messages.RESET)

    def exchange(
        self, message: Any, side_channels: bytes = b"", command: int = messages.STEP
    ) -> tuple[dict[str, Any], list[Statistic]]:
        """Send a message with actions. Returns the infos of each brain's agents, in order."""
        message.input.orders.command = command
        message.input.orders.side_channels = side_channels
        self._link.send(message)
        output = self._receive()
        if output.greeting.protocol:
            raise ConnectionError(f"{self._name} has started again.")
        infos = {each.name: each.agents.each for each in output.news.brains if each.agents.each}
        for parameters in output.greeting.brains:  # sent once, with the first of its agents
            if agents := infos.get(parameters.brain_name):
                self.brains[parameters.brain_name] = self._read_brain(parameters, agents[0])
        return infos, list(channels.read_statistics(output.news.side_channels))

    def silence(self) -> ConnectionError:
        return self._failure(f"asked for no decision in {self.timeout:g} s.", _WHY_SILENT)

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._link.close()
            if self._build:
                self._build.close()

    def _shake_hands(self, seed: int) -> None:
        if not self._build:
            log.warning(f"Press Play in the Unity editor. Listening on port {self._link.port}.")
        greeting = self._receive(is_first=True).greeting
        if greeting.protocol.partition(".")[0] != _PROTOCOL.partition(".")[0]:
            raise JaxrlError(
                f"{self._name} speaks version {greeting.protocol[:20] or '0'} of ML-Agents' "
                f"protocol, and jaxrl speaks {_PROTOCOL}.\n"
                "Use a release of com.unity.ml-agents whose protocol is 1.x, such as 3.0."
            )
        message = messages.Message()
        welcome = message.input.welcome
        welcome.seed, welcome.areas = (seed + self.number) % 2**31, self._config.areas
        welcome.protocol, welcome.package = _PROTOCOL, _PACKAGE
        for capability in welcome.capabilities.DESCRIPTOR.fields:
            setattr(welcome.capabilities, capability.name, True)
        self._link.send(message)
        self._receive()  # an empty call, which waits for the first reset
        self._package = greeting.package

    def _receive(self, is_first: bool = False) -> Any:
        # Counting polls leaves out the time for which the run itself was suspended.
        for _ in range(max(round(self.timeout / _POLL_SECONDS), 1)):
            if (message := self._link.receive(_POLL_SECONDS)) is not None:
                if message.header.status != messages.OK:
                    raise self._failure("has quit." if self._build else "has left play mode.")
                return message.output
            if self._is_closed:
                raise ConnectionError(f"{self._name} was closed.")
            if self._build and (status := self._build.exit_status) is not None:
                raise self._failure(f"exited with status {status}.")
        if not is_first:
            raise self.silence()
        if self._build:
            hint = "Without a display, set env.unity.no_graphics=true."
            raise self._failure(f"did not connect in {self.timeout:g} s.", _WHY_SILENT, hint)
        raise JaxrlError(
            f"The Unity editor did not connect to port {self._link.port} in {self.timeout:g} s.\n"
            "Press Play once the run is listening, or name a build with env.unity.path. "
            "env.timeout gives you longer."
        )

    def _failure(self, what: str, *hints: str) -> ConnectionError:
        last_words = self._build.quote_log() if self._build else ""
        return ConnectionError("\n".join([f"{self._name} {what}{last_words}", *hints]))

    def _read_brain(self, parameters: Any, info: Any) -> Brain:
        behavior, _, team = parameters.brain_name.partition("?team=")
        major = str(self._package).partition(".")[0]
        from_package_3 = major.isdecimal() and int(major) >= 3
        try:
            sensors = [UnitySensor(each, from_package_3) for each in info.observations]
        except JaxrlError as error:
            raise JaxrlError(f"In the behaviour {behavior}: {error}") from error
        continuous, branches = messages.read_action_sizes(parameters)
        if not sensors or min(branches, default=continuous) < 1:
            raise JaxrlError(
                f"The behaviour {behavior} needs a sensor, and an action in each of its branches. "
                "Set them in Behavior Parameters."
            )
        seen = tuple(SensorRecord(name=s.name, shape=s.shape, png=s.is_png) for s in sensors)
        record = BehaviorRecord(continuous=continuous, branches=branches, sensors=seen)
        return Brain(behavior, int(team or 0), sensors, record)
