"""The observation space of a suite's environment that declares none, or a wrong one."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from gymnax.environments import spaces

from jaxrl.envs.types import Environment, Tree


def observed_space(env: Environment, params: Any) -> Any:
    """Unbounded boxes with the shapes of a traced reset."""
    params = env.default_params if params is None else params
    return _describe(jax.eval_shape(lambda: env.reset(jax.random.key(0), params))[0])


def _describe(example: Tree) -> Any:
    if isinstance(example, Mapping):
        return spaces.Dict({name: _describe(part) for name, part in example.items()})
    low, high = (0, 1) if example.dtype == bool else (-np.inf, np.inf)
    return spaces.Box(low, high, example.shape, example.dtype)
