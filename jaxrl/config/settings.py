"""Every setting of a run, with its default. `docs/configuration.md` explains them."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    field_serializer,
    field_validator,
    model_validator,
)

from jaxrl.config.cluster import ClusterConfig
from jaxrl.config.fields import (
    AnyCase,
    Number,
    Positive,
    Section,
    Size,
    Steps,
    Whole,
    without_null,
)
from jaxrl.config.fmu import FmuConfig, adapt_to_fmu
from jaxrl.config.learning import (
    ActorConfig,
    Cloning,
    CriticConfig,
    PPOConfig,
    RewardsConfig,
    SelfPlay,
)
from jaxrl.config.members import check_population
from jaxrl.config.parameters import Parameter
from jaxrl.config.sweep import MAX_MEMBERS, PBT, Spread, read_sweep
from jaxrl.config.unity import UnityConfig

# Updates and the samples of one buffer are counted in 32 bits on the device.
MAX_COUNT = 2**31 - 1


def overlay(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: overlay(base.get(key), value) for key, value in changes.items()}


class EnvConfig(Section):
    id: str = "CartPole-v1"
    num_envs: Size = 32
    kwargs: dict[str, Any] = Field(default_factory=dict)
    params: dict[str, Parameter] = Field(default_factory=dict)
    bootstrap_timeouts: bool | None = None
    overlap: bool = True
    workers: Annotated[Whole, Field(ge=0, le=1024)] | None = None
    timeout: Annotated[Positive, Field(le=10**6)] = 60.0
    restarts: Annotated[Whole, Field(ge=0, le=10**6)] = 10
    fmu: FmuConfig | None = None
    unity: UnityConfig | None = None

    @model_validator(mode="before")
    @classmethod
    def _adapt_to_fmu(cls, env: Any) -> Any:
        return adapt_to_fmu(env) if isinstance(env, dict) else env

    @property
    def simulator(self) -> str | None:
        """The kind of simulator that runs on the host, unless the environment is compiled."""
        kind, slash, _ = self.id.lower().partition("/")
        return (
            kind if kind in (("gymnasium", "pettingzoo") if slash else ("fmu", "unity")) else None
        )


class LogConfig(Section):
    every: Steps = 20_000
    window: Annotated[Whole, Field(ge=1, le=10**6)] = 100
    tensorboard: bool = True
    replay: bool = True
    wandb: str | None = None
    callbacks: tuple[str, ...] = ()

    @field_validator("wandb", mode="before")
    @classmethod
    def _read_switch(cls, project: Any) -> Any:
        """`log.wandb=false` must not upload the run to a project of that name."""
        word = str(project).lower()
        if word in ("", "0", "false", "no", "none", "off"):
            return None
        return "jaxrl" if word in ("1", "true", "yes", "on") else project

    @field_validator("callbacks", mode="before")
    @classmethod
    def _read_lone_callback(cls, callbacks: Any) -> Any:
        return [callbacks] if isinstance(callbacks, str) else callbacks or ()


class CheckpointConfig(Section):
    every: Steps | None = None
    keep: Size = 3


class EvalConfig(Section):
    episodes: Annotated[Whole, Field(ge=0, le=10**6)] = 100
    sample: bool = False
    every: Steps | None = None
    max_steps: Size = 100_000
    opponent: str | None = None


class GoalsConfig(Section):
    """The stop rules that judge results."""

    average_return: Number | None = None
    eval_return: Number | None = None
    average_length: Positive | None = None
    episodes: Steps | None = None


class StopConfig(GoalsConfig):
    seconds: Positive | None = None


_INHERITED = ("ppo", "actor", "critic", "rewards", "cloning", "self_play")


class GroupConfig(Section):
    """One policy group. In the inherited sections, only the keys that were given count."""

    members: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    frozen: bool = False
    script: str | None = None
    init_from: str | None = None
    total_steps: Steps | None = None
    stop: GoalsConfig = GoalsConfig()
    ppo: PPOConfig = PPOConfig()
    actor: ActorConfig = ActorConfig()
    critic: CriticConfig = CriticConfig()
    rewards: RewardsConfig = RewardsConfig()
    cloning: Cloning = None
    self_play: SelfPlay = None

    @model_validator(mode="before")
    @classmethod
    def _read_nulls(cls, settings: Any) -> Any:
        """An empty section changes nothing, and a null stream switches the run's off."""
        settings = without_null(settings or {}, ("stop", "ppo", "actor", "critic", "rewards"))
        if isinstance(settings, dict) and isinstance(streams := settings.get("rewards"), dict):
            off = {name: {"strength": 0} for name, each in streams.items() if each is None}
            return settings | {"rewards": streams | without_null(off | {"extrinsic": None})}
        return settings


class Config(Section):
    seed: Annotated[Whole, Field(ge=0, le=MAX_COUNT)] = 0
    seeds: Annotated[Whole, Field(ge=1, le=MAX_MEMBERS)] = 1
    sweep: dict[str, Spread] = Field(default_factory=dict)
    pbt: PBT = None
    total_steps: Steps = 500_000
    device: Annotated[Literal["auto", "cpu", "gpu", "tpu"], AnyCase] = "auto"
    precision: Annotated[Literal["float32", "bfloat16"], AnyCase] = "float32"
    run_dir: Annotated[str, Field(min_length=1)] | None = None
    resume: bool = False
    init_from: str | None = None
    env: EnvConfig = EnvConfig()
    ppo: PPOConfig = PPOConfig()
    actor: ActorConfig = ActorConfig()
    critic: CriticConfig = CriticConfig()
    rewards: RewardsConfig = RewardsConfig()
    cloning: Cloning = None
    policies: Annotated[Literal["separate", "shared"], AnyCase] = "separate"
    agents: Annotated[dict[str, GroupConfig], Field(max_length=1000)] = Field(default_factory=dict)
    self_play: SelfPlay = None
    log: LogConfig = LogConfig()
    checkpoint: CheckpointConfig = CheckpointConfig()
    eval: EvalConfig = EvalConfig()
    stop: StopConfig = StopConfig()
    cluster: ClusterConfig = ClusterConfig()

    @property
    def population(self) -> int:
        """The number of members: `seeds` for each point of the sweep's grid."""
        return self.seeds * math.prod(len(each.grid) for each in self.sweep.values() if each.grid)

    @property
    def rollout_steps(self) -> int:
        """Each clone's steps in one update. A group with a longer rollout takes several."""
        given = (group.ppo.model_dump(exclude_unset=True) for group in self.agents.values())
        return math.gcd(self.ppo.rollout_steps, *(each.get("rollout_steps", 0) for each in given))

    @property
    def buffer_size(self) -> int:
        """Environment steps in one update."""
        return self.env.num_envs * self.rollout_steps

    @property
    def sequence_length(self) -> int:
        """The steps that are learned from together, which is 1 without memory."""
        remembers = self.actor.memory or self.critic.memory
        return min(self.ppo.sequence_length, self.ppo.rollout_steps) if remembers else 1

    @property
    def total_updates(self) -> int:
        return self.updates_in(self.total_steps)

    def updates_in(self, steps: int) -> int:
        """Round `steps` up to whole updates."""
        return -(-steps // self.buffer_size)

    def for_group(self, name: str) -> "Config":
        """The run's settings, with the group's own laid over them."""
        changes = self.agents.get(name, GroupConfig()).model_dump(exclude_unset=True)
        merged = GroupConfig.model_validate(
            overlay(self.model_dump(include=set(_INHERITED), exclude_unset=True), changes)
        )
        sections = {section: getattr(merged, section) for section in _INHERITED}
        steps = merged.total_steps or self.total_steps
        return self.model_copy(update=sections | {"agents": {}, "total_steps": steps})

    def find_conflict(self, members: int = 1) -> str | None:
        """What is wrong with these settings for a policy that has `members` in each clone."""
        ppo, samples = self.ppo, self.buffer_size * members
        buffer = f"env.num_envs x ppo.rollout_steps{' x agents' * (members > 1)} = {samples:,}"
        if ppo.minibatch_size > samples:
            return f"ppo.minibatch_size ({ppo.minibatch_size:,}) exceeds the buffer ({buffer})"
        if samples > MAX_COUNT:
            return f"{buffer}, and a buffer holds at most {MAX_COUNT:,} steps"
        if self.sequence_length > ppo.minibatch_size:
            return f"ppo.sequence_length exceeds ppo.minibatch_size ({ppo.minibatch_size:,})"
        if ppo.shared_trunk and self.critic.memory and not self.actor.memory:
            return (
                "with ppo.shared_trunk=true the critic has the actor's memory, so set actor.memory"
            )
        if self.critic.centralized and ppo.shared_trunk:
            return "critic.centralized needs a trunk of its own, so set ppo.shared_trunk=false"
        return None

    def as_plain(self) -> dict[str, Any]:
        """The settings as YAML and JSON can hold them. Objects in `env.kwargs` are only named."""
        return self.model_dump(mode="json", fallback=lambda value: type(value).__name__)

    @field_serializer("agents")
    def _write_only_changes(self, agents: dict[str, GroupConfig]) -> dict[str, Any]:
        return {name: group.model_dump(exclude_unset=True) for name, group in agents.items()}

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_sections(cls, settings: Any) -> Any:
        """YAML reads a section whose every line is commented out as null."""
        fields = cls.model_fields.items()
        sections = [name for name, field in fields if isinstance(field.default, Section)]
        return without_null(settings, [*sections, "agents", "sweep"])

    @model_validator(mode="before")
    @classmethod
    def _read_sweep(cls, settings: Any) -> Any:
        return read_sweep(settings, cls)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        # How many agents a group has is known only once the environment is.
        if not (self.agents or self.policies == "shared") and (conflict := self.find_conflict()):
            raise ValueError(conflict)
        if self.total_updates > MAX_COUNT:
            raise ValueError(
                f"total_steps needs over {MAX_COUNT:,} updates, since env.num_envs x "
                f"ppo.rollout_steps = {self.buffer_size:,}"
            )
        goals = [self.stop, *(group.stop for group in self.agents.values())]
        if self.eval.every is None and any(each.eval_return is not None for each in goals):
            raise ValueError("stop.eval_return needs eval.every, the steps between evaluations")
        if self.eval.every is not None and not self.eval.episodes:
            raise ValueError("eval.every needs eval.episodes above 0")
        check_population(self)
        return self
