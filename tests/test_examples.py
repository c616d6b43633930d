"""Every example learns. A random policy keeps CartPole up for about 22 steps."""

import runpy
from pathlib import Path

import jax

import jaxrl

ROOT = Path(__file__).parents[1]


def run(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["main"]()


def test_the_walker_finds_the_treasure_by_about_the_shortest_way():
    evaluation = run("own_environment")
    assert evaluation["success"] >= 0.98 and evaluation["length_mean"] < 5.5


def test_a_network_of_ones_own_balances_the_pole():
    assert run("own_network")[-1] > 200


def test_a_loss_of_ones_own_balances_the_pole_and_is_reported():
    record = run("own_loss")
    assert record["episode/average_return"] > 150
    assert "loss/penalty" in record and "loss/policy" not in record


def test_every_seed_learns_and_reports(capsys):
    assert run("many_seeds").min() > 200
    lines = capsys.readouterr().out.splitlines()
    first_returns = {line.split()[-1] for line in lines if "step  20480" in line}
    assert len(set(lines)) == 4 * 4 and len(first_returns) > 1


def test_the_environment_and_the_network_can_be_named_in_settings(monkeypatch):
    monkeypatch.chdir(ROOT)
    named = jaxrl.load_config("env.id=examples.own_environment:Treasure", "env.params.side=9")
    assert jaxrl.make_ppo(None, named).clones.params.side == 9

    agent = jaxrl.make_ppo(None, jaxrl.load_config("actor.module=examples.own_network:Residual"))
    params = jax.eval_shape(agent.init, jax.random.key(0)).learner.params
    assert "LayerNorm" in str(params["actor"]) and "LayerNorm" not in str(params["critic"])
