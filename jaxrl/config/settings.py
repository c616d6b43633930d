"""The settings of a run. `docs/settings.md` is generated from the fields and their docstrings."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_serializer, model_validator

from jaxrl.config.cluster import ClusterConfig
from jaxrl.config.fields import AnyCase, Positive, Section, Size, Steps, Whole, without_null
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
from jaxrl.config.running import CheckpointConfig, EvalConfig, GoalsConfig, LogConfig, StopConfig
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
    """A [shipped task](tasks.md), `module:Class` of [your own](environments.md), one of a [JAX
    suite](suites.md), or a [simulator](simulators.md)."""
    num_envs: Size = 32
    """Clones stepped together. For an FMU the default is 8, and a Unity scene sets it."""
    kwargs: dict[str, Any] = Field(default_factory=dict)
    """Arguments of the environment's constructor."""
    params: dict[str, Parameter] = Field(default_factory=dict)
    """Its parameters: [constants, samplers or
    curricula](configuration.md#samplers-and-curricula)."""
    bootstrap_timeouts: bool | None = None
    """Whether play could go on past the step limit, so that the critic values what would follow. By
    default it could, unless the environment [says otherwise](environments.md#endings)."""
    overlap: bool = True
    """A simulator keeps stepping during updates. `false` is strictly on-policy and repeatable."""
    workers: Annotated[Whole, Field(ge=0, le=1024)] | None = None
    """The processes that step a simulator's clones, or 0 for the run's own. By default it depends
    on [what a step costs](simulators.md#worker-processes)."""
    timeout: Annotated[Positive, Field(le=10**6)] = 60.0
    """The seconds after which a simulator that has not answered is restarted."""
    restarts: Annotated[Whole, Field(ge=0, le=10**6)] = 10
    """How often simulators are restarted before the run saves and stops."""
    fmu: FmuConfig | None = None
    """The model of [`env.id=fmu`](fmu.md)."""
    unity: UnityConfig | None = None
    """The players of [`env.id=unity`](unity.md)."""

    @model_validator(mode="before")
    @classmethod
    def _fit_the_simulator(cls, env: Any) -> Any:
        if not isinstance(env, dict):
            return env
        for kind in ("fmu", "unity"):
            if env.get(kind) and str(env.get("id")).lower() != kind:
                raise ValueError(f"env.{kind} is set, so env.id should be {kind}")
        return adapt_to_fmu(env)

    @property
    def simulator(self) -> str | None:
        """The kind of simulator that runs on the host, unless the environment is compiled."""
        kind, slash, _ = self.id.lower().partition("/")
        return (
            kind if kind in (("gymnasium", "pettingzoo") if slash else ("fmu", "unity")) else None
        )

    @property
    def is_provisional(self) -> bool:
        """Whether the simulator will change the run's sizes when it connects."""
        return self.simulator == "unity" and (self.unity or UnityConfig()).steps_of == "agents"

    def recalling(self, saved: "EnvConfig") -> "EnvConfig":
        """With the scene that a run has recorded, whichever agents show up this time."""
        if self.simulator != "unity" or not saved.unity:
            return self
        unity = (self.unity or UnityConfig()).recalling(saved.unity)
        return self.model_copy(update={"unity": unity})


_INHERITED = ("ppo", "actor", "critic", "rewards", "cloning", "self_play")


class GroupConfig(Section):
    """One policy group. In the inherited sections, only the keys that were given count."""

    members: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """The group's agents."""
    frozen: bool = False
    """It plays the actor of `init_from`, and never learns."""
    script: str | None = None
    """`random`, or `module:function` for a pure `function(key, observation)` that returns one
    agent's action."""
    init_from: str | None = None
    """A run to take its weights from, if not the run's `init_from`: those of the group of the same
    name, or of the only group."""
    total_steps: Steps | None = None
    """Where its schedules end and it stops learning, if not at the run's."""
    stop: GoalsConfig = GoalsConfig()
    """A group that meets one of these rules plays on without learning, and the run ends once all
    have. Raising the rule on a resume lets it learn again."""
    ppo: PPOConfig = PPOConfig()
    """Keys that replace the run's for this group. They also win over a `key=value` for the whole
    run."""
    actor: ActorConfig = ActorConfig()
    """Likewise."""
    critic: CriticConfig = CriticConfig()
    """Likewise."""
    rewards: RewardsConfig = RewardsConfig()
    """Likewise. A stream that is `null` is switched off."""
    cloning: Cloning = None
    """Likewise."""
    self_play: SelfPlay = None
    """Likewise."""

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
    """Decides every random draw."""
    seeds: Annotated[Whole, Field(ge=1, le=MAX_MEMBERS)] = 1
    """[Members](populations.md) trained at once, from `seed`, `seed + 1` and so on. With a grid,
    that many for each of its points."""
    sweep: dict[str, Spread] = Field(default_factory=dict)
    """The settings that [vary across members](populations.md#sweeps), by their dotted keys."""
    pbt: PBT = None
    """[Population-based training](populations.md#population-based-training). `true`, or any of its
    keys, switches it on."""
    total_steps: Steps = 500_000
    """The length of the run, and of its linear schedules."""
    device: Annotated[Literal["auto", "cpu", "gpu", "tpu"], AnyCase] = "auto"
    """Where the networks and a compiled environment run. `auto` prefers an accelerator."""
    precision: Annotated[Literal["float32", "bfloat16"], AnyCase] = "float32"
    """The type of the factors in the networks' [products and convolutions](scaling.md#bfloat16)."""
    run_dir: Annotated[str, Field(min_length=1)] | None = None
    """The [run folder](runs.md#the-run-folder). Without it the command uses `runs/NAME`, and `fit`
    writes nothing."""
    resume: bool = False
    """[Carry on](runs.md#resuming) from the last checkpoint in `run_dir`."""
    init_from: str | None = None
    """Start from the weights of the run in this folder, or of `RUN/checkpoints/STEP`."""
    env: EnvConfig = EnvConfig()
    """The environment and its clones."""
    ppo: PPOConfig = PPOConfig()
    """The buffer, the advantages and the loss."""
    actor: ActorConfig = ActorConfig()
    """The policy's network and optimiser."""
    critic: CriticConfig = CriticConfig()
    """The value function's network and optimiser."""
    rewards: RewardsConfig = RewardsConfig()
    """The reward streams."""
    cloning: Cloning = None
    """[Cloning](imitation.md#cloning) of demonstrations. Any of its keys switches it on."""
    policies: Annotated[Literal["separate", "shared"], AnyCase] = "separate"
    """With several agents, `shared` gives one policy to those of a kind."""
    agents: Annotated[dict[str, GroupConfig], Field(max_length=1000)] = Field(default_factory=dict)
    """The settings of each [policy group](agents.md#policy-groups)."""
    self_play: SelfPlay = None
    """[Self-play](agents.md#self-play). `true`, or any of its keys, switches it on."""
    log: LogConfig = LogConfig()
    """The records of [metrics](runs.md#metrics), and where they go."""
    checkpoint: CheckpointConfig = CheckpointConfig()
    """When [checkpoints](runs.md#checkpoints) are saved, and how many stay."""
    eval: EvalConfig = EvalConfig()
    """[Evaluation](runs.md#evaluation), during training and at its end."""
    stop: StopConfig = StopConfig()
    """Rules that [end the run](runs.md#stopping) before `total_steps`."""
    cluster: ClusterConfig = ClusterConfig()
    """The processes of [several machines](scaling.md#several-machines). They are not saved with a
    run."""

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

    def group(self, name: str) -> GroupConfig:
        """What `agents` says of a group, which may be nothing."""
        return self.agents.get(name, GroupConfig())

    def for_group(self, name: str) -> "Config":
        """The run's settings, with the group's own laid over them."""
        changes = self.group(name).model_dump(exclude_unset=True)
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
