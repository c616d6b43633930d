"""Whole runs on a simulator, as users start them."""

import json
import threading
import time

import gymnasium
import jax
import numpy as np
import psutil
import pytest
from gymnasium import spaces
from probes import KEY
from runs.command import jaxrl as command
from runs.command import records, saved_steps, summary

import jaxrl
from jaxrl.training.hosted.meter import advise_on_waiting
from jaxrl.training.hosted.program import HostedProgram

UPDATE = 64
SETTINGS = [
    "env.id=gymnasium/Matching-v0",
    "env.num_envs=4",
    "ppo.rollout_steps=16",
    "ppo.minibatch_size=32",
    "actor.hidden=[8]",
    "critic.hidden=[8]",
    "actor.lr=0.02",
    "ppo.gamma=0.5",
    "log.every=128",
    "log.window=4",
    "total_steps=2560",
    "eval.episodes=6",
    "log.tensorboard=false",
]
LESSONS = (
    "env.params.prize.lessons="
    "[{name: low, value: 1, threshold: 4, min_episodes: 8}, {name: high, value: 2}]"
)


class Matching(gymnasium.Env):
    """Five times, a `prize` for naming the number shown."""

    observation_space = action_space = spaces.Discrete(2)
    prize, steps = 1.0, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.paid, self.shown = self.prize, self.np_random.integers(2)
        return self.shown, {}

    def step(self, action):
        Matching.steps += 1
        Matching.fault(Matching.steps)
        reward, self.shown = self.paid * (action == self.shown), self.np_random.integers(2)
        return self.shown, reward, False, False, {}

    @staticmethod
    def fault(steps):
        pass


gymnasium.register("Matching-v0", Matching, max_episode_steps=5)


@pytest.fixture(autouse=True)
def _fresh_count(monkeypatch):
    monkeypatch.setattr(Matching, "steps", 0)


def train(folder, *settings, code=0):
    return command(
        "run", *SETTINGS, LESSONS, "env.workers=0", *settings, f"run_dir={folder}", code=code
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(folder)
    return folder


def test_it_learns_passes_its_lesson_and_says_where_the_time_went(run):
    result = summary(run)
    assert result["lessons"] == {"prize": "high"}
    assert (result["eval"]["return_mean"], result["eval"]["episodes"]) == (10, 6)
    assert sum(result["time_shares"].values()) == pytest.approx(1)
    assert {"busy", "policy", "waiting", "advice"} < result["simulator"].keys()
    assert {line["episode/length"] for line in records(run)} == {5}
    assert records(run)[-1]["episode/return"] > 9


def test_its_policy_is_scored_recorded_and_exported(run):
    assert json.loads(command("eval", run, "env.workers=0", "--json").out)["return_mean"] == 10
    command("record", run, "env.workers=0", "--episodes", 3)
    with np.load(run / "demonstrations.npz") as recording:
        assert recording["episode_start"].tolist() == [True, *[False] * 4] * 3
        np.testing.assert_array_equal(recording["observation"], recording["action"])
    assert "Wrote" in command("export", run).out
    assert "draws its own" in command("play", run, code=1).err


def test_compiled_code_cannot_step_it():
    agent = jaxrl.make_ppo(None, jaxrl.load_config(*SETTINGS))
    with pytest.raises(jaxrl.JaxrlError, match=r"jaxrl\.fit"):
        jax.eval_shape(jaxrl.make_train(agent), KEY)


def test_it_steps_during_an_update_until_the_next_buffer_is_full(tmp_path, monkeypatch):
    learn, seen = HostedProgram.learn, []

    def learn_slowly(*arguments):
        wanted, patience = min(len(seen) + 2, 3) * UPDATE, time.monotonic() + 30
        while Matching.steps < wanted and time.monotonic() < patience:
            time.sleep(0.01)
        time.sleep(0.05)
        seen.append(Matching.steps)
        return learn(*arguments)

    monkeypatch.setattr(HostedProgram, "learn", learn_slowly)
    outcome = train(tmp_path, f"total_steps={3 * UPDATE}", "eval.episodes=0")
    assert seen == [2 * UPDATE, 3 * UPDATE, 3 * UPDATE]
    assert "waits for updates" in outcome.out


def test_a_failure_costs_an_episode_and_too_many_save_and_stop_the_run(tmp_path, monkeypatch):
    def fault(steps):
        assert threading.current_thread().name == "jaxrl-stepper"
        if steps in (10, 150, 300):
            raise RuntimeError("the solver diverged")

    monkeypatch.setattr(Matching, "fault", fault)
    outcome = train(tmp_path, "env.restarts=2", code=1)
    assert outcome.out.count("Restarting") == 2
    assert "the solver diverged" in outcome.err
    assert f"Saved at step {saved_steps(tmp_path)[-1]}" in outcome.err
    assert {line["episode/length"] for line in records(tmp_path)} == {5}

    before = jaxrl.load(tmp_path).state
    command("run", f"run_dir={tmp_path}", "resume=true")
    assert before.updates == 4
    assert summary(tmp_path)["eval"]["return_mean"] == 10
    assert {line["episode/length"] for line in records(tmp_path)} == {5}
    assert not [each for each in threading.enumerate() if each.name == "jaxrl-stepper"]


def test_without_overlap_a_run_repeats_exactly_in_any_number_of_workers(tmp_path):
    others = psutil.Process().children()
    for workers in (0, 2):
        settings = "env.id=gymnasium/Pendulum-v1", "env.overlap=false", f"env.workers={workers}"
        command("run", *SETTINGS, *settings, "total_steps=256", "seeds=2", "eval.episodes=1",
                f"run_dir={tmp_path / str(workers)}")  # fmt: skip
    first, second = (summary(tmp_path / name) for name in "02")
    assert first["members"] == second["members"]
    assert len({member["weights_digest"] for member in first["members"]}) == 2
    assert psutil.Process().children() == others


def test_a_wait_comes_with_the_epochs_that_would_remove_it():
    figures = {"busy": 0.3, "policy": 0.1, "waiting": 0.6, "learning": 1.0}
    advice = advise_on_waiting(figures, jaxrl.load_config("ppo.epochs=10"), "cpu")
    assert all(part in advice for part in ("60%", "2.5 times", "ppo.epochs=4", "device=gpu"))
