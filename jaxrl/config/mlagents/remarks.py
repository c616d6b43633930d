"""What the user should know of a trainer YAML, so that no key is dropped silently."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

from jaxrl.config.mlagents.reading import behaviors_by_place, starting_run
from jaxrl.config.mlagents.schema import Behavior, LearnedSignal, TrainerFile
from jaxrl.config.yaml_text import Document, Place

# The key by which a converted file asks for the rules of `arguments.py`.
MARK = "from_mlagents"
_HEADER = (
    f"Converted from an ML-Agents file. With {MARK}, an argument such as actor.lr=1e-3 also "
    "replaces the values under agents, and env.num_envs=N keeps the size of each buffer."
)
# Keys without the name of their behaviour or parameter, and without list positions.
_UNUSED = re.compile(
    r"engine_settings|debug|threaded|framework|env_settings\.(?!seed).*"
    r"|checkpoint_settings\.(?!initialize_from).*"
    r"|.*(conditioning_type|deterministic|require_reset|sampler_parameters\.seed)"
    r"|reward_signals\.(extrinsic\.network_settings|.*\.network_settings\.(memory|normalize))"
)
_USED_BY_UNITY = re.compile(r"engine_settings|env_settings\.(?!restarts_rate).*")
_NAMED_SECTIONS = {"behaviors": 2, "environment_parameters": 2, "default_settings": 1}


class Remarks(NamedTuple):
    notes: list[str]  # what may surprise, so each run says it
    unused: list[str]  # keys that were written, and have no part in a run here

    def as_comments(self) -> str:
        unused = [f"Not used here: {', '.join(self.unused)}."] * bool(self.unused)
        # A name must not end its comment, whatever characters it has.
        printable = (
            "".join(each if each.isprintable() else " " for each in paragraph)
            for paragraph in (_HEADER, *self.notes, *unused)
        )
        wrapper = textwrap.TextWrapper(100, "# ", "#   ", break_long_words=False)
        wrapper.break_on_hyphens = False
        return "".join(f"{wrapper.fill(paragraph)}\n" for paragraph in printable)


def remark_on(file: TrainerFile, document: Document, simulator: str | None) -> Remarks:
    notes = [
        f"{document.source}, line {key.start_mark.line + 1}: {key.value} is repeated. "
        "As in ML-Agents, the last one counts."
        for key in document.repeated
    ]
    notes += (f"{document.locate(place)}: {note}" for place, note in _differences(file))
    if simulator and any(each.threaded is False for each in file.trained):
        notes.append(
            f"{document.source} has threaded: false, so the simulator waits through each update. "
            "Add env.overlap=true to keep it running."
        )
    keys = (_general_key(place) for place in _places(document.data))
    if simulator == "unity":
        keys = (key for key in keys if not _USED_BY_UNITY.fullmatch(key))
    unused = dict.fromkeys(key for key in keys if _UNUSED.fullmatch(key))
    if simulator:
        unused.pop("threaded", None)
    if starting_run(file):
        unused.pop("checkpoint_settings.results_dir", None)
    outermost = [key for key in unused if key.rpartition(".")[0] not in unused]
    return Remarks(notes, outermost)


def _differences(file: TrainerFile) -> Iterator[tuple[Place, str]]:
    for place, behavior in behaviors_by_place(file):
        for keys, note in _differences_in(behavior):
            yield (*place, *keys), note
    if file.checkpoint_settings.resume or file.checkpoint_settings.load_model:
        note = "resume is not taken from the file. To carry on a run of jaxrl's, add resume=true."
        yield ["checkpoint_settings", "resume"], note
    if (device := file.torch_settings.device) not in (None, "cpu", "cuda"):
        yield ["torch_settings", "device"], f"{device} cannot be chosen, only cpu, gpu or tpu."
    for name, parameter in file.environment_parameters.items():
        if any(criteria.require_reset for criteria in parameter.criteria):
            note = "require_reset cuts no episode short: a new lesson starts with the next one."
            yield ["environment_parameters", name], note


def _differences_in(behavior: Behavior) -> Iterator[tuple[Place, str]]:
    network = behavior.network_settings
    if network.deterministic:
        note = "deterministic is not used: training draws its actions, and evaluation does not."
        yield ["network_settings", "deterministic"], note
    if str(network.goal_conditioning_type).lower() == "hyper":
        note = "there are no goal observations here, so give any goal as an ordinary observation."
        yield ["network_settings", "goal_conditioning_type"], note
    if not behavior.reward_signals.extrinsic:
        note = "reward_signals has no extrinsic, so the environment's reward is not learned from."
        yield ["reward_signals"], note
    for name, signal in behavior.reward_signals:
        if not isinstance(signal, LearnedSignal):
            continue
        own = signal.network_settings
        if signal.encoding_size not in (None, own.hidden_units):
            note = f"As in ML-Agents, encoding_size gives way to hidden_units ({own.hidden_units})."
            yield ["reward_signals", name, "encoding_size"], note
        if own.normalize and not network.normalize:
            note = f"{name} sees observations as the policy does, so they are not normalised."
            yield ["reward_signals", name, "network_settings", "normalize"], note


def _places(data: Any, place: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if isinstance(data, list):
        for item in data:
            yield from _places(item, place)
    elif isinstance(data, dict):
        for key, value in data.items():
            yield (*place, str(key))
            yield from _places(value, (*place, str(key)))


def _general_key(place: tuple[str, ...]) -> str:
    return ".".join(place[_NAMED_SECTIONS.get(place[0], 0) :])
