"""The distribution over mixed, masked actions, against SciPy's."""

import jax
import numpy as np
import pytest
from gymnax.environments import spaces
from probes import KEY
from scipy import special, stats

from jaxrl import MultiDiscrete
from jaxrl.envs.actions import ActionSpec
from jaxrl.networks.distribution import draw_noise, make_distribution

ACTIONS = ActionSpec(spaces.Tuple([MultiDiscrete([4, 2]), spaces.Box(-1, 1, (2,))]))
MEAN, STD, DRAWS = np.float32([0.5, -2]), np.float32([0.3, 2]), 20_000


@jax.jit
def examine(logits, mask):
    def summarize(outputs):
        policy = make_distribution(
            ACTIONS, jax.numpy.tile(outputs, (DRAWS, 1)), np.log(STD), mask[None].repeat(DRAWS, 0)
        )
        drawn = policy.sample(draw_noise(KEY, ACTIONS, DRAWS))
        log_prob, entropy = policy.log_prob(drawn), policy.entropy()
        return log_prob[0].sum() + entropy[0], (drawn, log_prob, entropy[0], policy.mode())

    return jax.grad(summarize, has_aux=True)(jax.numpy.concatenate([MEAN, logits]))


@pytest.mark.parametrize(
    ("logits", "mask"),
    [
        ([0.1, 1, -1, 0.5, 2, 1], [1, 1, 1, 1, 1, 1]),
        ([0.1, 9, -1, 0.5, 2, 1], [1, 0, 1, 1, 1, 1]),
        ([50, 90, -80, 0, 3, 1], [0, 0, 1, 0, 0, 1]),
        ([1e4, -1e4, 0, 0, -200, 200], [1, 1, 1, 1, 1, 1]),
    ],
    ids=["free", "masked", "one legal action", "certain"],
)
def test_draws_probabilities_and_entropy_follow_the_allowed_choices(logits, mask):
    logits, mask = np.float32(logits), np.bool_(mask)
    gradient, (drawn, log_prob, entropy, mode) = jax.device_get(examine(logits, mask))
    branches = [special.softmax(x) for x in np.split(np.where(mask, logits, -np.inf), [4])]

    for index, odds in enumerate(branches):
        chosen = drawn.discrete[:, index]
        assert odds[chosen].all() and mode.discrete[0, index] == odds.argmax()
        assert np.bincount(chosen, minlength=len(odds)) / DRAWS == pytest.approx(odds, abs=0.012)
        np.testing.assert_allclose(log_prob[:, 2 + index], np.log(odds[chosen]), atol=1e-5)
    gaussian = stats.norm.logpdf(drawn.continuous, MEAN, STD)
    np.testing.assert_allclose(log_prob[:, :2], gaussian, atol=1e-4)
    np.testing.assert_array_equal(mode.continuous[0], MEAN)

    expected = stats.norm.entropy(scale=STD).sum() + sum(map(stats.entropy, branches))
    assert entropy == pytest.approx(expected, abs=1e-5)
    assert np.isfinite(gradient).all() and not gradient[2:][~mask].any()


def test_the_parts_of_an_action_are_independent_and_the_continuous_ones_gaussian():
    drawn = jax.device_get(examine(np.zeros(6, np.float32), np.ones(6, bool))[1][0])
    assert stats.kstest(((drawn.continuous - MEAN) / STD).ravel(), "norm").pvalue > 1e-3
    np.testing.assert_allclose(np.corrcoef(np.hstack(drawn).T), np.eye(4), atol=0.03)


def test_a_branch_with_nothing_allowed_chooses_evenly():
    mask = np.bool_([0, 0, 0, 0, 1, 1])
    gradient, (drawn, log_prob, *_) = jax.device_get(examine(np.float32(range(6)), mask))
    assert np.bincount(drawn.discrete[:, 0]) / DRAWS == pytest.approx([0.25] * 4, abs=0.012)
    assert np.isfinite(gradient).all() and log_prob[0, 2] == pytest.approx(np.log(0.25))
