"""Checking an environment against gymnax's contract, without running it."""

import math
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl.config.errors import JaxrlError, describe_error
from jaxrl.envs.actions import ActionSpec
from jaxrl.envs.cast import WORLD, agents_of
from jaxrl.envs.observations import split_mask
from jaxrl.envs.spaces import declared_shapes, leaf_name
from jaxrl.envs.types import Environment, Tree

_RESET = "(observation, state)"
_STEP = "(observation, state, reward, terminated, truncated, info)"
_STEP_ENV = "(observation, state, reward, terminated, info)"


def check_env(env: Environment, params: Any = None) -> None:
    """Raise a `JaxrlError` that names the field and the fix, if `env` cannot be trained on."""
    if isinstance(env, type):
        raise JaxrlError(f"{env.__name__} is a class. Pass an instance: {env.__name__}().")
    for name in ("reset", "step", "action_space", "observation_space", "default_params"):
        if not _call(name, hasattr, env, name):
            raise JaxrlError(
                f"{type(env).__name__} has no {name}. "
                "Subclass gymnax.environments.environment.Environment."
            )
    params = env.default_params if params is None else params
    spaces = {name: _space(name, env, params) for name in ("action_space", "observation_space")}
    if agents := agents_of(env):
        for name, space in spaces.items():
            _check_by_agent(name, getattr(space, "spaces", None), agents)
    jax.eval_shape(lambda: _try_out(env, params, *spaces.values()))


def _try_out(env: Environment, params: Any, action_space: Any, space: Any) -> None:
    key, plain, agents = jax.random.key(0), steps_plainly(env), agents_of(env)
    actions = ActionSpec(action_space)
    action = actions.neutral()
    # Under `jit`, as in `reset` and `step`, so that the parameters are traced as they are there.
    if _inherits(env, "reset"):
        _unpack("reset_env", _call("reset_env", jax.jit(env.reset_env), key, params), _RESET)
    observation, state = _unpack("reset", _call("reset", env.reset, key, params), _RESET)
    _check_space(space, observation)
    players = [(observation, actions)]
    if agents:
        _check_by_agent("observation", observation, agents)
        players = [(observation[name], ActionSpec(action_space.spaces[name])) for name in agents]
    for seen, choices in players:
        if (mask := split_mask(seen)[1]) is not None:
            choices.check_mask(mask)
    if plain:
        result = _call("step_env", jax.jit(env.step_env), key, state, action, params)
        after, moved, reward, terminated, info = _unpack("step_env", result, _STEP_ENV)
    else:
        result = _call("step", env.step, key, state, action, params)
        after, moved, reward, terminated, truncated, info = _unpack("step", result, _STEP)
    if not isinstance(info, dict) or not (plain or "final_observation" in info):
        raise JaxrlError('info should be a dict, with "final_observation" if step is your own.')
    _check_alike("observation", observation, after)
    _check_alike("state", state, moved)
    if plain:
        truncated = _call("is_truncated", env.is_truncated, moved, params)
    numbers = {"reward": reward, "terminated": terminated, "truncated": truncated}
    _check_outcome(numbers, info, agents)


def steps_plainly(env: Environment) -> bool:
    """Whether `step` is gymnax's own, which is `step_env`, the time limit and a reset."""
    return _inherits(env, "step")


def _inherits(env: Environment, method: str) -> bool:
    from gymnax.environments.environment import Environment as Base

    return getattr(type(env), method, None) is getattr(Base, method)


def _call(name: str, method: Callable, *arguments: Any) -> Any:
    try:
        return method(*arguments)
    except JaxrlError:
        raise
    except NotImplementedError as error:
        missing = traceback.extract_tb(error.__traceback__)[-1].name.replace("get_obs", "observe")
        raise JaxrlError(f"The environment's {missing} is not implemented.") from error
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise JaxrlError(
            f"The environment's {name} cannot be traced. {describe_error(error)}\n"
            "Use jnp.where or jax.lax.cond for `if`, and jax.numpy for numpy, float() and int()."
        ) from error
    except Exception as error:
        raise JaxrlError(f"The environment's {name} raised {describe_error(error)}") from error


def _space(name: str, env: Environment, params: Any) -> Any:
    space = _call(name, lambda: getattr(env, name)(params))
    if not any(hasattr(space, sign) for sign in ("low", "n", "nvec", "spaces")):
        raise JaxrlError(
            f"The environment's {name} returns a {type(space).__name__}. "
            "Build it from Box, Discrete, MultiDiscrete, Dict and Tuple."
        )
    return space


def _check_by_agent(name: str, value: Any, agents: tuple[str, ...]) -> None:
    extra = {WORLD} if name.startswith("observation") else set()
    if not (isinstance(value, Mapping) and value.keys() - extra == set(agents)):
        given = f"has {list(value)}" if isinstance(value, Mapping) else "is no dict"
        raise JaxrlError(
            f"The environment's {name} should have an entry for each of its agents, "
            f"{list(agents)}, but {given}."
        )


def _check_outcome(numbers: dict[str, Any], info: dict[str, Any], agents: tuple[str, ...]) -> None:
    for group in ("rewards", "stats"):
        if not isinstance(named := info.get(group, {}), Mapping):
            raise JaxrlError(f'info["{group}"] should be a dict of numbers by name.')
        numbers = numbers | {f'info["{group}"]["{name}"]': each for name, each in named.items()}
    if agents:
        numbers['info["finished"]'] = info.get("finished", False)
    for name, value in numbers.items():
        is_personal = agents and name.startswith(("reward", 'info["rewards', 'info["finished'))
        if is_personal and isinstance(value, Mapping):
            _check_by_agent(name, value, agents)
        for part in value.values() if is_personal and isinstance(value, Mapping) else [value]:
            if not (jnp.isscalar(part) or getattr(part, "size", None) == 1):
                given = f"the shape {part.shape}" if hasattr(part, "shape") else type(part).__name__
                wanted = "one number" + " or a dict of them by agent" * bool(is_personal)
                raise JaxrlError(f"{name} should be {wanted}, not {given}.")
    kinds = [jnp.result_type(*jax.tree.leaves(numbers[n])).kind for n in ("reward", "terminated")]
    if kinds == ["b", "f"]:
        raise JaxrlError("reward is a bool and terminated a float. Return the reward first.")


def _unpack(name: str, result: Any, expected: str) -> Any:
    count = len(result) if isinstance(result, tuple | list) else 1
    if count != expected.count(",") + 1:
        raise JaxrlError(
            f"The environment's {name} returns {count} values, but should return {expected}."
            + (" Rename an old five-value step to step_env, without its reset." * (name == "step"))
        )
    return result


def _check_space(space: Any, observation: Tree) -> None:
    declared = declared_shapes(space)
    for path, leaf in jax.tree.leaves_with_path(observation):
        shape = declared.get(leaf_name(path), jnp.shape(leaf))
        if math.prod(shape) != jnp.size(leaf):
            raise JaxrlError(
                f"observation{jax.tree_util.keystr(path)} has the shape {jnp.shape(leaf)}, but "
                f"observation_space says {shape}. Make them agree."
            )


def _check_alike(name: str, first: Tree, later: Tree) -> None:
    if len({jax.tree.structure(first), jax.tree.structure(later)}) > 1:
        raise JaxrlError(f"Reset and step should return the same fields in the {name}.")
    for (path, a), b in zip(jax.tree.leaves_with_path(first), jax.tree.leaves(later), strict=True):
        a, b = jnp.asarray(a), jnp.asarray(b)
        if a.shape != b.shape or a.dtype != b.dtype:
            raise JaxrlError(
                f"{name}{jax.tree_util.keystr(path)} is {a.dtype}{list(a.shape)} after a reset but "
                f"{b.dtype}{list(b.shape)} after a step. Give it one shape and dtype in both."
            )
