"""The settings of how a policy learns, which each group may have of its own."""

from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from jaxrl.config.fields import (
    AnyCase,
    Decay,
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

ScheduleKind = Annotated[Literal["constant", "linear"], AnyCase]
Encoder = Literal["auto", "flat", "fully_connected", "simple", "nature_cnn", "match3", "resnet"]
Activation = Literal["tanh", "relu", "leaky_relu", "swish", "elu", "gelu"]
Width = Annotated[Whole, Field(ge=1, le=2**16)]
Epochs = Annotated[Whole, Field(ge=1, le=1000)]


class PPOConfig(Section):
    rollout_steps: Size = 64
    epochs: Epochs = 4
    minibatch_size: Size = 256
    max_minibatches: Size | None = None
    sequence_length: Size = 16
    gamma: Fraction = 0.99
    gae_lambda: Fraction = 0.95
    clip: Positive = 0.2
    clip_schedule: ScheduleKind = "constant"
    clip_end: Positive = 0.1
    entropy: NonNegative = 0.005
    entropy_schedule: ScheduleKind = "constant"
    entropy_end: NonNegative = 0.0
    value_weight: NonNegative = 0.5
    value_clip: Positive | None = None
    target_kl: Positive | None = None
    ratio: Annotated[Literal["joint", "per_action"], AnyCase] = "joint"
    normalize_observations: bool = True
    normalize_rewards: bool = True
    normalize_advantages: bool = True
    shared_trunk: bool = False


class TrunkConfig(Section):
    hidden: Annotated[tuple[Width, ...], Field(max_length=64)] = (64, 64)
    activation: Annotated[Activation, AnyCase] = "tanh"
    encoder: Annotated[Encoder, AnyCase] = "auto"
    module: str | None = None


class OptimizerConfig(Section):
    optimizer: Annotated[Literal["adam", "rmsprop", "sgd"], AnyCase] = "adam"
    lr: NonNegative = 1e-3
    lr_schedule: ScheduleKind = "linear"
    lr_end: NonNegative = 0.0
    beta1: Decay = 0.9
    beta2: Decay = 0.999
    epsilon: Positive = 1e-5
    weight_decay: NonNegative = 0.0
    l2: NonNegative = 0.0
    max_grad_norm: Positive | None = 0.5
    clip_by: Annotated[Literal["network", "array", "value"], AnyCase] = "network"


class NetworkConfig(OptimizerConfig, TrunkConfig):
    memory: Annotated[Literal["gru", "lstm"] | None, AnyCase] = None
    memory_size: Width = 64


class CriticConfig(NetworkConfig):
    centralized: bool = False


class ActorConfig(NetworkConfig):
    initial_std: Positive = 1.0
    action_scale: Positive = 1.0


class StreamConfig(Section):
    strength: Number = 1.0
    gamma: Fraction | None = None
    cap: Positive | None = None


class SignalConfig(OptimizerConfig, StreamConfig):
    """A reward stream with a model of its own to train."""

    lr: NonNegative = 3e-4
    lr_schedule: ScheduleKind = "constant"
    max_grad_norm: Positive | None = None
    epochs: Epochs | None = None


class CuriosityConfig(TrunkConfig, SignalConfig):
    strength: Number = 0.01
    cap: Positive | None = 1.0
    head_width: Width = 256
    unit_features: bool = True


class RNDConfig(TrunkConfig, SignalConfig):
    strength: Number = 0.1
    unit_features: bool = True


class GAILConfig(TrunkConfig, SignalConfig):
    strength: Number = 0.01
    demos: str | None = None
    use_actions: bool = False
    use_vail: bool = False
    gradient_penalty: NonNegative = 10.0


class RewardsConfig(Section):
    """The reward streams. Any other name is a stream of the environment's or a user's signal."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, SignalConfig]

    extrinsic: StreamConfig = StreamConfig()
    curiosity: CuriosityConfig | None = None
    rnd: RNDConfig | None = None
    gail: GAILConfig | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_null_streams(cls, streams: Any) -> Any:
        return without_null(streams)


class SelfPlayConfig(Section):
    save_steps: Steps = 20_000
    swap_steps: Steps = 2_000
    team_change: Steps = 100_000
    window: Annotated[Whole, Field(ge=1, le=1000)] = 10
    latest_ratio: Fraction = 0.5
    initial_elo: Number = 1200.0


class CloningConfig(Section):
    demos: str | None = None
    strength: NonNegative = 1.0
    steps: Steps | None = None
    epochs: Epochs = 3
    minibatch_size: Size | None = None
    samples_per_update: Size | None = None


def read_switch(section: Any) -> Any:
    return {True: {}, False: None}[section] if isinstance(section, bool) else section


SelfPlay = Annotated[SelfPlayConfig | None, BeforeValidator(read_switch)]
Cloning = Annotated[CloningConfig | None, BeforeValidator(read_switch)]
