"""Episodes in a compiled model of each FMI version. Its outputs repeat what it was given."""

import contextlib
import gc
import logging
import tempfile

import numpy as np
import psutil
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Tuple
from simulators import fmu_probe as probe

from jaxrl.config.errors import JaxrlError
from jaxrl.config.parameters import Sampler
from jaxrl.simulators.base import ALONE
from jaxrl.simulators.fleet import Fleet
from jaxrl.simulators.fmu.instance import ModelFailure
from jaxrl.simulators.sources import make_source

PUSH = {ALONE: np.array([[2.0, 3.0]])}
TWO_AGENTS = (
    "env.fmu={action: null, done: isdone}",
    "env.fmu.agents.a={action: 'u[1]', done: status.done_a, team: red}",
    "env.fmu.agents.b={action: 'u[2]', done: status.done_b, reward: status.steps}",
    "env.fmu.max_steps=4",
)
PUSH_BOTH = {"a": np.array([[2.0]]), "b": np.array([[3.0]])}


@pytest.fixture(scope="module", params=[2, 3], ids=["fmi2", "fmi3"])
def model(request, tmp_path_factory):
    return probe.build(tmp_path_factory.mktemp("a model") / "probe.fmu", request.param)


@pytest.fixture
def start(model):
    """Returns a simulator, and the reports of its reset."""

    def start(*settings, clones=range(1), seed=0):
        env = probe.configure(model, *settings).env
        simulator = stack.enter_context(contextlib.closing(make_source(env).open(clones)))
        simulator.teach({name: each.stages[0].value for name, each in env.params.items()})
        return simulator, simulator.reset(seed).reports

    with contextlib.ExitStack() as stack:
        yield start


def play(simulator, steps, actions=PUSH, agent=ALONE):
    """The first clone's reports, with time as the leading axis."""
    reports = [simulator.step(actions).reports[agent] for _ in range(steps)]
    return type(reports[0])(*(np.stack(field)[:, 0] for field in zip(*reports, strict=True)))


def test_a_step_sets_the_inputs_and_advances_by_the_sample_time(start):
    simulator, first = start("env.fmu.sample_time=0.5")
    assert first[ALONE].observation.tolist() == [[0, 0.5, 0, 0, 2, 0, 1, 0.5, 0.25, 0, 1, 0]]
    assert first[ALONE].deciding.all() and not first[ALONE].arrived.any()
    played = play(simulator, 2)
    assert played.observation[:, [probe.U1, probe.U2, probe.TIME]].tolist() == [
        [2, 3, 1.5],
        [2, 3, 2],
    ]
    assert played.reward.tolist() == [2, 2] and played.arrived.all()
    assert played.observation.dtype == played.reward.dtype == np.float32


def test_an_observation_joins_elements_buses_and_parameters_as_written(start):
    simulator, _ = start("env.fmu.observation=obs[11], status, x0, obs[2]", "env.params.a_ends=1")
    assert play(simulator, 1).observation.tolist() == [[1.25, 1, 1, 0, 0.5, 0.25, 3]]


def test_the_time_limit_truncates_and_nothing_carries_over(start):
    simulator, first = start("env.fmu.max_steps=2")
    played = play(simulator, 4)
    assert played.truncated.tolist() == [False, True] * 2 and not played.terminated.any()
    assert played.next_observation[:, probe.STEPS_EVER].tolist() == [1, 2, 1, 2]
    assert (played.observation[1::2] == first[ALONE].observation).all()


def test_the_clock_defaults_to_the_models_step_and_stop_time(start):
    played = play(start()[0], 6)
    assert played.truncated.tolist() == [False] * 5 + [True]
    assert played.next_observation[-1, probe.TIME] == 2.5


def test_warming_up_precedes_the_first_observation(start):
    simulator, first = start("env.fmu.warm_up_steps=4")
    assert first[ALONE].observation[0, [probe.U1, probe.TIME]].tolist() == [0, 2]
    assert play(simulator, 4).truncated.tolist() == [False, True] * 2


def test_a_fast_reset_restores_the_inputs_but_trusts_the_model(model, start):
    simulator, _ = start("env.fmu={max_steps: 1, fast_reset: true}")
    if probe.fmpy.read_model_description(model, validate=False).fmiVersion == "2.0":
        with pytest.raises(JaxrlError, match="no function fmi2Reset"):
            simulator.step(PUSH)
    else:
        fresh = play(simulator, 1).observation[0]
        assert fresh[[probe.U1, probe.U2, probe.TIME, probe.STEPS_EVER]].tolist() == [0, 0.5, 1, 1]


@pytest.mark.parametrize("ending", ["all_end", "quit_at"])
def test_done_and_the_models_own_ending_terminate_even_at_the_limit(start, ending):
    simulator, _ = start("env.fmu={done: isdone, max_steps: 2}", f"env.params.{ending}=2")
    played = play(simulator, 4)
    assert played.terminated.tolist() == [False, True] * 2 and not played.truncated.any()
    assert played.reward.tolist() == [2] * 4


def test_a_model_that_ends_at_its_stop_time_has_timed_out(start):
    played = play(start("env.fmu.max_steps=100", "env.params.quit_at=6")[0], 7)
    assert played.truncated.nonzero()[0].tolist() == [5] and not played.terminated.any()


def test_every_kind_of_input_is_driven(model, start):
    action = (
        "env.fmu.action={gear: {values: [-1, 7]}, brake: , mode: , "
        "u: {low: [-1, -2], high: 0.1}, trim: {low: 0, high: 1}}"
    )
    box = Box(np.float32([-1, -2, 0]), np.float32([0.1, 0.1, 1]))
    spaces = probe.source_of(model, action).describe()
    assert spaces.action == {ALONE: Tuple([box, MultiDiscrete([2, 2, 3])])}
    assert spaces.observation[ALONE].shape == (12,) and spaces.teams is None
    chosen = {ALONE: (np.array([[-0.5, -9, 0.75]]), np.array([[1, 1, 2]]))}
    assert play(start(action)[0], 1, chosen).observation[0, :6].tolist() == [
        -0.5,
        -2,
        7,
        1,
        5,
        0.75,
    ]


@pytest.mark.parametrize(
    ("action", "space", "chosen", "inputs"),
    [
        ("{u: {values: [[1, 2], [3, 4], [5, 0]]}}", Discrete(3), 1, [3, 4, 0]),
        ("{u: {values: [-1, 0, 1]}}", MultiDiscrete([3, 3]), [2, 0], [1, -1, 0]),
        ("u[1]", Box(-5, 5), [4], [4, 0.5, 0]),
        ("{gear: {low: 0, high: 6}}", Box(0, 6), [2.7], [0, 0.5, 3]),
    ],
)
def test_an_actions_form_decides_its_space(model, start, action, space, chosen, inputs):
    setting = f"env.fmu.action={action}"
    assert probe.source_of(model, setting).describe().action[ALONE] == space
    played = play(start(setting)[0], 1, {ALONE: np.array([chosen])})
    assert played.observation[0, :3].tolist() == inputs


def test_parameters_reach_dotted_names_elements_and_inputs(start):
    names = ("plant.gain=3", "x0[2]=9", "count=1.6", "u[2]=-1", "brake=true")
    simulator, first = start("env.fmu.action=u[1]", *(f"env.params.{each}" for each in names))
    columns = [probe.GAIN, probe.X1, probe.X2, probe.COUNT, probe.U2, probe.BRAKE]
    played = play(simulator, 1, {ALONE: np.array([[2.0]])})
    for seen in (first[ALONE].observation, played.observation):
        assert seen[0, columns].tolist() == [3, 0.5, 9, 2, -1, 1]
    assert played.reward.tolist() == [6]


def test_draws_depend_on_the_seed_and_the_clones_number_alone(start):
    def draws(clones, seed):
        settings = ("env.params.x0={uniform: [2, 3]}", "env.fmu.max_steps=1")
        simulator, _ = start(*settings, clones=clones, seed=seed)
        actions = {ALONE: np.zeros((len(clones), 2))}
        seen = [simulator.step(actions).reports[ALONE].observation for _ in range(2)]
        return np.array(seen)[..., [probe.X1, probe.X2]]

    together = draws(range(3), 1)
    assert len(np.unique(together)) == 2 * 3 * 2 and ((together >= 2) & (together <= 3)).all()
    assert (draws(range(2, 3), 1) == together[:, 2:]).all()
    assert (draws(range(2, 3), 2) != together[:, 2:]).all()


def test_a_lesson_applies_from_the_next_episode_within_the_models_range(start):
    simulator, _ = start("env.params.plant.gain=4", "env.fmu.max_steps=2")
    simulator.teach({"plant.gain": Sampler(gaussian=(-9, 1))})
    assert play(simulator, 3).reward.tolist() == [8, 8, 0]


def test_an_agent_that_is_done_waits_for_the_others(model, start):
    assert probe.source_of(model, *TWO_AGENTS).describe().teams == {"red": ["a"], "b": ["b"]}
    simulator, _ = start(*TWO_AGENTS, "env.params={a_ends: 1, b_ends: 3}")
    assert play(simulator, 1, PUSH_BOTH, "a").reward.tolist() == [2]
    others = {"a": np.array([[-1.0]]), "b": np.array([[-4.0]])}
    (a, b), (last_a, last_b) = (simulator.step(others).reports.values() for _ in range(2))
    assert (a.terminated, a.reward, b.terminated, b.reward) == (True, 0, False, 2)
    assert b.observation[0, :2].tolist() == [2, -4]
    assert last_a.terminated and last_b.terminated and last_b.observation[0, probe.TIME] == 1
    assert play(simulator, 1, others, "a").reward.tolist() == [-1]


@pytest.mark.parametrize(("all_end", "terminated"), [(0, False), (4, True)])
def test_the_common_done_and_the_time_limit_end_those_still_playing(start, all_end, terminated):
    simulator, _ = start(*TWO_AGENTS, f"env.params={{a_ends: 1, all_end: {all_end}}}")
    play(simulator, 3, PUSH_BOTH, "a")
    a, b = simulator.step(PUSH_BOTH).reports.values()
    assert (a.terminated, a.truncated) == (True, False)
    assert (b.terminated, b.truncated) == (terminated, not terminated)


@pytest.mark.parametrize(
    ("fault", "message"),
    [(1, "reward is nan at 1.25 s"), (2, "DoStep .*The solver diverged"), (3, "discard")],
)
def test_a_failing_model_asks_for_a_restart_and_says_why(start, fault, message):
    with pytest.raises(ModelFailure, match=message):
        start(f"env.params.fault={fault}")[0].step(PUSH)


def test_a_killed_worker_restarts_on_the_same_model_and_leaves_no_files(tmp_path, monkeypatch):
    path, scratch = probe.build(tmp_path / "probe.fmu"), tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    env, actions = probe.configure(path).env, {ALONE: np.ones((2, 2))}
    with Fleet(make_source(env), env, 2, {}, logging.info) as fleet:
        fleet.reset(0)
        workers = [
            child
            for child in psutil.Process().children(recursive=True)
            if any(str(scratch) in each.path for each in child.memory_maps())
        ]
        assert len(workers) == 2
        path.write_bytes(b"being exported again")
        workers[0].kill()
        fleet.send(actions)
        exchange = fleet.receive()
        assert exchange.lost.sum() == 1
        times = exchange.reports[ALONE].observation[:, probe.TIME]
        assert (times == np.where(exchange.lost, 1, 1.25)).all()
    del fleet
    gc.collect()
    assert not list(scratch.iterdir())
