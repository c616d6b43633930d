"""The task as simulators, for PettingZoo and Gymnasium. Their workers import no JAX."""

from typing import Any

import gymnasium
import numpy as np
import pettingzoo

from benchmarks.pairs.rules import END_CHANCE, LEAVES_AT, STEPS, Rules, form_teams


class Party(pettingzoo.ParallelEnv):
    prize = 1.0

    def __init__(self, sees: str, does: str, guest: bool = False) -> None:
        self.rules, self.teams = Rules(np, gymnasium.spaces, sees, does), form_teams(guest)
        self.possible_agents = list(sum(self.teams.values(), ()))
        self._chance = np.random.default_rng(0)

    def observation_space(self, agent: str) -> Any:
        return self.rules.observations

    def action_space(self, agent: str) -> Any:
        return self.rules.actions

    def reset(self, seed: int | None = None, options: Any = None) -> tuple:
        self._chance = self._chance if seed is None else np.random.default_rng(seed)
        self.agents, self._time = list(self.possible_agents), 0
        return self._ask(), dict.fromkeys(self.agents, self.rules.info)

    def step(self, actions: dict[str, Any]) -> tuple:
        rewards = {x: self.rules.pay(self._words[x], actions[x], self.prize) for x in self.agents}
        self._time += 1
        is_over = self._chance.random() < END_CHANCE
        ends = {x: is_over or (x, self._time) == ("player_1", LEAVES_AT) for x in self.agents}
        cuts, seen = dict.fromkeys(self.agents, self._time == STEPS), self._ask()
        self.agents = [x for x in self.agents if not (ends[x] or cuts[x])]
        return seen, rewards, ends, cuts, dict.fromkeys(ends, self.rules.info)

    def _ask(self) -> dict[str, Any]:
        self._words = {name: self._chance.integers(2) for name in self.agents}
        return {name: self.rules.observe(word, self._time) for name, word in self._words.items()}


class Solo(gymnasium.Env):
    prize = 1.0

    def __init__(self, sees: str, does: str) -> None:
        self._party = party = Party(sees, does)
        party.possible_agents = ["player_0"]
        self.observation_space, self.action_space = party.rules.observations, party.rules.actions

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        self._party.prize = self.prize
        return tuple(each["player_0"] for each in self._party.reset(seed))

    def step(self, action: Any) -> tuple:
        return tuple(each["player_0"] for each in self._party.step({"player_0": action}))


gymnasium.register("Solo-v0", Solo)
