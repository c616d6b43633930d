"""`jaxrl record`: episodes of a trained policy, saved as demonstrations."""

import contextlib
import os
from pathlib import Path

import numpy as np
from jax import Array

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.clones import Clone
from jaxrl.envs.types import Tree
from jaxrl.ppo.evaluate import start_final_lesson
from jaxrl.recordings.npz import encode_npz, is_our_recording
from jaxrl.recordings.playing import Episode, gather, play_episodes
from jaxrl.reporting.group_files import choose_groups, name_files
from jaxrl.training.hosted.evaluation import HostedEvaluator
from jaxrl.training.policy import Policy
from jaxrl.training.run_folder import RunFolder, write_whole

DEFAULT_NAME = "demonstrations.npz"
MAX_EPISODES = 100_000


def record_policy(
    policy: Policy, folder: RunFolder, output: Path | None, episodes: int, group: str | None
) -> list[str]:
    """Play as an evaluation does, and write a file for each group. Returns the lines to print."""
    if not 1 <= episodes <= MAX_EPISODES:
        raise JaxrlError(f"--episodes should be from 1 to {MAX_EPISODES:,}, not {episodes}.")
    groups, names = policy.agent.groups, choose_groups(policy.agent, group)
    path = Path(os.path.expanduser(output)) if output else folder / DEFAULT_NAME
    if path.suffix.lower() != ".npz":
        raise JaxrlError(f"A recording is a file whose name ends in .npz, and {path} is not.")
    is_alone = len(names if output else groups) <= 1
    paths = {names[0]: path} if is_alone else name_files(path, names)
    _check_free(list(paths.values()))
    played, lines = _play(policy, episodes), []
    for name in names:
        agents = groups[name].agents if groups else [""]
        recording = gather(played, agents)
        try:
            write_whole(paths[name], encode_npz(recording))
        except OSError as error:
            raise JaxrlError(f"Cannot write {paths[name]}: {error.strerror}.") from error
        mean = np.mean([episode.returns[agent] for episode in played for agent in agents])
        lines.append(
            f"Wrote {paths[name]}: {len(recording.episode_start):,} steps from {episodes:,} "
            f"episode{'s' * (episodes > 1)}, with a mean return of {mean:.4g}."
        )
    if cut := sum(not episode.ended for episode in played):
        lines.append(f"{cut:,} of the episodes were cut off at eval.max_steps.")
    return lines


def _play(policy: Policy, count: int) -> list[Episode]:
    agent, state, config = policy.agent, policy.state, policy.agent.config
    sample = config.eval.sample
    if agent.clones.source:
        with contextlib.closing(HostedEvaluator(agent)) as evaluator:
            return evaluator.record(state, count)

    def start(keys: Array, _numbers: Array) -> Clone:
        return start_final_lesson(agent, keys)

    def decide(key: Array, clones: Clone) -> tuple[Tree, Tree]:
        noise = agent.learner.draw_noise(key, len(clones.episode_start))
        decision = agent.learner.decide(state, clones.observation, clones.memory, noise, not sample)
        return decision.command, decision.memory

    episodes = play_episodes(agent.clones, start, decide, config.seed, config.eval.max_steps, count)
    return list(episodes)


def _check_free(paths: list[Path]) -> None:
    for path in paths:
        if not os.path.isdir(path.parent):
            raise JaxrlError(f"There is no folder {path.parent} to write the recording in.")
        if os.path.lexists(path) and not is_our_recording(path):
            raise JaxrlError(
                f"{path} exists and is not from `jaxrl record`. Give another name with -o."
            )
