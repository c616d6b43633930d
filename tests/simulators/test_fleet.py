import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import psutil
import pytest
from simulators.toys import END, EXIT, HANG, RAISE, REFUSE, SPAWN, STEP, make_fleet, step

from jaxrl.config.errors import JaxrlError
from jaxrl.config.parameters import Sampler
from jaxrl.config.settings import EnvConfig
from jaxrl.simulators import sizing
from jaxrl.simulators.base import ALONE, Division
from jaxrl.simulators.fleet import Abandoned, Fleet, SimulatorFailed
from jaxrl.simulators.guard import Guard
from jaxrl.simulators.gym import GymnasiumSource


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def assert_only_lost(exchange, lost, counts):
    report = exchange.reports[ALONE]
    assert exchange.lost.tolist() == lost
    assert (~report.arrived).tolist() == lost
    assert report.deciding.all()
    assert report.observation[:, 0].tolist() == counts


def test_any_number_of_workers_plays_the_same():
    def play(workers):
        lesson = {"size": Sampler(uniform=(1, 2))}
        with make_fleet("Obedient-v0", 3, lesson=lesson, workers=workers) as fleet:
            assert fleet.workers == workers
            played = [fleet.reset(7), step(fleet, STEP, END, STEP)]
            fleet.teach({"size": Sampler(uniform=(3, 4))})
            return played + [step(fleet, END, STEP, END) for _ in range(2)]

    alone, split = play(0), play(2)
    np.testing.assert_equal(alone, split)
    assert len(np.unique(alone[0].reports[ALONE].observation[:, 1:])) == 6
    assert (alone[-1].reports[ALONE].observation[:, 1] > 3).tolist() == [True, False, True]


def test_a_failing_worker_loses_only_its_episode():
    notes = []
    with make_fleet("Obedient-v0", 2, notes.append, workers=2, timeout=2, restarts=2) as fleet:
        first = fleet.reset(0).reports[ALONE].observation
        fleet.teach({"size": Sampler(constant=9)})
        assert step(fleet, STEP, STEP).lost is None
        exchange = step(fleet, STEP, EXIT)
        assert_only_lost(exchange, [False, True], [2, 0])
        _, size, episode = exchange.reports[ALONE].observation[1]
        assert size == 9
        assert episode not in first
        assert_only_lost(step(fleet, HANG, STEP), [True, False], [0, 1])
        with pytest.raises(SimulatorFailed, match=r"toys.py, line \d+\): the solver diverged"):
            step(fleet, RAISE, STEP)
    assert fleet.restarts == 2
    assert "clone 1 ended with exit code 3" in notes[0]
    assert "clone 0 gave no answer in 2 s" in notes[1]


def test_an_error_in_process_restarts_there_but_a_broken_contract_does_not():
    with make_fleet("Obedient-v0", 2, workers=0) as fleet:
        fleet.reset(0)
        assert_only_lost(step(fleet, STEP, RAISE), [True, True], [0, 0])
        with pytest.raises(JaxrlError, match=r"shape is \(5,\) instead of \(3,\)"):
            step(fleet, REFUSE, REFUSE)
        assert (fleet.restarts, fleet.workers) == (1, 0)


def test_a_hang_in_process_moves_to_a_worker():
    with (
        make_fleet("Obedient-v0", 2, workers=0, timeout=0.3) as fleet,
        ThreadPoolExecutor() as pool,
    ):
        fleet.reset(0)
        assert not fleet.abandon_if_stuck()
        stuck = pool.submit(step, fleet, STEP, HANG)
        wait_until(fleet.abandon_if_stuck)
        assert not fleet.abandon_if_stuck()
        assert_only_lost(fleet.receive(), [True, True], [0, 0])
        assert isinstance(stuck.exception(), Abandoned)
        assert (fleet.restarts, fleet.workers) == (1, 1)


def test_closing_ends_a_wait_and_every_process():
    before = set(psutil.Process().children(recursive=True))
    with make_fleet("Obedient-v0", 1, workers=1) as fleet, ThreadPoolExecutor() as pool:
        fleet.reset(0)
        step(fleet, SPAWN)
        family = set(psutil.Process().children(recursive=True)) - before
        fleet.send({ALONE: np.array([HANG])})
        waiting = pool.submit(fleet.receive)
        fleet.close()
        assert isinstance(waiting.exception(), SimulatorFailed)
    assert (len(family), fleet.restarts) == (4, 0)
    wait_until(lambda: not any(map(alive, family)))


SCRIPT = """
import sys, gymnasium
from simulators.toys import *

class Mine(Obedient):
    def reset(self, **given):
        assert "jax" not in sys.modules
        return super().reset(**given)

print("started", flush=True)
gymnasium.register("Mine-v0", "__main__:Mine")
fleet = make_fleet("Mine-v0", 1, workers=1, restarts=0)
fleet.reset(0)
step(fleet, SPAWN)
step(fleet, GRIP)
"""


def test_a_script_runs_once_and_nothing_outlives_its_killing(tmp_path):
    (tmp_path / "script.py").write_text(f"import sys; sys.path += {sys.path}\n{SCRIPT}")
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with psutil.Popen([sys.executable, tmp_path / "script.py"], **options) as script:
        lines = [script.stdout.readline().split()[0] for _ in range(3)]
        family = script.children(recursive=True)
        script.kill()
    assert lines == ["started", "Words", "gripping"]
    assert len(family) == 4
    wait_until(lambda: not any(map(alive, family)))


def test_parts_that_a_source_keeps_in_process_step_at_once():
    meeting = Barrier(2, timeout=60)

    class Meeting(GymnasiumSource):
        def divide(self, clones):
            return Division([range(1), range(1, 2)], in_workers=False, exclusive=True)

        def open(self, clones):
            simulator = super().open(clones)
            own = simulator.step
            simulator.step = lambda actions: (meeting.wait(), own(actions))[1]
            return simulator

    config = EnvConfig(id="gymnasium/Obedient-v0")
    with Fleet(Meeting(config), config, 2, {}, print) as fleet:
        fleet.reset(0)
        assert_only_lost(step(fleet, RAISE, STEP), [True, False], [0, 1])
        assert (fleet.exclusive, fleet.workers) == (True, 0)


@pytest.mark.parametrize(
    ("cost", "clones", "workers"),
    [
        (sizing.Cost(10e-6, 1.0), 16, 0),
        (sizing.Cost(5e-3, 1.0), 16, 4),
        (sizing.Cost(5e-3, 1.0), 1, 0),
        (sizing.Cost(2e-3, 0.02), 16, 16),
        (sizing.Cost(2e-3, 0.02), 500, 32),
        (sizing.Cost(10e-6, 1.0, starts_processes=True), 2, 1),
    ],
)
def test_workers_follow_the_cost(cost, clones, workers):
    assert sizing.count_workers(cost, clones, cores=4) == workers


def test_a_simulator_that_sleeps_gets_a_worker_for_each_clone():
    source = GymnasiumSource(EnvConfig(id="gymnasium/Sleepy-v0"))
    assert sizing.choose_workers(source, 8, {}, patience=60) == 8


def test_a_simulator_that_needs_a_main_thread_gets_a_worker():
    with make_fleet("Signalling-v0", 1) as fleet:
        assert fleet.reset(0).lost is None and fleet.workers == 1


def test_a_guard_removes_its_folders(tmp_path):
    (tmp_path / "unpacked" / "binaries").mkdir(parents=True)
    Guard(str(tmp_path / "unpacked")).close()
    assert not list(tmp_path.iterdir())
