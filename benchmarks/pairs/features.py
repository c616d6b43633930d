"""The features that must combine, the settings for each, and the combinations that are refused."""

from pathlib import Path
from typing import NamedTuple

from benchmarks.pairs.covering import Row

ROLLOUT, UPDATES = 8, 8
# A slower group's buffer is half full after this many updates.
INTERRUPTED_AT = 3
DEMOS, DONOR = "demos.npz", "donor"

# Each level's settings. Those in braces are filled in by `settings_of`.
FEATURES: dict[str, dict[str, str]] = {
    "observation": {name: f"env.kwargs.sees={name}" for name in ("vector", "image", "parts")},
    "action": {
        name: f"env.kwargs.does={name}" for name in ("discrete", "branches", "continuous", "hybrid")
    },
    "memory": {"none": ""}
    | {name: f"actor.memory={name} critic.memory={name}" for name in ("gru", "lstm")},
    "agents": {"one": "", "separate": "", "shared": "policies=shared"},
    "critic": {"own": "", "centralised": "critic.centralized=true"},
    "guest": {
        "none": "",
        "slower": f"agents.guest.ppo.rollout_steps={2 * ROLLOUT}",
        "frozen": "agents.guest.frozen=true agents.guest.init_from={donor}",
        "scripted": "agents.guest.script=random",
    },
    "self_play": {
        "off": "",
        "on": "self_play.team_change={update} self_play.save_steps=1 self_play.swap_steps=1",
    },
    "signal": {
        "none": "",
        "curiosity": "rewards.curiosity.hidden=[8] rewards.curiosity.head_width=8",
        "rnd": "rewards.rnd.hidden=[8]",
        "gail": "rewards.gail.hidden=[8] rewards.gail.use_actions=true rewards.gail.demos={demos}",
    },
    "cloning": {"off": "", "file": "cloning.demos={demos}", "script": "cloning.demos=scripted"},
    "curriculum": {"off": "", "on": "env.params.prize.lessons={lessons}"},
    "population": {
        "one": "actor.lr=0.02",
        "seeds": "seeds=2 actor.lr=0.02",
        "sweep": "sweep.actor.lr=[0.01,0.02]",
        "pbt": "seeds=2 sweep.actor.lr.log=[0.01,0.02] pbt.every={interrupted}",
    },
    "devices": {
        "one": "",
        "two": "",  # for the members, or else for the actor and the critic
        "shards": "actor.hidden=[256] critic.hidden=[256]",  # or a CPU would not split the clones
        "machines": "",
    },
    "precision": {"float32": "", "bfloat16": "precision=bfloat16"},
    "simulator": {"none": "", "overlap": "env.overlap=true", "strict": "env.overlap=false"},
    "export": {"onnx": "", "unity": "", "matlab": ""},
}
LEVELS = {name: list(levels) for name, levels in FEATURES.items()}
PLAIN = {name: levels[0] for name, levels in LEVELS.items()}
DEVICES_IN_A_PROCESS = {"one": 1, "two": 2, "shards": 4, "machines": 1}

# With one gradient step in an update, its KL is that between the policies that act and learn.
_COMMON = f"""
    ppo.rollout_steps={ROLLOUT} ppo.sequence_length=4 ppo.epochs=1 ppo.max_minibatches=1
    actor.hidden=[8] critic.hidden=[8] actor.memory_size=4 critic.memory_size=4
    env.num_envs={{clones}} ppo.minibatch_size={{update}} total_steps={{total}}
    log.every=1 log.window=4 log.tensorboard=false log.replay=false eval.episodes=4
    checkpoint.every={{interrupted}}
"""
_LESSONS = "[{name: easy, value: 1, threshold: -9, min_episodes: 4}, {name: hard, value: 2}]"
_HOSTED = ("overlap", "strict")


class Refusal(NamedTuple):
    levels: dict[str, tuple[str, ...]]
    reason: str  # words that the message must hold


REFUSALS = [
    Refusal({"agents": ("one",), "critic": ("centralised",)}, "one agent, and critic.centralized"),
    Refusal({"agents": ("one",), "self_play": ("on",)}, "one agent, and self_play needs several"),
    Refusal({"agents": ("one",), "guest": ("slower", "frozen", "scripted")}, "has one agent"),
    Refusal({"simulator": _HOSTED, "cloning": ("script",)}, "A simulator has no script"),
    Refusal({"simulator": _HOSTED, "devices": ("machines",)}, "trains in one process"),
    Refusal(
        {"simulator": _HOSTED, "curriculum": ("on",), "population": ("seeds", "sweep", "pbt")},
        "cannot each follow a curriculum",
    ),
]


def allows(row: Row) -> bool:
    return not any(
        all(row.get(name) in levels for name, levels in each.levels.items()) for each in REFUSALS
    )


def name_row(row: Row) -> str:
    return " ".join(f"{name}={level}" for name, level in row.items() if level != PLAIN[name])


def settings_of(row: Row, folder: Path) -> list[str]:
    """The arguments of `jaxrl run`. Demonstrations and a frozen group's run are in `folder`."""
    clones = 64 if row["devices"] == "shards" else 4
    update = clones * ROLLOUT
    blanks = {
        "clones": clones,
        "update": update,
        "total": UPDATES * update,
        "interrupted": INTERRUPTED_AT * update,
        "lessons": _LESSONS,
        "donor": folder / DONOR,
        "demos": folder / DEMOS,
    }
    words = " ".join([_COMMON, _environment(row), *(FEATURES[name][row[name]] for name in row)])
    return [word.format(**blanks) for word in words.split()]


def _environment(row: Row) -> str:
    compiled, hosted = "benchmarks.pairs.compiled", "benchmarks.pairs.hosted"
    is_compiled = row["simulator"] == "none"
    if row["agents"] == "one":
        return f"env.id={compiled}:Solo" if is_compiled else f"env.id=gymnasium/{hosted}:Solo-v0"
    name = f"{compiled}:Party" if is_compiled else f"pettingzoo/{hosted}:Party"
    return f"env.id={name} env.kwargs.guest={row['guest'] != 'none'}"
