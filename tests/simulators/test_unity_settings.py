"""What a scene makes of the settings, and of odd exchanges. No player runs here."""

import numpy as np
import pytest
from recordings import fixtures

from jaxrl.config.errors import JaxrlError
from jaxrl.config.loading import convert_to_text, load_config
from jaxrl.config.unity import BehaviorRecord, UnityConfig
from jaxrl.simulators.base import ALONE
from jaxrl.simulators.unity.layout import lay_out, observation_space
from jaxrl.simulators.unity.messages import Message
from jaxrl.simulators.unity.player import Brain
from jaxrl.simulators.unity.scaling import fit_to_scene
from jaxrl.simulators.unity.sensors import UnitySensor
from jaxrl.simulators.unity.slots import Slots

TRAINER = """
behaviors:
  Striker:
    max_steps: 6e5
    hyperparameters: {buffer_size: 2400, batch_size: 200}
    self_play: {save_steps: 3000, team_change: 9000}
  Goalie:
    max_steps: 4e5
    threaded: false
    hyperparameters: {buffer_size: 2400, batch_size: 200}
    self_play: {save_steps: 3000, team_change: 9000}
environment_parameters:
  size:
    curriculum:
    - name: A
      value: 1
      completion_criteria: {behavior: Striker, measure: progress, threshold: .5}
    - {name: B, value: 2}
env_settings: {env_path: Soccer, env_args: [-x, 1.10], num_envs: 2, base_port: 6000,
  timeout_wait: 5, max_lifetime_restarts: 3, restarts_rate_limit_n: 1}
engine_settings: {time_scale: 3, no_graphics: True}
"""


@pytest.fixture
def trainer(tmp_path):
    (path := tmp_path / "trainer.yaml").write_text(TRAINER)
    return path


def record(agents, *shapes):
    sensors = [{"shape": shape} for shape in shapes or [[1]]]
    return BehaviorRecord(agents=agents, continuous=1, sensors=sensors)


def settle(config, **agents):
    records = {name: record(each) for name, each in agents.items()}
    unity = config.env.unity.model_copy(update={"behaviors": records})
    return fit_to_scene(config, unity, lay_out(records))


def test_a_trainer_file_sets_up_the_players(trainer):
    env = load_config("env.id=unity", f"mlagents={trainer}").env
    expected = {"path": "Soccer", "args": ["-x", "1.10"], "players": 2, "port": 6000}
    assert env.unity == UnityConfig(**expected, time_scale=3, no_graphics=True)
    assert (env.timeout, env.restarts, env.overlap) == (5, 3, False)
    assert "Not used here: env_settings.restarts_rate_limit_n." in convert_to_text(
        trainer, "env.id=unity"
    )
    editor = "env.unity.path=null", "env.unity.players=1"
    assert load_config("env.id=unity", f"mlagents={trainer}", *editor).env.unity.port is None


def test_threaded_counts_for_any_simulator_if_it_is_written(trainer):
    def env(name):
        return load_config(f"env.id={name}", f"mlagents={trainer}").env

    assert (env("gymnasium/CartPole-v1").overlap, env("gymnasium/CartPole-v1").unity) == (
        False,
        None,
    )
    assert env("CartPole-v1").overlap
    trainer.write_text(TRAINER.replace("threaded: false", ""))
    assert env("unity").overlap


def test_steps_count_each_agents_decisions(trainer):
    asked = load_config("env.id=unity", f"mlagents={trainer}")
    config = settle(asked, Striker={0: 12}, Goalie={1: 4})
    assert (config.env.num_envs, config.total_steps, config.rollout_steps) == (8, 400_000, 100)
    for name, agents, steps in (("Striker", 3, 600_000), ("Goalie", 1, 400_000)):
        group = config.for_group(name)
        assert (agents * group.buffer_size, agents * group.total_steps) == (2400, steps)
        assert (agents * group.self_play.save_steps, group.self_play.team_change) == (3000, 3000)
    assert config.env.params["size"].lessons[0].threshold * 400_000 * 3 == pytest.approx(300_000)
    assert settle(config, Striker={0: 12}, Goalie={1: 4}) == config


@pytest.mark.parametrize(("more", "learners"), [([], 2), (["self_play={}"], 1)])
def test_only_the_side_that_learns_counts_in_self_play(more, learners):
    asked = load_config("env.id=unity", "env.unity={}", *more)
    group = settle(asked, Duel={0: 4, 1: 4}).for_group("Duel")
    assert learners * group.buffer_size == asked.buffer_size
    assert learners * group.total_steps == asked.total_steps


def test_a_behaviour_that_the_scene_lacks_is_named(trainer):
    with pytest.raises(JaxrlError, match=r"behaviour Goalie, but the scene has Striker, Keeper"):
        settle(load_config("env.id=unity", f"mlagents={trainer}"), Striker=1, Keeper=1)


def test_a_resumed_run_recalls_its_scene():
    saved = UnityConfig(behaviors={"A": record({0: 4, 1: 2})})
    given = UnityConfig(behaviors={"A": {"agents": 4}}, time_scale=1)
    assert given.recalling(saved) == saved.model_copy(update={"time_scale": 1})


def test_an_agent_may_appear_several_times_in_an_exchange():
    (side,) = lay_out({"A": record(2)}).sides
    slots = Slots(side, 2)

    def read(*events):
        """Each is an id, whether it is done, and its reward, which it also observes."""
        infos = Message().output.news.brains.add().agents.each
        for agent, done, reward in events:
            seen = {"shape": [1], "floats": {"data": np.float32(reward).tobytes()}}
            infos.add(id=agent, done=done, reward=reward, observations=[seen])
        brain = Brain("A", 0, [UnitySensor(infos[0].observations[0])], side.record)
        news = slots.read(brain, infos)[ALONE]
        seen = news.observation["obs_00"][:, 0] * news.deciding
        return (news.reward * news.arrived).tolist(), news.terminated.tolist(), seen.tolist()

    assert read((7, True, 1), (7, False, 2), (8, False, 3)) == ([0, 0], [False, False], [2, 3])
    twice = (8, True, 4), (8, True, 5), (8, False, 6)
    assert read(*twice) == ([0, 4], [False, True], [0, 6])
    assert read((7, True, 1), (9, False, 2)) == ([1, 0], [True, False], [2, 0])
    assert read((9, False, 1), (9, True, 2), (8, False, 4)) == ([3, 4], [True, False], [0, 4])
    assert slots.asking == [0, 1]  # Unity still counts on an action for the one that ended
    with pytest.raises(JaxrlError, match="more agents than the 2"):
        read((1, False, 0), (2, False, 0))


def test_a_demo_file_fits_a_scenes_sensors_in_order(tmp_path):
    steps = [[fixtures.sensor([step, n], name) for n, name in enumerate("AB")] for step in range(3)]
    (path := tmp_path / "a.demo").write_bytes(fixtures.demo(list(map(fixtures.record, steps))))
    seen = {key: fixtures.box(2) for key in observation_space(record(1, [2], [2]))}
    observation = fixtures.load(str(path), seen).observation
    assert [each[0].tolist() for each in observation.values()] == [[0, 0], [0, 1]]
