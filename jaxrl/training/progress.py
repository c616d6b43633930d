"""What the host knows of a run. It is saved with each checkpoint."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from jaxrl.config.sweep import Values
from jaxrl.ppo.train import Record

# All that the record of a member holds once NaN or infinity has appeared in it.
DIVERGED = "diverged"
# Stands in for "no episode yet" in a score, since JSON has no infinity.
_NO_RETURN = -1e39


class Score(NamedTuple):
    evaluation: float = _NO_RETURN  # always of the last lesson, so it compares across lessons
    lessons: float = 0
    window_full: bool = False  # the first episodes to end are no fair sample
    average_return: float = _NO_RETURN
    elo: float = 0
    length: float = 0  # of the episodes since the last record
    diverged: bool = False

    @property
    def average(self) -> float | None:
        return None if self.average_return == _NO_RETURN else self.average_return

    @classmethod
    def of(cls, record: Record, suffix: str = "") -> "Score":
        """Of the whole run, or of the group whose metrics end in `suffix`."""
        return cls(
            record.get(f"eval/return_mean{suffix}", _NO_RETURN),
            sum(value for name, value in record.items() if name.startswith("lesson/")),
            record.get(f"episode/window_filled{suffix}", 0) >= 1,
            record.get(f"episode/average_return{suffix}", _NO_RETURN),
            sum(value for name, value in record.items() if name.startswith("self_play/elo/")),
            record.get(f"episode/length{suffix}", 0),
            DIVERGED in record,
        )


def rank(score: Sequence[Any]) -> tuple:
    """Orders checkpoints. Under self-play, a return says little without the rating."""
    evaluation, lessons, window_full, average_return, elo, _, diverged = Score(*score)
    return not diverged, evaluation, lessons, elo, window_full, average_return


def rank_member(score: Sequence[Any]) -> tuple:
    """Members have played equally long, so a full window only means shorter episodes."""
    return rank(Score(*score)._replace(window_full=False))


def best_of(scores: Sequence[Sequence[Any]]) -> int:
    return max(range(len(scores)), key=lambda index: rank_member(scores[index]))


class Results(NamedTuple):
    """What stop rules judge."""

    episodes: int = 0
    score: Score = Score()


@dataclasses.dataclass
class Progress:
    episodes: list[int]  # of each member, up to the last record
    scores: list[Score]  # of each member
    updates: int = 0
    seconds: float = 0.0
    host_seconds: float = 0.0  # the part of `seconds` in which the device waited
    logged_updates: int = 0
    logged_seconds: float = 0.0
    metrics_bytes: int = 0
    # Each group's, for each member. They stay as they were once the group meets a stop rule.
    groups: dict[str, list[Results]] = dataclasses.field(default_factory=dict)
    settings: list[Values] = dataclasses.field(default_factory=list)  # of each member, as of now

    @classmethod
    def start(cls, members: int, settings: Sequence[Values] = ()) -> "Progress":
        return cls([0] * members, [Score()] * members, settings=list(settings) or [{}] * members)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Progress":
        fields = {
            each.name: saved[each.name] for each in dataclasses.fields(cls) if each.name in saved
        }
        fields["groups"] = {
            name: [Results(episodes, Score(*score)) for episodes, score in members]
            for name, members in saved.get("groups", {}).items()
        }
        fields["scores"] = [Score(*score) for score in fields["scores"]]
        fields.setdefault("settings", [{}] * len(fields["scores"]))  # before format 3
        return cls(**fields)

    @property
    def best_member(self) -> int:
        return best_of(self.scores)

    @property
    def ranking(self) -> list[int]:
        """The members, best first."""
        members = range(len(self.scores))
        return sorted(members, key=lambda member: rank_member(self.scores[member]), reverse=True)

    @property
    def sound(self) -> list[int]:
        """The members that have not diverged."""
        return [member for member, score in enumerate(self.scores) if not score.diverged]

    def time_shares(self, rollout_seconds: float) -> dict[str, float]:
        host = self.host_seconds / self.seconds
        collect = min(rollout_seconds * self.updates / self.seconds, 1 - host)
        return {"collect": collect, "learn": 1 - host - collect, "host": host}
