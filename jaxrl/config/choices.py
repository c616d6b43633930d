"""Arguments for `-m`, in which commas separate a key's choices: one run for each combination."""

import hashlib
import itertools
import math
import os
import re
from collections.abc import Sequence

from jaxrl.config.errors import JaxrlError
from jaxrl.config.loading import split_argument

MAX_RUNS = 256
_LONGEST_NAME = 100
# These are of all the runs together.
_COMMON = ("run_dir", "resume")
_TOKENS = re.compile(r"""\B'[^']*'|\B"[^"]*"|.""", re.DOTALL)


def split_choices(text: str) -> list[str]:
    """Split at the commas that are outside brackets, braces and quotes."""
    choices: list[list[str]] = [[]]
    depth = 0
    for token in _TOKENS.findall(text):
        depth += (token in ("[", "{")) - (token in ("]", "}"))
        if token == "," and not depth:
            choices.append([])
        else:
            choices[-1].append(token)
    return ["".join(tokens).strip() for tokens in choices]


def find_choices(arguments: Sequence[str]) -> dict[str, list[str]]:
    """The keys that have several choices."""
    given = dict(map(split_argument, arguments))
    choices = {key: split_choices(text) for key, text in given.items() if key not in _COMMON}
    return {key: each for key, each in choices.items() if len(each) > 1}


def name_runs(choices: dict[str, list[str]]) -> dict[str, list[str]]:
    """The arguments that set each run apart, by the name of its folder."""
    if not choices:
        raise JaxrlError("-m needs a key with several values, as in ppo.epochs=2,4.")
    if (count := math.prod(map(len, choices.values()))) > MAX_RUNS:
        raise JaxrlError(
            f"That makes {count:,} runs, and -m takes at most {MAX_RUNS}. "
            "Numbers such as actor.lr can vary within one run: sweep.actor.lr=[1e-4,1e-3]"
        )
    for key in (key for key, values in choices.items() if not all(values)):
        raise JaxrlError(f"{key} has an empty value. Put no space after a comma, and none last.")
    runs: dict[str, list[str]] = {}
    for values in itertools.product(*choices.values()):
        arguments = [f"{key}={value}" for key, value in zip(choices, values, strict=True)]
        if (name := _name_folder(arguments)).casefold() in map(str.casefold, runs):
            raise JaxrlError(f"Two of the runs would share the folder {name}. Is a value repeated?")
        runs[name] = arguments
    return runs


def _name_folder(arguments: list[str]) -> str:
    """By the values and not by a number, so that a longer list finds the runs that are done."""
    bare = "+".join(re.sub(r"[][ ]", "", each) for each in sorted(arguments))
    name = re.sub(r"[^\w.,=+-]", "_", bare, flags=re.ASCII)[:_LONGEST_NAME]
    if name == bare and not name.endswith("."):
        return name
    return f"{name}-{hashlib.sha256(os.fsencode(bare)).hexdigest()[:8]}"
