"""`env.id=unity`: the editor, or built players."""

import os
from pathlib import Path

from jaxrl.config.errors import JaxrlError
from jaxrl.config.settings import Config, EnvConfig
from jaxrl.config.unity import UnityConfig
from jaxrl.simulators.base import Division, Simulator, Source, Spaces
from jaxrl.simulators.unity.channels import check_parameter
from jaxrl.simulators.unity.layout import Layout, lay_out
from jaxrl.simulators.unity.player import Player
from jaxrl.simulators.unity.scaling import fit_to_scene
from jaxrl.simulators.unity.scene import Scene
from jaxrl.simulators.unity.survey import count_agents, make_records

LOGS = "unity"  # in the run's folder


class UnitySource(Source):
    def __init__(self, config: EnvConfig) -> None:
        self._env, self._unity = config, config.unity or UnityConfig()
        self._logs: Path | None = None
        self._surveyed: dict[int, Player] = {}  # kept for `open`, so that Play is pressed once
        if config.kwargs:
            raise JaxrlError("Unity takes no env.kwargs. Use env.params or env.unity.args.")
        for name, parameter in config.params.items():
            for lesson in parameter.stages:
                check_parameter(name, lesson.value)

    def settle(self, config: Config) -> Config:
        if config.population > 1:
            raise JaxrlError(
                "A Unity scene trains one member at a time. For several runs in turn: "
                "jaxrl run -m seed=0,1,2 ..."
            )
        self._logs = Path(os.path.expanduser(config.run_dir), LOGS) if config.run_dir else None
        lesson = {name: each.stages[0].value for name, each in self._env.params.items()}
        for number in range(self._unity.players):  # so that they load side by side
            self._surveyed[number] = self._start(number)
        found = []
        try:
            for player in self._surveyed.values():
                counts = count_agents(player, lesson, config.seed, self._unity.survey)
                found += [(player.brains[name], count) for name, count in counts.items()]
        except ConnectionError as error:
            raise JaxrlError(str(error)) from error
        records = make_records(found, self._unity.behaviors)
        self._unity = self._unity.model_copy(update={"behaviors": records})
        return fit_to_scene(config, self._unity, self._layout)

    def describe(self) -> Spaces:
        return self._layout.spaces

    def divide(self, clones: int) -> Division:
        each, players = self._layout.clones, self._unity.players
        if clones != each * players:
            raise JaxrlError(
                f"With env.unity.players={players}, this scene needs env.num_envs={each * players}."
            )
        parts = [range(first, first + each) for first in range(0, clones, each)]
        return Division(parts, in_workers=False, exclusive=True)

    def open(self, clones: range) -> Simulator:
        number = clones.start // self._layout.clones
        player = self._surveyed.pop(number) if number in self._surveyed else self._start(number)
        return Scene(player, self._layout)

    def close(self) -> None:
        while self._surveyed:
            self._surveyed.popitem()[1].close()

    @property
    def _layout(self) -> Layout:
        records = self._unity.behaviors
        if not (records and all(each.sensors and each.agents for each in records.values())):
            raise JaxrlError(
                "A Unity scene's spaces are known only once it runs. Give the config itself to "
                "jaxrl.fit, or use a run's config.yaml, which records them."
            )
        return lay_out(records)

    def _start(self, number: int) -> Player:
        return Player(self._unity, number, self._env.timeout, self._logs)
