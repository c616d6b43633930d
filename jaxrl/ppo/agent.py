"""PPO on compiled clones: pure `init`, `step` and `act`."""

import math
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.config.errors import JaxrlError
from jaxrl.config.settings import Config
from jaxrl.envs.clones import Clone, Clones
from jaxrl.envs.curriculum import (
    Lessons,
    Standing,
    enter_lesson,
    first_standing,
    judge_lesson,
    lesson_quotas,
    sample_parameters,
    tabulate_lessons,
)
from jaxrl.envs.episodes import Endings, Tally, Window, follow_episodes
from jaxrl.envs.placement import Placement
from jaxrl.envs.types import Trajectory, Tree
from jaxrl.ppo.collect import collect, draw_chance
from jaxrl.ppo.hyper import Hyper
from jaxrl.ppo.learner import Learner, LearnerState
from jaxrl.ppo.metrics import Count, Latest, Mean, Metrics, count_nonfinite


class Play(NamedTuple):
    """All that is kept for each clone. Every leaf has a leading axis `[N]`."""

    clones: Clone
    tally: Tally
    recent: Window  # for the running average
    in_lesson: dict[str, Window]
    seats: Tree = ()  # the same for each agent, if there are several


class State(NamedTuple):
    """Everything that an exact resume needs."""

    key: Array  # raw key data, which saves like any other array
    hyper: Tree
    lessons: dict[str, Lessons]
    standing: dict[str, Standing]
    learner: LearnerState
    play: Play
    leagues: Tree = ()  # past policies and ratings, under self-play


class Agent:
    """Holds only what is static. Apply `jit`, `vmap` and `scan` to its methods as you like."""

    def __init__(self, config: Config, clones: Clones, learner: Any) -> None:
        self.config, self.clones, self.learner = config, clones, learner
        self.placement = learner.placement
        self.groups: dict[str, Any] = {}
        self.from_python: list[str] = []  # the arguments of `make_ppo` that no config can name
        self.counted: Any = True  # the agents whose mean return is the run's
        count, parameters = config.env.num_envs, config.env.params
        self.lessons = {name: tabulate_lessons(parameters[name], count) for name in clones.drawn}
        self.curricula = {
            name: parameters[name] for name in clones.drawn if parameters[name].lessons
        }
        self.window_quota = -(-config.log.window // count)

    def init(self, key: Array, hyper: Hyper | None = None, lessons: Tree = None) -> State:
        """A new state. `hyper` and `lessons` default to the config's."""
        # Keys of the default kind, whichever kind was given.
        learner_key, clone_key, key = jax.random.wrap_key_data(jax.random.bits(key, (3, 2)))
        lessons = self.lessons if lessons is None else lessons
        standing = {name: first_standing() for name in lessons}
        keys = self.placement.local_keys(clone_key, self.config.env.num_envs)
        clones = self.start_clones(keys, lessons, dict.fromkeys(lessons, 0))
        play = Play(
            clones=clones._replace(memory=self.learner.blank_memory(len(keys))),
            tally=Tally.zeros(len(keys)),
            recent=Window.empty(len(keys), self.window_quota),
            in_lesson={
                name: Window.empty(
                    len(keys), max(1, *lesson_quotas(each, self.config.env.num_envs))
                )
                for name, each in self.curricula.items()
            },
        )
        hyper, lessons = jax.tree.map(jnp.asarray, (hyper or self.learner.hyper, lessons))
        learner = self.learner.init(learner_key, hyper)
        return State(jax.random.key_data(key), hyper, lessons, standing, learner, play)

    def step(self, state: State, demonstrations: Tree = None) -> tuple[State, Metrics]:
        """One update: a rollout of every clone, and all that is learned from it.

        Pass `learner.read_demonstrations()`, or `jit` compiles them into the program.
        """
        key, collect_key, learn_key = jax.random.split(jax.random.wrap_key_data(state.key), 3)
        clones, trajectory, stats = self.collect(collect_key, state)
        state = state._replace(
            key=jax.random.key_data(key), play=state.play._replace(clones=clones)
        )
        return self.learn(learn_key, state, trajectory, stats, demonstrations)

    def learn(
        self,
        key: Array,
        state: State,
        trajectory: Trajectory,
        stats: Tree,
        demonstrations: Tree = None,
    ) -> tuple[State, Metrics]:
        """The rest of an update, whoever collected its rollout."""
        state, played = self._count(state, trajectory, stats)
        state, learned = self._learn(key, state, trajectory, demonstrations)
        state, taught = self._judge_lessons(state)
        observations = (trajectory.observation, trajectory.next_observation)
        used = {"extrinsic"}.union(*(learner.streams for learner in self.learners.values()))
        rewards = [reward for name, reward in trajectory.rewards.items() if name in used]
        faults = {
            "nonfinite/observation": count_nonfinite(observations),
            "nonfinite/reward": count_nonfinite(rewards),
            "nonfinite/weights": count_nonfinite(state.learner.params),
        }
        return state, self.placement.sum(Metrics.pack(learned | played | taught | faults))

    def act(self, state: State | LearnerState, observation: Tree, key: Array | None = None) -> Tree:
        """The environment's action for one observation, or a batch. Greedy without a `key`."""
        action, memory = self.decide(state, observation, None, key)
        if jax.tree.leaves(memory):
            raise JaxrlError(
                "This policy has memory, so call `action, memory = decide(..., observation, "
                "memory)`, with None for the memory at the start of each episode."
            )
        return action

    def decide(
        self, state: Tree, observation: Tree, memory: Tree = None, key: Array | None = None
    ) -> tuple[Tree, Tree]:
        """As `act`, and the memory to pass at the next step. An episode starts with None."""
        state = state.learner if isinstance(state, State) else state
        return decide_alone(self.learner, state, observation, memory, key)

    def collect(self, key: Array, state: State) -> tuple[Clone, Trajectory, dict[str, Array]]:
        """A rollout: the clones after it, its trajectory, and the task's statistics `[T, N]`."""
        current = {name: standing.lesson for name, standing in state.standing.items()}
        chance = draw_chance(
            self.placement.local_keys(key, self.config.env.num_envs),
            self.learner.draw_noise,
            partial(sample_parameters, state.lessons, current),
            self.config.rollout_steps,
        )
        decide = partial(self.learner.decide, self.acting(state))
        return collect(self.clones, decide, state.play.clones, chance, self.placement)

    @property
    def learners(self) -> dict[str, Learner]:
        """The learner of each group that has weights. A lone agent's group needs no name."""
        return {next(iter(self.config.agents), ""): self.learner}

    def state_of(self, state: LearnerState, group: str) -> LearnerState:
        """The part of `state.learner` that belongs to one of the `learners`."""
        return state

    def placed(self, placement: Placement) -> Self:
        """The same agent, for other devices."""
        return type(self)(self.config, self.clones, self.learner.placed(placement))

    def start_clones(self, keys: Array, lessons: dict[str, Lessons], current: Tree) -> Clone:
        """A fresh episode for each of `keys [N]`, in the `current` lesson of each parameter."""
        return jax.vmap(lambda key: self.clones.start(key, lessons, current))(keys)

    def acting(self, state: State) -> LearnerState:
        """The weights that play the next rollout."""
        return state.learner

    def _count(self, state: State, trajectory: Trajectory, stats: Tree) -> tuple[State, dict]:
        play = state.play
        tally, endings = self._follow(state, play.tally, trajectory)
        recent, metrics = count_episodes(play.recent, endings)
        in_lesson = {
            name: enter_lesson(window, endings, name, state.standing[name])
            for name, window in play.in_lesson.items()
        }
        metrics |= {f"task/{name}": Mean.of(each, endings.counted) for name, each in stats.items()}
        play = play._replace(tally=tally, recent=recent, in_lesson=in_lesson)
        return state._replace(play=play), metrics

    def _follow(self, state: State, tally: Tally, trajectory: Trajectory) -> tuple[Tally, Endings]:
        return follow_episodes(tally, trajectory)

    def _learn(
        self, key: Array, state: State, trajectory: Trajectory, demonstrations: Tree
    ) -> tuple[State, dict]:
        learn = self.learner.learn
        if self.config.population > 1 and self.learner.slicing.members_take_turns:
            learn = jax.custom_batching.sequential_vmap(jax.jit(learn))
        learner, metrics = learn(key, state.learner, trajectory, state.hyper, demonstrations)
        return state._replace(learner=learner), metrics

    def _judge_lessons(self, state: State) -> tuple[State, dict[str, Mean]]:
        standing, windows = dict(state.standing), dict(state.play.in_lesson)
        progress = state.learner.updates / state.hyper.total_updates
        for name in self.curricula:
            standing[name], windows[name] = judge_lesson(
                state.lessons[name], standing[name], windows[name], progress, self.placement
            )
        state = state._replace(standing=standing, play=state.play._replace(in_lesson=windows))
        return state, {f"lesson/{name}": Latest(standing[name].lesson) for name in self.curricula}


def count_episodes(recent: Window, endings: Endings) -> tuple[Window, dict[str, Mean]]:
    counted = endings.counted
    recent = recent.add(endings.total, counted)
    total, held = recent.latest(recent.returns.shape[1])
    return recent, {
        "episode/return": Mean.of(endings.total, counted),
        "episode/length": Mean.of(endings.length.astype(jnp.float32), counted),
        "episode/average_return": Latest(total, held),
        "episode/window_filled": Latest(held, recent.returns.size),
        "episode/count": Count(counted.sum()),
    }


def decide_alone(
    player: Any, state: LearnerState, observation: Tree, memory: Tree, key: Array | None
) -> tuple[Tree, Tree]:
    """A learner's or script's action and next memory, for an observation with any batch axes."""
    axes, batch = player.observations.as_batch(observation)
    count = math.prod(axes)
    blank = player.blank_memory(count, critic=False)
    if memory is not None:
        memory = jax.tree.map(lambda zero, x: x.reshape(zero.shape), blank, memory)
    noise = None if key is None else player.draw_noise(key, count)
    decision = player.decide(state, batch, memory or blank, noise, greedy=key is None)
    return jax.tree.map(
        lambda x: x.reshape(axes + x.shape[1:]), (decision.command, decision.memory)
    )
