"""Groups of like shape, which act and learn as one `Learner` under `vmap`.

In shapes, `G` counts a cohort's groups, and `A` its agents, group by group.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.config.loading import flatten_settings
from jaxrl.config.sweep import TRACED_KEYS
from jaxrl.envs.arrays import choose, pick, repeat_columns, stack, take, when, zeros_like_result
from jaxrl.envs.cast import Cast
from jaxrl.envs.types import Trajectory, Tree, Views
from jaxrl.ppo.collect import Decision
from jaxrl.ppo.groups.roster import Group
from jaxrl.ppo.groups.scripts import Scripted, make_script
from jaxrl.ppo.hyper import Hyper
from jaxrl.ppo.learner import Learner, LearnerState
from jaxrl.ppo.metrics import Mean
from jaxrl.ppo.slices import vmap_in_groups
from jaxrl.recordings.loading import SCRIPTED


@dataclasses.dataclass(frozen=True)
class Cohort:
    cast: Cast
    groups: list[Group]
    player: Any  # a `Learner`, or a `Scripted` that acts as one does
    hyper: Hyper | None  # [G]
    period: int  # the run's updates that fill its buffer

    @property
    def agents(self) -> list[str]:
        return [agent for group in self.groups for agent in group.agents]

    @property
    def places(self) -> list[int]:
        """Where its agents stand among all."""
        return [self.cast.agents.index(agent) for agent in self.agents]

    @property
    def learns(self) -> bool:
        return self.groups[0].learns

    def observe(self, observation: Views, for_critic: bool) -> Tree:
        """From the observations `[N]` of the clones to those `[N, A]` of these agents."""
        kind = self.cast.kind_of[self.agents[0]]
        alike = self.cast.kinds[kind].agents
        own = pick(observation.own[kind], [alike.index(agent) for agent in self.agents], axis=1)
        if not (for_critic and self.groups[0].config.critic.centralized):
            return own
        world = jax.vmap(self.cast.world)(observation)
        return Views(own, repeat_columns(world, len(self.agents)))

    def blank_memory(self, count: int, critic: bool) -> Tree:
        blank = self.player.blank_memory(count * len(self.agents), critic and self.learns)
        return jax.tree.map(lambda x: x.reshape(count, len(self.agents), -1), blank)

    def draw_noise(self, key: Array, count: int) -> Array:
        noise = self.player.draw_noise(key, count * len(self.agents))
        return noise.reshape(count, len(self.agents), *noise.shape[1:])

    def decide(
        self, state: LearnerState, observation: Views, memory: Tree, noise: Array, greedy: bool
    ) -> Decision:
        """For every agent `[N, A]`. `state` has weights for each group, or each of their sides."""
        seen = self.observe(observation, for_critic="critic" in (memory or ()))

        def decide(state: LearnerState, *inputs: Tree) -> Decision:
            decision = self.player.decide(state, *inputs, greedy=greedy)
            if policy := decision.policy:  # so that it has a row for each agent, like the rest
                policy = policy._replace(
                    log_std=jnp.broadcast_to(policy.log_std, policy.mean.shape)
                )
            return decision._replace(policy=policy)

        policies = max(map(len, jax.tree.leaves(state.params)), default=1)
        inputs = _regroup((seen, memory, noise), policies)
        return _regroup(jax.vmap(decide)(state._replace(updates=None), *inputs), len(noise))

    def share(self, trajectory: Trajectory, index: int) -> Trajectory:
        """This cohort's part `[T, N, A]` of a rollout, in which it has that `index`."""
        observe = jax.vmap(partial(self.observe, for_critic=True))
        mine = partial(pick, indices=self.places, axis=2)
        starts = jnp.broadcast_to(jnp.atleast_3d(trajectory.episode_start), trajectory.valid.shape)
        return Trajectory(
            observation=observe(trajectory.observation),
            action=trajectory.action[index],
            log_prob=trajectory.log_prob[index],
            rewards=mine(trajectory.rewards),
            next_observation=observe(trajectory.next_observation),
            terminated=mine(trajectory.terminated),
            truncated=mine(trajectory.truncated),
            episode_start=mine(starts),
            valid=mine(trajectory.valid),
            memory=trajectory.memory[index],
        )

    def learn(
        self,
        key: Array,
        state: LearnerState,
        trajectory: Trajectory,
        hyper: Hyper,
        demonstrations: Tree,
        due: Array,
    ) -> tuple[LearnerState, dict[str, Mean]]:
        """Update each group that is `due [G]` and has steps left, from a buffer `[T, N, A]`."""
        count, learner = len(self.groups), self.player
        columns = jax.tree.map(partial(_buffer_by_policy, policies=count), trajectory)
        together = learner.slicing.together(count)
        learn_all = vmap_in_groups(learner.learn, [0, 0, 0, 0, None], together)
        keys = jax.random.split(key, count)
        learn = jax.jit(lambda state: learn_all(keys, state, columns, hyper, demonstrations))
        state = state._replace(updates=jnp.full(count, state.updates // self.period))
        due &= state.updates < hyper.total_updates
        unchanged = state, zeros_like_result(learn, state)[1]
        return when(due.any(), lambda before: choose(due, learn(before[0]), before), unchanged)


def form_cohorts(
    groups: Sequence[Group], cast: Cast, make_learner: Callable[[Group], Learner], rollout: int
) -> list[Cohort]:
    """Gather the groups that differ only in traced numbers. An update has `rollout` steps."""
    alike: dict[str, list[tuple[Group, Any]]] = {}
    for group in groups:
        learner = None if group.own.script else make_learner(group)
        alike.setdefault(_shape_of(group, learner, cast), []).append((group, learner))

    def gather(members: list[tuple[Group, Any]]) -> Cohort:
        (first, learner), groups = members[0], [group for group, _ in members]
        if first.own.script:
            kind = cast.kinds[cast.kind_of[first.agents[0]]]
            script = make_script(first.own.script, kind, f"agents.{first.name}.script")
            return Cohort(cast, groups, Scripted(script, kind), None, 1)
        hyper = stack([each.hyper for _, each in members])
        return Cohort(cast, groups, learner, hyper, first.config.rollout_steps // rollout)

    return [gather(members) for members in alike.values()]


def _shape_of(group: Group, learner: Learner | None, cast: Cast) -> str:
    """All that the compiled program of a group depends on."""
    seats = cast.kind_of[group.agents[0]], len(group.sides), len(group.agents)
    if learner is None:
        return repr((seats, group.own.script))
    sections = group.config.model_dump(include={"ppo", "actor", "critic", "rewards", "cloning"})
    static = {k: v for k, v in flatten_settings(sections).items() if not TRACED_KEYS.fullmatch(k)}
    ring = group.plays_itself and group.config.self_play and group.config.self_play.window
    traced = list(learner.streams), jax.tree.structure(learner.hyper)
    # The environment's script may play each group in its own way.
    demos = (str(value).lower() for key, value in static.items() if key.endswith(".demos"))
    apart = group.name if SCRIPTED in demos else None
    return repr((seats, group.learns, ring, sorted(static.items()), traced, apart))


def _regroup(tree: Tree, count: int) -> Tree:
    """`[a, count * members, ...]` as `[count, a * members, ...]`, with members kept as neighbours.

    It turns agents by clone into columns by policy, and back.
    """

    def regroup(x: Array) -> Array:
        members, rest = x.shape[1] // count, x.shape[2:]
        apart = x.reshape(len(x), count, members, *rest).swapaxes(0, 1)
        return apart.reshape(count, len(x) * members, *rest)

    return jax.tree.map(regroup, tree)


def _buffer_by_policy(x: Array, policies: int) -> Array:
    """`[T, N, A, ...]` as `[policies, T, columns, ...]`. Gathered, a grid is copied whole."""
    (steps, clones, agents), rest = x.shape[:3], x.shape[3:]
    rows = jax.lax.optimization_barrier(x.reshape(steps * clones * agents, math.prod(rest)))
    order = jnp.arange(len(rows)).reshape(steps * clones, policies, -1).swapaxes(0, 1).ravel()
    moved = jax.lax.optimization_barrier(take(rows, order))
    return moved.reshape(policies, steps, clones * agents // policies, *rest)
