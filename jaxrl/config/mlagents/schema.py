"""The keys of a trainer YAML, with the defaults of ML-Agents 1.1.0. `Any` marks those not used."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from jaxrl.config.fields import (
    AnyCase,
    Fraction,
    NonNegative,
    Number,
    Positive,
    Section,
    Size,
    Steps,
    Whole,
    without_null,
)
from jaxrl.config.learning import Epochs, ScheduleKind, Width
from jaxrl.config.mlagents.parameters import Parameter
from jaxrl.config.unity import Engine

MAX_BEHAVIORS = 100

Encoder = Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"]
Text = Annotated[str, Field(min_length=1)]
TextOrNone = Annotated[
    str | None, BeforeValidator(lambda text: None if text in ("", "None") else text)
]


class Hyperparameters(Section):
    batch_size: Size = 1024
    buffer_size: Size = 10240
    num_epoch: Epochs = 3
    learning_rate: NonNegative = 3e-4
    beta: NonNegative = 0.005
    epsilon: Positive = 0.2
    lambd: Fraction = 0.95
    learning_rate_schedule: ScheduleKind = "linear"
    beta_schedule: ScheduleKind = "linear"
    epsilon_schedule: ScheduleKind = "linear"
    shared_critic: bool = False

    @model_validator(mode="before")
    @classmethod
    def _follow_the_rate(cls, given: Any) -> Any:
        schedule = given.get("learning_rate_schedule") if isinstance(given, dict) else None
        if str(schedule).lower() == "constant":
            return {"beta_schedule": "constant", "epsilon_schedule": "constant"} | given
        return given

    @model_validator(mode="after")
    def _check_batch(self) -> Self:
        if self.batch_size > self.buffer_size:
            raise ValueError(
                f"batch_size ({self.batch_size}) exceeds buffer_size ({self.buffer_size})"
            )
        return self


class Memory(Section):
    sequence_length: Size = 64
    memory_size: Annotated[Width, Field(multiple_of=2)] = 128


class Network(Section):
    normalize: bool = False
    hidden_units: Width = 128
    num_layers: Annotated[Whole, Field(ge=0, le=64)] = 2
    vis_encode_type: Annotated[Encoder, AnyCase] = "simple"
    memory: Memory | None = None
    deterministic: bool = False
    goal_conditioning_type: Any = None
    conditioning_type: Any = None  # as ML-Agents' manual spells it, though its trainer ignores that


class Signal(Section):
    gamma: Fraction = 0.99
    strength: Number = 1.0
    network_settings: Network = Network()


class LearnedSignal(Signal):
    learning_rate: NonNegative = 3e-4
    encoding_size: Width | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_encoding_size(cls, signal: Any) -> Any:
        if isinstance(signal, dict) and (width := signal.get("encoding_size")):
            return {"network_settings": {"hidden_units": width}} | signal
        return signal


class RND(LearnedSignal):
    learning_rate: NonNegative = 1e-4


class GAIL(LearnedSignal):
    demo_path: Text
    use_actions: bool = False
    use_vail: bool = False


class Signals(Section):
    extrinsic: Signal | None = None
    curiosity: LearnedSignal | None = None
    rnd: RND | None = None
    gail: GAIL | None = None

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_null(cls, signal: Any) -> Any:
        if signal is None:
            raise ValueError("should be left out, or have keys ({} takes the defaults)")
        return signal


class Cloning(Section):
    demo_path: Text
    strength: NonNegative = 1.0
    steps: Annotated[Whole, Field(ge=0, le=10**15)] = 0
    samples_per_update: Annotated[Whole, Field(ge=0, le=2**24)] = 0
    batch_size: Size | None = None
    num_epoch: Epochs | None = None


class SelfPlay(Section):
    save_steps: Steps = 20_000
    team_change: Steps | None = None
    swap_steps: Steps = 2_000
    window: Annotated[Whole, Field(ge=1, le=1000)] = 10
    play_against_latest_model_ratio: Fraction = 0.5
    initial_elo: Number = 1200.0

    @model_validator(mode="after")
    def _fill_team_change(self) -> Self:
        return self.model_copy(update={"team_change": self.team_change or 5 * self.save_steps})


class Behavior(Section):
    trainer_type: Annotated[Literal["ppo", "poca"], AnyCase] = "ppo"
    hyperparameters: Hyperparameters = Hyperparameters()
    network_settings: Network = Network()
    reward_signals: Signals = Signals(extrinsic=Signal())
    behavioral_cloning: Cloning | None = None
    self_play: SelfPlay | None = None
    init_path: TextOrNone = None
    max_steps: Steps = 500_000
    time_horizon: Steps = 64
    summary_freq: Steps = 50_000
    checkpoint_interval: Steps = 500_000
    keep_checkpoints: Annotated[Whole, Field(le=2**24)] = 5
    even_checkpoints: bool = False
    threaded: bool | None = None
    framework: Any = None

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        memory = self.network_settings.memory
        if memory and memory.sequence_length > self.hyperparameters.batch_size:
            raise ValueError(f"sequence_length ({memory.sequence_length}) exceeds batch_size")
        if self.even_checkpoints and self.keep_checkpoints < 1:
            raise ValueError("even_checkpoints needs keep_checkpoints above 0")
        return self


class EnvSettings(Section):
    seed: Annotated[Whole, Field(ge=-1, lt=2**31)] = -1
    env_path: TextOrNone = None
    env_args: list[str] | TextOrNone = None
    base_port: Whole | None = None
    num_envs: Whole | None = None
    num_areas: Whole | None = None
    timeout_wait: Number | None = None
    max_lifetime_restarts: Whole | None = None
    restarts_rate_limit_n: Any = None
    restarts_rate_limit_period_s: Any = None


class CheckpointSettings(Section):
    initialize_from: TextOrNone = None
    results_dir: str = "results"
    resume: bool = False
    load_model: bool = False
    inference: bool = False
    run_id: Any = None
    force: Any = None
    train_model: Any = None


class TorchSettings(Section):
    device: Annotated[TextOrNone, AnyCase] = None


class TrainerFile(Section):
    default_settings: Behavior | None = None
    behaviors: Annotated[dict[str, Behavior], Field(max_length=MAX_BEHAVIORS)] = Field(
        default_factory=dict
    )
    environment_parameters: dict[str, Parameter] = Field(default_factory=dict)
    env_settings: EnvSettings = EnvSettings()
    checkpoint_settings: CheckpointSettings = CheckpointSettings()
    torch_settings: TorchSettings = TorchSettings()
    engine_settings: Engine = Engine()
    debug: Any = None

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_sections(cls, sections: Any) -> Any:
        return without_null(sections, cls.model_fields)

    @property
    def trained(self) -> list[Behavior]:
        """The behaviours, or else the defaults, which then serve every agent."""
        return list(self.behaviors.values()) or [self.default_settings or Behavior()]

    @property
    def total_steps(self) -> int:
        return max(behavior.max_steps for behavior in self.trained)
