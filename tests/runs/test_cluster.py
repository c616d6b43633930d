"""One run in two real processes on loopback, and how processes find and share their work."""

import contextlib
import json
import os
import shutil
import signal
import socket
import time
from types import SimpleNamespace

import jax
import psutil
import pytest
from probes import Steady, configure
from runs.command import TINY, TOTAL, jaxrl, launch, records, resume, saved_steps, status, train

from jaxrl import Config, JaxrlError, fit, load_config, make_ppo
from jaxrl.config.cluster import ClusterConfig
from jaxrl.training.checkpoints import Checkpoints
from jaxrl.training.cluster import Cluster
from jaxrl.training.joining import locate_processes, own_gpus
from jaxrl.training.run_folder import RunFolder
from jaxrl.training.shards import digest_all_shards
from jaxrl.training.split import choose_devices, note_idle_devices, split_work

# Tuning the machine code would take longer than these runs.
ONE_DEVICE = {"JAX_NUM_CPU_DEVICES": "1", "XLA_FLAGS": "--xla_backend_optimization_level=0"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def srun(task, tasks=2, nodes="127.0.0.1", count=1):
    """The variables that Slurm gives one task of a step."""
    values = {"JOB_ID": 7, "NTASKS": tasks, "PROCID": task, "LOCALID": task % (tasks // count)}
    values |= {"STEP_NODELIST": nodes, "STEP_NUM_TASKS": tasks, "STEP_NUM_NODES": count}
    return {f"SLURM_{name}": str(value) for name, value in values.items()}


def run_pair(first, second):
    """Each process's status, output and errors, and the addresses at which any of them listened."""
    listening = set()
    with first as leader, second as follower:
        for _ in range(3000):
            if None not in (leader.poll(), follower.poll()):
                break
            for process in (leader, follower):
                with contextlib.suppress(psutil.Error):
                    sockets = psutil.Process(process.pid).net_connections()
                    listening |= {each.laddr.ip for each in sockets if each.status == "LISTEN"}
            time.sleep(0.2)
        outputs = [each.communicate(timeout=1) for each in (leader, follower)]
    return SimpleNamespace(
        codes=[leader.returncode, follower.returncode], outputs=outputs, listening=listening
    )


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """A run whose second process is killed at step 704."""
    folder = tmp_path_factory.mktemp("cluster")
    command = "run", TINY, f"run_dir={folder}", "cluster.processes=2", "cluster.timeout=10"
    command += (f"cluster.coordinator=127.0.0.1:{free_port()}",)
    death = "signal_in_any_process_at(704, 'SIGKILL')"
    return folder, run_pair(
        launch(*command, "cluster.process=0", env=ONE_DEVICE),
        launch(*command, "cluster.process=1", env=ONE_DEVICE, before=death),
    )


@pytest.fixture(scope="module")
def stopped(killed, tmp_path_factory):
    """The same run, resumed under Slurm until its second process gets SIGTERM at step 1024."""
    folder = shutil.copytree(killed[0], tmp_path_factory.mktemp("cluster") / "run")
    command = "run", f"run_dir={folder}", "resume=true"
    env = ONE_DEVICE | {"JAX_COORDINATOR_PORT": str(free_port())}
    return folder, run_pair(
        launch(*command, env=env | srun(0)),
        launch(*command, env=env | srun(1), before="signal_in_any_process_at(1024, 'SIGTERM')"),
    )


def test_when_one_process_dies_the_other_exits_with_an_error(killed):
    folder, pair = killed
    assert pair.codes[1] == -signal.SIGKILL and pair.codes[0] not in (0, None)
    assert "Traceback" not in pair.outputs[0][1]
    assert (folder / "checkpoints" / "320").is_dir()
    assert "cluster" not in (folder / "config.yaml").read_text()
    assert pair.listening and pair.listening <= {"127.0.0.1", "::ffff:127.0.0.1"}


def test_both_resume_and_a_signal_to_one_saves_and_stops_both(stopped):
    folder, pair = stopped
    assert pair.codes == [128 + signal.SIGTERM] * 2, pair.outputs
    (out, err), (quiet, _) = pair.outputs
    assert "Resuming at step" in out and "Resuming" not in quiet
    step = saved_steps(folder)[-1]
    assert 1024 < step < TOTAL and f"Saved at step {step:,}" in err
    assert status(folder) == "stopped"


def test_one_process_carries_on_and_the_run_means_what_it_does_alone(stopped, reference, run):
    shutil.copytree(stopped[0], run)
    assert "Resuming at step" in resume(run).out
    for ours, theirs in zip(records(run), records(reference), strict=True):
        for name in (name for name in theirs if not name.startswith(("time", "speed"))):
            assert ours[name] == pytest.approx(theirs[name], rel=1e-2, abs=1e-4), name


def test_the_digest_covers_every_shard_and_its_place(stopped):
    saved = Checkpoints(RunFolder(stopped[0]), pytest.fail).read()
    name, shapes = "state.play.clones.observation", saved.info["shard_shapes"]
    assert shapes[name] == [2, 2] and saved.arrays[name].shape == (4, 2)
    changed = saved.arrays[name].copy()
    changed[3, 1] += 1
    for array in (changed, saved.arrays[name][[2, 3, 0, 1]]):
        digest = digest_all_shards(saved.arrays | {name: array}, shapes)
        assert hex(digest) != saved.info["shard_digest"]


def as_two(monkeypatch, change):
    """The leader of two, whose peer says the same but for a `change`."""

    def exchange(_, value=None):
        return [json.loads(json.dumps(each)) for each in (value, change(value))]

    monkeypatch.setattr(Cluster, "exchange", exchange)
    return Cluster(2, 0)


def test_processes_with_other_settings_are_refused(monkeypatch):
    cluster = as_two(monkeypatch, lambda facts: facts | {"actor.lr": 0.5})
    with pytest.raises(JaxrlError, match=r"0 and 1 differ:\n  actor.lr is 0.001 and 0.5\nStart"):
        cluster.check_settings(load_config())


def test_a_folder_that_is_not_shared_is_refused(monkeypatch, run):
    cluster = as_two(monkeypatch, lambda _: False)
    refused = pytest.raises(JaxrlError, match="Process 1 does not see")
    with refused, cluster.claim(RunFolder(run), load_config()):
        pass


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("cluster.processes=2", "also needs cluster.coordinator and cluster.process"),
        ("cluster.coordinator=127.0.0.1", "HOST:PORT"),
        ("cluster.processes=2 cluster.process=2", "counts from 0"),
    ],
)
def test_bad_keys_are_refused_before_anything_waits(run, settings, message):
    assert message in train(run, *settings.split(), code=1).err


def test_a_process_whose_jax_has_started_is_told_to_join_first():
    jax.devices()
    keys = {"coordinator": f"127.0.0.1:{free_port()}", "processes": 2, "process": 0}
    with pytest.raises(JaxrlError, match=r"Call jaxrl.join_cluster\(config\) before"):
        fit(Config(cluster=keys))


def test_a_simulator_is_refused(run):
    os.environ.update(srun(0))
    err = jaxrl("run", "env.id=gymnasium/CartPole-v1", f"run_dir={run}", code=1).err
    assert "trains in one process" in err


def test_slurm_gives_the_keys_that_are_not_set_and_each_task_its_gpus():
    os.environ.update(srun(5, tasks=8, nodes="gpu[03-06]", count=4))
    found = locate_processes(ClusterConfig())
    assert (found.coordinator, found.processes, found.process) == ("gpu03:61447", 8, 5)
    assert locate_processes(ClusterConfig(coordinator="fast:1")).coordinator == "fast:1"
    assert locate_processes(ClusterConfig(processes=1)) is None
    for visible, own in [("0,1,2,3", [2, 3]), ("6", None)]:
        os.environ["CUDA_VISIBLE_DEVICES"] = visible
        assert own_gpus() == own


@pytest.mark.parametrize(
    "variables",
    [
        srun(0, tasks=1),
        {name: value for name, value in srun(0).items() if "STEP" not in name},  # a batch script
        srun(0) | {"SLURM_STEP_NUM_TASKS": "1"},  # the shell of salloc
        srun(0) | {"SLURM_PTY_PORT": "1"},
    ],
)
def test_a_lone_job_under_slurm_waits_for_nobody(variables):
    os.environ.update(variables)
    assert locate_processes(ClusterConfig()) is None


def gpus(count, processes=1):
    return [
        SimpleNamespace(platform="gpu", id=i, process_index=i * processes // count)
        for i in range(count)
    ]


@pytest.mark.parametrize(
    ("settings", "ways", "shards"),
    [
        ("seeds=1", 1, 8),
        ("seeds=2", 2, 4),
        ("seeds=12", 4, 2),
        ("seeds=16", 8, 1),
        ("seeds=5", 1, 8),
        ("seeds=7 env.num_envs=5", 7, 1),
        ("env.num_envs=12", 1, 4),
    ],
)
def test_accelerators_are_all_used_or_the_run_says_how(settings, ways, shards):
    agent = make_ppo(Steady(), configure(settings))
    found, placement = split_work(agent, gpus(8))
    assert (found, placement.shards) == (ways, shards)
    notes = list(note_idle_devices(agent, ways * shards, gpus(8)))
    assert bool(notes) == (ways * shards < 8)
    assert all("env.num_envs a multiple of 8" in note for note in notes)


def test_every_process_gets_equally_many_devices_or_the_run_is_refused():
    assert [each.id for each in choose_devices(gpus(8, 2), 4)] == [0, 1, 4, 5]
    with pytest.raises(JaxrlError, match=r"evenly by 3 processes.*multiple of 6"):
        split_work(make_ppo(Steady(), configure()), gpus(6, 3))
