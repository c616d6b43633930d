"""Settings that count agents' decisions, as ML-Agents' do, turned into steps of clones."""

import math
from collections import Counter
from fractions import Fraction
from typing import Any

from jaxrl.config.errors import JaxrlError, suggest
from jaxrl.config.overrides import assign, look_up
from jaxrl.config.settings import Config
from jaxrl.config.unity import UnityConfig
from jaxrl.simulators.unity.layout import Layout
from jaxrl.simulators.unity.survey import LOOK_LONGER

_CADENCES = ("log.every", "checkpoint.every", "eval.every")
_COUNTS = ("cloning.steps", "self_play.save_steps", "self_play.swap_steps")


def fit_to_scene(config: Config, unity: UnityConfig, layout: Layout) -> Config:
    """The config with the scene's clones. Fitting the result again changes nothing."""
    settings = config.model_dump(mode="json", exclude_unset=True)
    clones = layout.clones * unity.players
    members = _count_members(config, layout)
    shares = members if unity.steps_of == "agents" else dict.fromkeys(members, 1)
    changes = _size_rollouts(config, clones, members, shares) | _count_steps(config, shares)
    for path, value in changes.items():
        assign(settings, list(path), value)
    recorded = unity.model_dump() | {"steps_of": "clones"}
    settings["env"] |= {"num_envs": clones, "unity": recorded}
    return Config.model_validate(settings | {"policies": "shared"})


def _count_members(config: Config, layout: Layout) -> dict[str, int]:
    """For each group that learns, how many of a clone's agents it learns from."""
    listed = {agent: name for name, own in config.agents.items() for agent in own.members or ()}
    behaviors = list(dict.fromkeys(side.behavior for side in layout.sides))
    is_lone = len(behaviors) == len(config.agents) == 1 and not listed  # it fits any name
    teams: dict[str, Counter[int]] = {}
    for side in layout.sides:
        usual = next(iter(config.agents)) if is_lone else side.behavior
        for agent in side.agents:
            group = listed.get(agent, agent if agent in config.agents else usual)
            teams.setdefault(group, Counter())[side.team] += 1
    for name in (name for name, own in config.agents.items() if not (name in teams or own.members)):
        raise JaxrlError(
            f"The settings name the behaviour {name}, but the scene has {', '.join(behaviors)}. "
            f"{suggest(name, behaviors)}\n{LOOK_LONGER}"
        )
    idle = [name for name, own in config.agents.items() if own.frozen or own.script]
    return {
        name: max(counts.values()) if config.for_group(name).self_play else counts.total()
        for name, counts in teams.items()
        if name not in idle
    }


def _size_rollouts(
    config: Config, clones: int, members: dict[str, int], shares: dict[str, int]
) -> dict[tuple[str, ...], Any]:
    """Multiples of the shortest, since the run moves in updates of their common divisor."""
    groups = {name: config.for_group(name) for name in members}
    wanted = {name: Fraction(g.buffer_size, clones * shares[name]) for name, g in groups.items()}
    if all(wanted[name] == group.ppo.rollout_steps for name, group in groups.items()):
        return {}
    least = min(wanted.values())
    # A longer buffer is filled in several parts, which must hold whole sequences.
    unit = math.lcm(*(groups[name].sequence_length for name in groups if wanted[name] > least))
    shortest = math.ceil(least / unit) * unit
    changes: dict[tuple[str, ...], Any] = {("ppo", "rollout_steps"): shortest}
    for name, group in groups.items():
        multiple = max(round(wanted[name] / shortest), 1)
        if clones * members[name] * multiple * shortest < group.ppo.minibatch_size:
            multiple = math.ceil(wanted[name] / shortest)
        if multiple > 1 or name in config.agents:
            changes["agents", name, "ppo", "rollout_steps"] = multiple * shortest
    return changes


def _count_steps(config: Config, shares: dict[str, int]) -> dict[tuple[str, ...], Any]:
    if (most := max(shares.values(), default=1)) == 1:
        return {}
    groups = {name: config.for_group(name) for name in shares}
    lengths = {name: Fraction(group.total_steps, shares[name]) for name, group in groups.items()}
    longest = max(lengths.values())
    changes: dict[tuple[str, ...], Any] = {("total_steps",): math.ceil(longest)}

    def divide(owner: Config, key: str, share: int, *prefix: str) -> None:
        if steps := look_up(owner.model_dump(include={key.partition(".")[0]}), key.split(".")):
            changes[*prefix, *key.split(".")] = -(-steps // share)

    for key in _CADENCES:
        divide(config, key, most)
    for name, group in groups.items():
        is_shorter = lengths[name] < longest
        changes["agents", name, "total_steps"] = math.ceil(lengths[name]) if is_shorter else None
        for key in _COUNTS:
            divide(group, key, shares[name], "agents", name)
        divide(group, "self_play.team_change", most, "agents", name)  # equal in all groups
    for key, parameter in config.env.params.items():
        for number, lesson in enumerate(parameter.lessons or ()):
            if lesson.measure == "progress" and lesson.threshold and lesson.group in shares:
                stretch = float(Fraction(config.total_steps, shares[lesson.group]) / longest)
                path = "env", "params", key, "lessons", str(number), "threshold"
                changes[path] = min(lesson.threshold * stretch, 1)
    return changes
