"""Each member's numbers are those of the same settings alone, and the rules of evolution."""

import jax
import numpy as np
import pytest
from probes import Steady, assert_trees_close, configure
from scipy import stats

import jaxrl
from jaxrl.config.members import member_values
from jaxrl.ppo.evolution import choose_parents, inherit
from jaxrl.ppo.optimizers import make_optimizer
from jaxrl.training.intervals import estimate
from jaxrl.training.population import plan_round
from jaxrl.training.progress import Progress, Score

DUEL = "env.id=duel self_play.team_change=2048"


def make(*settings):
    config = configure(*settings)
    return jaxrl.make_ppo(None if "env.id" in settings[0] else Steady(), config)


def row(tree, index):
    return jax.tree.map(lambda x: x[index], tree)


@pytest.mark.parametrize(
    ("common", "spreads"),
    [
        (
            "cloning.steps=9000 ppo.clip_schedule=linear",
            "actor.lr=[1,2] ppo.clip_end=[1,2] ppo.gamma.uniform=[0,1] actor.initial_std.log=[1,9] "
            "rewards.rnd.lr.log=[1,9] env.params.max_steps_in_episode.uniform=[5,9]",
        ),
        (DUEL, "critic.lr=[1,2] agents.red.critic.lr=[3,4] self_play.save_steps.log=[1e3,1e6]"),
    ],
    ids=["one agent", "groups"],
)
def test_a_member_has_the_numbers_of_its_settings_alone(common, spreads):
    swept = make(common, "seed=3 seeds=2", *(f"sweep.{each}" for each in spreads.split()))
    members = jaxrl.make_members(swept)
    for index in (1, 2):
        values = member_values(swept.config)[index]
        alone = make(common, *(f"{key}={value}" for key, value in values.items()))
        numbers = row((members.hyper, members.lessons), index)
        jax.tree.map(np.testing.assert_array_equal, numbers, (alone.learner.hyper, alone.lessons))
        assert members.keys[index] == jax.random.key(3 + index % 2)


@pytest.mark.parametrize("clip_by", ["network", "array", "value"])
def test_a_member_with_a_setting_off_steps_as_if_its_code_were_gone(clip_by):
    spreads = "weight_decay=[0,1]", "l2=[0,1]", "max_grad_norm=[null,1]"
    hyper = jaxrl.make_members(make("seeds=1", *(f"sweep.actor.{each}" for each in spreads))).hyper
    params = {"weights": np.float32([300, -2])}

    def change(hyper):
        optimizer = make_optimizer(hyper.optimizers["actor"], 0.0, "sgd", clip_by)
        return optimizer.update(params, optimizer.init(params), params)[0]

    assert_trees_close(
        change(row(hyper, 0)), change(make("actor.max_grad_norm=null").learner.hyper), 1e-7
    )


def test_a_stream_without_strength_stays_in_the_program():
    agent = make("sweep.rewards.rnd.strength=[0,0.5] sweep.cloning.strength=[0,2]")
    hyper = jaxrl.make_members(agent).hyper
    assert hyper.strength[:, 1].tolist() == [0, 0.5, 0, 0.5]
    assert hyper.cloning.optimizer.lr.start.tolist() == pytest.approx([0, 0, 2e-3, 2e-3])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("sweep.ppo.clip_end=[0.1,0.2]", "would change nothing"),
        ("agents.a.actor.lr=1 sweep.actor.lr=[1,2]", "would change nothing"),
        ("env.id=Pendulum-v1 sweep.env.params.max_torque=[1,2]", "run -m env.params.max_torque="),
    ],
)
def test_what_one_program_cannot_vary_is_refused(settings, message):
    with pytest.raises(jaxrl.JaxrlError, match=message):
        jaxrl.make_members(make(settings))


@pytest.mark.parametrize(
    ("fitness", "allowed"),
    [
        ([3, 7, 0, 5, 6, 1, 2, 4], [{0}, {1}, {1, 4}, {3}, {4}, {1, 4}, {6}, {7}]),
        ([0] * 8, [{member} for member in range(8)]),
        ([-np.inf] * 7 + [0], [{7}] * 8),
    ],
    ids=["ranked", "tied", "diverged"],
)
def test_the_weak_copy_the_strong(fitness, allowed):
    keys = jax.random.split(jax.random.key(0), 20)
    parents = jax.jit(jax.vmap(choose_parents, (0, None, None)))(keys, np.float32(fitness), 0.25)
    assert list(map(set, parents.T.tolist())) == allowed


def test_a_copy_takes_all_but_the_key():
    state = jaxrl.State(*np.arange(3 * len(jaxrl.State._fields)).reshape(-1, 3))
    copied = inherit(state, np.array([2, 1, 2]))
    assert copied.key.tolist() == [0, 1, 2]
    assert np.array_equal(copied[1:], np.array(state[1:])[:, [2, 1, 2]])


def test_copied_settings_move_a_little_within_their_bounds_and_only_the_average_ranks():
    config = configure(
        "seeds=50 pbt.fraction=0.5 pbt.perturb=0.1 sweep.actor.lr.log=[1,1e10]",
        "sweep.ppo.clip=[1,2,3,4] sweep.actor.initial_std.log=[1,9]",
    )
    progress = Progress.start(200, member_values(config))
    progress.scores = [
        Score(evaluation=-m, window_full=m < 100, average_return=m) for m in range(200)
    ]
    parents, settings = plan_round(config, progress)
    assert min(parents) >= 100 and settings[100:] == progress.settings[100:]
    pairs = [(settings[member], settings[parents[member]]) for member in range(100)]
    ratios = [new["actor.lr"] / old["actor.lr"] for new, old in pairs]
    assert 0.099 < min(ratios) < 0.2 and 5 < max(ratios) < 10.1
    assert all(1 <= new["actor.lr"] <= 1e10 for new, _ in pairs)
    assert {new["ppo.clip"] - old["ppo.clip"] for new, old in pairs} == {-1, 0, 1}
    assert all(new["actor.initial_std"] == old["actor.initial_std"] for new, old in pairs)


def test_the_interquartile_mean_and_its_interval_agree_with_scipy():
    values = np.random.default_rng(1).exponential(size=30)

    def trimmed(x, axis=0):
        return stats.trim_mean(x, 0.25, axis)

    interval = stats.bootstrap([values], trimmed, method="percentile", rng=0).confidence_interval
    middle, *ends = estimate(values)
    assert middle == pytest.approx(trimmed(values))
    assert ends == pytest.approx(interval, abs=0.03)
