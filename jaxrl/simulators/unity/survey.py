"""Finding a scene's behaviours, of which Unity says nothing until their agents decide."""

from collections.abc import Iterable, Sequence

import numpy as np

from jaxrl.config.errors import JaxrlError, suggest
from jaxrl.config.unity import BehaviorRecord
from jaxrl.simulators.base import Lesson
from jaxrl.simulators.unity import channels, messages
from jaxrl.simulators.unity.player import Brain, Player

Records = dict[str, BehaviorRecord]

LOOK_LONGER = "If its agents appear late, raise env.unity.survey."


def count_agents(player: Player, lesson: Lesson, seed: int, exchanges: int) -> dict[str, int]:
    """Play with neutral actions. Returns the most agents that each brain had at once."""
    sightings: dict[str, list[int]] = {}
    infos, _ = player.reset(seed, channels.write_lesson(lesson, np.random.default_rng(seed)))
    for remaining in reversed(range(exchanges)):
        for name, agents in infos.items():
            sightings.setdefault(name, []).extend(info.id for info in agents)
        if remaining:
            infos, _ = player.exchange(_neutral_actions(player, infos))
    return {name: _most_at_once(ids) for name, ids in sightings.items()}


def make_records(found: Iterable[tuple[Brain, int]], given: Records) -> Records:
    """What is `given`, completed by the brains that were found and their numbers of agents."""
    records = dict(given)
    for brain, count in found:
        known = records.get(brain.behavior, brain.record)
        known = known if known.sensors else brain.record.model_copy(update={"agents": known.agents})
        check_brain(brain, known)
        room = given.get(brain.behavior, brain.record).agents.get(brain.team)
        if room and count > room:
            raise too_many_agents(brain, room)
        agents = known.agents | {brain.team: max(count, known.agents.get(brain.team, 0))}
        records[brain.behavior] = known.model_copy(update={"agents": dict(sorted(agents.items()))})
    seen = [name for name, record in records.items() if record.sensors and record.agents]
    for name in (name for name in records if name not in seen):
        raise JaxrlError(
            f"env.unity.behaviors.{name} is not in the scene. {suggest(name, seen)}\n{LOOK_LONGER}"
        )
    return dict(sorted(records.items()))


def check_brain(brain: Brain, record: BehaviorRecord) -> None:
    """A sensor may be renamed, as long as it keeps its place."""
    now, before = _describe(brain.record), _describe(record)
    if now != before:
        raise JaxrlError(
            f"The scene's {brain.behavior} (team {brain.team}) is not the behaviour that this run "
            f"knows by that name.\n  scene:  {now}\n  run:    {before}\n"
            "Give unlike agents different Behavior Names. A scene that has changed needs a new run."
        )


def too_many_agents(brain: Brain, room: int) -> JaxrlError:
    key = f"env.unity.behaviors.{brain.behavior}.agents.{brain.team}"
    return JaxrlError(
        f"Team {brain.team} of {brain.behavior} has more agents than the {room} that the run has "
        f"room for.\nRaise {key} to the most that one player has at once. That takes a new "
        "run, and init_from carries the weights over."
    )


def _describe(record: BehaviorRecord) -> str:
    sensors = ", ".join(f"{list(each.shape)}{' as PNG' * each.png}" for each in record.sensors)
    actions = f"{record.continuous} continuous actions; branches {list(record.branches)}"
    return f"sensors {sensors}; {actions}"


def _neutral_actions(player: Player, infos: dict) -> object:
    """Zeros, and in each branch the first choice that is allowed."""
    message = messages.Message()
    for name, agents in infos.items():
        record, actions = player.brains[name].record, message.input.orders.brains.add(name=name)
        ends = np.cumsum(record.branches).tolist()
        for info in (each for each in agents if not each.done):
            masks = map(info.forbidden.__getitem__, map(slice, [0, *ends], ends))
            discrete = [max(mask.find(0), 0) for mask in masks]
            messages.add_action(actions, [0.0] * record.continuous, discrete)
    return message


def _most_at_once(ids: Sequence[int]) -> int:
    """An agent keeps its id between episodes, and counts from its first sighting to its last."""
    last = {agent: place for place, agent in enumerate(ids)}
    present, most = set(), 0
    for place, agent in enumerate(ids):
        present.add(agent)
        most = max(most, len(present))
        if last[agent] == place:
            present.remove(agent)
    return most
