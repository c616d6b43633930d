"""One episode of a policy, as a GIF."""

import io
import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from PIL import Image

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.clones import Clone
from jaxrl.envs.types import Tree
from jaxrl.ppo.agent import Agent, State
from jaxrl.ppo.evaluate import play_step, start_final_lesson
from jaxrl.ppo.learner import LearnerState
from jaxrl.training import run_files
from jaxrl.training.loop import CHECKPOINT_SECONDS, Loop
from jaxrl.training.population import lessons_of
from jaxrl.training.progress import Progress
from jaxrl.training.run_folder import RunFolder, write_whole

log = logging.getLogger("jaxrl")

MAX_SHOWN_STEPS = 1000
MAX_FRAMES = 500
FRAME_MILLISECONDS = 50
LAST_FRAME_MILLISECONDS = 1000

# Steps for each call to the device: few calls, since each may wait for a block of training.
_STRETCH = 250
_PALETTE_FRAMES = 8


class Episode(NamedTuple):
    total: float
    length: int
    shown: list[Clone]  # on the host, one for each frame


class Replayer:
    """Plays a whole episode in the last lesson, and draws its first `MAX_SHOWN_STEPS` steps."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._start, self._advance = jax.jit(self._first_clone), jax.jit(self._stretch)

    def write(
        self,
        state: LearnerState,
        path: Path,
        seed: int = 0,
        lessons: Tree = None,
        loops: bool = True,
    ) -> tuple[float, int]:
        """Write the GIF, and return the episode's return and length."""
        if path.suffix.lower() != ".gif" or path.is_dir():
            raise JaxrlError(f"A replay is a file whose name ends in .gif, and {path} is not.")
        if not path.parent.is_dir():
            raise JaxrlError(f"There is no folder {path.parent} to write the replay in.")
        episode = self.play(state, seed, lessons)
        write_whole(path, self._film(episode.shown, loops))
        return episode.total, episode.length

    def play(self, state: LearnerState, seed: int = 0, lessons: Tree = None) -> Episode:
        if self._agent.clones.source:
            raise JaxrlError(
                "A simulator draws its own pictures. Watch it during `jaxrl eval RUN`, which for "
                "Gymnasium needs env.num_envs=1 env.workers=1 env.kwargs.render_mode=human."
            )
        limit = self._agent.config.eval.max_steps
        carry = self._start(np.uint32(seed), lessons)
        kept = [jax.device_get(carry[1])]
        total, length, is_over = 0.0, 0, False
        while not is_over and length < limit:
            carry, (clones, rewards, ended) = self._advance(state, carry)
            if length < MAX_SHOWN_STEPS:
                kept.append(jax.device_get(clones))
            ended = np.asarray(ended)[: limit - length]
            is_over = bool(ended.any())
            steps = int(ended.argmax()) + 1 if is_over else len(ended)
            total += float(np.asarray(rewards)[:steps].sum())
            length += steps

        visited = [(part, row) for part in kept for row in range(len(part.episode_start))]
        # An environment's own `step` ends an episode in the first state of the next.
        last = min(length - (is_over and self._agent.clones.has_own_step), MAX_SHOWN_STEPS)
        # An even stride keeps the motion smooth, and the last frame shows how the episode ends.
        times = [*range(0, last, -(-last // MAX_FRAMES) or 1), last]
        shown = [jax.tree.map(itemgetter(visited[t][1]), visited[t][0]) for t in times]
        return Episode(total, length, shown)

    def _first_clone(self, seed: jax.Array, lessons: Tree) -> tuple[jax.Array, Clone]:
        keys = jax.random.split(jax.random.key(seed))
        return keys[0], start_final_lesson(self._agent, keys[1:], lessons)

    def _stretch(self, state: LearnerState, carry: tuple[jax.Array, Clone]) -> Tree:
        def step(clones: Clone, key: jax.Array) -> Tree:
            clones, outcome = play_step(self._agent, state, key, clones, sample)
            reward = outcome.rewards["extrinsic"].reshape(1, -1).mean(1, where=self._agent.counted)
            result = clones, reward, clones.episode_start
            return clones, jax.tree.map(itemgetter(0), result)

        sample, keys = self._agent.config.eval.sample, jax.random.split(carry[0], _STRETCH + 1)
        clones, results = jax.lax.scan(step, carry[1], keys[1:])
        return (keys[0], clones), results

    def _film(self, shown: list[Clone], loops: bool) -> bytes:
        from jaxrl.envs.pictures import picture  # it imports gymnax, which is slow

        def draw(clone: Clone) -> Image.Image:
            seen = clone.observation
            if clones.cast:  # the first agent's
                seen = jax.tree.map(itemgetter(0), seen.own[0])
            return picture(clones.env, clone.env_state, params, seen)

        clones = self._agent.clones
        # On an accelerator, any JAX call in a drawing would wait for a whole block of training.
        with jax.default_device(_host_device()):
            params = jax.device_get(clones.params_for(shown[0].parameters))
            return _encode(draw, shown, loops)


class ReplayWriter:
    """Keeps `replay.gif` recent for the monitor: in the background, at most once a minute."""

    def __init__(self, agent: Agent, loop: Loop, folder: RunFolder) -> None:
        self._replayer, self._loop, self._path = Replayer(agent), loop, folder / run_files.REPLAY
        self._agent, self._pool = agent, ThreadPoolExecutor(1, "jaxrl-replay")
        self._writing: Future | None = None
        self._last = loop.progress.seconds
        if agent.config.log.replay and not agent.clones.source:
            loop.after_save = self._after_save

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def _after_save(self, state: State, progress: Progress) -> None:
        is_busy = self._writing is not None and not self._writing.done()
        if progress.seconds - self._last >= CHECKPOINT_SECONDS and not is_busy:
            self._last = progress.seconds
            best = self._loop.program.members(state.learner)[progress.best_member]
            lessons = lessons_of(self._agent, progress, progress.best_member)
            self._writing = self._pool.submit(self._write, best, progress.updates, lessons)

    def _write(self, state: LearnerState, seed: int, lessons: Tree) -> None:
        try:
            # A browser that loops a GIF takes a tenth of a core, perhaps from the training.
            self._replayer.write(state, self._path, seed, lessons, loops=False)
        except Exception as error:  # a picture is not worth a run
            log.warning("The replay failed: %s", error)


def _host_device() -> Any:
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out
        return None


def _encode(draw: Callable[[Clone], Image.Image], shown: list[Clone], loops: bool) -> bytes:
    """One palette for all frames is quicker than one each, and keeps colours from flickering."""
    samples = map(draw, [*shown[:: -(-len(shown) // _PALETTE_FRAMES)], shown[-1]])
    pixels = np.concatenate([np.asarray(frame).reshape(1, -1, 3) for frame in samples], axis=1)
    palette = Image.fromarray(pixels).quantize(255, Image.Quantize.MAXCOVERAGE)
    first, *rest = (
        draw(each).quantize(palette=palette, dither=Image.Dither.NONE) for each in shown
    )
    durations = [FRAME_MILLISECONDS] * len(rest) + [LAST_FRAME_MILLISECONDS]
    options = {"duration": durations, "loop": 0 if loops else None, "optimize": False}
    gif = io.BytesIO()
    first.save(gif, "GIF", save_all=True, append_images=rest, **options)
    return gif.getvalue()
