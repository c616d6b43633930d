"""The tensors that each target expects around an actor. Every input is float32."""

import math
import re
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.observations import Sensor
from jaxrl.envs.spaces import MASK, leaf_name
from jaxrl.envs.types import Tree, own_view
from jaxrl.networks.distribution import make_distribution
from jaxrl.networks.inputs import join
from jaxrl.ppo.collect import Decision
from jaxrl.ppo.learner import Learner

Tensors = dict[str, Any]


class Plain:
    """An input for each leaf of the observation, and the greedy action as the task takes it."""

    opset, ir_version = 13, 7
    memory_in, memory_out = "memory_in", "memory_out"
    memory_axes: tuple[int, ...] = ()  # between the batch and the memory itself
    index_type: Any = np.int32
    sampled: tuple[str, ...] = ()

    def __init__(self, learner: Learner) -> None:
        self.actions, self.scale = learner.actions, learner.config.actor.action_scale
        sensors = own_view(learner.observations.sensors)
        self.sensors, self._structure = _by_name(sensors), jax.tree.structure(sensors)
        blank = learner.blank_memory(1, critic=False)
        self.memory_size = blank["actor"].size if blank else 0

    def feed(self, observation: Tree, memory: Tree) -> Tensors:
        """What the target passes for an observation `[B, ...]`."""
        leaves = {name: x.astype(np.float32) for name, x in _by_name(observation).items()}
        return self._feed_leaves(leaves) | self._name_memory(self.memory_in, memory)

    def read(self, inputs: Tensors) -> tuple[Tree, Tree]:
        """The observation and the memory that `feed` was given."""
        leaves = self._read_leaves(inputs)
        typed = [
            leaves[name].astype(np.int32 if sensor.choices else np.float32)
            for name, sensor in self.sensors.items()
        ]
        memory = {"actor": join(inputs[self.memory_in])} if self.memory_size else None
        return jax.tree.unflatten(self._structure, typed), memory

    def answer(self, decision: Decision, inputs: Tensors) -> Tensors:
        """The outputs, for a greedy decision."""
        return self._act(decision, inputs) | self._name_memory(self.memory_out, decision.memory)

    def notes(self) -> dict[str, str]:
        """What a user needs to know of some tensors, beyond their names."""
        return {}

    def _feed_leaves(self, leaves: Tensors) -> Tensors:
        names = self._input_names().items()
        return {name: self._lay_out(leaves[leaf], self.sensors[leaf]) for leaf, name in names}

    def _read_leaves(self, inputs: Tensors) -> Tensors:
        names = self._input_names().items()
        return {leaf: self._restore(inputs[name], self.sensors[leaf]) for leaf, name in names}

    def _input_names(self) -> dict[str, str]:
        return _tensor_names("observation", self.sensors)

    def _lay_out(self, x: Array, sensor: Sensor) -> Array:
        return x

    def _restore(self, x: Array, sensor: Sensor) -> Array:
        return x

    def _act(self, decision: Decision, inputs: Tensors) -> Tensors:
        parts = _by_name(decision.command)
        return {name: parts[leaf] for leaf, name in _tensor_names("action", parts).items()}

    def _name_memory(self, name: str, memory: Tree) -> Tensors:
        shape = (-1, *self.memory_axes, self.memory_size)
        return {name: memory["actor"].reshape(shape)} if memory else {}


class _ChannelsFirst(Plain):
    """Inputs are images `[B, C, H, W]` or vectors `[B, n]`, as both products' importers expect."""

    def _lay_out(self, x: Array, sensor: Sensor) -> Array:
        return x.transpose(0, 3, 1, 2) if sensor.is_grid else x.reshape(len(x), -1)

    def _restore(self, x: Array, sensor: Sensor) -> Array:
        return x.transpose(0, 2, 3, 1) if sensor.is_grid else x.reshape(len(x), *sensor.shape)

    def _parts(self) -> tuple[list[str], list[str]]:
        """The names of the action's boxes, and of its discrete parts."""
        # A box may hold integers too, so the discrete parts are marked by another type.
        zeros = self.actions.zeros(1)
        marked = zeros._replace(discrete=zeros.discrete.astype(bool))
        parts = _by_name(jax.eval_shape(self.actions.to_env, marked))
        boxes = [name for name, part in parts.items() if part.dtype != bool]
        return boxes, [name for name in parts if name not in boxes]


class Matlab(_ChannelsFirst):
    """What an rl actor wraps: the action of a box, or the probabilities of a discrete choice."""

    def notes(self) -> dict[str, str]:
        boxes, discrete = map(_listed, self._parts())
        return {"action": boxes, "probabilities_0": discrete and f"the branches of {discrete}"}

    def _act(self, decision: Decision, inputs: Tensors) -> Tensors:
        parts, logits = _by_name(decision.command), decision.policy.logits
        boxes = [parts[name].astype(np.float32) for name in self._parts()[0]]
        return ({"action": join(boxes)} if boxes else {}) | {
            "probabilities" + f"_{branch}" * (len(logits) > 1): row_softmax(each)
            for branch, each in enumerate(logits)
        }


class Unity(_ChannelsFirst):
    """The tensors of a model from ML-Agents' own trainer."""

    opset, ir_version = 9, 4
    memory_in, memory_out, memory_axes = "recurrent_in", "recurrent_out", (1,)
    index_type = np.int64
    sampled = ("continuous_actions", "discrete_actions")

    def notes(self) -> dict[str, str]:
        notes = dict(zip(self.sampled, map(_listed, self._parts()), strict=True))
        for leaf, name in self._input_names().items():
            sensor = self.sensors[leaf]
            form = ", as an index" if sensor.choices else ", in 0..1" * _is_image(sensor)
            notes[name] = (leaf or "the observation") + form
        return notes

    def _input_names(self) -> dict[str, str]:
        # Unity numbers sensors in the order of their names, whatever their case.
        def order(leaf: str) -> list[str]:
            return [key.zfill(9) if key.isdecimal() else key.lower() for key in leaf.split("/")]

        seen = sorted((leaf for leaf in self.sensors if leaf not in self._masks), key=order)
        return {leaf: f"obs_{number}" for number, leaf in enumerate(seen)}

    @property
    def _masks(self) -> list[str]:
        return [leaf for leaf in self.sensors if leaf.split("/")[0] == MASK]

    def _feed_leaves(self, leaves: Tensors) -> Tensors:
        inputs = super()._feed_leaves(leaves)
        if self.actions.branches:
            anything = jnp.ones((len(inputs["obs_0"]), sum(self.actions.branches)))
            inputs["action_masks"] = join([leaves[leaf] for leaf in self._masks] or anything)
        return inputs

    def _read_leaves(self, inputs: Tensors) -> Tensors:
        leaves, start = super()._read_leaves(inputs), 0
        for leaf in self._masks:
            shape = self.sensors[leaf].shape
            part = inputs["action_masks"][:, start : start + math.prod(shape)]
            leaves[leaf], start = part.reshape(-1, *shape), start + math.prod(shape)
        return leaves

    def _lay_out(self, x: Array, sensor: Sensor) -> Array:
        return super()._lay_out(x / 255 if _is_image(sensor) else x, sensor)

    def _restore(self, x: Array, sensor: Sensor) -> Array:
        return super()._restore(x * 255 if _is_image(sensor) else x, sensor)

    def _act(self, decision: Decision, inputs: Tensors) -> Tensors:
        policy, actions = decision.policy, self.actions
        outputs = {"version_number": _floats([3]), "memory_size": _floats([self.memory_size])}
        if actions.dimensions:
            drawn = policy.mean + jnp.exp(policy.log_std) * draw_normal_like(policy.mean)
            outputs |= {
                "continuous_actions": jnp.clip(drawn / self.scale, -1, 1),
                "continuous_action_output_shape": _floats([actions.dimensions]),
                "deterministic_continuous_actions": jnp.clip(policy.mean / self.scale, -1, 1),
            }
        if actions.branches:
            if not self._masks:  # a game may mask what the task that trained the policy did not
                mask = inputs["action_masks"].astype(bool)
                both = jnp.concatenate([policy.mean, *policy.logits], axis=1)
                policy = make_distribution(actions, both, policy.log_std, mask)
            outputs |= {
                "discrete_actions": join([draw_choice(row_log_softmax(x)) for x in policy.logits]),
                "discrete_action_output_shape": _floats([actions.branches]),
                "deterministic_discrete_actions": policy.mode().discrete,
            }
        return outputs


CONTRACTS = {"onnx": Plain, "unity": Unity, "matlab": Matlab}


# `translate` knows these four by name, and writes each as one operator.


@jax.jit
def row_softmax(logits: Array) -> Array:
    return jax.nn.softmax(logits)


@jax.jit
def row_log_softmax(logits: Array) -> Array:
    return jax.nn.log_softmax(logits)


@jax.jit
def draw_normal_like(x: Array) -> Array:
    return jax.random.normal(jax.random.key(0), x.shape)


@jax.jit
def draw_choice(log_probabilities: Array) -> Array:
    return jax.random.categorical(jax.random.key(0), log_probabilities)[:, None]


def _is_image(sensor: Sensor) -> bool:
    return sensor.is_grid and sensor.bound == 255


def _floats(numbers: list) -> Any:
    return np.array(numbers, np.float32)


def _listed(names: list[str]) -> str:
    return ", then ".join(names)


def _by_name(tree: Tree) -> dict[str, Any]:
    return {leaf_name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def _tensor_names(prefix: str, leaves: Iterable[str]) -> dict[str, str]:
    """An identifier for each leaf, which is what ONNX and MATLAB ask of a name."""
    owners: dict[str, str] = {}
    for leaf in leaves:
        name = re.sub(r"\W", "_", f"{prefix}_{leaf}") if leaf else prefix
        if owners.setdefault(name, leaf) != leaf:
            raise JaxrlError(
                f"The {prefix}'s {owners[name]} and {leaf} would both be the tensor {name}. "
                "Rename one of them."
            )
    return {leaf: name for name, leaf in owners.items()}
