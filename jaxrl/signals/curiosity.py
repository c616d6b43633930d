"""Curiosity (Pathak et al. 2017): a reward for outcomes that a model fails to predict."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxrl.config.learning import CuriosityConfig
from jaxrl.envs.actions import ActionSpec
from jaxrl.envs.types import Tree
from jaxrl.networks.distribution import make_distribution, output_sizes
from jaxrl.networks.inputs import action_features, join
from jaxrl.networks.layers import Dense
from jaxrl.networks.trunks import make_trunk
from jaxrl.signals.features import encode, squared_error
from jaxrl.signals.signal import Signal, Transition

# The paper's weights: 10 x 0.2 and 10 x 0.8.
FORWARD_WEIGHT, INVERSE_WEIGHT = 2.0, 8.0


class CuriosityModel(nn.Module):
    """The errors `[B]` of guessing the next features from the action, and the reverse."""

    trunk: nn.Module
    actions: ActionSpec
    head_width: int
    unit: bool
    dtype: str

    @nn.compact
    def __call__(self, transition: Transition) -> tuple[Array, Array]:
        observations = transition.observation, transition.next_observation
        before, after = (encode(self.trunk, each, self.unit) for each in observations)
        action, dimensions = transition.action, self.actions.dimensions

        predicted = self._head(
            join([before, action_features(action, self.actions)]), after.shape[-1]
        )
        forward_error = 0.5 * squared_error(predicted, after, self.unit)

        outputs = self._head(join([before, after]), sum(output_sizes(self.actions)))
        guess = make_distribution(self.actions, outputs, jnp.zeros(dimensions))
        missed = jnp.sum((guess.mean - action.continuous) ** 2, axis=-1)
        return forward_error, missed - guess.log_prob(action)[:, dimensions:].sum(-1)

    @nn.nowrap
    def _head(self, x: Array, outputs: int) -> Array:
        hidden = nn.swish(Dense(self.head_width, dtype=self.dtype)(x))
        return Dense(outputs, dtype=self.dtype)(hidden)


def make_curiosity(config: CuriosityConfig, actions: ActionSpec, dtype: str = "float32") -> Signal:
    trunk = make_trunk(config, "rewards.curiosity", dtype)
    model = CuriosityModel(trunk, actions, config.head_width, config.unit_features, dtype)

    def errors(params: Tree, transition: Transition) -> Tree:
        return model.apply({"params": params}, transition)

    def loss(params: Tree, transition: Transition) -> tuple[Array, dict[str, Array]]:
        forward, inverse = errors(params, transition)
        total = FORWARD_WEIGHT * forward + INVERSE_WEIGHT * inverse
        return total, {"loss/curiosity_forward": forward, "loss/curiosity_inverse": inverse}

    return Signal(
        reward=lambda params, transition: errors(params, transition)[0],
        init=lambda key, example: model.init(key, example)["params"],
        loss=loss,
    )
