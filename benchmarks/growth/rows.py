"""Each feature's settings, at a usual size and at one about ten times as large."""

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

EPISODE = 200
GRID = [20, 20, 3]
_COMPILED = "env.id=benchmarks.growth.compiled:Sized"
_HOSTED = "env.id=gymnasium/benchmarks.growth.hosted:Sized-v0"


class Row(NamedTuple):
    unit: str
    sizes: tuple[int, int]
    settings: Callable[[int], str]  # `{demos}` stands for a file with that many steps
    work: float | None = None  # how much an update's grows, if not as the size does

    @property
    def work_growth(self) -> float:
        return self.work or self.sizes[1] / self.sizes[0]

    @property
    def growth(self) -> float:
        """Inputs that add no work, such as lessons, still take room."""
        return max(self.work_growth, self.sizes[1] / self.sizes[0])


def blank(shape: Sequence[int]) -> np.ndarray:
    """An observation: a vector of floats, or an image of bytes."""
    return np.zeros(shape, np.float32 if len(shape) == 1 else np.uint8)


def _sized(shape: Sequence[int], clones: int = 32, env: str = _COMPILED) -> str:
    return f"{env} env.kwargs.shape={_compact(shape)} env.num_envs={clones}"


def _vectors(floats: int = 100, clones: int = 1024, lessons: int = 10) -> str:
    stages = [{"name": f"l{i}", "value": i, "threshold": -1} for i in range(lessons)]
    curriculum = f"env.params.prize.lessons={_compact(stages)}"
    return f"{_sized([floats], clones)} ppo.rollout_steps=8 {curriculum}"


def _simulator(side: int = 28, clones: int = 16) -> str:
    return f"{_sized([side, side, 3], clones, _HOSTED)} ppo.rollout_steps=16"


def _sequences(length: int) -> str:
    sizes = (
        f"ppo.sequence_length={length} ppo.rollout_steps={length} ppo.minibatch_size={16 * length}"
    )
    return f"{_sized([100])} actor.memory=gru critic.memory=gru {sizes}"


def _imitation(steps: int) -> str:
    cloning = "cloning.demos={demos} cloning.samples_per_update=2048"
    return f"{_sized(GRID)} rewards.gail.demos={{demos}} {cloning}"


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


# The default encoder's multiplications for an image of 84 pixels a side, over those for 28.
_IMAGE_WORK = 13.6

# Rows whose usual settings are the same share that run.
ROWS = {
    "floats": Row("floats observed", (100, 1000), lambda n: _vectors(floats=n)),
    "clones": Row("clones", (1024, 16384), lambda n: _vectors(clones=n)),
    "curriculum": Row("lessons", (10, 100), lambda n: _vectors(lessons=n), work=1),
    "images": Row("pixels a side", (28, 84), lambda n: _sized([n, n, 3], 8), _IMAGE_WORK),
    "sequences": Row("steps in a sequence", (16, 160), _sequences),
    "agents": Row("agents", (2, 16), lambda n: f"exp=coverage env.kwargs.robots={n}"),
    "imitation": Row("steps shown to GAIL and cloning", (10_000, 100_000), _imitation, work=1),
    "sweep": Row(
        "members", (8, 80), lambda n: f"{_sized([10], 8)} seeds={n} sweep.actor.lr.log=[1e-4,1e-2]"
    ),
    "simulator_clones": Row("clones", (16, 160), lambda n: _simulator(clones=n)),
    "simulator_images": Row("pixels a side", (28, 84), lambda n: _simulator(side=n), _IMAGE_WORK),
    "self_play": Row("snapshots", (10, 100), lambda n: f"exp=duel self_play.window={n}", work=1),
    "signals": Row(
        "floats for curiosity and RND",
        (100, 1000),
        lambda n: f"{_sized([n])} rewards.curiosity.strength=0.01 rewards.rnd.strength=0.1",
    ),
}
# With these, a run would take too long.
ON_REQUEST = {"self_play", "signals"}
