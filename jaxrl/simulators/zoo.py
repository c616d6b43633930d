"""`env.id=pettingzoo/MODULE`: environments with PettingZoo's parallel API."""

import contextlib
import functools
import importlib.util
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxrl.config.errors import JaxrlError, suggest
from jaxrl.config.imports import import_module, import_named
from jaxrl.config.settings import EnvConfig
from jaxrl.simulators.base import Exchange, Lesson, Report, Simulator, Source, Spaces, Tree
from jaxrl.simulators.conversion import Actions, Observations
from jaxrl.simulators.episodes import (
    Clone,
    check_parameters,
    explaining,
    read_statistics,
    report_reset,
)
from jaxrl.simulators.trees import with_rows

# Where a name without its package is looked for.
_FAMILIES = (
    "mpe2",
    "pettingzoo.atari",
    "pettingzoo.butterfly",
    "pettingzoo.classic",
    "pettingzoo.sisl",
)


class _Cast(NamedTuple):
    """By the environment's own names for its agents, which need not be text."""

    observations: dict[Any, Observations]
    actions: dict[Any, Actions]
    teams: dict[str, list[str]] | None
    world: Observations | None


class PettingZooSource(Source):
    def __init__(self, config: EnvConfig) -> None:
        if importlib.util.find_spec("pettingzoo") is None:
            raise JaxrlError(f"env.id={config.id} needs PettingZoo: pip install pettingzoo")
        self._config, self._make = config, _find(config.id)

    def describe(self) -> Spaces:
        observations, actions, teams, world = self._cast
        return Spaces(
            {str(agent): each.space for agent, each in observations.items()},
            {str(agent): each.space for agent, each in actions.items()},
            teams,
            None if world is None else world.space,
        )

    def open(self, clones: range) -> Simulator:
        games = [_Game(self._make(**self._config.kwargs), number) for number in clones]
        return ZooSimulator(games, self._cast)

    @functools.cached_property
    def _cast(self) -> _Cast:
        with explaining(self._config), contextlib.closing(self._make(**self._config.kwargs)) as env:
            check_parameters(env, self._config.params)
            game = _Game(env, 0)
            game.start({}, 0)
            return _Cast(
                {x: Observations(env.observation_space(x), game.infos[x]) for x in game.playing},
                {x: Actions(env.action_space(x)) for x in game.playing},
                _read_teams(env),
                _read_world(game),
            )


class _Game(Clone):
    """Keeps the last word on every agent, since PettingZoo drops those that have left."""

    def start(self, lesson: Lesson, seed: int | None = None) -> None:
        seen, infos = self.reset(lesson, seed)
        self.playing = list(self.env.possible_agents)
        for absent in set(self.playing) - set(self.env.agents):
            raise _joins_late(absent)
        self.seen = {agent: seen[agent] for agent in self.playing}
        self.infos = {agent: infos.get(agent, {}) for agent in self.playing}

    def play(self, actions: dict[Any, list[Any]], row: int) -> list[tuple[float, bool, bool]]:
        """The reward, termination and truncation of each agent in `actions`."""
        chosen = {agent: actions[agent][row] for agent in self.playing}
        seen, rewards, ends, cuts, infos = self.env.step(chosen)
        self.seen.update(seen)
        self.infos.update(infos)
        staying, results = self.env.agents, {}
        for agent in chosen:
            cut = bool(cuts.get(agent))
            ended = bool(ends.get(agent)) or not (cut or agent in staying)
            results[agent] = float(rewards.get(agent, 0.0)), ended, cut
        self.playing = [agent for agent, (_, ended, cut) in results.items() if not (ended or cut)]
        for agent in staying:
            if agent not in chosen and not (ends.get(agent) or cuts.get(agent)):
                raise _joins_late(agent)
        return [results.get(agent, (0.0, True, False)) for agent in actions]


class ZooSimulator(Simulator):
    def __init__(self, games: list[_Game], cast: _Cast) -> None:
        self._games, self._cast = games, cast

    def teach(self, lesson: Lesson) -> None:
        self._lesson = lesson

    def reset(self, seed: int) -> Exchange:
        for game in self._games:
            game.start(self._lesson, seed)
        seen, world = self._observe(self._games)
        reports = {agent: report_reset(own, len(self._games)) for agent, own in seen.items()}
        return Exchange(reports, None if world is None else (world, world))

    def step(self, actions: dict[str, Tree]) -> Exchange:
        games = self._games
        split = {x: each.split(actions[str(x)]) for x, each in self._cast.actions.items()}
        results = np.array([game.play(split, row) for row, game in enumerate(games)], np.float32)
        first = last = self._observe(games)
        ended = {row: game for row, game in enumerate(games) if not game.playing}
        infos = [game.infos[agent] for game in ended.values() for agent in split]
        statistics = [found for info in infos for found in read_statistics(info)]
        if ended:
            for game in ended.values():
                game.start(self._lesson)
            first = with_rows(last, list(ended), self._observe(list(ended.values())))
        reports = {}
        for agent, (reward, ends, cuts) in zip(last[0], results.transpose(1, 2, 0), strict=True):
            arrived, deciding = np.ones((2, len(games)), bool)
            outcome = reward.copy(), ends > 0, cuts > 0, last[0][agent]
            reports[agent] = Report(arrived, *outcome, deciding, first[0][agent])
        return Exchange(reports, None if last[1] is None else (last[1], first[1]), statistics)

    def close(self) -> None:
        for game in self._games:
            game.env.close()

    def _observe(self, games: Sequence[_Game]) -> tuple[dict[str, Tree], Tree]:
        seen = {
            str(agent): each.stack([x.seen[agent] for x in games], [x.infos[agent] for x in games])
            for agent, each in self._cast.observations.items()
        }
        world = self._cast.world
        return seen, None if world is None else world.stack([x.env.state() for x in games], ())


def _joins_late(agent: Any) -> JaxrlError:
    return JaxrlError(
        f"The agent {agent} is not in play from the start of an episode until it leaves for good.\n"
        "Keep an agent that waits in env.agents, with a mask that allows it one action."
    )


def _read_teams(env: Any) -> dict[str, list[str]] | None:
    teams = getattr(env.unwrapped, "teams", None)
    if not isinstance(teams, Mapping):
        return None
    return {str(team): list(map(str, members)) for team, members in teams.items()}


def _read_world(game: _Game) -> Observations | None:
    """Nothing for a state that only joins the observations, which a critic gets for free."""
    try:
        space, state = game.env.state_space, game.env.state()
    except (AttributeError, NotImplementedError):
        return None
    if all(isinstance(x, np.ndarray) for x in (state, *game.seen.values())):
        joined = np.concatenate([x.ravel() for x in game.seen.values()])
        if np.array_equal(state.ravel(), joined):
            return None
    return Observations(space)


def _find(env_id: str) -> Callable[..., Any]:
    """Settings may come from someone else's run folder, so nothing but an environment is called."""
    from pettingzoo import ParallelEnv

    name = env_id.partition("/")[2].replace("/", ".")
    if ":" in name:
        found = import_named(name, "env.id")
        if not (isinstance(found, type) and issubclass(found, ParallelEnv)):
            raise JaxrlError(f"env.id={env_id} should name a subclass of PettingZoo's ParallelEnv.")
        return found
    module = import_module(_spell_out(name), f"env.id={env_id}")
    if not hasattr(module, "parallel_env"):
        raise JaxrlError(
            f"env.id={env_id} has no parallel_env. Only PettingZoo's parallel API can be trained "
            "on, in which all agents act at once."
        )
    return module.parallel_env


def _spell_out(name: str) -> str:
    """The module for a name such as `simple_spread_v3` or `sisl.pursuit_v4`, in any letter case."""
    top = name.partition(".")[0]
    if top and (Path(f"{top}.py").exists() or Path(top).is_dir()):
        return name
    known = [f"{family}.{module}" for family in _FAMILIES for module in _list_modules(family)]
    fitting = [module for module in known if f".{module}".endswith(f".{name.lower()}")]
    if len(fitting) == 1:
        return fitting[0]
    if top not in ("mpe2", "pettingzoo") and top.isidentifier() and importlib.util.find_spec(top):
        return name
    remedy = "" if _list_modules("mpe2") else "\nThe particle environments need: pip install mpe2"
    raise JaxrlError(f"No PettingZoo module is named {name}. {suggest(name, known)}{remedy}")


def _list_modules(family: str) -> list[str]:
    spec = importlib.util.find_spec(family)
    modules = pkgutil.iter_modules(spec.submodule_search_locations or []) if spec else ()
    return [module.name for module in modules if module.name.rpartition("_v")[2].isdigit()]
