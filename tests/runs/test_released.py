"""Runs that earlier releases wrote, each on one device and with two checkpoints.

`groups` is `test_groups.TROUPE`. The others are `tiny.yaml`, which `population` ran with `seeds=2`.
"""

import shutil
from pathlib import Path

import pytest
from runs.command import jaxrl, records, resume, saved_steps, summary


@pytest.fixture(params=["format-1", "format-2/population", "format-2/groups"])
def released(request, run):
    archive, _, folder = request.param.partition("/")
    shutil.unpack_archive(Path(__file__).with_name("released") / f"{archive}.zip", run)
    return run / folder


def test_its_policy_scores_as_it_did(released):
    result = summary(released)
    best = result["members"][result["best_member"]] if "members" in result else result
    assert f"return {best['eval']['return_mean']:.4g} " in jaxrl("eval", released).out


def test_it_resumes_to_where_it_went(released):
    expected, went = summary(released), records(released)
    first, last = saved_steps(released)
    shutil.rmtree(released / "checkpoints" / str(last))
    assert f"Resuming at step {first}" in resume(released).out
    assert summary(released)["eval"] == pytest.approx(expected["eval"], rel=1e-3)
    for line, old in zip(records(released), went, strict=True):
        results = [name for name in old if not name.startswith(("time", "speed"))]
        assert [line[n] for n in results] == pytest.approx([old[n] for n in results], 1e-2, 1e-4)
