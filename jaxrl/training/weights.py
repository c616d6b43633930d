"""A saved run's networks and normalisers, group by group."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrl.config.errors import JaxrlError
from jaxrl.config.loading import flatten_settings
from jaxrl.config.sweep import Values
from jaxrl.envs.types import Tree, own_view
from jaxrl.ppo.agent import Agent
from jaxrl.ppo.learner import Learner, LearnerState
from jaxrl.training import run_files
from jaxrl.training.checkpoints import Checkpoint, Checkpoints, leaf_names
from jaxrl.training.progress import Progress
from jaxrl.training.run_folder import RunFolder

_PREFIX = "state.learner."
_WEIGHTS = ("params", "observation_moments", "return_moments")
# These leave every shape as it is, but give the same weights another meaning.
_MEANING_OF_WEIGHTS = ("env.id", "actor.activation", "critic.activation", "actor.action_scale")


def seats_of(agent: Agent) -> dict[str, tuple[int, int]]:
    """For a checkpoint: the cohort of each group with weights, and its place there."""
    return {name: agent.learner.seats[name] for name in agent.groups if name in agent.learners}


def locate(run: str, checkpoint: str | int = "latest") -> tuple[RunFolder, str | int]:
    """A folder and a checkpoint of it, where `run` may be `RUN/checkpoints/STEP`."""
    if (path := Path(run)).parent.name == run_files.CHECKPOINTS and path.name.isdecimal():
        return RunFolder(path.parents[1]), path.name
    return RunFolder(run), checkpoint


def read_weights(
    agent: Agent,
    run: str,
    notify: Callable[[str], object],
    checkpoint: str | int = "latest",
    member: int | None = None,
) -> tuple[LearnerState, Values]:
    """The weights of every group, without the optimisers, and the member's swept settings."""
    saved, values = _open(run, notify, checkpoint, member)
    donors = {
        name: _fit(_group(saved, name)[1], learner) for name, learner in agent.learners.items()
    }
    return assemble(agent, donors)._replace(updates=saved.arrays[f"{_PREFIX}updates"]), values


class Lender:
    """Another run, whose settings may differ from those that its weights are wanted for."""

    def __init__(self, run: str, notify: Callable[[str], object]) -> None:
        self._run, self._notify = run, notify
        self._config, self._saved = locate(run)[0].read_config(), _open(run, notify)[0]

    def lend(self, name: str, learner: Learner, only_to_act: bool = False) -> LearnerState:
        """A group's weights. To act it takes only the actor's, but those must mean the same."""
        group, saved = _group(self._saved, name)
        trained = self._config.for_group(group or next(iter(self._config.agents), ""))
        theirs, ours = (flatten_settings(each.as_plain()) for each in (trained, learner.config))
        for key in (key for key in _MEANING_OF_WEIGHTS if theirs[key] != ours[key]):
            difference = f"{self._run} was trained with {key}={theirs[key]}, and not {ours[key]}."
            if only_to_act and key.startswith("actor."):
                raise JaxrlError(f"{difference} It would not play as it did.")
            self._notify(difference)
        if not only_to_act:
            return _fit(saved, learner)
        moments = "observation_moments" + ".own" * trained.critic.centralized
        kept = {"params.actor": "params.actor", moments: "observation_moments"}
        return _fit(_rename(saved, kept), learner, only_actor=True)


def assemble(agent: Agent, donors: dict[str, LearnerState]) -> LearnerState:
    shapes = jax.eval_shape(lambda: agent.learner.init(jax.random.key(0)))._replace(opt_state={})
    return transplant(agent, jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes), donors)


def transplant(agent: Agent, state: LearnerState, donors: dict[str, LearnerState]) -> LearnerState:
    """A copy of `state` on the host, in which some groups have their donors' weights."""
    state = jax.tree.map(np.array, state)
    for name, donor in donors.items():
        views = _weights(agent.state_of(state, name), only_actor="critic" not in donor.params)
        jax.tree.map(np.copyto, views, donor)
    return state


def _open(
    run: str,
    notify: Callable[[str], object],
    checkpoint: str | int = "latest",
    member: int | None = None,
) -> tuple[Checkpoint, Values]:
    """One member's checkpoint and swept settings, by default the best's."""
    folder, checkpoint = locate(run, checkpoint)
    saved = Checkpoints(folder, notify).read(checkpoint)
    if member is None:
        member = _best_member(saved, folder.read_json(run_files.SUMMARY))
    own, progress = saved.member(member), Progress.from_json(saved.info)
    if member not in progress.sound:
        raise JaxrlError(
            f"Member {member} of {folder.path} has diverged: NaN or infinity appeared in it.\n"
            "Choose another member, or an earlier checkpoint."
        )
    return own, progress.settings[member]


def _best_member(saved: Checkpoint, summary: dict[str, Any]) -> int:
    """The final evaluation comes after the last save, and may find that its best has diverged."""
    is_last = str(summary.get("steps")) == saved.path.name
    return summary.get("best_member", 0) if is_last else saved.best_member


def _group(saved: Checkpoint, name: str) -> tuple[str | None, Checkpoint]:
    """The saved group of this `name`, or else the only one, as if it had trained alone."""
    if not (seats := saved.info.get("seats")):
        return None, saved
    if name not in seats and len(seats) > 1:
        raise JaxrlError(
            f"{saved.path} has the groups {', '.join(seats)}, and none for "
            f"{name or 'a lone agent'}. Give the group one of those names under agents."
        )
    name = name if name in seats else next(iter(seats))
    cohort, index = seats[name]
    saved = _rename(saved, {f"{field}.{cohort}": field for field in _WEIGHTS})
    return name, saved._replace(arrays={key: array[index] for key, array in saved.arrays.items()})


def _rename(saved: Checkpoint, parts: dict[str, str]) -> Checkpoint:
    """Keep only these parts of the learner, under new names."""
    arrays = {
        _PREFIX + new + key.removeprefix(_PREFIX + old): array
        for old, new in parts.items()
        for key, array in saved.arrays.items()
        if key.startswith(f"{_PREFIX}{old}.")
    }
    return saved._replace(arrays=arrays)


def _weights(state: Tree, only_actor: bool) -> LearnerState:
    if only_actor:
        actor, moments = {"actor": state.params["actor"]}, own_view(state.observation_moments)
        state = state._replace(params=actor, observation_moments=moments, return_moments=None)
    return state._replace(updates=None, opt_state=None)


def _fit(saved: Checkpoint, learner: Learner, only_actor: bool = False) -> LearnerState:
    template = _weights(jax.eval_shape(lambda: learner.init(jax.random.key(0))), only_actor)
    essential = tuple(_PREFIX + part for part in ("params.actor", "params.critic", "observation"))
    wanted = {_PREFIX + leaf for leaf in leaf_names(template)}
    if unused := [key for key in saved.arrays.keys() - wanted if key.startswith(essential)]:
        raise JaxrlError(f"{saved.path} does not fit these settings, which have no {min(unused)}.")
    return saved.fill(template, _PREFIX)
