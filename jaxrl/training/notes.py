"""What a run says at its start about settings that will not do what they seem to."""

from collections.abc import Iterator

from jaxrl.config.loading import flatten_settings
from jaxrl.config.settings import Config
from jaxrl.ppo.agent import Agent
from jaxrl.ppo.learner import Learner

_OF_A_TRUNK = ("hidden", "activation", "encoder")
_IGNORED_BY = {"adam": (), "rmsprop": ("beta1",), "sgd": ("beta2", "epsilon")}


def note_unused_settings(agent: Agent) -> Iterator[str]:
    """A setting counts as given if it is swept, or is not the default."""
    defaults = _flatten(Config())
    unused: dict[str, str] = {}
    used: set[str] = set()
    for learner in agent.learners.values():
        causes = {key: cause for keys, cause in _find_unused(learner) for key in keys}
        for key, value in _flatten(learner.config).items():
            is_swept = any(f".{swept}".endswith(f".{key}") for swept in agent.config.sweep)
            if not is_swept and value == defaults[key]:
                continue
            if key in causes:
                unused[key] = causes[key]
            else:
                used.add(key)
    # Groups inherit the run's settings, which need not suit them all.
    for key in sorted(unused.keys() - used):
        yield f"{key} has no effect, since {unused[key]}."


def _flatten(config: Config) -> dict[str, object]:
    return flatten_settings(config.model_dump(include={"ppo", "actor", "critic"}))


def _find_unused(learner: Learner) -> Iterator[tuple[list[str], str]]:
    """Keys that the learner's other settings leave without effect, and the cause."""
    ppo, actor, critic = learner.config.ppo, learner.config.actor, learner.config.critic
    for name in ("clip", "entropy"):
        if f"{name}_schedule" not in ppo.model_fields_set:  # whoever chose constant means it
            yield [f"ppo.{name}_end"], f"ppo.{name}_schedule is constant by default"
    for name, network in (("actor", actor), ("critic", critic)):
        ignored = [f"{name}.{key}" for key in _IGNORED_BY[network.optimizer]]
        yield ignored, f"{name}.optimizer is {network.optimizer}"
        if network.module:
            yield [f"{name}.{key}" for key in _OF_A_TRUNK], f"{name}.module is the trunk"
        if not network.memory:
            yield [f"{name}.memory_size"], f"{name}.memory is not set"
    if not (actor.memory or critic.memory):
        yield ["ppo.sequence_length"], "no network has memory"
    if ppo.shared_trunk:
        keys = (*_OF_A_TRUNK, "memory", "memory_size")
        differing = [f"critic.{key}" for key in keys if getattr(critic, key) != getattr(actor, key)]
        yield differing, "ppo.shared_trunk gives the critic the actor's layers"
    if not learner.actions.dimensions:
        yield ["actor.initial_std"], "no action is continuous"


def note_short_updates(agent: Agent) -> Iterator[str]:
    rollouts = [group.config.rollout_steps for group in agent.groups.values() if group.learns]
    if (shortest := min(rollouts, default=0)) > (steps := agent.config.rollout_steps):
        yield (
            f"The rollouts have only {steps} steps in common, so the run moves in updates of that "
            f"many. Make ppo.rollout_steps and every group's a multiple of {shortest}."
        )
