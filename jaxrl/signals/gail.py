"""GAIL (Ho and Ermon 2016): a reward for steps that a discriminator takes for an expert's."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.config.learning import GAILConfig
from jaxrl.envs.actions import ActionSpec
from jaxrl.envs.types import Tree
from jaxrl.networks.inputs import action_features, join
from jaxrl.networks.layers import Dense
from jaxrl.networks.trunks import make_trunk
from jaxrl.signals.signal import Comparison, Signal, Transition

# The bottleneck of VAIL (Peng et al. 2019): its width, the information that it may pass, and the
# rate at which the price of more adapts.
CODE_WIDTH, INFORMATION_LIMIT, PRICE_RATE = 128, 0.5, 5e-4
# The log-odds beyond which a reward grows no further, as 1 - D is 1e-7 there.
_SUREST = 16.1


class Discriminator(nn.Module):
    """The log-odds `[B]` that inputs are the expert's, and the information `[B]` that it used."""

    trunk: nn.Module
    bottleneck: bool
    dtype: str

    @nn.compact
    def __call__(self, inputs: Tree, noise: Array | float = 0.0) -> tuple[Array, Array]:
        x = self.trunk(inputs)
        information = jnp.zeros(len(x))
        if self.bottleneck:
            mean = Dense(CODE_WIDTH, gain=0.1, dtype=self.dtype)(x)
            log_std = self.param("log_std", nn.initializers.zeros, (CODE_WIDTH,))
            information = jnp.sum(jnp.exp(2 * log_std) + mean**2 - 1 - 2 * log_std, axis=-1)
            x = mean + jnp.exp(log_std) * noise
        return Dense(1, gain=0.2, dtype=self.dtype)(x)[:, 0], information


def make_gail(
    config: GAILConfig, actions: ActionSpec, action_scale: float, dtype: str = "float32"
) -> Signal:
    model = Discriminator(make_trunk(config, "rewards.gail", dtype), config.use_vail, dtype)

    def inputs_of(step: Transition) -> Tree:
        if not config.use_actions:
            return step.observation
        # An expert's actions never pass the bounds, so ours are judged as they took effect.
        taken = step.action._replace(
            continuous=jnp.clip(step.action.continuous / action_scale, -1, 1)
        )
        return step.observation, action_features(taken, actions)

    def judge(params: Tree, inputs: Tree, noise: Array | float = 0.0) -> Tree:
        return model.apply({"params": params["model"]}, inputs, noise)

    def init(key: Array, example: Transition) -> Tree:
        return {"model": model.init(key, inputs_of(example))["params"], "price": jnp.zeros(())}

    def reward(params: Tree, step: Transition) -> Array:
        """`-log(1 - D)`."""
        return nn.softplus(jnp.minimum(judge(params, inputs_of(step))[0], _SUREST))

    def steepness(params: Tree, inputs: Tree, noise: Array) -> Array:
        """How far the slope of D is from 1 (Gulrajani et al. 2017), squared."""
        slopes = jax.grad(lambda x: nn.sigmoid(judge(params, x, noise)[0]).sum())(inputs)
        squares = sum(jnp.sum(join(each) ** 2, axis=-1) for each in jax.tree.leaves(slopes))
        return (jnp.sqrt(squares + 1e-7) - 1) ** 2

    def loss(params: Tree, pair: Comparison) -> tuple[Array, dict[str, Array]]:
        played, shown = inputs_of(pair.played), inputs_of(pair.shown)
        share, noise = jax.vmap(_draw, out_axes=(0, 1))(pair.key)
        ours, used = judge(params, played, noise[0])
        theirs, also_used = judge(params, shown, noise[1])
        total = nn.softplus(ours) + nn.softplus(-theirs)
        metrics = {
            "loss/gail": total,
            "gail/policy": nn.sigmoid(ours),
            "gail/expert": nn.sigmoid(theirs),
        }
        if config.use_vail:
            metrics["gail/information"] = (used + also_used) / 2
            price = jax.lax.stop_gradient(params["price"])
            total += price * (metrics["gail/information"] - INFORMATION_LIMIT)
        if config.gradient_penalty:
            between = jax.vmap(_blend)(share, played, shown)
            metrics["loss/gail_penalty"] = steepness(params, between, noise[2])
            total += config.gradient_penalty * metrics["loss/gail_penalty"]
        return total, metrics

    def reprice(params: Tree, means: dict[str, Array], steps: int) -> Tree:
        excess = means.get("gail/information", 0) - INFORMATION_LIMIT
        return params | {"price": jnp.maximum(params["price"] + PRICE_RATE * steps * excess, 0)}

    return Signal(
        reward, init, loss, episodic=True, imitates=True, fixed=("price",), adjust=reprice
    )


def _draw(key: Array) -> tuple[Array, Array]:
    share_key, noise_key = jax.random.split(key)
    return jax.random.uniform(share_key), jax.random.normal(noise_key, (3, CODE_WIDTH))


def _blend(share: Array, first: Tree, second: Tree) -> Tree:
    return jax.tree.map(lambda a, b: a + share * (b - a), first, second)
