"""`docs/configuration.md` has a row for every key, with its true default."""

import re
from pathlib import Path

from jaxrl import Config, load_config
from jaxrl.config.loading import flatten_settings
from jaxrl.config.parameters import Lesson, Parameter
from jaxrl.config.settings import GroupConfig
from jaxrl.config.yaml_text import parse_yaml

PAGE, AGENTS = (
    (Path(__file__).parents[2] / "docs" / name).read_text(encoding="utf-8")
    for name in ("configuration.md", "agents.md")
)


def documented_defaults():
    """From tables headed `Key | Default`, or `Key` and then the names of sections."""
    defaults = {}
    for table in re.findall(r"^\| Key .*?\n\n", PAGE + "\n", re.MULTILINE | re.DOTALL):
        head, _, *rows = (
            [cell.strip(" `") for cell in row.split("|")[1:-2]]
            for row in table.strip().splitlines()
        )
        for key, *cells in rows:
            for section, cell in zip(head[1:], cells, strict=True):
                if cell:
                    name = key if section == "Default" else f"{section}.{key}"
                    defaults[name] = parse_yaml(cell, name)
    return defaults


def test_every_key_is_listed_with_its_default():
    streams = (f"rewards.{name}" for name in ("curiosity", "rnd", "gail", "NAME"))
    switched = (*streams, "cloning", "self_play", "pbt")
    config = load_config("seeds=2", *(f"{section}={{}}" for section in switched))
    assert documented_defaults() == flatten_settings(config.as_plain() | {"seeds": 1})


def test_every_field_of_a_curriculum_is_explained():
    for name in (*Parameter.model_fields, *Lesson.model_fields):
        assert re.search(rf"^\| `{name}\b", PAGE, re.MULTILINE), name


def test_every_field_of_a_group_is_explained():
    for name in GroupConfig.model_fields:
        assert re.search(rf"^\| (`\w+`, )*`{name}`", AGENTS, re.MULTILINE), name


def test_the_examples_are_valid():
    examples = re.findall(r"```yaml\n(.*?)```", PAGE + AGENTS, re.DOTALL)
    assert examples
    for example in examples:
        assert Config(**parse_yaml(example, "example")) != Config()
