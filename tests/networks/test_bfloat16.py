"""`precision=bfloat16` rounds the factors of products, and nothing else."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from interop.actors import random_state
from jax.extend.core import jaxprs_in_params
from probes import KEY, Quiz, Steady, assert_trees_close, configure, quick_jit, run

import jaxrl
from jaxrl.interop.export import export
from jaxrl.networks.products import matmul
from jaxrl.training.policy import Policy


def rounded(x):
    return x.astype(jnp.bfloat16).astype(float)


def test_a_product_and_its_gradients_round_their_factors_and_not_their_results():
    random = np.random.default_rng(0)
    shapes = (3, 70, 9), (3, 9, 5), (3, 70, 5)
    x, kernel, change = (np.float32(random.normal(size=shape)) for shape in shapes)

    def with_gradients(x, kernel, change):
        product, pull_back = jax.vjp(lambda *factors: matmul(*factors, "bfloat16"), x, kernel)
        return product, *pull_back(change)

    results = jax.jit(jax.vmap(with_gradients))(x, kernel, change)
    x, kernel, change = map(rounded, (x, kernel, change))
    assert_trees_close(results, (x @ kernel, change @ kernel.mT, x.mT @ change), 1e-6)


def test_every_network_multiplies_in_bfloat16_and_keeps_float32():
    config = configure(
        "precision=bfloat16 actor.encoder=match3 actor.memory=gru actor.hidden=[] critic.hidden=[]",
        "rewards.curiosity.hidden=[4] rewards.rnd.hidden=[4] rewards.gail.hidden=[4]",
        "rewards.gail.use_vail=true",
    )
    learner = jaxrl.make_ppo(Quiz(), config).learner
    traced = jax.jit(learner.init).trace(KEY)
    assert {str(x.dtype) for x in jax.tree.leaves(traced.out_info)} == {"float32", "int32"}
    assert set(_factor_types(traced.jaxpr.jaxpr, on_cpu=False)) == {"bfloat16"}
    # A CPU fails at run time on some shapes in bfloat16, so it must be given none.
    assert set(_factor_types(traced.jaxpr.jaxpr, on_cpu=True)) == {"float32"}


def _factor_types(jaxpr, on_cpu):
    for equation in jaxpr.eqns:
        if equation.primitive.name in ("dot_general", "conv_general_dilated"):
            yield from (str(each.aval.dtype) for each in equation.invars)
        inner = list(jaxprs_in_params(equation.params))
        if platforms := equation.params.get("branches_platforms"):
            inner = [inner[platforms.index(("cpu",) if on_cpu else None)]]
        for each in inner:
            yield from _factor_types(each, on_cpu)


def test_it_learns_and_learning_starts_from_the_policy_that_acted():
    config = configure(
        "precision=bfloat16 env.num_envs=32 ppo.rollout_steps=32 ppo.minibatch_size=1024",
        "ppo.epochs=1 ppo.gamma=0 actor.hidden=[32] actor.lr=0.02 critic.hidden=[]",
    )
    agent = jaxrl.make_ppo(Quiz(), config)
    _, records = run(quick_jit(agent.step), quick_jit(agent.init)(KEY), 60)
    for name in ("grid", "image", "word"):
        assert records[0][f"task/{name}"] < 0.7 and records[-1][f"task/{name}"] > 0.9
    # An update is one step, so all that it measures is from before the weights moved.
    assert max(record["policy/kl"] for record in records) < 1e-6


def test_an_export_is_the_float32_one(tmp_path):
    for precision in ("float32", "bfloat16"):
        agent = jaxrl.make_ppo(Steady(), configure(f"precision={precision} actor.hidden=[8]"))
        (written,) = export(Policy(agent, random_state(agent.learner)), tmp_path / precision)
        assert written.error == pytest.approx(0, abs=1e-5)
    first, second = (path.read_bytes() for path in tmp_path.glob("*/*.onnx"))
    assert first == second
