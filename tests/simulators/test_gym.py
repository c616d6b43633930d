import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TransformObservation
from simulators.toys import END, STEP, Obedient, make_fleet, step

from jaxrl.config.errors import JaxrlError
from jaxrl.config.settings import EnvConfig
from jaxrl.simulators.base import ALONE, Statistic
from jaxrl.simulators.conversion import Actions, Observations
from jaxrl.simulators.gym import GymnasiumSource
from jaxrl.simulators.trees import map_leaves


def describe(name, **settings):
    return GymnasiumSource(EnvConfig(id=f"gymnasium/{name}", **settings)).describe()


def vectorise(num_envs, mode):
    def make():  # Gymnasium keeps a last observation without copying it.
        return TransformObservation(
            gymnasium.make("Obedient-v0", disable_env_checker=True), np.copy, None
        )

    env = SyncVectorEnv([make] * num_envs, autoreset_mode=mode)
    env.metadata = {"autoreset_mode": mode}
    return env


gymnasium.register("Vectorised-v0", vector_entry_point=vectorise)


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_every_way_of_resetting_gives_only_true_transitions(mode):
    name, kwargs = ("Vectorised-v0", {"mode": mode}) if mode else ("Obedient-v0", {})
    played, statistics = ([], []), []
    with make_fleet(name, 2, workers=0, restarts=0, kwargs=kwargs) as fleet:
        report = fleet.reset(0).reports[ALONE]
        for _ in range(12):
            before = report
            exchange = step(fleet, END if before.observation[0, 0] == 1 else STEP, STEP)
            report = exchange.reports[ALONE]
            statistics += exchange.statistics
            assert report.arrived.tolist() == before.deciding.tolist()
            for row in np.flatnonzero(report.arrived):
                counts = before.observation[row, 0], report.next_observation[row, 0]
                played[row].append((*counts, report.terminated[row], report.truncated[row]))
                assert report.reward[row] == 1
                assert before.observation[row, 2] == report.next_observation[row, 2]
    assert played[0][:8] == [(0, 1, False, False), (1, 2, True, False)] * 4
    assert played[1][:10] == [(i, i + 1, False, i == 4) for i in range(5)] * 2
    assert set(statistics) == {Statistic("success", 1), *(Statistic("steps", n) for n in (2, 5))}


@pytest.mark.parametrize(
    ("name", "clones", "package"),
    [
        ("cartpole-V1", 2, "gymnasium"),
        ("CartPole", 8, "gymnasium"),
        ("Pendulum-v1", 2, "gymnasium"),
        ("Blackjack-v1", 2, "gymnasium"),
        ("LunarLander-v3", 2, "Box2D"),
        ("Hopper-v5", 2, "mujoco"),
    ],
)
def test_gymnasiums_own_environments_play(name, clones, package):
    pytest.importorskip(package)
    described = describe(name)
    space, endings = described.action[ALONE], 0
    space.seed(0)
    with make_fleet(name, clones, workers=0, restarts=0) as fleet:
        fleet.reset(0)
        while endings < 2:
            fleet.send({ALONE: np.array([space.sample() for _ in range(clones)])})
            report = fleet.receive().reports[ALONE]
            endings += (report.terminated | report.truncated).sum()
    assert map_leaves(lambda x: x[0], report.observation) in described.observation[ALONE]


def test_observations_take_our_types_and_count_from_zero():
    theirs = {
        "wide": (spaces.Box(-np.inf, 1e300, (2,), np.float64), [0.5, 2.0]),
        "count": (spaces.Box(0, 9, (1,), np.int64), [4]),
        "die": (spaces.Discrete(6, start=1), 6),
        "pair": (spaces.Tuple([spaces.MultiBinary(2), spaces.Discrete(2)]), ([0, 1], 1)),
        "dice": (spaces.MultiDiscrete([3, 3], start=[-1, 5]), [-1, 7]),
        "action_mask": (spaces.Box(0, 1, (2,), np.int8), [1, 0]),
    }
    observations = Observations(spaces.Dict({name: x[0] for name, x in theirs.items()}))
    batch = observations.stack([{name: x[1] for name, x in theirs.items()}], [{}])
    assert map_leaves(lambda x: (x.dtype.name, x[0].tolist()), batch) == {
        "wide": ("float32", [0.5, 2.0]),
        "count": ("int32", [4]),
        "die": ("int32", 5),
        "pair": (("bool", [False, True]), ("int32", 1)),
        "dice": ("int32", [0, 2]),
        "action_mask": ("bool", [True, False]),
    }
    assert map_leaves(lambda x: x[0], batch) in observations.space


@pytest.mark.parametrize(
    ("shape", "arrange"),
    [
        ((8, 9, 3), lambda x: x),
        ((4, 8, 9), lambda x: x.transpose(1, 2, 0)),
        ((8, 9), lambda x: x[..., None]),
    ],
)
def test_images_get_their_channels_last(shape, arrange):
    space = spaces.Box(0, 255, shape, np.uint8)
    observations, image = Observations(space), space.sample()
    (seen,) = observations.stack([image], [{}])
    np.testing.assert_array_equal(seen, arrange(image), strict=True)
    assert seen in observations.space


def test_actions_return_to_their_own_space():
    parts = spaces.MultiBinary(2), spaces.Box(0, 5, (1,), np.uint8)
    space = spaces.Dict(
        push=spaces.Box(-0.1, 0.1, (1,), np.float64),
        gear=spaces.Discrete(3, start=-1),
        rest=spaces.Tuple(parts),
    )
    actions = Actions(space)
    ours = {
        "push": actions.space["push"].high[None],
        "gear": np.int32([0]),
        "rest": (np.int32([[1, 0]]), np.int32([[5]])),
    }
    assert map_leaves(lambda x: x[0], ours) in actions.space
    (action,) = actions.split(ours)
    assert action in space
    np.testing.assert_equal(action, {"push": [0.1], "gear": -1, "rest": ([1, 0], [5])})


def test_a_mask_in_info_joins_the_observation():
    (name,) = {spec.id for spec in gymnasium.registry.values() if spec.name == "Taxi"}
    taxi = gymnasium.make(name).unwrapped
    with make_fleet(name, 3, workers=0) as fleet:
        fleet.reset(0)
        seen = step(fleet, 0, 1, 2).reports[ALONE].observation
    expected = np.array([taxi.action_mask(state) for state in seen["observation"]], bool)
    np.testing.assert_array_equal(seen["action_mask"], expected, strict=True)


def test_a_module_in_the_working_directory_registers_its_own(tmp_path, monkeypatch):
    (tmp_path / "my_envs.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('my/Maze-v0', 'my_maze:Maze')\n"
        "gymnasium.register('my/Lacking-v0', lambda: __import__('no_such_physics'))"
    )
    (tmp_path / "my_maze.py").write_text("from simulators.toys import Obedient as Maze")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    assert describe("my_envs:my/maze-v0").action[ALONE] == spaces.Discrete(8)
    with pytest.raises(JaxrlError, match=r"lacks a package.*no_such_physics"):
        describe("my_envs:my/Lacking-v0")


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("CartPol-v1", {}, "Did you mean CartPole-v1"),
        ("nowhere:Maze-v0", {}, "cannot be imported"),
        ("CartPole-v1", {"kwargs": {"colour": 1}}, "env.kwargs.*\n.*colour"),
        ("CartPole-v1", {"params": {"gravty": 1}}, "env.params.gravty.*Did you mean gravity"),
        ("Vectorised-v0", {"params": {"size": 1}}, "only a vectorised form"),
    ],
)
def test_wrong_settings_are_refused(name, settings, message):
    with pytest.raises(JaxrlError, match=message):
        describe(name, **settings)


def test_other_spaces_are_refused():
    with pytest.raises(JaxrlError, match="observation space holds a Text"):
        Observations(spaces.Dict(words=spaces.Text(5)))


def test_a_vectorised_form_that_is_another_task_is_not_used():
    other = "gymnasium.envs.classic_control.cartpole:CartPoleVectorEnv"
    gymnasium.register("Twofold-v0", Obedient, vector_entry_point=other)
    source = GymnasiumSource(EnvConfig(id="gymnasium/Twofold-v0", num_envs=32))
    assert source.describe().observation[ALONE].shape == (3,)
    assert not GymnasiumSource(EnvConfig(id="gymnasium/CartPole-v1", num_envs=32)).divisible
