"""Curiosity alone, on transitions where it is known what can be predicted."""

import jax
import numpy as np
import optax
import pytest
from gymnax.environments import spaces
from probes import KEY

import jaxrl
from jaxrl.config.learning import CuriosityConfig
from jaxrl.envs.actions import ActionSpec
from jaxrl.signals.curiosity import make_curiosity


def moves(seed, direction):
    """One coordinate follows the continuous action, and the other the discrete one."""
    random = np.random.default_rng(seed)
    before, push = np.float32(random.normal(size=(256, 2))), random.normal(size=(256, 1))
    choice = random.integers(2, size=(256, 1))
    after = before + direction * np.hstack([push, 2 * choice - 1])
    return jaxrl.Transition(before, jaxrl.Action(np.float32(push), choice), np.float32(after))


def test_familiar_outcomes_stop_paying_and_strange_ones_pay():
    actions = ActionSpec(spaces.Tuple([spaces.Box(-1, 1, (1,)), spaces.Discrete(2)]))
    signal = make_curiosity(CuriosityConfig(hidden=(16,), head_width=32), actions)
    optimizer, familiar = optax.adam(0.01), moves(0, 1)

    def descend(_, carry):
        params, state = carry
        gradient = jax.grad(lambda params: signal.loss(params, familiar)[0].mean())(params)
        change, state = optimizer.update(gradient, state)
        return optax.apply_updates(params, change), state

    @jax.jit
    def train_and_judge(key):
        params = signal.init(key, familiar)
        params, _ = jax.lax.fori_loop(0, 400, descend, (params, optimizer.init(params)))
        rewards = [signal.reward(params, moves(1, direction)) for direction in (1, -1)]
        return rewards, signal.loss(params, moves(1, 1))

    (usual, strange), (total, parts) = jax.device_get(train_and_judge(KEY))
    forward, inverse = parts["loss/curiosity_forward"], parts["loss/curiosity_inverse"]
    assert usual.min() >= 0 and strange.mean() > 10 * usual.mean()
    assert inverse.mean() < 0.1
    assert usual == pytest.approx(forward, abs=1e-6)
    assert total == pytest.approx(10 * (0.2 * forward + 0.8 * inverse), abs=1e-4)
