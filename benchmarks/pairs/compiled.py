"""The task as compiled environments, and demonstrations of it."""

import functools
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from gymnax.environments.environment import Environment, EnvParams, EnvState

import jaxrl
from benchmarks.pairs.rules import END_CHANCE, LEAVES_AT, STEPS, Rules, form_teams
from jaxrl.recordings.npz import encode_npz

_KINDS = SimpleNamespace(**vars(spaces), MultiDiscrete=jaxrl.MultiDiscrete)


@struct.dataclass
class Params(EnvParams):
    prize: float = 1.0
    max_steps_in_episode: int = STEPS


@struct.dataclass
class State(EnvState):
    words: jax.Array


class Solo(Environment):
    default_params = Params()

    def __init__(self, sees: str, does: str) -> None:
        self.rules = Rules(jnp, _KINDS, sees, does)

    def reset_env(self, key: jax.Array, params: Params) -> tuple:
        return self._ask(key, jnp.int32(0))

    def step_env(self, key: jax.Array, state: Any, action: Any, params: Params) -> tuple:
        ask_key, end_key = jax.random.split(key)
        reward = self._each(functools.partial(self.rules.pay, prize=params.prize), state, action)
        ends = jax.random.bernoulli(end_key, END_CHANCE)
        return *self._ask(ask_key, state.time + 1), reward, ends, self._info(state.time + 1)

    def demonstrate(self, state: Any, params: Params) -> Any:
        return self._each(self.rules.answer, state)

    def action_space(self, params: Params) -> Any:
        return self.rules.actions

    def observation_space(self, params: Params) -> Any:
        return self.rules.observations

    def _ask(self, key: jax.Array, time: jax.Array) -> tuple:
        def observe(word: jax.Array) -> Any:
            seen = self.rules.observe(word, time)
            return seen | jax.tree.map(jnp.asarray, self.rules.info) if self.rules.info else seen

        state = State(time, jax.random.bernoulli(key, shape=(3,)).astype(jnp.int32))
        return self._each(observe, state), state

    def _each(self, function: Any, state: Any, *actions: Any) -> Any:
        return function(state.words[0], *actions)

    def _info(self, time: jax.Array) -> dict:
        return {}


class Party(Solo):
    """Two teams. `player_1` leaves before the others."""

    def __init__(self, sees: str, does: str, guest: bool) -> None:
        super().__init__(sees, does)
        self.teams = form_teams(guest)
        self.agents = sum(self.teams.values(), ())

    def action_space(self, params: Params) -> Any:
        return spaces.Dict(dict.fromkeys(self.agents, self.rules.actions))

    def observation_space(self, params: Params) -> Any:
        return spaces.Dict(dict.fromkeys(self.agents, self.rules.observations))

    def _each(self, function: Any, state: Any, *actions: Any) -> Any:
        return {
            name: function(state.words[place], *(each[name] for each in actions))
            for place, name in enumerate(self.agents)
        }

    def _info(self, time: jax.Array) -> dict:
        return {"finished": dict.fromkeys(self.agents, False) | {"player_1": time == LEAVES_AT}}


def write_demonstrations(path: Path, sees: str, does: str) -> None:
    rules = Rules(np, _KINDS, sees, does)
    steps = [(rules.observe(i % 2, i % STEPS), rules.answer(i % 2)) for i in range(8 * STEPS)]
    path.write_bytes(encode_npz(jaxrl.Recording(*jax.tree.map(lambda *x: np.stack(x), *steps))))
