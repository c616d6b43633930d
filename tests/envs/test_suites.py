"""Brax and Craftax through their adapters, and resets that are made only when they are needed."""

import functools
import sys

import jax
import numpy as np
import pytest
from groups.troupe import Troupe
from probes import KEY, Steady, assert_trees_close, configure

import jaxrl
from jaxrl.envs.wrappers import Wrapper

TINY = "ppo.minibatch_size=64 actor.hidden=[] critic.hidden=[]"


def collect(agent):
    return jax.device_get(jax.jit(lambda key: agent.collect(key, agent.init(key)))(KEY))


@pytest.mark.parametrize(
    ("kind", "settings"),
    [(Steady, "env.params.lifetime.uniform=[1,8] actor.memory=gru"), (Troupe, "")],
)
def test_slow_resets_give_the_same_rollout(kind, settings):
    slow = kind()
    slow.slow_reset = True
    config = configure(TINY, "env.num_envs=35 ppo.rollout_steps=16", settings)
    agents = [jaxrl.make_ppo(env, config) for env in (Wrapper(slow), Wrapper(kind()))]
    assert [agent.clones.slow_reset for agent in agents] == [True, False]
    on_demand, prepared = map(collect, agents)
    assert np.sum(jax.tree.leaves(prepared[1].episode_start)[0][1:]) > 70
    assert_trees_close(on_demand, prepared, 1e-6)


def test_brax_keeps_falls_and_time_outs_apart_and_never_repeats_a_start():
    pytest.importorskip("brax")
    settings = "env.id=brax/Inverted_Pendulum env.params.max_steps_in_episode=6 env.num_envs=4"
    _, played, _ = collect(jaxrl.make_ppo(None, configure(TINY, settings, "ppo.rollout_steps=48")))
    fallen = np.abs(played.next_observation[..., 1]) > 0.2
    np.testing.assert_array_equal(played.terminated, fallen)
    assert (played.truncated & ~fallen).any() and (fallen & ~played.truncated).any()
    starts = played.observation[played.episode_start]
    assert len(np.unique(starts, axis=0)) == len(starts) >= 32


def test_a_step_of_brax_leaves_its_input_alone():
    pytest.importorskip("brax")
    env = jaxrl.make_env(configure("exp=hopper").env)

    def step(state):
        before = dict(state.inner.metrics)
        env.step_env(KEY, state, np.zeros(3, np.float32), env.default_params)
        assert before and all(state.inner.metrics[name] is before[name] for name in before)

    jax.eval_shape(step, jax.eval_shape(env.reset, KEY)[1])


def test_craftax_keeps_deaths_and_time_outs_apart():
    pytest.importorskip("craftax")
    env = jaxrl.make_env(configure("env.id=craftax/craftax-classic-symbolic-v1").env)
    jaxrl.check_env(env)
    params = env.default_params
    step = jax.jit(functools.partial(env.step_env, KEY, action=0, params=params))
    state, other = (env.reset(key, params)[1] for key in jax.random.split(KEY))
    assert (np.asarray(state.inner.map) != other.inner.map).any()

    def endings(time, **changes):
        inner = state.inner.replace(timestep=time, **changes)
        _, after, _, terminated, _ = step(state.replace(time=time, inner=inner))
        return bool(terminated), bool(env.is_truncated(after, params))

    assert endings(9998) == (False, False)
    assert endings(9999) == (False, True)
    assert endings(5, player_health=state.inner.player_health * 0) == (True, False)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("brax/hoper", "brax/hopper"), ("craftax/Craftax-Symbolic", "craftax/Craftax-Symbolic-v1")],
)
def test_a_misspelt_name_gets_the_right_one(typed, meant):
    pytest.importorskip(typed.partition("/")[0])
    with pytest.raises(jaxrl.JaxrlError, match=meant):
        jaxrl.make_env(configure(f"env.id={typed}").env)


@pytest.mark.parametrize("suite", ["brax", "craftax"])
def test_a_missing_suite_gives_the_install_command(suite, monkeypatch):
    monkeypatch.setitem(sys.modules, suite, None)
    with pytest.raises(jaxrl.JaxrlError, match=f"pip install {suite}"):
        jaxrl.make_env(configure(f"env.id={suite}/any").env)
