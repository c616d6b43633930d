"""Sweeps and `-m`, as far as they go without JAX."""

import math
from pathlib import Path

import pytest

from jaxrl import Config, JaxrlError, load_config
from jaxrl.cli.multirun import plan_runs
from jaxrl.config.choices import split_choices
from jaxrl.config.members import member_config, member_seeds, member_values
from jaxrl.config.yaml_text import format_yaml


def load(text):
    return load_config(*text.split())


@pytest.fixture(autouse=True)
def own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_grid_point_has_the_same_seeds_and_draws():
    config = load(
        "seed=5 seeds=2 sweep.ppo.clip=[0.1,0.3] sweep.actor.lr=[1,2,3] sweep.ppo.entropy.log=[1,9]"
    )
    values = member_values(config)
    assert [(each["actor.lr"], each["ppo.clip"]) for each in values] == [
        (rate, clip) for rate in (1, 2, 3) for clip in (0.1, 0.3) for _ in range(2)
    ]
    assert member_seeds(config) == [5, 6] * 6 and config.population == 12
    draws = [each["ppo.entropy"] for each in values]
    assert draws == draws[:2] * 6 and min(draws) < 3 < max(draws)


def test_draws_cover_their_range_evenly_and_depend_on_the_seed():
    text = "seeds=50 sweep.actor.lr.log=[1e-6,0.1] sweep.ppo.clip.uniform=[1,6]"
    values = member_values(load(text))
    by_rate = [int(10 * (math.log10(each["actor.lr"]) + 6)) for each in values]
    by_clip = [int(10 * (each["ppo.clip"] - 1)) for each in values]
    assert sorted(by_rate) == sorted(by_clip) == list(range(50)) and by_rate != by_clip
    assert values == member_values(load(text)) != member_values(load(f"{text} seed=1"))


def test_counts_are_drawn_whole():
    config = load("seeds=5 sweep.self_play.save_steps.log=[10,1000]")
    for values in member_values(config):
        assert member_config(config, values).self_play.save_steps == values["self_play.save_steps"]


def test_a_file_python_and_arguments_say_the_same_and_it_can_be_saved():
    Path("a.yaml").write_text(
        "seeds: 2\nsweep:\n  actor: {lr: [1e-4, 1e-3]}\n  agents.a.b.ppo.clip: {log: [0.1, 1]}\n"
    )
    typed = load("seeds=2 sweep.agents.a.b.ppo.clip.log=[0.1,1] sweep.actor.lr=[1e-4,1e-3]")
    built = Config(seeds=2, sweep={"actor.lr": (1e-4, 1e-3), "agents.a.b.ppo.clip.log": [0.1, 1]})
    Path("b.yaml").write_text(format_yaml(typed.as_plain()))
    for config in (built, load("exp=a.yaml"), load("exp=b.yaml")):
        assert config.as_plain() == typed.as_plain()
        assert member_values(config) == member_values(typed)
    assert list(typed.agents) == ["a.b"]


@pytest.mark.parametrize(
    ("argument", "left"),
    [
        ("sweep.actor.lr.uniform=[1,2]", {"actor.lr": {"uniform": [1, 2]}, "ppo.clip": [1, 2]}),
        ("sweep.actor.lr=[3,4]", {"actor.lr": [3, 4], "ppo.clip": [1, 2]}),
        ("actor.lr=0.5", {"ppo.clip": [1, 2]}),
        ("sweep.actor.lr=null", {"ppo.clip": [1, 2]}),
        ("sweep=null", {}),
    ],
)
def test_an_argument_replaces_a_files_spread(argument, left):
    Path("a.yaml").write_text("seeds: 2\nsweep: {actor.lr: {log: [1, 9]}, ppo: {clip: [1, 2]}}")
    assert load(f"exp=a.yaml {argument}").as_plain()["sweep"] == left


def test_a_sweep_reaches_the_groups_of_an_mlagents_file():
    Path("a.yaml").write_text("behaviors: {car: {hyperparameters: {beta: 0.5}}}")
    config = load("mlagents=a.yaml sweep.ppo.entropy=[0.1,0.2]")
    assert member_config(config, member_values(config)[0]).for_group("car").ppo.entropy == 0.1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sweep.actor.hidden=[[64],[128]]", "jaxrl run -m actor.hidden=A,B"),
        ("sweep.ppo.epochs=[2,4]", "jaxrl run -m ppo.epochs=A,B"),
        ("sweep.actor.lrr=[1,2]", r"Did you mean sweep.actor.lr\?$"),
        ("sweep.ppo.gamma=[0.9,-0.1]", "ppo.gamma: should be greater than or equal to 0"),
        ("sweep.actor.lr=[1,1]", "should not repeat a value"),
        ("seeds=2 sweep.actor.lr=[1,2] sweep.actor.lr.log=[1,2]", "or one of uniform and log"),
        ("seeds=2 sweep.actor.lr.log=[1,2] sweep.actor.lr=[1,2]", "or one of uniform and log"),
        ("sweep.actor.lr=1,2", "should be a list"),
        ("sweep.actor.lr.log=[1,2]", "set seeds to the number of draws"),
        ("seeds=2 sweep.actor.lr.log=[0,2]", "should be greater than 0"),
        ("seeds=2 sweep.actor.lr.log=[2,1]", "should start at its lower end"),
        ("sweep.actor.lr=[1,2] actor.lr=3", "both given"),
        ("sweep.env.params.a.lessons.3.value=[1,2]", "no lesson 3"),
        ("seeds=40000 sweep.actor.lr=[1,2]", "80,000 members"),
        ("pbt=true", "needs several members"),
        ("pbt=true sweep.env.params.length=[1,2]", "different tasks"),
    ],
)
def test_a_bad_sweep_is_refused(text, message):
    with pytest.raises(JaxrlError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("text", "choices"),
    [
        ("[64],[128,128]", ["[64]", "[128,128]"]),
        ("{a: 1, b: [2,3]}, null", ["{a: 1, b: [2,3]}", "null"]),
        ("'a,b',it's,Bob's", ["'a,b'", "it's", "Bob's"]),
        ("[1,2]", ["[1,2]"]),
    ],
)
def test_choices_are_split_at_the_outer_commas(text, choices):
    assert split_choices(text) == choices


def test_each_combination_gets_a_folder_named_after_it():
    runs = plan_runs(["exp=cartpole", "ppo.epochs=2,4", "actor.hidden=[64],[8,8]"])
    assert [(run.config.ppo.epochs, run.config.actor.hidden) for run in runs] == [
        (epochs, hidden) for epochs in (2, 4) for hidden in ((64,), (8, 8))
    ]
    assert runs[1].folder.path == Path("runs/cartpole-multirun/actor.hidden=8,8+ppo.epochs=2")
    odd = plan_runs(["run_dir=a,b", f"init_from=../x,..\\x,{'x' * 300}"])
    assert {run.folder.path.parent for run in odd} == {Path("a,b")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ppo.epochs=2", "needs a key with several values"),
        ("ppo.epochs=2,0", "With ppo.epochs=0:\nppo.epochs: should be greater"),
        ("ppo.epochs=2,", "empty value"),
        ("ppo.epochs=2,2", "Is a value repeated"),
        (" ".join(f"key{n}=1,2,3" for n in range(30)), "takes at most 256"),
    ],
)
def test_bad_choices_are_refused(text, message):
    with pytest.raises(JaxrlError, match=message):
        plan_runs(text.split())
