"""Actors of every kind with random weights, and running their models."""

import jax
import numpy as np
import onnxruntime
from gymnax.environments import spaces
from probes import KEY, configure

from jaxrl.envs.actions import ActionSpec
from jaxrl.envs.observations import ObservationSpec
from jaxrl.interop.contracts import CONTRACTS
from jaxrl.interop.model import Actor, build_model, check_model
from jaxrl.ppo.learner import Learner

VECTOR = spaces.Box(-np.inf, np.inf, (3,))
STEER = spaces.Box(-1, 1, (2,))


def observe(space, random, rows):
    """Plain random observations `[rows, ...]`. Unbounded numbers lie far from 0."""
    if hasattr(space, "spaces"):
        if isinstance(space.spaces, dict):
            return {name: observe(part, random, rows) for name, part in space.spaces.items()}
        return tuple(observe(part, random, rows) for part in space.spaces)
    shape = (rows, *space.shape)
    if not hasattr(space, "low"):
        return random.integers(
            getattr(space, "nvec", None) if shape[1:] else space.n, size=shape, dtype=np.int32
        )
    if np.dtype(space.dtype).kind != "f":
        return random.integers(space.low, space.high + 1, shape).astype(space.dtype)
    if np.isinf(space.high):
        return np.float32(random.normal(100, 4, shape))
    return np.float32(random.uniform(space.low, space.high, shape))


def random_state(learner, seed=0):
    """Weights that keep activations near 1, and a normaliser that has seen such observations."""
    random = np.random.default_rng(seed)
    state = jax.eval_shape(learner.init, KEY)

    def weights(x):
        return np.float32(random.normal(size=x.shape) / np.sqrt(np.prod(x.shape[:-1]) + 3))

    def moment(path, x):
        centre = 100 if path[-1].name == "mean" else 9
        return random.normal(centre, 1, x.shape).astype(x.dtype)

    return state._replace(
        updates=0,
        params=jax.tree.map(weights, state.params),
        opt_state=None,
        observation_moments=jax.tree.map_with_path(moment, state.observation_moments),
        return_moments=None,
    )


def make_actor(target="onnx", settings="", seen=VECTOR, actions=STEER, module=None, steps=4):
    """An actor, and some steps of observations for it."""
    random = np.random.default_rng(1)
    observations = [observe(seen, random, 6) for _ in range(steps)]
    sensors = ObservationSpec(seen, jax.tree.map(lambda x: x[0], observations[0]))
    config = configure("actor.hidden=[8] critic.hidden=[]", settings)
    learner = Learner(config, sensors, ActionSpec(actions), actor=module)
    return Actor(learner, random_state(learner), CONTRACTS[target](learner)), observations


def checked_model(actor, observations):
    model = build_model(actor, observations[0])
    assert check_model(model, actor, observations) < 1e-4
    return model


def open_model(model):
    """A function from named inputs to named outputs."""
    source = model.SerializeToString() if hasattr(model, "graph") else model
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(source, options)
    names = [each.name for each in session.get_outputs()]

    def run(**inputs):
        floats = {name: np.asarray(x, np.float32) for name, x in inputs.items()}
        return dict(zip(names, session.run(names, floats), strict=True))

    return run


def signature(tensors):
    """Each tensor's name, type and shape, with "B" for a size that is not fixed."""
    return [
        (each.name, kind.elem_type, [size.dim_value or "B" for size in kind.shape.dim])
        for each in tensors
        for kind in [each.type.tensor_type]
    ]
