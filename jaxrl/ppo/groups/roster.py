"""Which agents form which policy groups."""

import re
from typing import NamedTuple

from jaxrl.config.errors import JaxrlError, suggest
from jaxrl.config.settings import Config, GroupConfig
from jaxrl.envs.cast import Cast

_NUMBERED = re.compile(r"(.*?)[_ -]?\d+")


class Group(NamedTuple):
    """Agents that share one policy."""

    name: str
    sides: list[list[str]]  # its agents: team by team under self-play, and otherwise in one list
    config: Config  # the run's, with the group's own changes
    own: GroupConfig

    @property
    def agents(self) -> list[str]:
        return [agent for side in self.sides for agent in side]

    @property
    def learns(self) -> bool:
        return not (self.own.frozen or self.own.script)

    @property
    def plays_itself(self) -> bool:
        return self.learns and self.config.self_play is not None


def form_groups(config: Config, cast: Cast) -> list[Group]:
    """The groups, in the order of their first agents."""
    names = _name_groups(config, cast)
    groups = []
    for name in dict.fromkeys(names.values()):
        agents = [agent for agent in cast.agents if names[agent] == name]
        group = Group(name, [agents], config.for_group(name), config.group(name))
        if group.plays_itself:
            sides = ([agent for agent in team if agent in agents] for team in cast.teams)
            group = group._replace(sides=[side for side in sides if side])
        _check_group(group, cast)
        groups.append(group)
    return groups


def _name_groups(config: Config, cast: Cast) -> dict[str, str]:
    """The name of each agent's group."""
    listed: dict[str, str] = {}
    for name, group in config.agents.items():
        for agent in group.members or ():
            if agent not in cast.agents:
                raise JaxrlError(
                    f"agents.{name}.members: there is no agent {agent}. "
                    f"{suggest(agent, cast.agents)}"
                )
            if listed.setdefault(agent, name) != name:
                raise JaxrlError(f"{agent} is a member of both {listed[agent]} and {name}.")

    free = [agent for agent in cast.agents if agent not in listed and agent not in config.agents]

    def usual_name(agent: str) -> str:
        if config.policies == "separate" or agent not in free:
            return agent
        if numbered := _NUMBERED.fullmatch(agent):
            return numbered[1] or "agent"
        alike = (each for each in cast.kinds[cast.kind_of[agent]].agents if each in free)
        return "+".join(each for each in alike if not _NUMBERED.fullmatch(each))

    names = {agent: listed.get(agent) or usual_name(agent) for agent in cast.agents}
    if len(config.agents) == 1 == len(set(names.values())) and not listed:
        return dict.fromkeys(names, next(iter(config.agents)))  # a lone group fits any name
    for agent in (each for each in cast.agents if each not in listed):
        if names[agent] in listed.values():
            raise JaxrlError(
                f"agents.{names[agent]}.members leaves out {agent}, whose own group has that name. "
                "Give one of the two groups another name."
            )
    for name in (name for name in config.agents if name not in names.values()):
        raise JaxrlError(
            f"agents.{name} is no group here. {suggest(name, names.values())}\n"
            f"To form one, list its agents under agents.{name}.members."
        )
    return names


def _check_group(group: Group, cast: Cast) -> None:
    name, agents = group.name, group.agents
    if "/" in name or not name:
        raise JaxrlError(
            f"A group's name is part of its metrics' names, so {name!r} cannot be one."
        )
    for other in (each for each in agents if cast.kind_of[each] != cast.kind_of[agents[0]]):
        raise JaxrlError(
            f"{agents[0]} and {other} have different spaces, so they cannot share the policy "
            f"{name}. Part them with agents.NAME.members."
        )
    if len({len(side) for side in group.sides}) > 1:
        raise JaxrlError(f"Self-play needs equally many of {name}'s agents in each of their teams.")
    if not group.own.script and (conflict := group.config.find_conflict(len(group.sides[0]))):
        raise JaxrlError(f"In the group {name}, {conflict}.")
