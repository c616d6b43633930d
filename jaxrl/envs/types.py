"""What passes between environments and learners. `T` is time, `N` clones, `B` a flat batch."""

from typing import Any, NamedTuple, TypeAlias

from jax import Array

Tree: TypeAlias = Any
"""Any pytree of arrays."""

Environment: TypeAlias = Any
"""A gymnax environment. Naming its class here would import all of gymnax."""


class Action(NamedTuple):
    """An action as the policy sees it, whatever the environment's action space."""

    continuous: Array  # [..., dimensions], before scaling to the bounds
    discrete: Array  # [..., branches]


class Views(NamedTuple):
    """An agent's own observation, and what only a centralised critic sees."""

    own: Tree
    world: Tree


def own_view(observation: Tree) -> Tree:
    return observation.own if isinstance(observation, Views) else observation


class Trajectory(NamedTuple):
    """Experience with leading axes `[T, N]`, from whoever collected it."""

    observation: Tree
    action: Tree  # an `Action`
    log_prob: Array  # [T, N, parts]: one for each dimension, then for each branch
    rewards: dict[str, Array]  # "extrinsic", and the environment's other streams
    next_observation: Tree  # from before any reset
    terminated: Array
    truncated: Array
    episode_start: Array
    valid: Array  # false where a column took no decision
    memory: Tree = None  # what each recurrent network held before the step
    lessons: Tree = None  # from a simulator: each curriculum's lesson when the episode began


def episode_over(terminated: Array, truncated: Array, axes: int) -> Array:
    """Where no agent plays on, for flags with that many `axes` before any axis of agents."""
    return (terminated | truncated).all(tuple(range(axes, terminated.ndim)))
