"""Demonstrations as they are given, and as a learner takes them. `S` counts their steps."""

from typing import NamedTuple

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.types import Tree

MAX_BYTES = 2**32


class Recording(NamedTuple):
    """Decisions in the order they were made, as arrays `[S, ...]` in the environment's terms."""

    observation: Tree
    action: Tree  # the one that answered it, as the environment takes it
    episode_start: Tree = None  # without it, all the steps are one episode


class Demonstrations(NamedTuple):
    """Decisions in the order they were made, as arrays `[S, ...]` on the host."""

    observation: Tree  # like the policy's own, in their compact types
    action: Tree  # the `Action` that answered it, in the policy's units
    episode_start: Tree


def source_of(settings: object) -> str:
    """Where a section's demonstrations come from. It is empty for those given to `make_ppo`."""
    return getattr(settings, "demos", None) or ""


def check_size(size: int) -> None:
    """Refuse demonstrations that take this many bytes, if that is too many."""
    if size > MAX_BYTES:
        raise JaxrlError(
            f"The demonstrations would take {size / 2**30:.3g} GiB or more, and the limit is "
            f"{MAX_BYTES / 2**30:.3g} GiB. Use fewer episodes."
        )
