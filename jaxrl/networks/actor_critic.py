"""The actor and the critic: a trunk and a memory each, or one between them, and linear heads."""

import functools
from collections.abc import Iterable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.config.errors import JaxrlError
from jaxrl.config.settings import Config
from jaxrl.envs.actions import ActionSpec
from jaxrl.envs.types import Tree, own_view
from jaxrl.networks.distribution import Distribution, make_distribution, output_sizes
from jaxrl.networks.inputs import Inputs
from jaxrl.networks.layers import Dense
from jaxrl.networks.memory import Memory
from jaxrl.networks.trunks import make_trunk


class ActorCritic:
    """Parameters are `{"actor": ..., "critic": ...}`. A shared trunk belongs to the actor.

    `actor` and `critic` replace the default trunks with any flax module that maps an
    observation `[B, ...]` to features `[B, width]`.
    """

    def __init__(
        self,
        config: Config,
        inputs: Inputs,
        actions: ActionSpec,
        streams: int,
        actor: nn.Module | None = None,
        critic: nn.Module | None = None,
    ) -> None:
        self._inputs, self._actions = inputs, actions
        self._rebuild = functools.partial(
            ActorCritic, inputs=inputs, actions=actions, streams=streams, actor=actor, critic=critic
        )
        self._config, dtype = config, config.precision
        self._trunks = {"actor": actor or make_trunk(config.actor, "actor", dtype)}
        if not config.ppo.shared_trunk:
            self._trunks["critic"] = critic or make_trunk(config.critic, "critic", dtype)
        elif critic or config.critic.module:
            raise JaxrlError("With ppo.shared_trunk=true, the critic has no module of its own.")
        self._cells = {
            name: Memory(settings.memory, settings.memory_size, dtype)
            for name, settings in (("actor", config.actor), ("critic", config.critic))
            if settings.memory and name in self._trunks
        }
        # Small policy outputs start every action about equally likely.
        self._policy_head = Dense(sum(output_sizes(actions)), gain=0.01, dtype=dtype)
        self._value_head = Dense(streams, gain=0.0, dtype=dtype)

    def in_float32(self) -> "ActorCritic":
        """The same networks, without any rounding to bfloat16."""
        return self._rebuild(self._config.model_copy(update={"precision": "float32"}))

    def init(self, key: Array, observation: Tree, log_std: Array) -> Tree:
        seen, _ = self._inputs.expand(observation)
        params: Tree = {"actor": {}, "critic": {}}
        keys, blank = iter(jax.random.split(key, 6)), self.blank_memory(1)
        for name, head in (("actor", self._policy_head), ("critic", self._value_head)):
            if name in self._trunks:
                trunk = self._trunks[name]
                features, variables = trunk.init_with_output(next(keys), _view(name, seen))
                _check_trunk(name, features, variables)
                params[name]["trunk"] = variables.get("params", {})
            if name in self._cells:
                cell = self._cells[name]
                (features, _), variables = cell.init_with_output(next(keys), features, blank[name])
                params[name]["memory"] = variables["params"]
            params[name]["head"] = head.init(next(keys), features)["params"]
        if self._actions.dimensions:
            params["actor"]["log_std"] = jnp.full(self._actions.dimensions, log_std, jnp.float32)
        return params

    def blank_memory(self, count: int, critic: bool = True) -> Tree:
        """`[count, size]` for each recurrent network, or None if there is none."""
        cells = {name: cell for name, cell in self._cells.items() if critic or name == "actor"}
        return {name: jnp.zeros((count, cell.size)) for name, cell in cells.items()} or None

    def __call__(
        self, params: Tree, observation: Tree, memory: Tree = None, starts: Array | None = None
    ) -> tuple[Distribution, Array]:
        """The policy and the values `[B, streams]` of normalised observations `[B, ...]`.

        With `starts [sequences, length]`, the batch is those sequences end to end. The compiler
        drops whichever of the two results the caller leaves unused.
        """
        features, mask, _ = self._features(self._trunks, params, observation, memory, starts)
        return self._policy(params, features, mask), self._values(params, features)

    def act(
        self, params: Tree, observation: Tree, memory: Tree, starts: Array | None = None
    ) -> tuple[Distribution, Tree]:
        """The policy, and `memory` one step on. The critic runs only to keep its memory."""
        names = dict.fromkeys(["actor", *(memory or ())])
        features, mask, memory = self._features(names, params, observation, memory, starts)
        return self._policy(params, features, mask), memory

    def judge(self, params: Tree, observation: Tree, memory: Tree) -> tuple[Array, Tree]:
        """The values, and `memory` one step on."""
        features, _, memory = self._features(self._trunks, params, observation, memory)
        return self._values(params, features), memory

    def _features(
        self,
        names: Iterable[str],
        params: Tree,
        observation: Tree,
        memory: Tree,
        starts: Array | None = None,
    ) -> tuple[dict[str, Array], Array | None, Tree]:
        seen, mask = self._inputs.expand(observation)
        features: Tree = {}
        after = {}
        for name in names:
            own = params[name]
            features[name] = self._trunks[name].apply({"params": own["trunk"]}, _view(name, seen))
            if name in self._cells:
                features[name], after[name] = self._cells[name].apply(
                    {"params": own["memory"]}, features[name], memory[name], starts
                )
        return features, mask, after or None

    def _policy(self, params: Tree, features: dict[str, Array], mask: Array | None) -> Distribution:
        actor = params["actor"]
        outputs: Tree = self._policy_head.apply({"params": actor["head"]}, features["actor"])
        return make_distribution(self._actions, outputs, actor.get("log_std", jnp.zeros(0)), mask)

    def _values(self, params: Tree, features: dict[str, Array]) -> Tree:
        for_critic = features.get("critic", features["actor"])
        return self._value_head.apply({"params": params["critic"]["head"]}, for_critic)


def _view(network: str, seen: Tree) -> Tree:
    return seen if network == "critic" else own_view(seen)


def _check_trunk(name: str, features: Tree, variables: Tree) -> None:
    if getattr(features, "ndim", None) != 2 or set(variables) - {"params"}:
        raise JaxrlError(
            f"The {name}'s module should return features [batch, width] and hold only params. "
            f"It returns {jax.tree.map(jnp.shape, features)} and holds {', '.join(variables)}."
        )
