import json
import re
import shutil
import subprocess
import sys

import pytest
from PIL import Image
from runs.command import (
    TINY,
    TOTAL,
    contents,
    jaxrl,
    learned,
    records,
    spawn,
    status,
    summary,
    train,
)

import jaxrl as library
from jaxrl.training import devices


def test_a_run_names_its_device_first_and_then_reports_progress(first_run):
    folder, out = first_run
    lines = out.splitlines()
    assert lines[0] == "Environment, actor and critic are on cpu:0, cpu:1."
    assert re.fullmatch(
        r"step 64  return \S+  lesson Near  [\d,]+ steps/s  \d+:\d\d:\d\d left", lines[1]
    )
    assert re.search(r"step 1,280  return \S+  lesson Far .* 0:00:00 left", out)
    assert re.search(r"Time: \d+% collecting, \d+% learning, \d+% on the host", out)
    assert f"return {summary(folder)['eval']['return_mean']:.4g}" in out
    assert "\x1b" not in out


def test_the_run_folder_holds_what_the_docs_say(reference):
    names = {path.name for path in reference.glob("[!.]*")}
    assert names == {
        "config.yaml",
        "metrics.jsonl",
        "tensorboard",
        "checkpoints",
        "summary.json",
        "status.json",
    }
    lines, result = records(reference), summary(reference)
    assert [line["step"] for line in lines] == list(range(64, TOTAL + 1, 64))
    assert [line["time"] for line in lines] == sorted(line["time"] for line in lines)
    assert [line["lesson/level"] for line in lines] == [0] * 10 + [1] * 10
    assert lines[-1]["episode/return"] > lines[0]["episode/return"]
    assert (result["steps"], result["devices"], result["lessons"]) == (
        TOTAL,
        ["cpu:0", "cpu:1"],
        {"level": "Far"},
    )
    assert result["steps_per_second"] == pytest.approx(TOTAL / result["train_seconds"])
    assert result["eval"].keys() == {
        "return_mean",
        "return_std",
        "length_mean",
        "episodes",
        "arrived",
    }
    assert sum(result["time_shares"].values()) == pytest.approx(1)
    assert min(result["time_shares"].values()) >= 0
    assert status(reference) == "finished"


def test_the_saved_settings_repeat_the_run_in_the_default_folder(reference, tmp_path):
    shutil.copy(reference / "config.yaml", "again.yaml")
    jaxrl("run", "exp=again.yaml", "device=cpu")
    assert learned(tmp_path / "runs" / "again") == learned(reference)


def test_another_seed_rate_and_length_come_from_the_cache_in_a_new_process(reference, run):
    changes = ("seed=7", "actor.lr=0.001", "total_steps=640")
    # A threshold leaves out the trivial programs, which the first run need not have stored.
    slow_only = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "1"}
    out = spawn(
        "run", TINY, f"run_dir={run}", *changes, before="report_cache_use()", env=slow_only
    ).out
    hits, misses = map(int, re.search(r"hits=(\d+) misses=(\d+)", out).groups())
    assert hits >= 2
    assert misses == 0
    assert summary(run)["weights_digest"] != summary(reference)["weights_digest"]


def test_eval_repeats_the_final_evaluation(reference):
    assert json.loads(jaxrl("eval", reference, "--json").out) == summary(reference)["eval"]


def test_play_writes_a_gif(finished):
    assert "replay.gif" in jaxrl("play", finished).out
    assert Image.open(finished / "replay.gif").n_frames > 1


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("rnu", "Did you mean run?"),
        ("exp=car", "jaxrl run exp=car"),
        ("run car", "key=value"),
        ("run exp=cra", "Did you mean car?"),
        ("run exp=~nobody-at-all/x.yaml", "neither a shipped experiment nor a file"),
        ("run ppo.epoch=3", "Did you mean ppo.epochs?"),
        ("run env.id=CartPol-v1", "Did you mean CartPole-v1?"),
        ("run env.params.gravty=3", "Did you mean gravity?"),
        ("run rewards.curiosty.strength=1", "Did you mean curiosity?"),
        ("run env.num_envs=0", "env.num_envs"),
        ("run ppo.minibatch_size=1e6", "ppo.minibatch_size"),
        ("run log.callbacks=runs.hooks:remmeber", "Did you mean remember?"),
        ("run log.callbacks=runs.hooks:seen", "should be a function"),
        ("run run_dir=typo resume=true", "no run to resume in typo"),
        ("run init_from=typo", "typo is not a run folder"),
        ("eval typo", "typo is not a run folder"),
    ],
)
def test_bad_input_is_refused_in_a_few_lines_and_leaves_no_run(arguments, expected, tmp_path):
    err = jaxrl(*arguments.split(), code=1).err
    assert expected in err
    assert len(err.splitlines()) <= 3
    assert not contents(tmp_path)


def test_help_and_typos_load_nothing_heavy():
    script = """
import contextlib, sys
from jaxrl.cli.main import main
for arguments in (['--help'], ['run', '--help']):
    with contextlib.suppress(SystemExit):
        main(arguments)
assert 'pydantic' not in sys.modules
assert main(['run', 'exp=car', 'sede=1']) == 1 and main(['run', '--show']) == 0
assert not {'rich', 'psutil'} & set(sys.modules)
assert not {'jax', 'numpy', 'gymnasium', 'google.protobuf', 'PIL', 'plotly'} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_a_missing_device_is_refused_with_how_to_get_one(monkeypatch):
    def cpu_only(backend):
        raise RuntimeError(f"Unknown backend {backend}")

    monkeypatch.setattr(devices.jax, "local_devices", cpu_only)
    assert 'pip install -U "jax[cuda13]"' in jaxrl("run", "device=gpu", code=1).err


def test_an_unused_nvidia_card_is_pointed_out(finished, monkeypatch):
    monkeypatch.setattr(devices.shutil, "which", lambda name: f"/usr/bin/{name}")
    # The notice comes before the folder is read, so a refused run shows it without compiling.
    lines = train(finished, "resume=true", "total_steps=32", code=1).out.splitlines()
    assert "are on cpu:0" in lines[0]
    assert "NVIDIA card, but this JAX runs on the CPU only" in lines[1]


def test_a_run_is_never_overwritten(finished):
    before = contents(finished)
    err = train(finished, code=1).err
    assert "run_dir" in err
    assert "resume=true" in err
    assert contents(finished) == before


@pytest.mark.parametrize("resume", ["false", "true"])
def test_somebody_elses_files_are_never_overwritten(run, resume):
    run.mkdir()
    (run / "config.yaml").write_text("seed: 3\n")
    assert "would overwrite" in train(run, f"resume={resume}", code=1).err
    assert contents(run) == {run / "config.yaml": b"seed: 3\n"}


def test_fit_matches_the_command_and_writes_nothing_without_a_folder(reference, tmp_path):
    config, lines = library.load_config(TINY), []
    before = config.model_copy(deep=True)
    result = library.fit(config, [lines.append])
    assert result.summary["weights_digest"] == summary(reference)["weights_digest"]
    assert [line["step"] for line in lines] == [line["step"] for line in records(reference)]
    assert config == before
    assert not contents(tmp_path)
