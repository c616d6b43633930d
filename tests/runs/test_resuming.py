import json
import pickle
import signal

import jax
import numpy as np
import pytest
from runs import corridor
from runs.command import (
    TINY,
    TOTAL,
    UPDATE,
    contents,
    jaxrl,
    learned,
    records,
    resume,
    saved_steps,
    second_level,
    spawn,
    summary,
    train,
)
from runs.events import read_tensorboard

import jaxrl as library
from jaxrl.training.checkpoints import Checkpoints, digest, named_arrays
from jaxrl.training.run_folder import RunFolder


def test_a_kill_in_the_middle_of_a_save_loses_nothing(reference, run):
    spawn("run", TINY, f"run_dir={run}", before="die_while_saving(960)", code=-signal.SIGKILL)
    assert any(run.glob("checkpoints/960*tmp*"))
    with (run / "metrics.jsonl").open("a") as metrics:
        metrics.write('{"step": 99')
    assert "Resuming at step 640" in train(run, "resume=true").out
    assert learned(run) == learned(reference)
    assert not any(run.glob("checkpoints/*tmp*"))
    assert list(read_tensorboard(run)["loss/value"]) == [line["step"] for line in records(run)]


def test_a_run_without_a_checkpoint_starts_afresh(reference, finished):
    (finished / "checkpoints").rename("lost")
    assert "starting afresh" in resume(finished).out
    assert learned(finished) == learned(reference)


def test_a_finished_run_is_extended(reference, finished):
    resume(finished, "total_steps=1600")
    lines = records(finished)
    assert lines[:20] == records(reference)
    assert [line["step"] for line in lines[20:]] == list(range(TOTAL + 64, 1601, 64))
    assert lines[-1]["schedule/actor_lr"] == pytest.approx(0.02 * (1 - 49 / 50), rel=1e-4)
    assert summary(finished)["weights_digest"] != summary(reference)["weights_digest"]


def test_the_newest_checkpoints_are_kept_and_always_the_best(run):
    train(
        run,
        second_level(corridor.PENALTY),
        "eval.episodes=0",
        "checkpoint.every=64",
        "checkpoint.keep=2",
    )
    # The second lesson outranks the first, and its returns fall as the first's leave the window.
    later = [line for line in records(run) if line["lesson/level"]]
    best = max(reversed(later), key=lambda line: line["episode/average_return"])["step"]
    assert best < TOTAL - 64
    assert saved_steps(run) == [best, TOTAL - 64, TOTAL]
    assert library.load(run, checkpoint="best").state.updates == best // UPDATE


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("actor.lr=0.5", "actor.lr was 0.02 and is now 0.5"),
        ("env.num_envs=8", "env.num_envs was 4 and is now 8"),
        ("log.window=9", "log.window was 8 and is now 9"),
        ("env.kwargs.walls=0", "env.kwargs.walls was unset and is now 0"),
        ("rewards.curiosity=null", "rewards.curiosity."),
        ("total_steps=64", "already trained for 1,280"),
    ],
)
def test_a_setting_that_cannot_be_resumed_is_named(finished, change, expected):
    before = contents(finished)
    assert expected in resume(finished, change, code=1).err
    assert contents(finished) == before


def test_the_default_folder_resumes_without_being_named(finished, tmp_path):
    (tmp_path / "runs").mkdir()
    finished.rename("runs/CartPole-v1")
    # This refusal shows that the run was found and its own settings were read.
    assert "actor.lr was 0.02" in jaxrl("run", "resume=true", "actor.lr=1", code=1).err


def _cut_arrays_short(checkpoint):
    for path in checkpoint.glob("**/d/*"):
        path.write_bytes(path.read_bytes()[:-9])


def _remove_index(checkpoint):
    (checkpoint / "_METADATA").unlink()


def _change_info(checkpoint, **changes):
    metadata = json.loads((checkpoint / "_CHECKPOINT_METADATA").read_text())
    metadata["custom_metadata"] |= changes or {"metrics_bytes": 17}
    (checkpoint / "_CHECKPOINT_METADATA").write_text(json.dumps(metadata))


def test_a_damaged_checkpoint_is_named_and_the_one_before_is_resumed(reference, finished):
    _cut_arrays_short(finished / "checkpoints" / "1280")
    out = resume(finished).out
    assert "Checkpoint 1280 is damaged" in out
    assert "Resuming at step 960" in out
    assert learned(finished) == learned(reference)


@pytest.mark.parametrize("damage", [_remove_index, _change_info])
def test_loading_passes_over_any_damage(finished, damage):
    damage(finished / "checkpoints" / "1280")
    with pytest.warns(UserWarning, match="Checkpoint 1280 is damaged"):
        assert library.load(finished).state.updates == 960 // UPDATE


def test_a_run_with_only_damaged_checkpoints_is_left_alone(finished):
    for step in saved_steps(finished):
        _cut_arrays_short(finished / "checkpoints" / str(step))
    before = contents(finished)
    assert "no sound checkpoint" in resume(finished, code=1).err
    assert contents(finished) == before


def test_a_later_format_is_refused(finished):
    _change_info(finished / "checkpoints" / "1280", format=99)
    assert "needs a newer jaxrl" in resume(finished, code=1).err
    (finished / "config.yaml").write_text("# jaxrl run, format 99\nnew_key: 1\n")
    assert "needs a newer jaxrl" in jaxrl("eval", finished, code=1).err


def test_lost_metrics_do_not_block_a_resume(finished):
    metrics = finished / "metrics.jsonl"
    metrics.write_bytes(metrics.read_bytes()[:-30])
    assert "lost some of its lines" in resume(finished, "total_steps=1344").out
    assert [line["step"] for line in records(finished)[-2:]] == [1216, 1344]


@pytest.mark.parametrize("boundary", [2**31, 2**32])
def test_steps_count_on_past_32_bits(finished, boundary):
    checkpoints = Checkpoints(RunFolder(finished), print)
    saved, start, end = checkpoints.read(), boundary - 64, boundary + 128
    updates = start // UPDATE
    info = saved.info | {"updates": updates, "logged_updates": updates}
    checkpoints.save(start, saved.arrays | {"state.learner.updates": np.int32(updates)}, info, 1)
    checkpoints.wait()

    resume(finished, f"total_steps={end}", "checkpoint.every=64", "eval.episodes=0")
    lines = records(finished)[20:]
    assert [line["step"] for line in lines] == [boundary, boundary + 64, end]
    assert all(0 <= line["schedule/actor_lr"] < 1e-6 for line in lines)
    assert saved_steps(finished)[-3:] == [boundary, boundary + 64, end]
    assert list(read_tensorboard(finished)["loss/value"])[-1] == summary(finished)["steps"] == end


def test_a_loaded_policy_acts_and_nothing_is_unpickled(reference, monkeypatch):
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.delattr(pickle, name)
    policy = library.load(reference)
    monkeypatch.undo()
    assert digest(named_arrays(policy.state.params)) == summary(reference)["weights_digest"]
    observations = np.float32([[0.5, 0.1], [1.0, 0.9]])
    assert policy(observations).shape == (2, 1)
    assert policy(observations[0]) > 0  # it has learned which way to walk
    assert policy(observations[0], jax.random.key(1)) != policy(observations[0])


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("--checkpoint=7", "latest, best or a step: "),
        ("--member=1", "no member 1"),
        ("critic.hidden=[5]", "does not fit"),
    ],
)
def test_eval_names_what_it_cannot_load(reference, option, expected):
    assert expected in jaxrl("eval", reference, option, code=1).err


def test_weights_that_do_not_fit_are_refused_and_a_changed_meaning_is_pointed_out(reference, run):
    outcome = train(
        run, f"init_from={reference}", "critic.hidden=[]", "critic.activation=relu", code=1
    )
    assert "trained with critic.activation=tanh, and not relu" in outcome.out
    assert "params.critic.trunk" in outcome.err
