"""PPO for an environment with several agents: the same step, group by group."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.config.errors import JaxrlError, suggest
from jaxrl.config.settings import Config
from jaxrl.envs.arrays import flatten, repeat_columns, zeros_like_result
from jaxrl.envs.cast import WORLD
from jaxrl.envs.clones import Clones
from jaxrl.envs.curriculum import enter_lesson
from jaxrl.envs.episodes import Endings, Tally, Window, follow_episodes
from jaxrl.envs.types import Trajectory, Tree, episode_over
from jaxrl.ppo.agent import Agent, State, count_episodes, decide_alone
from jaxrl.ppo.groups.policies import Policies, join_cohorts, split_cohorts
from jaxrl.ppo.groups.self_play import SelfPlay
from jaxrl.ppo.learner import Learner, LearnerState
from jaxrl.ppo.metrics import by_group


class Seats(NamedTuple):
    """What `Play` keeps for the agents of each clone."""

    tally: Tally  # [N, A]
    recent: Window  # [N, A]
    last_reward: Tally  # [N, A], of those that finished before the others
    in_lesson: dict[str, Tally]  # [N], for curricula that measure one group
    buffers: dict[int, Trajectory]  # [N, period, T, A], for cohorts that learn less often


class ManyAgents(Agent):
    """Observations, actions and memories are dicts by agent."""

    learner: Any

    def __init__(self, config: Config, clones: Clones, policies: Policies) -> None:
        super().__init__(config, clones, policies)
        self.groups, self.self_play = policies.groups, SelfPlay(policies, config.buffer_size)
        agents = policies.cast.agents
        self.membership = np.array([np.isin(agents, g.agents) for g in self.groups.values()])
        learning = self.membership[[group.learns for group in self.groups.values()]].any(0)
        self.counted = learning | ~learning.any()
        self._measured = {
            name: np.array([self._agents_in(stage.group, name) for stage in parameter.stages])
            for name, parameter in self.curricula.items()
            if len(self.groups) > 1 and any(stage.group for stage in parameter.stages)
        }

    @property
    def learners(self) -> dict[str, Learner]:
        cohorts = (cohort for cohort in self.learner.cohorts if isinstance(cohort.player, Learner))
        return {group.name: cohort.player for cohort in cohorts for group in cohort.groups}

    def state_of(self, state: LearnerState, group: str) -> LearnerState:
        return self.learner.state_of(state, group)

    def init(self, key: Array, hyper: Tree = None, lessons: Tree = None) -> State:
        state = super().init(key, hyper, lessons)
        state = state._replace(leagues=self.self_play.init(state.learner, state.hyper))
        play, agents = state.play, len(self.counted)
        tally, recent = repeat_columns((play.tally, play.recent), agents)
        in_lesson = dict.fromkeys(self._measured, play.tally)
        seats = Seats(tally, recent, tally, in_lesson, self._empty_buffers(state))
        return state._replace(play=play._replace(seats=seats))

    def decide(
        self, state: Tree, observation: Tree, memory: Tree = None, key: Array | None = None
    ) -> tuple[Tree, Tree]:
        """For the agents that `observation` names, which may be only some."""
        state, cast = state.learner if isinstance(state, State) else state, self.learner.cast
        if not isinstance(observation, Mapping):
            raise JaxrlError(f"An observation here is a dict by agent, of {list(cast.agents)}.")
        for name in observation.keys() - {*cast.agents, WORLD}:
            raise JaxrlError(f"There is no agent {name}. {suggest(str(name), cast.agents)}")
        actions, held = {}, {}
        for group in self.groups.values():
            cohort = self.learner.cohorts[self.learner.seats[group.name][0]]
            for agent in (agent for agent in group.agents if agent in observation):
                own_key = key if key is None else jax.random.fold_in(key, cast.agents.index(agent))
                actions[agent], held[agent] = decide_alone(
                    cohort.player,
                    self.state_of(state, group.name),
                    observation[agent],
                    (memory or {}).get(agent),
                    own_key,
                )
        return actions, held

    def acting(self, state: State) -> LearnerState:
        return self.self_play.lineup(state.learner, state.leagues, self._team(state))

    def _count(self, state: State, trajectory: Trajectory, stats: Tree) -> tuple[State, dict]:
        measured = {name: self._measure(name, state, trajectory) for name in self._measured}
        state, metrics = super()._count(state, trajectory, stats)

        seats = state.play.seats
        tally, endings = follow_episodes(seats.tally, trajectory)
        endings = endings._replace(counted=endings.counted & self._at_work(state))
        recent, each = jax.vmap(count_episodes, (1, 2), (1, 0))(seats.recent, endings)
        summed = jax.tree.map(lambda x: jnp.sum(self.membership * x, axis=1), each)
        lessons = {name: each[0] for name, each in measured.items()}
        seats = seats._replace(tally=tally, recent=recent, in_lesson=lessons)
        in_lesson = state.play.in_lesson | {name: each[1] for name, each in measured.items()}
        play = state.play._replace(seats=seats, in_lesson=in_lesson)
        return state._replace(play=play), metrics | by_group(summed, list(self.groups))

    def _follow(
        self, state: State, tally: Tally, trajectory: Trajectory, agents: Tree = None
    ) -> tuple[Tally, Endings]:
        """The episodes of each clone, with the mean return of some `agents [A]`."""
        agents = self.counted & self._at_work(state) if agents is None else agents
        if not self.learner.cast.in_step:  # each agent's own episodes count as its clone's
            _, own = follow_episodes(state.play.seats.tally, trajectory)
            own = own._replace(counted=own.counted & agents)
            return tally, flatten(jax.tree.map(lambda x: x.swapaxes(1, 2), own))
        over = episode_over(trajectory.terminated, trajectory.truncated, axes=2)
        whole = trajectory._replace(
            rewards={"extrinsic": trajectory.rewards["extrinsic"].mean(-1, where=agents)},
            terminated=over,
            truncated=over,
            valid=trajectory.valid.any(-1),
            lessons=jax.tree.map(lambda x: x[..., 0], trajectory.lessons),
        )
        return follow_episodes(tally, whole)

    def _measure(self, name: str, state: State, trajectory: Trajectory) -> tuple[Tally, Window]:
        """Enter in a parameter's lesson the returns of the group that it names."""
        play, standing = state.play, state.standing[name]
        agents = jnp.asarray(self._measured[name])[standing.lesson]
        at_work = agents & self._at_work(state)
        agents = at_work | (agents & ~at_work.any())
        tally, endings = self._follow(state, play.seats.in_lesson[name], trajectory, agents)
        return tally, enter_lesson(play.in_lesson[name], endings, name, standing)

    def _at_work(self, state: State) -> Array:
        return self.self_play.at_work(self._team(state))

    def _agents_in(self, group: str | None, parameter: str) -> np.ndarray:
        if group is not None and group not in self.groups:
            raise JaxrlError(
                f"A lesson of {parameter} measures {group}, which is no group here. "
                f"{suggest(group, self.groups)}"
            )
        return self.counted if group is None else self.membership[list(self.groups).index(group)]

    def _learn(
        self, key: Array, state: State, trajectory: Trajectory, demonstrations: Tree
    ) -> tuple[State, dict]:
        hyper, shown = state.hyper, demonstrations or self.learner.read_demonstrations()
        team, updates = self._team(state), state.learner.updates
        states = split_cohorts(state.learner)
        buffers = dict(state.play.seats.buffers)
        metrics: dict = {}
        league_key, *keys = jax.random.split(key, 1 + len(states))
        for number, cohort in enumerate(self.learner.cohorts):
            if not cohort.learns:
                continue
            names = [group.name for group in cohort.groups]
            share, has_turn = self._share(number, trajectory, team)
            if number in buffers:
                buffers[number], share = _fill(buffers[number], share, updates % cohort.period)
            due = hyper.learning[np.array([list(self.groups).index(name) for name in names])]
            due &= has_turn & ((updates + 1) % cohort.period == 0)
            states[number], learned = cohort.learn(
                keys[number], states[number], share, hyper.cohorts[number], shown[number], due
            )
            metrics |= by_group(learned, names)

        learner = join_cohorts(updates + 1, states)
        leagues, last_reward, rated = self.self_play.advance(
            league_key, state._replace(learner=learner), trajectory, team
        )
        seats = state.play.seats._replace(buffers=buffers, last_reward=last_reward)
        play = state.play._replace(seats=seats)
        return state._replace(learner=learner, leagues=leagues, play=play), metrics | rated

    def _team(self, state: Tree) -> Array:
        return self.self_play.learning_team(state.learner, state.hyper)

    def _share(self, number: int, trajectory: Trajectory, team: Array) -> tuple[Trajectory, Tree]:
        share = self.learner.cohorts[number].share(trajectory, number)
        return self.self_play.learning_side(number, share, team)

    def _blank_rollout(self, state: State) -> Trajectory:
        """Only its shapes mean anything."""
        clones = state.play.clones
        flags = repeat_columns(clones.episode_start, len(self.counted))
        noise = self.learner.draw_noise(jax.random.key(0), len(flags))
        decision = self.learner.decide(self.acting(state), clones.observation, clones.memory, noise)
        step = Trajectory(
            observation=clones.observation,
            action=decision.action,
            log_prob=decision.log_prob,
            rewards=dict.fromkeys(self.clones.streams, jnp.zeros(flags.shape)),
            next_observation=clones.observation,
            terminated=flags,
            truncated=flags,
            episode_start=flags,
            valid=flags,
            memory=clones.memory,
        )
        return jax.tree.map(lambda x: jnp.repeat(x[None], self.config.rollout_steps, 0), step)

    def _empty_buffers(self, state: State) -> dict[int, Trajectory]:
        def blank(number: int, period: int) -> Trajectory:
            share, _ = self._share(number, self._blank_rollout(state), self._team(state))
            return jax.tree.map(lambda x: jnp.stack([x.swapaxes(0, 1)] * period, axis=1), share)

        return {
            number: zeros_like_result(partial(blank, number, cohort.period))
            for number, cohort in enumerate(self.learner.cohorts)
            if cohort.learns and cohort.period > 1
        }


def _fill(buffer: Trajectory, share: Trajectory, place: Array) -> tuple[Trajectory, Trajectory]:
    """The buffer with a rollout put in its `place`, and all of it as `[period * T, N, A]`."""
    buffer = jax.tree.map(lambda old, x: old.at[:, place].set(x.swapaxes(0, 1)), buffer, share)
    return buffer, flatten(jax.tree.map(lambda x: jnp.moveaxis(x, 0, 2), buffer))
