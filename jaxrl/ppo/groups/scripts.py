"""Policies that are plain functions, and learn nothing."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.config.errors import JaxrlError, describe_error
from jaxrl.config.imports import import_named
from jaxrl.envs.cast import Kind
from jaxrl.envs.observations import split_mask
from jaxrl.envs.placement import Placement
from jaxrl.envs.types import Tree
from jaxrl.networks.distribution import draw_noise, make_distribution, output_sizes
from jaxrl.networks.inputs import join
from jaxrl.ppo.collect import Decision
from jaxrl.ppo.learner import LearnerState

Script = Callable[[Array, Tree], Tree]
"""From a key and one agent's raw observation to its action, as the environment takes it."""


class Scripted:
    """A script with the methods by which a `Learner` starts and acts."""

    def __init__(self, script: Script, kind: Kind) -> None:
        self._script, self.observations = script, kind.observations

    def placed(self, placement: Placement) -> "Scripted":
        return self

    def init(self, key: Array, hyper: None) -> Tree:
        return LearnerState._make([None] * len(LearnerState._fields))

    def blank_memory(self, count: int, critic: bool) -> None:
        return None

    def draw_noise(self, key: Array, count: int) -> Array:
        return jax.random.split(key, count)

    def decide(
        self, state: Tree, observation: Tree, memory: None, keys: Tree, greedy: bool
    ) -> Decision:
        if keys is None:
            raise JaxrlError(
                "A scripted agent needs a key to act. Pass one, or leave the agent out."
            )
        return Decision(jax.vmap(self._script)(keys, observation), None, None, None)


def make_script(name: str, kind: Kind, setting: str) -> Script:
    """`random`, or the user's `module:function`. Errors name the `setting`."""
    random = random_script(kind)
    if name.lower() == "random":
        return random
    function = import_named(name, setting)

    def script(key: Array, observation: Tree) -> Tree:
        wanted = jax.eval_shape(random, key, observation)
        try:
            action = function(key, observation)
            return jax.tree.map(
                lambda w, x: jnp.asarray(x, w.dtype).reshape(w.shape), wanted, action
            )
        except Exception as error:
            shapes = jax.tree.map(lambda w: f"{w.dtype}{list(w.shape)}", wanted)
            raise JaxrlError(
                f"{setting}={name} should take a key and an observation, and return {shapes} "
                f"by jax.numpy alone. {describe_error(error)}"
            ) from error

    return script


def random_script(kind: Kind) -> Script:
    """Evenly among the allowed choices, and within the bounds."""
    actions = kind.actions

    def script(key: Array, observation: Tree) -> Tree:
        mask = split_mask(observation)[1]
        mask = None if mask is None else join(jax.tree.map(lambda x: x[None], mask)).astype(bool)
        outputs, log_std = jnp.zeros((1, sum(output_sizes(actions)))), jnp.zeros(actions.dimensions)
        action = make_distribution(actions, outputs, log_std, mask).sample(
            draw_noise(key, actions, 1)
        )
        uniform = jax.scipy.special.erf(action.continuous / 2**0.5)
        return actions.to_env(jax.tree.map(lambda x: x[0], action._replace(continuous=uniform)))

    return script
