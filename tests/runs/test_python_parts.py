"""Runs with parts that were given in Python, and what the commands make of them."""

import json

import flax.linen as nn
import pytest
from runs.command import TINY, contents, jaxrl, resume, summary
from runs.corridor import Corridor

import jaxrl as library
from jaxrl.training.python_parts import rebuild_agent
from jaxrl.training.run_folder import RunFolder

SHORT = TINY, "total_steps=64", "rewards.curiosity=null"


def doubled(*arguments):
    losses, metrics = library.ppo_loss(*arguments)
    return 2 * losses, metrics


def make_agent(*settings, loss=doubled):
    signal = library.Signal(reward=lambda _, step: step.observation[:, 0])
    config = library.load_config(*SHORT, "rewards.ahead.strength=0.1", *settings)
    return library.make_ppo(None, config, loss=loss, signals={"ahead": signal})


@pytest.fixture(scope="module")
def research(tmp_path_factory):
    folder = tmp_path_factory.mktemp("research")
    library.fit(make_agent(f"run_dir={folder}"))
    return folder


def test_the_commands_open_a_run_with_its_own_loss_and_signal(research):
    scores = json.loads(jaxrl("eval", research, "--json").out)
    assert scores == pytest.approx(summary(research)["eval"])


def test_it_is_not_resumed_with_the_built_in_loss(research):
    before, place = contents(research), (f"run_dir={research}", "resume=true")
    with pytest.raises(library.JaxrlError, match="trained with its own loss, given in Python"):
        library.fit(make_agent(*place, loss=library.ppo_loss))
    assert "Python" in resume(research, code=1).err
    assert contents(research) == before
    assert library.fit(make_agent(*place, "total_steps=96")).summary["steps"] == 96


def test_no_other_network_or_environment_stands_in_unannounced(tmp_path):
    config, folder, notes = library.load_config(*SHORT), RunFolder(tmp_path), []
    agent = library.make_ppo(Corridor(), config, actor=nn.Dense(3))
    folder.write_json("status.json", {"from_python": agent.from_python})
    with pytest.raises(library.JaxrlError, match=r"Add actor\.module="):
        rebuild_agent(folder, config, notes.append)
    named = library.load_config(*SHORT, "actor.module=examples.own_network:Residual")
    rebuild_agent(folder, named, notes.append)
    assert "environment in Python. This is runs.corridor:Corridor" in notes[0]
