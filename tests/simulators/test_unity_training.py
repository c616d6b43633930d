"""One run of `env.id=unity mlagents=FILE` on the stand-in, whose agents fall out of step."""

import numpy as np
import onnxruntime
import pytest
from runs.command import jaxrl, records, summary
from simulators import stand_in

TRAINER = """
behaviors:
  Seeker:
    hyperparameters: {batch_size: 64, buffer_size: 256, learning_rate: 1e-2}
    network_settings: {hidden_units: 16, num_layers: 1}
    reward_signals: {extrinsic: {gamma: 0}}
    max_steps: 4096
    summary_freq: 512
environment_parameters:
  level:
    curriculum:
    - name: A
      value: .25
      completion_criteria: {behavior: Seeker, measure: progress, threshold: .3}
    - name: B
      value: .5
      completion_criteria: {behavior: Seeker, measure: progress, threshold: .6}
    - {name: C, value: .75}
env_settings:
  env_args: [--agents, "Seeker:0:16", --period, 4, --early, .1, --own-clock, --constants, 10]
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unity")
    (folder / "trainer.yaml").write_text(TRAINER)
    settings = [f"env.unity.path={stand_in.write_build(folder)}", f"run_dir={folder / 'run'}"]
    settings += ["env.id=unity", f"mlagents={folder / 'trainer.yaml'}", "log.tensorboard=false"]
    jaxrl("run", *settings, "eval.episodes=0")
    return folder / "run", settings


def test_it_learns_through_each_lesson(run):
    folder, _ = run
    (log,) = map(stand_in.read_log, folder.glob("unity/*.log"))
    told = [each["values"][0] for each in log if "parameter" in each]
    assert told == sorted(told) and set(told) == {0.25, 0.5, 0.75}
    first, *_, last = records(folder)
    assert first["task/Aim/Hit"] < 0.75 and last["task/Aim/Hit"] > 0.9
    assert not any("task/Forbidden" in each for each in records(folder))


def test_it_says_that_the_agents_are_out_of_step(run):
    simulator = summary(run[0])["simulator"]
    assert simulator["deciding"] < 8
    assert any("realign" in each for each in simulator["advice"])


def test_the_export_takes_the_sensors_in_unitys_order(run):
    folder, _ = run
    jaxrl("export", folder, "--for", "unity")
    inputs = {f"obs_{n}": np.full((3, 1), n / 10) for n in range(10)}
    inputs["obs_10"] = np.hstack([np.zeros((3, 1)), np.eye(3), np.full((3, 2), 0.75)])
    inputs["action_masks"] = np.arange(5) != np.c_[[1, 2, 0]]
    session = onnxruntime.InferenceSession(folder / "policy_unity.onnx")
    feed = {name: np.float32(each) for name, each in inputs.items()}
    (choices,) = session.run(["deterministic_discrete_actions"], feed)
    assert choices[:, 0].tolist() == [0, 1, 2]


def test_the_first_command_may_resume_but_not_with_another_scene(run):
    _, settings = run
    refusal = jaxrl("run", *settings, "resume=true", "env.unity.players=2", code=1).err
    assert "env.unity.players was 1" in refusal and "behaviors" not in refusal
