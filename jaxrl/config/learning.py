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
    """Steps of each clone in an update."""
    epochs: Epochs = 4
    """Passes over the buffer."""
    minibatch_size: Size = 256
    """Samples in a gradient step, at most the buffer. Each shuffled epoch leaves out the rest."""
    max_minibatches: Size | None = None
    """The most gradient steps in an epoch."""
    sequence_length: Size = 16
    """With [memory](configuration.md#memory), the steps that a gradient reaches back through."""
    gamma: Fraction = 0.99
    """The discount of streams that have none of their own."""
    gae_lambda: Fraction = 0.95
    """λ of generalised advantage estimation."""
    clip: Positive = 0.2
    """How far the probability ratio may move from 1 and still gain."""
    clip_schedule: ScheduleKind = "constant"
    """`linear` runs from `clip` to `clip_end` over `total_steps`."""
    clip_end: Positive = 0.1
    """Where a linear schedule ends."""
    entropy: NonNegative = 0.005
    """The weight of the entropy bonus."""
    entropy_schedule: ScheduleKind = "constant"
    """`linear` runs from `entropy` to `entropy_end` over `total_steps`."""
    entropy_end: NonNegative = 0.0
    """Where a linear schedule ends."""
    value_weight: NonNegative = 0.5
    """The weight of the critic's squared error."""
    value_clip: Positive | None = None
    """How far a value may move in an update and still gain, in the critic's own units."""
    target_kl: Positive | None = None
    """Skip the rest of an update once a minibatch's KL exceeds 1.5 times this."""
    ratio: Annotated[Literal["joint", "per_action"], AnyCase] = "joint"
    """Clip one ratio for the whole action, or one for each dimension and branch."""
    normalize_observations: bool = True
    """Standardise observations by their running mean and deviation."""
    normalize_rewards: bool = True
    """The critic predicts standardised returns, so the scale of a reward does not matter."""
    normalize_advantages: bool = True
    """Standardise advantages over the buffer. Otherwise `normalize_rewards` still divides them by
    the returns' deviation."""
    shared_trunk: bool = False
    """The critic is only a head on the actor's trunk."""


class TrunkConfig(Section):
    hidden: Annotated[tuple[Width, ...], Field(max_length=64)] = (64, 64)
    """Widths of the dense layers."""
    activation: Annotated[Activation, AnyCase] = "tanh"
    """The function after each dense layer."""
    encoder: Annotated[Encoder, AnyCase] = "auto"
    """The layers for [grids and images](configuration.md#encoders)."""
    module: str | None = None
    """`module:Class` of a flax module to use [as the trunk](library.md#networks)."""


class OptimizerConfig(Section):
    optimizer: Annotated[Literal["adam", "rmsprop", "sgd"], AnyCase] = "adam"
    """The rule that turns a gradient into a step."""
    lr: NonNegative = 1e-3
    """The learning rate."""
    lr_schedule: ScheduleKind = "linear"
    """`linear` runs from `lr` to `lr_end` over `total_steps`."""
    lr_end: NonNegative = 0.0
    """Where a linear schedule ends."""
    beta1: Decay = 0.9
    """Momentum, of Adam and SGD."""
    beta2: Decay = 0.999
    """Decay of squared gradients, in Adam and RMSProp."""
    epsilon: Positive = 1e-5
    """Added to the denominator of Adam and RMSProp."""
    weight_decay: NonNegative = 0.0
    """Decoupled from the gradient, as in AdamW."""
    l2: NonNegative = 0.0
    """This times the weights is added to the gradient, before clipping."""
    max_grad_norm: Positive | None = 0.5
    """The limit that gradients are clipped to."""
    clip_by: Annotated[Literal["network", "array", "value"], AnyCase] = "network"
    """What that limits: the norm for the whole network, that of each array, or each value."""


class NetworkConfig(OptimizerConfig, TrunkConfig):
    memory: Annotated[Literal["gru", "lstm"] | None, AnyCase] = None
    """A [recurrent layer](configuration.md#memory) between the trunk and the head."""
    memory_size: Width = 64
    """The width of that layer."""


class CriticConfig(NetworkConfig):
    centralized: bool = False
    """With several agents, whether it [sees them all](agents.md#a-centralised-critic)."""


class ActorConfig(NetworkConfig):
    initial_std: Positive = 1.0
    """The first deviation of continuous actions."""
    action_scale: Positive = 1.0
    """The policy's output that maps to a bound of the action space."""


class StreamConfig(Section):
    strength: Number = 1.0
    """Multiplies the reward. 0 removes any stream but the extrinsic."""
    gamma: Fraction | None = None
    """The stream's discount, if not `ppo.gamma`."""
    cap: Positive | None = None
    """The largest magnitude of a step's reward, after `strength`."""


class SignalConfig(OptimizerConfig, StreamConfig):
    """A reward stream, which may have a model of its own to train."""

    lr: NonNegative = 3e-4
    lr_schedule: ScheduleKind = "constant"
    max_grad_norm: Positive | None = None
    epochs: Epochs | None = None
    """Passes of the signal's model over the buffer, if not `ppo.epochs`."""


class CuriosityConfig(TrunkConfig, SignalConfig):
    strength: Number = 0.01
    cap: Positive | None = 1.0
    head_width: Width = 256
    """The hidden width of the forward and inverse models."""
    unit_features: bool = True
    """Take the mean error over features of unit size. `false` is ML-Agents' sum over raw ones."""


class RNDConfig(TrunkConfig, SignalConfig):
    strength: Number = 0.1
    unit_features: bool = True
    """As for curiosity."""


class GAILConfig(TrunkConfig, SignalConfig):
    strength: Number = 0.01
    demos: str | None = None
    """The [demonstrations](imitation.md#demonstrations)."""
    use_actions: bool = False
    """Whether the discriminator sees the action."""
    use_vail: bool = False
    """Whether it looks through a variational bottleneck."""
    gradient_penalty: NonNegative = 10.0
    """The weight of the penalty on its slope."""


class RewardsConfig(Section):
    """Each stream of rewards has its own value head."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, SignalConfig]
    """Any other stream: one in the environment's `info["rewards"]`, which counts only if it is
    named here, or a [signal of your own](library.md#reward-signals)."""

    extrinsic: StreamConfig = StreamConfig()
    """The environment's reward. Returns, lessons and stop rules count it alone."""
    curiosity: CuriosityConfig | None = None
    """[Curiosity](imitation.md#reward-signals). It is off until its section has a key, or is
    `{}`."""
    rnd: RNDConfig | None = None
    """Random network distillation (RND), which is switched on in the same way."""
    gail: GAILConfig | None = None
    """Adversarial imitation, which is switched on in the same way."""

    @model_validator(mode="before")
    @classmethod
    def _drop_null_streams(cls, streams: Any) -> Any:
        return without_null(streams)


class SelfPlayConfig(Section):
    save_steps: Steps = 20_000
    """Steps of a group's own learning between its snapshots."""
    swap_steps: Steps = 2_000
    """Steps between draws of an opponent."""
    team_change: Steps = 100_000
    """Steps before the next team learns. It is the same for all groups."""
    window: Annotated[Whole, Field(ge=1, le=1000)] = 10
    """Snapshots in the ring."""
    latest_ratio: Fraction = 0.5
    """The chance that the opponent is the latest policy, and not a snapshot."""
    initial_elo: Number = 1200.0
    """The first rating."""


class CloningConfig(Section):
    demos: str | None = None
    """The [demonstrations](imitation.md#demonstrations)."""
    strength: NonNegative = 1.0
    """Its learning rate, as a multiple of `actor.lr`."""
    steps: Steps | None = None
    """The steps over which that rate falls to 0. By default it stays."""
    epochs: Epochs = 3
    """Passes over the demonstrations after each update."""
    minibatch_size: Size | None = None
    """Samples in a gradient step, if not `ppo.minibatch_size`."""
    samples_per_update: Size | None = None
    """The most samples in each pass."""


def read_switch(section: Any) -> Any:
    return {True: {}, False: None}[section] if isinstance(section, bool) else section


SelfPlay = Annotated[SelfPlayConfig | None, BeforeValidator(read_switch)]
Cloning = Annotated[CloningConfig | None, BeforeValidator(read_switch)]
