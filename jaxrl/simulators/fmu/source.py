"""`env.id=fmu`."""

import numpy as np

from jaxrl.config.errors import JaxrlError
from jaxrl.config.settings import Config, EnvConfig
from jaxrl.simulators.base import Division, Simulator, Source, Spaces
from jaxrl.simulators.fmu.archive import Snapshot, read_archive
from jaxrl.simulators.fmu.instance import Instance
from jaxrl.simulators.fmu.simulator import Clone, FmuSimulator
from jaxrl.simulators.fmu.wiring import wire


class FmuSource(Source):
    def __init__(self, config: EnvConfig) -> None:
        if config.fmu is None:
            raise JaxrlError("env.id=fmu needs env.fmu: the model's path, and its variables.")
        if config.kwargs:
            raise JaxrlError("An FMU takes no env.kwargs. Set its parameters under env.params.")
        self._config, self._workers = config.fmu, config.workers
        self._archive, model = read_archive(config.fmu.path)
        self._wiring = wire(config.fmu, config.params, model)
        self._snapshot = Snapshot(self._archive)

    def describe(self) -> Spaces:
        from gymnasium.spaces import Box  # which workers can do without

        agents = self._wiring.agents.items()
        teams: dict[str, list[str]] = {}
        for name, ports in self._config.agents.items():
            teams.setdefault(ports.team or name, []).append(name)
        has_teams = any(ports.team for ports in self._config.agents.values())
        return Spaces(
            {name: Box(-np.inf, np.inf, (len(agent.observation),)) for name, agent in agents},
            {name: agent.actions.space() for name, agent in agents},
            teams if has_teams else None,
        )

    def settle(self, config: Config) -> Config:
        self.divide(config.env.num_envs)
        return config

    def divide(self, clones: int) -> Division:
        """Also refuses a model that cannot run here."""
        self._archive.check_platform()
        if self._workers == 0:
            raise JaxrlError(
                "An FMU cannot run in the run's own process, whose working directory it would "
                "change. Set env.workers to 1 or more."
            )
        workers = min(self._workers or clones, clones)
        if workers < clones and self._archive.once_per_process and self._archive.libraries[1:]:
            raise JaxrlError(
                f"{self._archive.path} allows one instance in a process, and its further "
                "libraries cannot be kept apart. Leave env.workers unset."
            )
        return Division.even(clones, workers)

    def open(self, clones: range) -> Simulator:
        return FmuSimulator({number: self._make_clone() for number in clones}, self._wiring)

    def _make_clone(self) -> Clone:
        instance = Instance(self._snapshot)
        return Clone(instance, self._wiring, self._archive.version, self._config.fast_reset)
