"""`make_train`: whole runs under `jit` and `vmap`, with their callback."""

import jax
import numpy as np
import pytest
from probes import Steady, assert_trees_close, configure, quick_jit, run

import jaxrl

# Seven updates of 16 steps, logged after every third and at the end.
SETTINGS = """
    env.num_envs=4 ppo.rollout_steps=4 ppo.minibatch_size=8 total_steps=100 log.every=40
    actor.hidden=[4] critic.hidden=[2048] env.params.max_steps_in_episode=20 seeds=3
"""
RATES = np.float32([0.01, 0.02, 0.0])


@pytest.fixture(scope="module")
def agent():
    return jaxrl.make_ppo(Steady(), configure(SETTINGS))


def hyper_with(rate):
    return jaxrl.make_ppo(Steady(), configure(SETTINGS, f"actor.lr={rate:.3f}")).learner.hyper


@pytest.fixture(scope="module")
def sweep(agent):
    records, keys = [], jax.random.split(jax.random.key(0), 3)
    hypers = jax.tree.map(lambda *each: np.stack(each), *map(hyper_with, RATES))
    train = quick_jit(jax.vmap(jaxrl.make_train(agent, records.append)))
    states, history = jax.device_get(train(keys, np.arange(3), hypers))
    return keys, states, history, list(records)


def test_every_member_delivers_each_record_once_and_in_order_before_the_run_returns(sweep):
    _, _, history, records = sweep
    assert len(records) == 9
    for member in range(3):
        own = [record for record in records if record["member"] == member]
        assert [record["step"] for record in own] == [48, 96, 112]
        for name, column in history.items():
            absent = 0 if name.startswith("nonfinite/") else np.nan
            np.testing.assert_allclose([r.get(name, absent) for r in own], column[member], 1e-6)


def test_a_window_with_no_finished_episode_has_no_return(sweep):
    np.testing.assert_array_equal(sweep[2]["episode/return"], [[np.nan, 20, np.nan]] * 3)


def test_each_member_learns_at_its_own_rate(sweep):
    np.testing.assert_allclose(sweep[2]["schedule/actor_lr"][:, -1], RATES / 7, rtol=1e-5)


def test_a_member_ends_where_stepping_it_alone_does(agent, sweep):
    assert agent.learner.slicing.members_take_turns  # so `vmap` took the members in turn
    keys, states, *_ = sweep
    alone, _ = run(quick_jit(agent.step), quick_jit(agent.init)(keys[1], hyper_with(RATES[1])), 7)
    member = jax.tree.map(lambda x: x[1], states)
    assert_trees_close(member.learner.params, alone.learner.params, 1e-3)
    assert_trees_close(member.play, alone.play, 1e-6)
