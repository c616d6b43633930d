import sys
import threading

import jax
import pytest
from runs import hooks
from runs.command import TINY, UPDATE, contents, launch, learned, records, saved_steps, train
from runs.events import read_tensorboard

import jaxrl as library
from jaxrl.training import loop
from jaxrl.training.program import Program
from jaxrl.training.relay import BACKLOG, Relay


def test_tensorboard_reads_the_same_metrics(reference):
    expected = {}
    for line in records(reference):
        for name in line.keys() - {"step"}:
            expected.setdefault(name, {})[line["step"]] = pytest.approx(line[name], rel=1e-6)
    assert read_tensorboard(reference) == expected


@pytest.fixture
def offline_wandb(tmp_path, monkeypatch):
    wandb = pytest.importorskip("wandb")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / name))
    yield wandb
    wandb.teardown()


def test_weights_and_biases_needs_no_run_folder(offline_wandb, tmp_path):
    seen = []
    library.fit(library.load_config(TINY, "log.wandb=my-project", "total_steps=64"), [seen.append])
    offline_wandb.teardown()
    [log] = tmp_path.glob("wandb/offline-run-*/*.wandb")
    assert repr(seen[0]["loss/value"]).encode() in log.read_bytes()


def test_weights_and_biases_gets_the_metrics_offline(offline_wandb, run):
    train(run, "log.wandb=my-project", "total_steps=128")
    offline_wandb.teardown()
    [log] = run.glob("wandb/offline-run-*/*.wandb")
    written = log.read_bytes()
    assert b"my-project" in written
    for line in records(run):
        assert b"loss/value" in written
        assert repr(line["loss/value"]).encode() in written


def test_a_missing_extra_gives_its_install_command_and_leaves_no_run(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert "pip install wandb" in train(run, "log.wandb=my-project", code=1).err
    assert not contents(run)


def test_a_callback_gets_every_line_in_order_on_another_thread(run, monkeypatch):
    monkeypatch.setattr(loop, "TIME_COLLECTION_AFTER", 0)
    train(run, "log.callbacks=runs.hooks:remember")
    assert threading.main_thread() not in {record.pop("thread") for record in hooks.seen}
    assert hooks.seen == records(run)
    for line in hooks.seen:
        shares = [line[f"time_share/{part}"] for part in ("collect", "learn", "host")]
        assert sum(shares) == pytest.approx(1)


def test_a_stuck_callback_holds_up_nothing_and_misses_only_the_oldest_records(run, monkeypatch):
    updates, trained = BACKLOG + 50, threading.Event()

    def stuck(record):
        assert trained.wait(300)
        hooks.seen.append(record["step"])

    close = Relay.close
    monkeypatch.setattr(Relay, "close", lambda *both, **k: (trained.set(), close(*both, **k)))
    monkeypatch.setattr(hooks, "stuck", stuck, raising=False)
    settings = (f"total_steps={updates * UPDATE}", "log.every=1", "checkpoint.every=null")
    out = train(run, *settings, "log.callbacks=runs.hooks:stuck").out
    steps = [line["step"] for line in records(run)]
    assert steps == list(range(UPDATE, updates * UPDATE + 1, UPDATE))
    assert list(read_tensorboard(run)["loss/value"]) == steps
    assert hooks.seen[1:] == steps[-BACKLOG:]
    assert "stuck cannot keep up" in out
    assert "stuck missed 49 records" in out


def test_an_interrupted_run_does_not_wait_for_a_backlog():
    entered, hurried, seen = threading.Event(), threading.Event(), []

    def slow(record):
        entered.set()
        hurried.wait(300)
        seen.append(record["step"])

    relay = Relay(slow)
    for step in range(10):
        relay.send([{"step": step}])
        entered.wait(300)
    closing = threading.Thread(target=relay.close, args=([2],))
    closing.start()
    while relay.dropped < 8:
        closing.join(0.01)
    hurried.set()
    closing.join()
    assert seen == [0, 9]


def test_a_thousand_blocks_and_a_new_lesson_compile_nothing_and_keep_no_arrays(run, monkeypatch):
    compiled, arrays = [], []

    def note(event, *_, **__):
        if arrays and len(arrays) < 2 and event.endswith("backend_compile_duration"):
            compiled.append(event)

    for step in (2 * UPDATE, 999 * UPDATE):
        hooks.after_record(step, lambda: arrays.append(len(jax.live_arrays())), monkeypatch.setattr)
    monkeypatch.setattr(loop, "TIME_COLLECTION_AFTER", float("inf"))
    compilers, compile_collection = [], Program.compile_collection

    def note_thread(program):
        compilers.extend([] if program._collection else [threading.current_thread()])
        compile_collection(program)

    monkeypatch.setattr(Program, "compile_collection", note_thread)
    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        train(run, f"total_steps={1000 * UPDATE}", "log.every=1", "checkpoint.every=null")
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
    assert {line["lesson/level"] for line in records(run)} == {0, 1}
    assert not compiled
    assert arrays[1] <= arrays[0]
    # The rollout that is timed at the end compiles once, beside the evaluation.
    assert len(compilers) == 1 and compilers != [threading.main_thread()]


def test_by_default_checkpoints_come_by_the_clock(run, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    train(run, "checkpoint.every=null", "total_steps=96", "log.every=1")
    assert saved_steps(run) == [32, 64, 96]


def test_training_outlives_the_reader_of_its_output(reference, run):
    with launch("run", TINY, f"run_dir={run}") as process:
        assert "are on" in process.stdout.readline()
        process.stdout.close()
        assert process.wait(600) == 0
    assert learned(run) == learned(reference)
