"""The half of PPO that learns from a trajectory, without knowing who collected it."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxrl.config.learning import OptimizerConfig
from jaxrl.config.settings import Config
from jaxrl.envs.actions import ActionSpec
from jaxrl.envs.arrays import count_bytes, flatten
from jaxrl.envs.observations import ObservationSpec
from jaxrl.envs.placement import Placement
from jaxrl.envs.types import Trajectory, Tree, own_view
from jaxrl.networks.actor_critic import ActorCritic
from jaxrl.networks.distribution import Distribution, draw_noise
from jaxrl.networks.inputs import Inputs
from jaxrl.networks.moments import Moments
from jaxrl.ppo.cloning import imitate
from jaxrl.ppo.collect import Decision
from jaxrl.ppo.hyper import Hyper, make_hyper, schedule_metrics
from jaxrl.ppo.jobs import policy_jobs, run_job, signal_jobs
from jaxrl.ppo.losses import Batch, Loss, ppo_loss
from jaxrl.ppo.metrics import Mean
from jaxrl.ppo.optimizers import make_optimizer, sparing
from jaxrl.ppo.passes import catch_up, critic_outputs, stream_rewards
from jaxrl.ppo.shuffle import side_key
from jaxrl.ppo.slices import Slicing
from jaxrl.ppo.streams import choose_streams, configured_signals
from jaxrl.ppo.targets import make_batch
from jaxrl.ppo.update import Model
from jaxrl.recordings.types import Demonstrations, source_of
from jaxrl.signals.signal import Signal, Transition


class LearnerState(NamedTuple):
    updates: Tree
    params: Tree  # a dict: "actor", "critic", and each signal
    opt_state: Tree
    observation_moments: Tree
    return_moments: Moments  # [streams]: the units that the critic predicts in


class Learner:
    """One policy, with its critic and reward signals. It knows spaces, but no environment."""

    def __init__(
        self,
        config: Config,
        observations: ObservationSpec,
        actions: ActionSpec,
        offered_streams: Iterable[str] = (),
        placement: Placement | None = None,
        *,
        actor: nn.Module | None = None,
        critic: nn.Module | None = None,
        loss: Loss = ppo_loss,
        signals: Mapping[str, Signal] | None = None,
        demonstrations: Callable[[Any, str], Demonstrations] | None = None,
        lags: bool = False,
    ) -> None:
        self.config, self.placement, self.loss = config, placement or Placement(), loss
        self.observations, self.actions = observations, actions
        self.lags = lags  # whether an earlier policy may have collected the trajectories
        self._find_demonstrations: Any = demonstrations  # from a section and its name
        signals = {**configured_signals(config, actions), **(signals or {})}
        self.streams = choose_streams(config, offered_streams, signals)
        self.signals = {name: signals[name] for name in self.streams if name in signals}
        self.inputs = Inputs(observations, config.ppo.normalize_observations)
        self.networks = ActorCritic(config, self.inputs, actions, len(self.streams), actor, critic)
        self.trained: dict[str, Any] = {"actor": config.actor, "critic": config.critic} | {
            name: self.streams[name] for name, signal in self.signals.items() if signal.loss
        }
        self.hyper = make_hyper(config, self.streams, self.trained)

    @property
    def trains_apart(self) -> bool:
        """Whether the actor and the critic can each go through the epochs without the other."""
        ppo = self.config.ppo
        return self.loss is ppo_loss and not ppo.shared_trunk and ppo.target_kl is None

    @property
    def slicing(self) -> Slicing:
        return Slicing(self.config, self.observations, self.placement)

    @property
    def bytes_per_sample(self) -> int:
        """The least that a step takes in the buffer: its inputs, and its place in each epoch."""
        sensors = jax.tree.leaves(self.observations.sensors)
        observation = sum(math.prod(each.shape) * each.dtype.itemsize for each in sensors)
        memory = count_bytes(jax.eval_shape(partial(self.blank_memory, 1)))
        return 2 * observation + memory + 4 * (self.config.ppo.epochs + 8)

    def placed(self, placement: Placement) -> "Learner":
        """The same learner, for other devices."""
        learner = copy.copy(self)
        learner.placement = placement
        return learner

    def retuned(self, config: Config) -> "Learner":
        """The same learner, for settings that differ only in traced numbers."""
        named = dict(config.rewards)
        streams = {name: named.get(name) or each for name, each in self.streams.items()}
        sections: Any = streams | {"actor": config.actor, "critic": config.critic}
        learner = copy.copy(self)
        learner.config = config
        learner.hyper = make_hyper(config, streams, {name: sections[name] for name in self.trained})
        return learner

    def init(self, key: Array, hyper: Hyper | None = None) -> LearnerState:
        observation, moments = self.observations.zeros(1), self.inputs.init()
        observation = self.inputs.normalize(moments, observation)
        example = self.expand(Transition(observation, self.actions.zeros(1), observation))
        network_key, *keys = jax.random.split(key, 1 + len(self.signals))
        params = self.networks.init(network_key, observation, (hyper or self.hyper).initial_log_std)
        for (name, signal), key in zip(self.signals.items(), keys, strict=True):
            params[name] = signal.init(key, example)
        optimizers = self.optimizers(self.hyper, 0.0, self.trained)
        opt_state = {name: optimizer.init(params[name]) for name, optimizer in optimizers.items()}
        if self.hyper.cloning:
            optimizer = make_optimizer(self.hyper.cloning.optimizer, 0.0)
            opt_state["cloning"] = optimizer.init(params["actor"])
        return LearnerState(
            jnp.int32(0), params, opt_state, moments, Moments.start((len(self.streams),))
        )

    def read_demonstrations(self) -> dict[str, Demonstrations]:
        """What it imitates, by source, so that GAIL and cloning can share one copy."""
        sections: dict[str, Any] = {
            f"rewards.{name}": self.streams[name]
            for name, signal in self.signals.items()
            if signal.loss and signal.imitates
        } | ({"cloning": self.config.cloning} if self.hyper.cloning else {})
        return {
            source_of(settings): self._find_demonstrations(settings, name)
            for name, settings in sections.items()
        }

    def blank_memory(self, count: int, critic: bool = True) -> Tree:
        """The memory `[count, ...]` at an episode's start. Only learning needs the critic's."""
        return self.networks.blank_memory(count, critic)

    def draw_noise(self, key: Array, count: int) -> Tree:
        return draw_noise(key, self.actions, count)

    def decide(
        self,
        state: LearnerState,
        observation: Tree,
        memory: Tree,
        noise: Tree = None,
        greedy: bool = False,
    ) -> Decision:
        """Act on raw observations `[B, ...]`, with the randomness of `draw_noise`."""
        normalized = self.inputs.normalize(state.observation_moments, observation)
        policy, memory = self.networks.act(state.params, normalized, memory)
        action = policy.mode() if greedy else policy.sample(noise)
        command = self.actions.to_env(action, self.config.actor.action_scale)
        return Decision(command, action, policy, memory)

    def policy(self, state: LearnerState, observation: Tree, memory: Tree = None) -> Distribution:
        """The distribution over actions for raw observations `[B, ...]`."""
        memory = memory or self.blank_memory(len(jax.tree.leaves(observation)[0]), critic=False)
        return self.decide(state, observation, memory, greedy=True).policy

    def value(self, state: LearnerState, observation: Tree, memory: Tree = None) -> Array:
        """The critic's estimates `[B, streams]` for raw observations, strengths included."""
        memory = memory or self.blank_memory(len(jax.tree.leaves(observation)[0]))
        normalized = self.inputs.normalize(state.observation_moments, observation)
        output, _ = self.networks.judge(state.params, normalized, memory)
        return state.return_moments.restore(output)

    def learn(
        self,
        key: Array,
        state: LearnerState,
        trajectory: Trajectory,
        hyper: Hyper,
        demonstrations: dict[str, Demonstrations] | None = None,
    ) -> tuple[LearnerState, dict[str, Mean]]:
        """One update from a trajectory `[T, N]`."""
        demonstrations = demonstrations or self.read_demonstrations()
        progress = jnp.minimum(state.updates / hyper.total_updates, 1)
        normalize = partial(self.inputs.normalize, state.observation_moments)
        seen = trajectory._replace(
            observation=normalize(trajectory.observation),
            next_observation=normalize(trajectory.next_observation),
        )
        batch, return_moments, metrics = self._make_batch(state, seen, hyper)

        policy_key, *signal_keys = jax.random.split(key, 1 + len(self.signals))
        jobs = [
            *policy_jobs(self, policy_key, state.params, batch, hyper, progress),
            *signal_jobs(self, signal_keys, state, seen, demonstrations),
        ]
        tasks = [partial(run_job, self, state, job, seen.valid, hyper, progress) for job in jobs]
        for model, losses in self.placement.divide(tasks):
            state, metrics = _with_model(state, model), metrics | losses

        # These statistics move only now, so that PPO saw the same inputs as acting did.
        observation, valid = flatten((trajectory.observation, trajectory.valid))
        moments = self.inputs.update(state.observation_moments, observation, valid, self.placement)
        state = state._replace(observation_moments=moments, return_moments=return_moments)

        if hyper.cloning:  # on the inputs that the next rollout will see
            shown = demonstrations[source_of(self.config.cloning)]
            model, losses = imitate(self, side_key(key), state, shown, hyper.cloning)
            state, metrics = _with_model(state, model), metrics | losses
        state = state._replace(updates=state.updates + 1)
        return state, metrics | schedule_metrics(hyper, progress)

    def _make_batch(
        self, state: LearnerState, seen: Trajectory, hyper: Hyper
    ) -> tuple[Batch, Moments, dict[str, Mean]]:
        """The samples of a normalised trajectory, and the moments of the returns with theirs."""
        seen, lag = catch_up(self, state.params, seen) if self.lags else (seen, None)
        reward = stream_rewards(self, state, seen, hyper)
        output, next_output = critic_outputs(self, state.params, seen)
        episodic = [
            name not in self.signals or self.signals[name].episodic for name in self.streams
        ]
        batch, moments, metrics = make_batch(
            seen,
            reward,
            output,
            next_output,
            episodic=np.array(episodic),
            moments=state.return_moments,
            hyper=hyper,
            config=self.config.ppo,
            placement=self.placement,
            lag=lag,
        )
        for index, name in enumerate(self.streams):
            metrics[f"reward/{name}"] = Mean.of(reward[..., index], seen.valid)
        return batch, moments, metrics

    def optimizers(
        self, hyper: Hyper, progress: Array | float, names: Iterable[str]
    ) -> dict[str, optax.GradientTransformation]:
        def make(name: str, settings: OptimizerConfig) -> optax.GradientTransformation:
            numbers, signal = hyper.optimizers[name], self.signals.get(name)
            optimizer = make_optimizer(numbers, progress, settings.optimizer, settings.clip_by)
            return sparing(optimizer, signal.fixed) if signal else optimizer

        return {name: make(name, self.trained[name]) for name in names}

    def expand(self, transition: Transition) -> Transition:
        return transition._replace(
            observation=self.inputs.expand(own_view(transition.observation))[0],
            next_observation=self.inputs.expand(own_view(transition.next_observation))[0],
        )


def _with_model(state: LearnerState, model: Model) -> LearnerState:
    return state._replace(
        params=state.params | model.params, opt_state=state.opt_state | model.opt_state
    )
