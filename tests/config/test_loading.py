import copy
import math
import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxrl import Config, JaxrlError, load_config
from jaxrl.cli.main import main
from jaxrl.config.experiments import shipped_experiments
from jaxrl.config.yaml_text import TYPED, format_yaml, parse_yaml
from jaxrl.training.run_folder import RunFolder

EXPERIMENT = """\
total_steps: 3.5e6  # café
critic: &network {hidden: [8, 8], lr: 1e-4}
actor: *network
env:
  params:
    length:
      lessons:
        - {name: Très court, value: 0.5, threshold: 100}
        - {name: 2027-01-05, value: {uniform: [0.5, 1]}}
"""


@pytest.fixture
def from_file(tmp_path):
    def load(content, *overrides):
        path = tmp_path / "my experiment.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_config(f"exp={path}", *overrides)

    return load


def test_a_file_is_read_and_overrides_change_one_place_each(from_file):
    config = from_file(
        EXPERIMENT, "actor.hidden.1=4", "+seed=3", "env.params.length.lessons.0.threshold=7"
    )
    assert (config.total_steps, config.seed, config.actor.lr) == (3_500_000, 3, 1e-4)
    assert (config.actor.hidden, config.critic.hidden) == ((8, 4), (8, 8))
    first, second = config.env.params["length"].lessons
    assert (first.name, first.threshold, second.name) == ("Très court", 7, "2027-01-05")


def test_names_stay_text_and_may_hold_dots(from_file):
    config = from_file("agents: {007: {}, v1.10: {}, no: {}}", "agents.v1.10.actor.lr=0.5")
    assert list(config.agents) == ["007", "v1.10", "no"]
    assert config.for_group("v1.10").actor.lr == 0.5


@pytest.mark.parametrize("name", ["007", "1.10", "2027_01_07", "1e-3", "true"])
def test_names_and_paths_that_look_like_numbers_stay_as_written(from_file, name):
    text = (
        "run_dir: X\ncloning: {demos: X}\nagents: {a: {members: [X], init_from: X}}\n"
        "env: {kwargs: {demos: 2}, params: {p: {lessons: [{name: X, group: X, value: 1}]}}}"
    )
    config = from_file(text.replace("X", name))
    group, (lesson,) = config.agents["a"], config.env.params["p"].lessons
    assert {config.run_dir, config.cloning.demos, group.init_from} == {name}
    assert {*group.members, lesson.name, lesson.group} == {name}
    assert config.env.kwargs == {"demos": 2}
    assert load_config(f"agents.a.members=[{name}]").agents["a"].members == (name,)


def test_a_bad_argument_is_not_blamed_on_the_file(from_file):
    with pytest.raises(JaxrlError, match=r"^total_steps: should be"):
        from_file(EXPERIMENT, "total_steps=0")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(from_file, encoding):
    assert from_file(EXPERIMENT.replace("\n", "\r\n").encode(encoding)) == from_file(EXPERIMENT)


@pytest.mark.parametrize(
    "content", ["", "# nothing\n", "ppo:\n  # epochs: 3\nrewards:\n  bonus:\n"]
)
def test_what_is_left_empty_has_its_defaults(from_file, content):
    assert from_file(content) == Config()


@pytest.mark.parametrize(
    ("argument", "key", "expected"),
    [
        ("total_steps=1_000", "total_steps", 1000),
        ("run_dir=007", "run_dir", "007"),
        ("run_dir=${HOME}/a: b", "run_dir", "${HOME}/a: b"),
        ("device=CPU", "device", "cpu"),
        ("resume=yes", "resume", True),
        ("actor.max_grad_norm=None", "actor.max_grad_norm", None),
        ("ppo={epochs: 2}", "ppo.epochs", 2),
        ("log.wandb=false", "log.wandb", None),
        ("log.wandb=Off", "log.wandb", None),
        ("log.wandb=true", "log.wandb", "jaxrl"),
        ("log.callbacks=a:b", "log.callbacks", ("a:b",)),
        ("log.callbacks=[a:b,c.d:e]", "log.callbacks", ("a:b", "c.d:e")),
    ],
)
def test_values_as_people_type_them(argument, key, expected):
    assert operator.attrgetter(key)(load_config(argument)) == expected


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("sede=1", "Unknown key sede. Did you mean seed?"),
        ("sede=null", "Unknown key sede."),
        ("gamma=0.9", "Did you mean ppo.gamma?"),
        ("actr.lr=1", "Did you mean actor.lr?"),
        ("rewards.curiosity.strenght=1", "Did you mean rewards.curiosity.strength?"),
        ("env.params.x.unifrom=[1,2]", "Did you mean env.params.x.uniform?"),
        ("actor.activation=rleu", "Did you mean relu?"),
        ("actor.hidden=64", "actor.hidden: should be a list"),
        ("actor.hidden=[64", "The value of actor.hidden"),
        ("ppo=3", "ppo: should be a section"),
        ("ppo.gamma=1.5", "ppo.gamma: should be less than or equal to 1"),
        ("ppo.gamma=0,9", "ppo.gamma: should be a valid number"),
        ("ppo.gamma=.nan", "ppo.gamma: "),
        ("ppo.epochs=true", "ppo.epochs: should be a whole number"),
        ("total_steps=1.5", "total_steps: should be a valid integer"),
        ("total_steps=", "but is empty"),
        ("total_steps=1e15", "total_steps needs over"),
        ("env.num_envs=1e6 ppo.rollout_steps=1e6", "a buffer holds at most"),
        ("stop.eval_return=1", "needs eval.every"),
        ("eval.every=1 eval.episodes=0", "needs eval.episodes"),
        ("env.params.x.uniform=[2,1]", "env.params.x: the range [2, 1]"),
        ("exp=car env.params.levels.lessons.0.threshold=null", "lesson Easy is not the last"),
        ("exp=car env.params.levels.lessons.0.measure=progress", "share of total_steps"),
        ("exp=car env.params.levels.lessons.9.name=x", "a list position below 4"),
    ],
)
def test_a_bad_setting_is_named(arguments, expected):
    with pytest.raises(JaxrlError) as refusal:
        load_config(*arguments.split())
    assert expected in str(refusal.value)


DOUBLING = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
BAD_FILES = {
    "tab": ("ppo:\n\tepochs: 2\n", "line 2 is not valid YAML"),
    "no-break space": ("seed:\xa01\nseeds: 2\n", r"\n.*no-break space"),
    "repeated key": ("seed: 1\nseed: 2\n", "line 2 .*duplicate key"),
    "python": ("seed: !!python/name:math.pi\n", "not valid YAML"),
    "wrong tag": ("resume: !!bool maybe\n", "not valid YAML"),
    "bytes": ("seed: !!binary AAAA\n", "not a setting"),
    "typo": ("seed: 1\nppo:\n  epoch: 2\n", "line 3: Unknown key ppo.epoch. .* ppo.epochs"),
    "bad value": ("seed: 1\nseeds: 0\n", "line 2: seeds: should be greater"),
    "trainer file": ("behaviors: {}\n", "give it as mlagents="),
    "list": ("- seed\n", "should hold lines such as"),
    "latin-1": (EXPERIMENT.encode("latin-1"), "Save it as UTF-8"),
    "large": ("#" * (TYPED.size + 1), "larger than the limit"),
    "deep": ("a: " + "[" * 100, "beyond the limits"),
    "doubling aliases": (DOUBLING, "beyond the limits"),
    "aliases of long text": (f"a: &a {'x' * 20_000}\nb: [{'*a,' * 600}]", "beyond the limits"),
    "circular alias": ("a: &a [*a]", "beyond the limits"),
}


@pytest.mark.parametrize(("content", "expected"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_is_refused_by_name(from_file, content, expected):
    with pytest.raises(JaxrlError, match=f"my experiment.yaml.*{expected}"):
        from_file(content)


@pytest.mark.parametrize("name", shipped_experiments())
def test_what_show_prints_is_the_same_experiment(name, from_file, capsys):
    assert main(["run", f"exp={name}", "--show"]) == 0
    assert from_file(capsys.readouterr().out, "run_dir=null") == load_config(f"exp={name}")


@given(st.text() | st.sampled_from(["1e3", "no", "null", "007", "2027-01-05", "<<", "=", "a\x85b"]))
def test_any_text_survives_being_saved(text):
    assert parse_yaml(format_yaml({"name": text}), "saved") == {"name": text}


def test_an_infinite_argument_survives_being_saved(from_file):
    saved = format_yaml(load_config("env.kwargs.limit=.inf").as_plain())
    assert from_file(saved).env.kwargs == {"limit": math.inf}


def test_building_a_config_leaves_its_source_alone():
    settings = parse_yaml(EXPERIMENT + "ppo:\nrewards: {bonus: null}", "text")
    before = copy.deepcopy(settings)
    assert Config(**settings) == Config.model_validate(settings)
    assert settings == before


def test_a_run_opens_with_settings_that_are_too_large_to_type(tmp_path):
    config = load_config().model_copy(update={"init_from": "x" * TYPED.size})
    RunFolder(tmp_path).begin(config, 0)
    assert RunFolder(tmp_path).read_config() == config
