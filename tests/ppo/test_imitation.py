from unittest import mock

import jax
import numpy as np
import pytest
from gymnax.environments import spaces
from jax.sharding import Mesh, PartitionSpec
from probes import KEY, Steady, assert_trees_close, configure, jitter, quick_jit, run

import jaxrl
from jaxrl.config.learning import GAILConfig, RNDConfig
from jaxrl.envs.actions import ActionSpec
from jaxrl.ppo.cloning import cloning_loss
from jaxrl.signals.gail import make_gail
from jaxrl.signals.rnd import make_rnd
from jaxrl.signals.signal import Comparison
from jaxrl.training.program import Program

ACTIONS = ActionSpec(spaces.Tuple([spaces.Box(-1.0, 1.0, (1,)), spaces.Discrete(2)]))


def steps(seed, count=6):
    random = np.random.default_rng(seed)
    seen, push, after = (np.float32(3 * random.normal(size=(count, n))) for n in (3, 1, 3))
    return jaxrl.Transition(seen, jaxrl.Action(push, random.integers(2, size=(count, 1))), after)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_gail_agrees_with_its_formulas():
    signal = make_gail(GAILConfig(hidden=(), use_actions=True), ACTIONS, action_scale=3)
    ours, theirs = steps(0), steps(1)
    params = jitter(signal.init(KEY, ours), 0.3)
    weights, bias = (params["model"]["Dense_0"][name] for name in ("kernel", "bias"))

    def belief(step):
        taken = np.clip(step.action.continuous / 3, -1, 1), np.eye(2)[step.action.discrete[:, 0]]
        return sigmoid(np.hstack([step.observation, *taken]) @ weights + bias)[:, 0]

    np.testing.assert_allclose(signal.reward(params, ours), -np.log(1 - belief(ours)), 1e-4)
    loss, keys = quick_jit(signal.loss), jax.random.split(KEY, 6)
    entropy = -np.log(belief(theirs)) - np.log(1 - belief(ours))
    np.testing.assert_allclose(
        loss(params, Comparison(ours, theirs, keys))[1]["loss/gail"], entropy, 1e-4
    )
    # Between a step and itself, the penalty is taken at that step.
    d = belief(ours)
    expected = -np.log(d * (1 - d)) + 10 * (d * (1 - d) * np.linalg.norm(weights) - 1) ** 2
    np.testing.assert_allclose(loss(params, Comparison(ours, ours, keys))[0], expected, 1e-4)


@pytest.mark.parametrize(("information", "price"), [(2.5, 0.11), (0.4, 0.005), (0.0, 0.0)])
def test_the_price_of_information_follows_its_excess(information, price):
    signal = make_gail(GAILConfig(use_vail=True), ACTIONS, 1)
    adjusted = signal.adjust({"price": 0.01}, {"gail/information": information}, 100)
    assert adjusted["price"] == pytest.approx(price)


@pytest.mark.parametrize("unit", [False, True])
def test_rnd_pays_the_error_against_a_network_that_never_moves(unit):
    signal, step = make_rnd(RNDConfig(hidden=(4,), unit_features=unit)), steps(0)
    params = jax.device_get(signal.init(KEY, step))
    target, predicted = (
        np.tanh(step.next_observation @ params[name]["Dense_0"]["kernel"])
        for name in ("target", "predictor")
    )
    if unit:  # to a length of 1, which turns the mean over unit-sized features into a sum
        target, predicted = (
            x / np.linalg.norm(x, axis=1, keepdims=True) for x in (target, predicted)
        )
    np.testing.assert_allclose(
        signal.reward(params, step), ((target - predicted) ** 2).sum(1), 1e-4
    )
    slopes = quick_jit(jax.grad(lambda params: signal.loss(params, step)[0].sum()))(params)
    assert not slopes["target"]["Dense_0"]["kernel"].any()
    assert slopes["predictor"]["Dense_0"]["kernel"].any()


def test_decay_spares_what_a_signal_keeps_fixed():
    learner = jaxrl.make_ppo(Steady(), configure("rewards.rnd.l2=1 rewards.rnd.hidden=[2]")).learner
    params, optimizer = (
        {"target": np.ones(2), "predictor": np.ones(2)},
        learner.optimizers(learner.hyper, 0, ["rnd"])["rnd"],
    )
    change, _ = optimizer.update(
        jax.tree.map(np.zeros_like, params), optimizer.init(params), params
    )
    assert change["predictor"].all() and not change["target"].any()


@pytest.mark.parametrize(("weight", "slope"), [(100, 0), (0, 100)])
def test_what_a_signal_keeps_fixed_is_not_in_the_clipped_norm(weight, slope):
    settings = "rewards.rnd={optimizer: sgd, lr: 1, l2: 1, max_grad_norm: 1, hidden: [2]}"
    learner = jaxrl.make_ppo(Steady(), jaxrl.load_config(settings)).learner
    optimizer = learner.optimizers(learner.hyper, 0, ["rnd"])["rnd"]
    params = {"target": np.float32([weight]), "predictor": np.float32([3, 4])}
    grads = {"target": np.float32([slope]), "predictor": np.float32([0, 0])}
    change, _ = optimizer.update(grads, optimizer.init(params), params)
    np.testing.assert_allclose(change["predictor"], [-0.6, -0.8], 1e-6)


def test_the_cloning_loss_is_the_expected_error_of_a_drawn_action():
    logits = np.log([[0.25, 0.75]]), np.log([[0.5, 0.5]])
    policy = jaxrl.Distribution(np.array([[1.0, 0.0]]), np.log([2.0, 1.0]), logits)
    loss = cloning_loss(policy, jaxrl.Action(np.array([[0.0, 3.0]]), np.array([[1, 0]])))
    assert loss == pytest.approx([(1 + 4 + 9 + 1) / 2 - (np.log(0.75) + np.log(0.5)) / 2])


# The environment pays nothing, and the expert takes action 1 at odd times.
TIME = np.arange(200) % 5
SHOWN = jaxrl.Recording({"time": TIME, "opening": 0.0 * TIME}, TIME % 2, TIME == 0)
UNPAID = (
    "env.params.pay=0 env.params.shows_time=true env.num_envs=16 ppo.rollout_steps=10 "
    "ppo.minibatch_size=80 actor.hidden=[] critic.hidden=[] actor.lr=0.03"
)


def imitate(settings, updates):
    agent = jaxrl.make_ppo(
        Steady(), jaxrl.load_config(*UNPAID.split(), *settings), demonstrations=SHOWN
    )
    state, records = run(quick_jit(agent.step), quick_jit(agent.init)(KEY), updates)
    seen = {"time": TIME[:5], "opening": np.zeros(5, np.float32)}
    return agent, state, records, seen


def test_gail_alone_teaches_the_experts_actions():
    settings = (
        "rewards.gail={use_actions: true, use_vail: true, hidden: [16], strength: 1, lr: 0.01}"
    )
    agent, state, records, seen = imitate([settings], 60)
    assert quick_jit(agent.act)(state, seen).tolist() == [0, 1, 0, 1, 0]
    assert any(record["gail/expert"] > record["gail/policy"] + 0.05 for record in records)


def test_cloning_teaches_a_policy_with_memory_and_then_stops():
    agent, state, records, seen = imitate(
        [
            "cloning={steps: 1600, minibatch_size: 40}",
            "actor={memory: gru, memory_size: 4}",
            "ppo={sequence_length: 4, entropy: 0}",
        ],
        12,
    )
    assert ["loss/cloning" in record for record in records] == [True] * 10 + [False] * 2
    assert records[9]["loss/cloning"] < 0.1 * records[0]["loss/cloning"]
    decide, memory = quick_jit(agent.decide), None
    for time in range(5):
        action, memory = decide(state, jax.tree.map(lambda x, time=time: x[time], seen), memory)
        assert action == time % 2


def test_shards_learn_what_one_device_does():
    config = configure(
        UNPAID,
        "rewards.gail.hidden=[4] rewards.rnd.hidden=[4] cloning.minibatch_size=32",
        "actor.memory=lstm actor.memory_size=2 ppo.sequence_length=4 ppo.epochs=1 cloning.epochs=1",
    )
    agent = jaxrl.make_ppo(Steady(), config, demonstrations=SHOWN)

    def train(agent):
        state = jax.lax.scan(lambda state, _: agent.step(state), agent.init(KEY), length=2)[0]
        return state.learner.params

    halves = agent.placed(jaxrl.Placement("cpu", "devices", shards=2))
    mesh = Mesh(np.array(jax.devices()[:2]), ("devices",))
    sharded = jax.shard_map(
        jax.jit(lambda: train(halves)),
        mesh=mesh,
        in_specs=(),
        out_specs=PartitionSpec(),
        check_vma=False,
    )
    assert_trees_close(quick_jit(sharded)(), quick_jit(lambda: train(agent))(), 2e-2)


def test_demonstrations_are_in_neither_the_program_nor_the_state_and_cores_share_them(monkeypatch):
    time = np.arange(500_000) % 5
    shown = jaxrl.Recording({"time": time, "opening": 0.1 * time}, time % 2, time == 0)
    config = configure(UNPAID, "rewards.gail.hidden=[] cloning.epochs=1 seeds=2")
    program, sizes = (
        Program(jaxrl.make_ppo(Steady(), config, demonstrations=shown), jax.devices()),
        [],
    )

    def measure(lowered):
        sizes.append(len(lowered.as_text()))
        return mock.Mock(memory_analysis=lambda: None)

    monkeypatch.setattr(jax.stages.Lowered, "compile", measure)
    program.compile()
    assert max(sizes) < 2 * len(time)  # as text, each byte takes two characters
    assert max(x.size for x in jax.tree.leaves(program.state_shapes)) < len(time)
    (placed,) = program._shown.values()
    copies = placed.observation["opening"].addressable_shards
    assert len(copies) > 1 == len({each.data.unsafe_buffer_pointer() for each in copies})


def test_demonstrations_are_needed_to_learn_and_not_to_act():
    agent = jaxrl.make_ppo(Steady(), configure("cloning.demos=moved.npz"))
    state = jax.eval_shape(agent.init, KEY)
    with pytest.raises(jaxrl.JaxrlError, match=r"moved\.npz"):
        jax.eval_shape(agent.step, state)
    agent = jaxrl.make_ppo(Steady(), configure("rewards.gail={}"))
    with pytest.raises(jaxrl.JaxrlError, match=r"Give rewards\.gail\.demos"):
        jax.eval_shape(agent.step, jax.eval_shape(agent.init, KEY))
