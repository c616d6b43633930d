"""The manual's links lead somewhere, and its examples work."""

import functools
import importlib.util
import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from markdown_it import MarkdownIt
from runs import command

import jaxrl
from jaxrl import Config, load_config
from jaxrl.cli.main import make_parser
from jaxrl.config.yaml_text import format_yaml

ROOT = Path(__file__).parents[1]
PAGES = {
    page.stem: page for page in [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
} | {"benchmarks": ROOT / "benchmarks" / "README.md"}

# In running text, one without a placeholder such as RUN.
WHOLE_COMMAND = re.compile(r"(?!.*\b[A-Z]{3,}\b)(jaxrl run .*=|python -m benchmarks).*")
TINY = (
    *("total_steps=512", "env.num_envs=4", "ppo.rollout_steps=16", "ppo.minibatch_size=64"),
    *("ppo.epochs=1", "actor.hidden=[]", "critic.hidden=[]", "eval.episodes=0"),
    *("log.tensorboard=false", "env.workers=0"),
)
# These calls are traced and not compiled, since other tests run the same functions.
TRACED = {
    "jax.jit(train)": "traced(train)",
    "jax.jit(jax.vmap(": "traced(jax.vmap(",
    "episodes(keys": "traced(episodes)(keys",
}
TRIED_BELOW = ("runs", "export", "gymnasium", "imitation", "monitor", "environments")


@functools.cache
def tokens(page):
    return MarkdownIt("js-default").parse(page.read_text(encoding="utf-8"))


def blocks(name, *languages):
    fences = (token for token in tokens(PAGES[name]) if token.type == "fence")
    return [fence.content for fence in fences if fence.info in languages]


def inline_parts(page):
    return [part for token in tokens(page) for part in token.children or ()]


def pages_with(*languages):
    return [name for name in PAGES if blocks(name, *languages)]


def anchors(page):
    """As GitHub makes them from headings."""
    found = tokens(page)
    headings = (
        found[at + 1].content for at, each in enumerate(found) if each.type == "heading_open"
    )
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_resolve(page):
    links = (part.attrGet("href") or part.attrGet("src") for part in inline_parts(page))
    for link in filter(None, links):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), link


@pytest.fixture(autouse=True)
def own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", pages_with("yaml"))
def test_yaml_loads(name):
    for block in blocks(name, "yaml"):
        Path("block.yaml").write_text(block, encoding="utf-8")
        config = load_config(f"{'mlagents' if name == 'mlagents' else 'exp'}=block.yaml")
        assert config != Config()


def commands(script):
    """The arguments of each `jaxrl` command, after checking that each benchmark exists."""
    for line in re.split(r"\n|&&", script.replace("\\\n", " ")):
        for module in re.findall(r"python -m (benchmarks(?:\.\w+)*)", line):
            assert importlib.util.find_spec(module), line
        line = line.replace("python -m jaxrl.run", "jaxrl run")
        if found := re.match(r"\s*(?:srun |[A-Z_]+=\S+ )*jaxrl ([^>]*)", line):
            yield shlex.split(found[1], comments=True)


@pytest.fixture
def users_files():
    Path("examples").symlink_to(ROOT / "examples")
    Path("runs/car/checkpoints").mkdir(parents=True)
    Path("runs/car/config.yaml").write_text(format_yaml(load_config("exp=car").as_plain()))
    Path("runs/slow").symlink_to("car")
    for file, name in {
        "trainer_config": "mlagents",
        "plant": "fmu",
        "my_task": "configuration",
        "my_experiment": "configuration",
    }.items():
        Path(f"{file}.yaml").write_text(blocks(name, "yaml")[0], encoding="utf-8")


def check_command(name, *arguments):
    """`run --show` and `convert` need no JAX, so they run. The others are only parsed."""
    options = make_parser()[1][name].parse_intermixed_args(arguments)
    if name in ("run", "convert"):
        command.jaxrl(name, *arguments, *["--show"] * (name == "run"))
    else:
        load_config(*getattr(options, "settings", ()))


@pytest.mark.usefixtures("users_files")
def test_commands_are_accepted():
    scripts = [make_parser()[1]["run"].epilog]
    for name, page in PAGES.items():
        quoted = (part.content for part in inline_parts(page) if part.type == "code_inline")
        scripts += [*blocks(name, "sh", "bash"), *filter(WHOLE_COMMAND.fullmatch, quoted)]
    found = [arguments for script in scripts for arguments in commands(script)]
    assert len(found) > 50
    for arguments in found:
        check_command(*arguments)


def traced(function):
    """Results of the right shapes, without compiling."""

    def call(*arguments):
        shapes = jax.eval_shape(function, *arguments)
        return jax.tree.map(lambda each: np.zeros(each.shape, each.dtype), shapes)

    return call


@pytest.fixture
def execute(monkeypatch):
    """Run a page's Python blocks in turn, with the names that it leaves to the reader."""
    tiny = load_config(*TINY).model_dump(exclude_unset=True)
    monkeypatch.setattr(jaxrl, "load_config", lambda *given: load_config(*given, *TINY))
    monkeypatch.setattr(jaxrl, "Config", lambda **given: Config(**tiny | given))

    def execute(name, **given):
        names = {"jaxrl": jaxrl, "jnp": jnp, "np": np, "traced": traced} | given
        for block in blocks(name, "python"):
            for written, cheaper in TRACED.items():
                block = block.replace(written, cheaper)
            exec(compile(block, f"<a block of {name}.md>", "exec"), names)
        return SimpleNamespace(**names)

    return execute


@pytest.mark.parametrize("name", [each for each in pages_with("python") if each not in TRIED_BELOW])
def test_python_runs(name, execute):
    execute(name)


def test_a_run_is_trained_loaded_and_exported(execute):
    action = execute("runs").action
    assert execute("export").action.tolist() == [action]


def test_a_scripts_own_environment_trains(execute, monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Maze-v0", None)  # so that it is removed afterwards
    del gymnasium.registry["Maze-v0"]
    execute("gymnasium", gymnasium=gymnasium, Maze=CartPoleEnv)


def test_the_parts_of_an_environment_work(execute):
    state = SimpleNamespace(position=np.zeros(2), goal=np.ones(2), target=np.array([3, -0.5]))
    arrays = {"observations": np.zeros((3, 4)), "actions": np.zeros(3), "starts": np.ones(3, bool)}
    assert execute("imitation", **arrays).demonstrate(None, state, None).tolist() == [1, -0.5]
    assert execute("monitor").draw(None, state, None).size == (360, 270)
    assert execute("environments", progress=0.5, arrived=True).info.keys() == {"rewards", "stats"}
