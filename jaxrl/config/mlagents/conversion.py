"""A trainer YAML as a run's settings, laid over what an experiment says of its environment."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from jaxrl.config.mlagents.behavior import convert_behavior
from jaxrl.config.mlagents.parameters import convert_parameter
from jaxrl.config.mlagents.reading import read_trainer_file, starting_run
from jaxrl.config.mlagents.remarks import Remarks, remark_on
from jaxrl.config.mlagents.schema import Behavior, Signals, TrainerFile
from jaxrl.config.mlagents.simulator import convert_simulator
from jaxrl.config.overrides import look_up
from jaxrl.config.settings import EnvConfig, overlay

Settings = dict[str, Any]

_LEARNING = ("total_steps", "ppo", "actor", "critic", "rewards", "cloning", "self_play")
_DEVICES = {"cpu": "cpu", "cuda": "gpu"}
_KEEP_ALL = 2**24


def convert(name: str, experiment: Settings, given: Mapping[str, Any]) -> tuple[Settings, Remarks]:
    """`given` has what the user's arguments will set afterwards."""
    file, document = read_trainer_file(name, given)
    env_id = given.get("env.id") or look_up(experiment, ["env", "id"])
    simulator = EnvConfig(id=str(env_id)).simulator
    remarks, converted = remark_on(file, document, simulator), _convert_file(file)
    converted["env"] |= convert_simulator(file, simulator, given)
    kept = _keep_environment(experiment, converted)
    if staying := _what_stays(kept):
        remarks.notes.append(f"These stay as the experiment has them: {', '.join(staying)}.")
    if not env_id:
        remarks.notes.append(f"{document.source} names no environment. Choose one with env.id.")
    return overlay(kept, converted), remarks


def choose_clones(behaviors: Iterable[Behavior]) -> int:
    """About as many as leave each rollout its `time_horizon`, and if possible each buffer exact."""
    sizes = [(each.hyperparameters.buffer_size, each.time_horizon) for each in behaviors]
    most = max(min(buffer // horizon for buffer, horizon in sizes), 1)
    common = math.gcd(*(buffer for buffer, _ in sizes))
    return next((count for count in range(most, most // 2, -1) if common % count == 0), most)


def _convert_file(file: TrainerFile) -> Settings:
    clones, total = choose_clones(file.trained), file.total_steps

    def share_of_run(name: str) -> float:
        return file.behaviors[name].max_steps / total if name in file.behaviors else 1

    groups: Settings = {
        name: ({"total_steps": each.max_steps} if each.max_steps < total else {})
        | convert_behavior(each, clones)
        for name, each in file.behaviors.items()
    }
    shared = convert_behavior(file.default_settings, clones) if file.default_settings else {}
    if len(groups) == 1 or not shared:  # or the run's own rollout could shorten the updates
        shortest = min(group["ppo"]["rollout_steps"] for group in groups.values())
        shared = overlay(shared, {"ppo": {"rollout_steps": shortest}})
    parameters = {
        name: convert_parameter(parameter, share_of_run)
        for name, parameter in file.environment_parameters.items()
    }
    env = {"num_envs": clones} | ({"params": parameters} if parameters else {})
    return {"total_steps": total, "env": env, **_convert_run(file), **shared, "agents": groups}


def _convert_run(file: TrainerFile) -> Settings:
    """The cadences, where the most demanding behaviour decides, and the sections of the run."""

    def keep(behavior: Behavior) -> int:
        return behavior.keep_checkpoints if behavior.keep_checkpoints > 0 else _KEEP_ALL

    def interval(behavior: Behavior) -> int:
        even = max(behavior.max_steps // keep(behavior), 1)
        return even if behavior.even_checkpoints else behavior.checkpoint_interval

    optional = {
        "seed": file.env_settings.seed if file.env_settings.seed >= 0 else None,
        "device": _DEVICES.get(str(file.torch_settings.device).partition(":")[0]),
        "init_from": starting_run(file),
    }
    return {key: value for key, value in optional.items() if value is not None} | {
        "log": {"every": min(each.summary_freq for each in file.trained)},
        "checkpoint": {
            "every": min(map(interval, file.trained)),
            "keep": max(map(keep, file.trained)),
        },
    }


def _keep_environment(experiment: Settings, converted: Settings) -> Settings:
    """An experiment without what the file decides. Its groups keep their members."""
    groups = {name: group or {} for name, group in (experiment.get("agents") or {}).items()}
    learning = [name for name, group in groups.items() if is_learning(group)]
    if len(learning) == len(converted["agents"]) == 1:  # a lone behaviour fits whatever its name
        groups[next(iter(converted["agents"]))] = groups.pop(learning[0])
    groups = {
        name: _without_learning(group) if is_learning(group) else group
        for name, group in groups.items()
    }
    # A behaviour is one policy for all of its agents.
    kept = {"policies": "shared"} | _without_learning(experiment)
    for name in converted["env"].get("params", ()):
        (look_up(kept, ["env", "params"]) or {}).pop(name, None)
    return kept | ({"agents": groups} if groups else {})


def is_learning(group: Settings) -> bool:
    return not (group.get("frozen") or group.get("script"))


def _without_learning(settings: Settings) -> Settings:
    rewards = settings.get("rewards") or {}
    streams = {name: each for name, each in rewards.items() if name not in Signals.model_fields}
    kept = {key: value for key, value in settings.items() if key not in _LEARNING}
    return kept | ({"rewards": streams} if streams else {})


def _what_stays(kept: Settings) -> list[str]:
    """The keys left of an experiment that bear on what is learned."""
    groups = kept.get("agents") or {}
    owners = {"": kept} | {f"agents.{name}.": own for name, own in groups.items()}
    return [
        f"{prefix}{section}.{name}"
        for prefix, settings in owners.items()
        for section in ("rewards", "env.params", "stop")
        for name in look_up(settings, section.split(".")) or ()
    ]
