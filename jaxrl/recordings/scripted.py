"""Demonstrations by an environment's own `demonstrate(state, params)`."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.config.errors import JaxrlError, describe_error
from jaxrl.config.parameters import Parameter
from jaxrl.config.settings import Config
from jaxrl.envs.clones import Clone, Clones
from jaxrl.envs.curriculum import tabulate_lessons
from jaxrl.envs.types import Tree
from jaxrl.recordings.arrays import list_shapes, name_leaves
from jaxrl.recordings.playing import Episode, gather, play_episodes
from jaxrl.recordings.types import Recording

STEPS = 30_000
_SEED = 0


def play_script(clones: Clones, config: Config, agents: Sequence[str]) -> Recording:
    """About `STEPS` steps of whole episodes, which take the lessons in turn."""
    if not hasattr(clones.env, "demonstrate"):
        raise JaxrlError(
            "This environment has no method demonstrate(state, params) that returns an action. "
            "Add one, or give the path of a recording, such as one from `jaxrl record RUN`."
        )
    parameters = tuple((name, config.env.params[name]) for name in clones.drawn)
    # Another thread is outside whatever JAX is tracing in this one.
    with ThreadPoolExecutor(1) as pool:
        return gather(pool.submit(_play, clones, parameters).result(), agents)


@functools.lru_cache(maxsize=1)  # GAIL, cloning and each group ask for the same episodes
def _play(clones: Clones, parameters: tuple[tuple[str, Parameter], ...]) -> list[Episode]:
    lessons = {name: tabulate_lessons(parameter, 1) for name, parameter in parameters}
    counts = {name: len(parameter.stages) for name, parameter in parameters}

    def start(key: Array, number: Array) -> Clone:
        return clones.start(key, lessons, {name: number % count for name, count in counts.items()})

    def decide(_key: Array, playing: Clone) -> tuple[Tree, None]:
        return jax.vmap(functools.partial(_demonstrate, clones))(playing), None

    episodes, steps = [], 0
    for episode in play_episodes(clones, jax.vmap(start), decide, _SEED, STEPS, episodes=STEPS):
        episodes.append(episode)
        steps += max(len(each.episode_start) for each in episode.recordings.values())
        if steps >= STEPS and len(episodes) >= max(counts.values(), default=1):
            break
    return episodes


def _demonstrate(clones: Clones, clone: Clone) -> Tree:
    """The script's action, in the types in which a policy would give it."""
    try:
        action = clones.env.demonstrate(clone.env_state, clones.params_for(clone.parameters))
        given = {name: jnp.asarray(x) for name, x in name_leaves({"action": action}).items()}
    except Exception as error:
        raise JaxrlError(f"The environment's demonstrate raised {describe_error(error)}") from error
    example = clones.actions.neutral()
    wanted = name_leaves({"action": example})
    if {name: x.size for name, x in given.items()} != {name: x.size for name, x in wanted.items()}:
        found, needed = ([(name, x.shape) for name, x in each.items()] for each in (given, wanted))
        raise JaxrlError(
            f"The environment's demonstrate returns {list_shapes(found)}, "
            f"but should return {list_shapes(needed)}."
        )
    leaves = [given[name].reshape(x.shape).astype(x.dtype) for name, x in wanted.items()]
    return jax.tree.unflatten(jax.tree.structure(example), leaves)
