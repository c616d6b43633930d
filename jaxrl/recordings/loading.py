"""From any source of demonstrations to what a learner takes."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from jaxrl.config.errors import JaxrlError
from jaxrl.config.settings import Config
from jaxrl.envs.actions import ActionSpec
from jaxrl.envs.arrays import count_bytes
from jaxrl.envs.clones import Clones
from jaxrl.envs.observations import ObservationSpec
from jaxrl.envs.types import own_view
from jaxrl.recordings.arrays import fit_arrays, name_leaves
from jaxrl.recordings.npz import read_npz
from jaxrl.recordings.playing import join
from jaxrl.recordings.scripted import play_script
from jaxrl.recordings.types import Demonstrations, Recording, check_size
from jaxrl.recordings.unity import fit_demo
from jaxrl.recordings.unity_file import read_demo

SCRIPTED = "scripted"
_SUFFIXES = (".demo", ".npz")


def load_demonstrations(
    source: str | os.PathLike[str] | Recording,
    clones: Clones,
    observations: ObservationSpec,
    actions: ActionSpec,
    action_scale: float,
    agents: Sequence[str] = (),
    *,
    config: Config,
) -> Demonstrations:
    """Demonstrations for one policy. It may be called while JAX is tracing.

    Args:
        source: The word `scripted`, the path of a file or folder, or arrays.
        observations, actions: The policy's spaces. What only a centralised critic sees is left out.
        agents: The policy's agents, if the environment has several.
        config: The run's settings, whose `env.params` a script plays through.
    """
    spaces = own_view(observations.sensors), actions, action_scale
    if isinstance(source, Recording):
        with _blaming("The demonstrations given as arrays"):
            return fit_arrays(name_leaves(source), *spaces)
    if not isinstance(source, str | os.PathLike):
        raise JaxrlError(
            f"Demonstrations are a path, the word {SCRIPTED} or a jaxrl.Recording, "
            f"not a {type(source).__name__}."
        )
    if isinstance(source, str) and source.lower() == SCRIPTED:
        with _blaming("Scripted demonstrations"):
            return fit_arrays(name_leaves(play_script(clones, config, agents)), *spaces)
    parts, size = [], 0
    with _blaming(f"The demonstrations in {source}"):
        files = _find_files(source)
    for path in files:
        with _blaming(f"The demonstrations in {path}"):
            if path.suffix.lower() == ".demo":
                parts.append(fit_demo(read_demo(path), *spaces))
            else:
                parts.append(fit_arrays(read_npz(path), *spaces))
            check_size(size := size + count_bytes(parts[-1]))
    return join(parts) if len(parts) > 1 else parts[0]


def _find_files(source: str | os.PathLike[str]) -> list[Path]:
    path = Path(os.path.expanduser(source))
    if not (os.fspath(source) and path.exists()):
        raise JaxrlError(
            f"There is no such file or folder, looking from {Path.cwd()}. "
            f"Give the path of a .demo or .npz file or of their folder, or the word {SCRIPTED}."
        )
    if not path.is_dir():
        if not _is_recording(path):
            raise JaxrlError("A recording is a file whose name ends in .demo or .npz.")
        return [path]
    # Hidden files include what macOS leaves beside each file on a shared disk.
    visible = (each for each in path.iterdir() if not each.name.startswith("."))
    if not (files := sorted(filter(_is_recording, visible))):
        raise JaxrlError(
            "The folder holds no .demo or .npz file. `jaxrl record RUN` makes one from a run."
        )
    return files


def _is_recording(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and path.is_file()


@contextlib.contextmanager
def _blaming(subject: str) -> Iterator[None]:
    try:
        yield
    except JaxrlError as error:
        raise JaxrlError(f"{subject} cannot be used.\n{error}") from error
    except OSError as error:
        raise JaxrlError(f"{subject} cannot be read: {error.strerror or error}.") from error
