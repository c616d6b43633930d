"""Sweeps, population-based training and `-m`, through the command."""

import json
import logging
import shutil
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from runs import corridor
from runs.command import TINY, TOTAL, jaxrl, learned, records, resume, second_level, summary, train

import jaxrl as library
from jaxrl.training.checkpoints import Checkpoints
from jaxrl.training.run_folder import RunFolder
from jaxrl.training.scoring import Evaluator

LEVEL = "env.params.level.lessons.1.value"
COMMON = "log.every=160", "log.tensorboard=false", "sweep.actor.initial_std.uniform=[0.5,2]"
# In the second lesson, some members meet an infinite reward, and some a constant penalty.
LEVELS = 2, 3, corridor.INFINITE_REWARD, corridor.PENALTY
SWEEP = "seeds=8", "sweep.actor.lr=[0.005,0.02]", f"sweep.{LEVEL}={list(LEVELS)}"
# The same shapes, and so the same program. The higher rate overflows at once.
PBT = "seeds=32", "sweep.critic.lr=[0.02,1e38]", "sweep.actor.lr.log=[1e-5,0.1]", "pbt.every=160"


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder, compiled = tmp_path_factory.mktemp("swept"), []
    handler, logger = logging.Handler(), logging.getLogger("jax._src.interpreters.pxla")
    handler.emit = lambda record: compiled.append(record.getMessage())
    logger.addHandler(handler)
    with jax.log_compiles():
        out = train(folder, *COMMON, *SWEEP).out
    logger.removeHandler(handler)
    return SimpleNamespace(folder=folder, out=out, compiled=compiled, **summary(folder))


@pytest.fixture(scope="module")
def evolved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evolved")
    train(folder, *COMMON, *PBT, second_level(2), "checkpoint.every=160", "checkpoint.keep=9")
    return folder


def of_member(folder, member):
    return [line for line in records(folder) if line["member"] == member]


def test_64_members_compile_once(swept):
    assert len(swept.members) == 64
    # Starting, training, timing a rollout and evaluating.
    assert len([text for text in swept.compiled if text.startswith("Compiling")]) <= 4


def test_a_member_is_the_same_seed_and_settings_alone(swept, run):
    member = swept.members[11]
    settings = (f"{key}={value}" for key, value in member["settings"].items())
    train(run, f"seed={member['seed']}", "log.every=160", *settings)
    for alone, among in zip(records(run), of_member(swept.folder, 11), strict=True):
        names = [name for name in alone if not name.startswith(("time", "speed"))]
        assert [among[n] for n in names] == pytest.approx([alone[n] for n in names], 1e-3, 1e-5)


def test_one_that_diverges_in_the_final_evaluation_is_not_opened_as_the_best(swept, run):
    # Training never leaves the first lesson, so members tie across levels and the first leads.
    levels = f"sweep.{LEVEL}={[corridor.INFINITE_REWARD, 2, 3, 4]}"
    train(run, *COMMON, *SWEEP, levels, "env.params.level.lessons.0.threshold=1")
    result, saved = summary(run), Checkpoints(RunFolder(run), print).read()
    assert result["members"][saved.best_member]["diverged"]
    best = result["members"][result["best_member"]]
    assert json.loads(jaxrl("eval", run, "--json").out) == pytest.approx(best["eval"], 1e-4)


def test_those_that_diverge_are_marked_and_left_out(swept):
    lost = [i for i, m in enumerate(swept.members) if m["settings"][LEVEL] == LEVELS[2]]
    assert [i for i, member in enumerate(swept.members) if member["diverged"]] == lost
    assert swept.ranking[-16:] == lost and swept.steps == TOTAL
    assert swept.eval["episodes"] == 48 * 8 and swept.returns["members"] == 48
    assert ["diverged" in line for line in of_member(swept.folder, 16)] == [False] * 4 + [True] * 4
    assert "Diverged, and left out: 16 of 64" in swept.out
    assert "has diverged" in jaxrl("eval", swept.folder, "--member=16", code=1).err


def test_the_summary_ranks_members_and_grid_points(swept):
    averages = [swept.members[index]["average_return"] for index in swept.ranking[:48]]
    assert averages == sorted(averages, reverse=True) and swept.best_member == swept.ranking[0]
    point, returns = swept.grid[1], [m["eval"]["return_mean"] for m in swept.members[8:16]]
    assert point["settings"] == {"actor.lr": 0.005, LEVEL: 3}
    middle, (low, high) = point["returns"]["interquartile_mean"], point["returns"]["interval"]
    assert low < middle == pytest.approx(np.mean(sorted(returns)[2:6])) and middle < high
    assert swept.grid[2]["returns"] is None


def test_each_member_is_scored_and_loaded_with_its_own_settings(swept):
    penalised = swept.members[24]["eval"]
    assert penalised["return_mean"] == -penalised["length_mean"]
    policy = library.load(swept.folder, member=24)
    assert policy.agent.config.actor.lr == 0.005
    # Another seed would draw another `initial_std`, were it not saved.
    scores = json.loads(jaxrl("eval", swept.folder, "--member=24", "--json", "seed=1").out)
    assert scores["return_mean"] == -scores["length_mean"]


def test_members_evaluated_in_one_batch_score_as_they_do_one_by_one(swept):
    policies = {member: library.load(swept.folder, member=member) for member in (0, 24)}
    pairs = [(policy.state, policy.agent.lessons) for policy in policies.values()]
    played = Evaluator(policies[0].agent, jax.devices()[0]).together(pairs, 0)
    expected = [swept.members[member]["eval"]["return_mean"] for member in policies]
    assert [each.total.mean() for each in played] == pytest.approx(expected, 1e-4)


def test_a_copy_has_its_parents_state_and_learns_at_its_own_rate(evolved):
    copies = [line for line in records(evolved) if line["step"] == 320 and "pbt/parent" in line]
    arrays = Checkpoints(RunFolder(evolved), print).read(320).arrays
    assert len(copies) >= 16
    for line in copies:
        member, parent = line["member"], line["pbt/parent"]
        differing = {n for n, x in arrays.items() if not np.array_equal(x[member], x[parent])}
        assert {name.split(".")[1] for name in differing} <= {"key", "hyper"} != differing
        if "diverged" not in (later := of_member(evolved, member)[2]):
            assert later["schedule/actor_lr"] == pytest.approx(line["sweep/actor.lr"] * 26 / 40)


def test_the_diverged_start_again_from_the_sound(evolved):
    first = records(evolved)[:64]
    assert ["diverged" in line for line in first] == [False] * 32 + [True] * 32
    assert all(line["pbt/parent"] < 32 for line in first[32:])


def test_the_lineage_leads_from_a_founder_to_the_best(evolved):
    result = summary(evolved)
    lineage, best = result["lineage"], result["best_member"]
    assert lineage[0]["step"] == 0 and lineage[-1]["member"] == best and len(lineage) > 1
    assert lineage[-1]["settings"] == result["members"][best]["settings"]
    parents = {(x["step"], x["member"]): x.get("pbt/parent") for x in records(evolved)}
    assert [parents[x["step"], x["member"]] for x in lineage[1:]] == [
        each["member"] for each in lineage[:-1]
    ]


def test_evolution_resumes_bit_for_bit(evolved, run):
    shutil.copytree(evolved, run)
    for step in range(640, TOTAL + 1, 160):
        shutil.rmtree(run / "checkpoints" / str(step))
    assert "Resuming at step 480" in resume(run).out
    assert learned(run) == learned(evolved)
    assert summary(run)["lineage"] == summary(evolved)["lineage"]


def test_runs_follow_each_other_past_a_failure_and_resume(run, monkeypatch):
    monkeypatch.setattr(jax, "clear_caches", lambda: None)  # the other tests need them
    choices = second_level(f"{corridor.INFINITE_REWARD},2")
    command = "run", "-m", TINY, f"run_dir={run}", choices
    assert (
        "Unknown env.id nope" in jaxrl(*command, "env.id=runs.corridor:Corridor,nope", code=1).err
    )
    assert not run.exists()
    outcome = jaxrl(*command, code=1)
    *_, first, second, _ = (line.split() for line in outcome.out.splitlines())
    score = summary(run / second_level(2))["eval"]["return_mean"]
    assert first[:3] == ["1", second_level(2), f"{score:.4g}"] and second[2] == "failed"
    assert "1 of the 2 runs failed" in outcome.err
    again = jaxrl(*command, "resume=true", code=1).out
    assert "Resuming at step 640" in again and "Run 2 of 2" not in again and f"{score:.4g}" in again
