"""A user's environment. Certain values of `level` make it misbehave, in one compiled program."""

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces

NAN_OBSERVATION, NAN_FIRST_OBSERVATION, INFINITE_REWARD, HUGE_REWARD, STALL, PENALTY = range(
    101, 107
)


@struct.dataclass
class State(environment.EnvState):
    position: jax.Array
    key: jax.Array  # typed, which a checkpoint cannot hold as it is


@struct.dataclass
class Params(environment.EnvParams):
    max_steps_in_episode: int = 6
    level: float = 1.0


class Corridor(environment.Environment):
    """Walk to position 2. Every step earns the distance gained."""

    @property
    def default_params(self):
        return Params()

    def reset_env(self, key, params):
        state = State(time=0, position=jax.random.uniform(key) / params.level, key=key)
        return self._see(state, params.level == NAN_FIRST_OBSERVATION), state

    def step_env(self, key, state, action, params):
        level = params.level
        spins = jnp.where(level == STALL, 2**31 - 1, 0)
        gain = jax.lax.fori_loop(0, spins, lambda _, x: jnp.sin(x), action[0])
        state = State(state.time + 1, state.position + gain, jax.random.split(state.key)[0])
        reward = jnp.select(
            [level == INFINITE_REWARD, level == HUGE_REWARD, level == PENALTY],
            [jnp.inf, 3e38, -1.0],
            gain,
        )
        arrived = state.position > 2
        info = {"stats": {"arrived": arrived, "undefined": jnp.nan}}
        info["rewards"] = {"unused": jnp.nan}  # no setting names it, so it must end no run
        return self._see(state, level == NAN_OBSERVATION), state, reward, arrived, info

    def _see(self, state, spoiled):
        return jnp.stack(
            [state.position, jnp.where(spoiled, jnp.nan, jax.random.uniform(state.key))]
        )

    def action_space(self, params):
        return spaces.Box(-1.0, 1.0, (1,))

    def observation_space(self, params):
        return spaces.Box(-10.0, 10.0, (2,))


class WithEmptyConstant(Corridor):
    """`.at[:]` leaves an empty array of indices in the program, in both reset and step."""

    def _see(self, state, spoiled):
        seen = super()._see(state, spoiled)
        return seen.at[:].set(2 * seen)
