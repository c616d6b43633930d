"""The compiled half of a simulator's run: from a rollout to the next state."""

from typing import Any

import jax
import numpy as np

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.types import Tree
from jaxrl.ppo.agent import Agent, State
from jaxrl.ppo.learner import LearnerState
from jaxrl.ppo.metrics import Metrics
from jaxrl.recordings.loading import SCRIPTED
from jaxrl.training.devices import name_devices
from jaxrl.training.hosted.actor import Actor
from jaxrl.training.hosted.sheets import Steps, as_trajectory, blank_rows
from jaxrl.training.program import Program


class HostedProgram(Program):
    def __init__(self, agent: Agent, devices: list[Any]) -> None:
        _check_combination(agent)
        if agent.config.env.overlap and devices[0].platform == "cpu":
            devices = devices[:-1] or devices  # a core is left to collect on
        super().__init__(agent, devices)
        self.actor = Actor(self.agent, self.config.env.num_envs, self.config.population)
        self.rows = blank_rows(self.actor)

    @property
    def whereabouts(self) -> str:
        return (
            f"Actor and critic learn on {', '.join(name_devices(self.devices))}. "
            "The simulator and the policy that acts in it run on the host."
        )

    def learn(
        self, state: State, metrics: Metrics, rollout: dict[str, Steps]
    ) -> tuple[State, Metrics]:
        """One update from steps `[members * N, T]`, merged into `metrics`."""
        if (members := self.config.population) > 1:
            rollout = jax.tree.map(
                lambda x: x.reshape(members, len(x) // members, *x.shape[1:]), rollout
            )
        return jax.block_until_ready(self._block(state, metrics, rollout, self._shown))

    def acting(self, state: State, ahead: int = 0) -> LearnerState:
        """The weights for the rollout that is learned from after `ahead` more updates."""
        return self._lineup(state, np.int32(ahead)) if state.leagues else state.learner

    def _compile_block(self) -> Any:
        whole, states, config = self._whole, self._state_specs, self.config

        @jax.jit
        def learn(state: State, rollout: dict[str, Steps], shown: Tree) -> tuple[State, Metrics]:
            key, learn_key = jax.random.split(jax.random.wrap_key_data(state.key))
            state = state._replace(key=jax.random.key_data(key))
            return self.agent.learn(learn_key, state, as_trajectory(self.actor, rollout), {}, shown)

        def block(state: State, metrics: Metrics, *inputs: Tree) -> tuple[State, Metrics]:
            state, latest = learn(state, *inputs)
            return state, metrics.merge(latest)

        def lineup(state: State, ahead: Tree) -> LearnerState:
            learner = state.learner._replace(updates=state.learner.updates + ahead)
            return self.agent.acting(state._replace(learner=learner))

        axes = (config.population,) * (config.population > 1) + (
            config.env.num_envs,
            config.rollout_steps,
        )
        rollout = jax.tree.map(lambda x: jax.ShapeDtypeStruct(axes + x.shape, x.dtype), self.rows)
        shapes = self.state_shapes, self._with_shardings(rollout, self._by_clone), self._shown
        metrics_of = self._spread(lambda *x: learn(*x)[1], (states, self._by_clone, None), whole)
        self.no_metrics = self._zeros(metrics_of.trace(*shapes).out_info)
        self._lineup = self._spread(lineup, (states, None), whole)
        spread = self._spread(block, (states, whole, self._by_clone, None), (states, whole))
        return spread.lower(shapes[0], self.no_metrics, *shapes[1:]).compile()


def _check_combination(agent: Agent) -> None:
    config, cast = agent.config, agent.clones.cast
    if config.population > 1 and agent.curricula:
        raise JaxrlError(
            "The members of a population share one simulator's settings, so they cannot each "
            "follow a curriculum. Train them one after another: jaxrl run -m seed=0,1,2 ..."
        )
    for learner in agent.learners.values():
        for name, section in (learner.streams | {"cloning": learner.config.cloning}).items():
            if str(getattr(section, "demos", None)).lower() == SCRIPTED:
                raise JaxrlError(
                    f"A simulator has no script to play, so the demos of {name} must be a file "
                    "or a folder. `jaxrl record RUN` makes one from a trained run."
                )
    if cast is None or cast.in_step:
        return
    for name, group in agent.groups.items():
        if group.config.critic.centralized:
            raise JaxrlError(
                f"The agents here decide at different times, so {name} can have no centralised "
                "critic, which sees them all at once. Set critic.centralized=false."
            )
        length, steps = group.config.sequence_length, config.rollout_steps
        if group.config.rollout_steps > steps and steps % length:
            raise JaxrlError(
                f"{name} fills its buffer {steps} steps at a time, and a sequence cannot span "
                f"two of those. Make its ppo.sequence_length ({length}) a divisor of {steps}."
            )
