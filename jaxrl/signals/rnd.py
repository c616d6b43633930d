"""Random network distillation (Burda et al. 2018): a reward for seldom seen observations."""

import jax
from jax import Array

from jaxrl.config.learning import RNDConfig
from jaxrl.envs.types import Tree
from jaxrl.networks.trunks import make_trunk
from jaxrl.signals.features import encode, squared_error
from jaxrl.signals.signal import Signal, Transition


def make_rnd(config: RNDConfig, dtype: str = "float32") -> Signal:
    """One network learns to copy another, which stays random. It errs where it has seen little."""
    trunk, unit = make_trunk(config, "rewards.rnd", dtype), config.unit_features

    def init(key: Array, example: Transition) -> Tree:
        keys = zip(("target", "predictor"), jax.random.split(key), strict=True)
        return {name: trunk.init(key, example.observation).get("params", {}) for name, key in keys}

    def error(params: Tree, transition: Transition) -> Array:
        target, predicted = (
            encode(trunk.bind({"params": each}), transition.next_observation, unit)
            for each in (jax.lax.stop_gradient(params["target"]), params["predictor"])
        )
        return squared_error(predicted, target, unit)

    def loss(params: Tree, transition: Transition) -> tuple[Array, dict[str, Array]]:
        errors = error(params, transition)
        return errors, {"loss/rnd": errors}

    return Signal(error, init, loss, fixed=("target",))
