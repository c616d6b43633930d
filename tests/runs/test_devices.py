"""Clones or members spread over the test process's CPU devices."""

import gc
import json
import shutil

import jax
import pytest
from runs import hooks
from runs.command import TINY, TOTAL, jaxrl, learned, records, resume, spawn, summary, train
from runs.events import read_tensorboard

import jaxrl as library
from jaxrl.training.checkpoints import digest, named_arrays
from jaxrl.training.devices import tidying_up_afterwards

pytestmark = pytest.mark.skipif(jax.device_count("cpu") != 4, reason="needs four CPU devices")


def test_weights_move_from_one_device_to_four_and_back(reference, run):
    buffer = 2**17  # networks this small are sharded only when a minibatch is large
    sizes = (
        f"env.num_envs={buffer // 16}",
        "ppo.rollout_steps=16",
        f"ppo.minibatch_size={buffer}",
        f"total_steps={3 * buffer}",
    )
    frozen = ("actor.lr=0", "critic.lr=0", "rewards.curiosity.lr=0")
    out = train(
        run, f"init_from={reference}", *sizes, *frozen, "log.callbacks=runs.hooks:remember"
    ).out
    assert "are on cpu:0, cpu:1, cpu:2, cpu:3." in out
    assert summary(run)["weights_digest"] == summary(reference)["weights_digest"]
    assert [record["step"] for record in hooks.seen] == [buffer, 2 * buffer, 3 * buffer]
    assert records(run)[0]["episode/return"] > records(reference)[0]["episode/return"]

    out = spawn("eval", run, "--json", env={"JAX_NUM_CPU_DEVICES": "1"}).out
    assert json.loads(out) == pytest.approx(summary(run)["eval"])


def test_an_environment_with_an_empty_constant_trains_on_several_devices(run):
    settings = ("env.id=runs.corridor:WithEmptyConstant", "total_steps=64", "eval.episodes=0")
    as_for_users = {"XLA_FLAGS": ""}
    out = spawn("run", TINY, f"run_dir={run}", *settings, env=as_for_users).out
    assert "are on cpu:0, cpu:1" in out
    assert summary(run)["steps"] == 64


@pytest.fixture(scope="module")
def population(tmp_path_factory):
    folder = tmp_path_factory.mktemp("population")
    return folder, train(folder, "seeds=2").out


def test_seeds_trains_members_that_each_have_their_own_results(population, reference):
    folder, out = population
    result, lines = summary(folder), records(folder)
    assert "Over 2 members, the interquartile mean" in out
    assert [(line["step"], line["member"]) for line in lines] == [
        (step, member) for step in range(64, TOTAL + 1, 64) for member in (0, 1)
    ]
    assert [member["seed"] for member in result["members"]] == [0, 1]
    assert result["steps_per_second"] == pytest.approx(2 * TOTAL / result["train_seconds"])
    assert result["eval"]["episodes"] == 16
    alone = records(reference)[0]["loss/value"]
    assert lines[0]["loss/value"] == pytest.approx(alone, rel=1e-3) != lines[1]["loss/value"]
    assert read_tensorboard(folder)["loss/value/member1"][64] == lines[1]["loss/value"]


def test_any_member_loads_and_by_default_the_best(population):
    folder, _ = population
    result = summary(folder)
    last = [line["episode/average_return"] for line in records(folder)[-2:]]
    best = result["members"][last.index(max(last))]
    other = 1 - result["best_member"]
    assert digest(named_arrays(library.load(folder).state.params)) == best["weights_digest"]
    scores = json.loads(jaxrl("eval", folder, "--json", "--member", other).out)
    assert scores == result["members"][other]["eval"]


def test_a_population_resumes_bit_for_bit(population, run):
    shutil.copytree(population[0], run)
    shutil.rmtree(run / "checkpoints" / str(TOTAL))
    assert "Resuming at step 960" in resume(run).out
    assert learned(run) == learned(population[0])


@pytest.mark.parametrize("collecting", [True, False])
def test_a_failed_compile_leaves_the_garbage_collector_as_it_was(collecting, request):
    request.addfinalizer(gc.enable)
    (gc.enable if collecting else gc.disable)()
    with pytest.raises(MemoryError), tidying_up_afterwards():
        assert not gc.isenabled()
        raise MemoryError
    assert gc.isenabled() == collecting
