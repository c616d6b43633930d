"""Runs that earlier releases wrote, each on one device and with two checkpoints.

`groups` is `test_groups.TROUPE`. `simulator` is Gymnasium's CartPole. The others are `tiny.yaml`,
which `population` ran with `seeds=2`, and `evolved` with a sweep and population-based training.
"""

import shutil
from pathlib import Path

import pytest
from runs.command import jaxrl, records, resume, saved_steps, summary

COMPILED = ["format-1", "format-2/population", "format-2/groups", "format-3/evolved"]
SIMULATED = ["format-3/simulator"]


@pytest.fixture
def released(request, run):
    archive, _, folder = request.param.partition("/")
    shutil.unpack_archive(Path(__file__).with_name("released") / f"{archive}.zip", run)
    return run / folder


@pytest.mark.parametrize("released", COMPILED + SIMULATED, indirect=True)
def test_its_policy_scores_as_it_did(released):
    result = summary(released)
    best = result["members"][result["best_member"]] if "members" in result else result
    assert f"return {best['eval']['return_mean']:.4g} " in jaxrl("eval", released).out


@pytest.mark.parametrize("released", SIMULATED, indirect=True)
def test_it_trains_on_in_its_simulator(released):
    went = records(released)
    assert "Resuming at step 256" in resume(released, "total_steps=320").out
    assert records(released)[:-1] == went and summary(released)["steps"] == 320


@pytest.mark.parametrize("released", COMPILED, indirect=True)
def test_it_resumes_to_where_it_went(released):
    expected, went = summary(released), records(released)
    first, last = saved_steps(released)
    shutil.rmtree(released / "checkpoints" / str(last))
    assert f"Resuming at step {first}" in resume(released).out
    assert summary(released)["eval"] == pytest.approx(expected["eval"], rel=1e-3)
    for line, old in zip(records(released), went, strict=True):
        results = [name for name in old if not name.startswith(("time", "speed"))]
        assert [line[n] for n in results] == pytest.approx([old[n] for n in results], 1e-2, 1e-4)
