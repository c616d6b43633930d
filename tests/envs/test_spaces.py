"""What action and observation spaces mean for a policy."""

from collections import OrderedDict
from typing import NamedTuple

import gymnasium
import jax
import numpy as np
import pytest
from flax.core import FrozenDict
from gymnax.environments.spaces import Box, Dict, Discrete, Tuple
from probes import KEY, Quiz, Steady, configure

import jaxrl
from jaxrl import Action, JaxrlError, MultiDiscrete
from jaxrl.envs.actions import ActionSpec
from jaxrl.envs.observations import ObservationSpec

LARGEST = np.finfo(np.float32).max


@pytest.mark.parametrize(
    ("box", "expected"),
    [
        (Box(2, 6, (1,)), [2, 2, 4, 4.8, 6, 6]),
        (Box(2, 6, 1, np.int32), [2, 2, 4, 5, 6, 6]),
        (Box(3, 3, (1,)), [3] * 6),
        (Box(-np.inf, LARGEST, (1,)), [-5, -1, 0, 0.4, 1, 5]),
        (Box(50, np.inf, (1,)), [50, 50, 51, 51.4, 52, 56]),
        (Box(-LARGEST, -50, (1,)), [-56, -52, -51, -50.6, -50, -50]),
    ],
)
def test_minus_one_and_one_map_onto_the_bounds_and_nothing_goes_past_them(box, expected):
    outputs = 3 * np.float32([[-5], [-1], [0], [0.4], [1], [5]])
    actions = ActionSpec(box).to_env(Action(outputs, np.zeros((6, 0), np.int32)), scale=3)
    assert actions.dtype == box.dtype
    np.testing.assert_allclose(actions[:, 0], expected, rtol=1e-6)


def test_a_nested_action_gets_each_of_its_parts():
    inner = Tuple([Discrete(5), Box(-1, 1, (2, 2))])
    spec = ActionSpec(Dict({"z": MultiDiscrete([2, 3]), "a": inner, "m": Box(-1, 1, ())}))
    assert (spec.dimensions, spec.branches) == (5, (5, 2, 3))
    action = spec.to_env(Action(np.float32([0, 0.25, 0.5, 0.75, -1]), np.int32([4, 1, 2])))
    expected = {"a": (4, [[0, 0.25], [0.5, 0.75]]), "m": -1, "z": [1, 2]}
    assert jax.tree.map(lambda x: x.tolist(), action) == expected


def test_multi_discrete_samples_all_that_it_contains():
    space = MultiDiscrete([2, 3])
    samples = jax.jit(jax.vmap(space.sample))(jax.random.split(KEY, 100))
    assert len(np.unique(samples, axis=0)) == 6 and space.contains(samples)
    assert not space.contains(np.int32([2, 0])) and not space.contains(np.int32([0, -1]))


@pytest.mark.parametrize(
    "space",
    [
        3,
        Discrete(0),
        MultiDiscrete([2, 0]),
        Box(1, -1, (2,)),
        Box(np.nan, 1, (2,)),
        Box(-1, 1, (0,)),
        Dict({}),
        gymnasium.spaces.MultiBinary(3),
    ],
)
def test_an_unusable_action_space_is_refused(space):
    with pytest.raises(JaxrlError, match="action_space"):
        ActionSpec(space)


def test_grids_of_one_byte_values_are_stored_in_one_byte():
    grid = np.zeros((4, 4, 2), np.float32)
    kinds = {"flags": bool, "image": np.uint8, "depth": np.float32}
    space = Dict({name: Box(0, 1, grid.shape, kind) for name, kind in kinds.items()})
    example = dict.fromkeys(kinds, grid)
    stored = ObservationSpec(space, example).compact(example)
    assert {name: leaf.dtype for name, leaf in stored.items()} == kinds


class Pair(NamedTuple):
    word: jax.Array
    vector: jax.Array


class Masked(NamedTuple):
    vector: jax.Array
    action_mask: jax.Array


class Reshaped(Quiz):
    def __init__(self, reshape):
        self.reshape = reshape

    def _ask(self, *arguments):
        observation, state = super()._ask(*arguments)
        return self.reshape(observation), state


@pytest.mark.parametrize(
    ("reshape", "inputs"),
    [
        (lambda o: OrderedDict(o, action_mask=OrderedDict(o["action_mask"])), 110),
        (FrozenDict, 110),
        (lambda o: Pair(o["word"], o["vector"]), 5),
        (lambda o: (o["vector"], [o["vector"][0], {"deep": o["grid"][0]}]), 18),
    ],
    ids=["OrderedDict", "FrozenDict", "NamedTuple", "nested"],
)
def test_an_observation_may_be_any_pytree(reshape, inputs):
    env = Reshaped(reshape)
    agent = jaxrl.make_ppo(env, configure("actor.hidden=[7]"))

    def train_and_act():
        state, _ = agent.step(agent.init(KEY))
        return state.learner.params["actor"], agent.act(state, env.reset(KEY)[0])

    weights, action = jax.eval_shape(train_and_act)
    assert (inputs, 7) in [leaf.shape for leaf in jax.tree.leaves(weights)]
    assert action["picks"].shape == (2,)


@pytest.mark.parametrize(
    ("reshape", "message"),
    [
        (lambda o: {"inner": o}, "inner/action_mask"),
        (lambda o: Masked(o["vector"], np.ones(9, bool)), "action_mask would not mask"),
        (lambda o: {"action_mask": o["action_mask"]}, "nothing for the networks"),
        (lambda o: o | {"action_mask": o["action_mask"] | {"word": np.ones(3)}}, "action_mask"),
        (lambda o: o | {"action_mask": np.ones(9, bool)}, "action_mask should be a dict"),
    ],
    ids=["nested", "not in a dict", "alone", "too short", "in an unknown order"],
)
def test_a_mask_that_might_not_do_its_job_is_refused(reshape, message):
    with pytest.raises(JaxrlError, match=message):
        jax.eval_shape(jaxrl.make_ppo(Reshaped(reshape), configure()).init, KEY)


def test_the_mask_of_one_space_is_one_array_of_all_its_choices():
    spec = ActionSpec(Dict({"move": Box(-1, 1, (2,)), "picks": MultiDiscrete([3, 2])}))
    spec.check_mask(np.ones(5, bool))
    with pytest.raises(JaxrlError, match=r"has 2 entries.*5 discrete choices"):
        spec.check_mask(np.ones(2, bool))


@pytest.mark.parametrize(
    "observation",
    [np.zeros(2), {"time": 0}, {"time": 0, "opening": "x"}, {"time": [0, 1], "opening": 0.0}],
)
def test_acting_on_the_wrong_kind_of_observation_says_what_is_expected(observation):
    agent = jaxrl.make_ppo(Steady(), configure())
    with pytest.raises(JaxrlError, match=r"[Oo]bservation.*shape"):
        jax.eval_shape(lambda: agent.act(agent.init(KEY), observation))
