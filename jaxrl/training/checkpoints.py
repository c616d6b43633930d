"""Checkpoints: named arrays in Orbax's format, with a digest that shows any damage."""

import hashlib
import json
import shutil
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl.config.errors import JaxrlError, first_line
from jaxrl.envs.types import Tree
from jaxrl.training import run_files
from jaxrl.training.cluster import ALONE, Cluster
from jaxrl.training.devices import fetch, lies_elsewhere
from jaxrl.training.progress import best_of, rank
from jaxrl.training.run_folder import RunFolder, check_format
from jaxrl.training.shards import digest_all_shards, digest_own_shards

_CLEANING_ROUNDS, _SETTLING_SECONDS = 10, 0.5


class Checkpoint(NamedTuple):
    path: Path
    arrays: dict[str, np.ndarray]
    info: dict[str, Any]

    def fill(self, template: Tree, prefix: str = "") -> Tree:
        """`template` with each leaf replaced by the saved array of its name and shape."""

        def saved(path: Any, leaf: Any) -> Any:
            name, wanted = prefix + _name(path), leaf
            if _is_key(leaf):
                wanted = jax.eval_shape(jax.random.key_data, leaf)
            array = self.arrays.get(name) if leaf.size else np.zeros(wanted.shape, wanted.dtype)
            if array is None or _kind(array) != _kind(wanted):
                raise JaxrlError(
                    f"{self.path} does not fit these settings: {name} should be {_kind(wanted)}, "
                    f"but the checkpoint has {'nothing' if array is None else _kind(array)}."
                )
            if _is_key(leaf):
                return jax.random.wrap_key_data(jax.numpy.asarray(array), dtype=leaf.dtype)
            return array

        return jax.tree.map_with_path(saved, template)

    def member(self, index: int) -> "Checkpoint":
        """One member of a population, as if it had trained alone."""
        count = len(self.info["scores"])
        if not 0 <= index < count:
            raise JaxrlError(f"{self.path} has members 0 to {count - 1}, and no member {index}.")
        if count == 1:
            return self
        return self._replace(arrays={name: array[index] for name, array in self.arrays.items()})

    @property
    def best_member(self) -> int:
        return best_of(self.info["scores"])


class Checkpoints:
    """The checkpoints of a run, each in a folder named by its step."""

    def __init__(
        self, folder: RunFolder, notify: Callable[[str], object], cluster: Cluster = ALONE
    ) -> None:
        self._folder, self._notify, self._cluster = folder, notify, cluster
        self._path = (folder / run_files.CHECKPOINTS).absolute()
        self._writer = ThreadPoolExecutor(1, "jaxrl-checkpoint")
        self._saving: Future[None] | None = None
        self._scores: dict[int, tuple] = {}

    def steps(self) -> list[int]:
        """Oldest first. Orbax names a save that is under way otherwise, and renames it whole."""
        return sorted(int(path.name) for path in self._path.glob("*") if path.name.isdecimal())

    def save(self, step: int, tree: Tree, info: dict[str, Any], keep: int) -> None:
        """Write in the background. `info["scores"]` ranks the members and the checkpoints."""
        self.wait()
        self._saving = self._writer.submit(self._write, step, _named_leaves(tree), info, keep)

    def wait(self, only_if_done: bool = False) -> None:
        """Finish the save under way, and raise its error if it failed."""
        if self._saving and (self._saving.done() or not only_if_done):
            saving, self._saving = self._saving, None
            saving.result()

    def read(self, which: str | int = "latest") -> Checkpoint:
        """The `latest` sound checkpoint, the `best`, or that of a step."""
        steps = self.steps()[::-1]
        if which == "best":
            steps.sort(key=self._score, reverse=True)
        elif which != "latest":
            steps = [step for step in steps if str(step) == str(which)]
        for step in steps:
            try:
                return self._read(step)
            except JaxrlError:
                raise
            except Exception as error:  # Orbax has no one error for damage
                self._notify(f"Checkpoint {step} is damaged ({_brief(error)}), and is passed over.")
        if steps:
            raise JaxrlError(f"{self._folder.path} has no sound checkpoint to serve as {which}.")
        if not self.steps():
            raise JaxrlError(f"{self._folder.path} has no checkpoint yet.")
        raise JaxrlError(
            f"{self._folder.path} has no checkpoint {which}. "
            f"Choose latest, best or a step: {', '.join(map(str, self.steps()[-20:]))}."
        )

    def set_aside_after(self, step: int) -> None:
        """Clear the way for saves after `step`: damaged checkpoints, and unfinished ones."""
        for later in (each for each in self.steps() if each > step):
            shutil.rmtree(self._path / f"damaged-{later}", ignore_errors=True)
            (self._path / str(later)).rename(self._path / f"damaged-{later}")
        self._remove_unfinished()

    def _write(self, step: int, leaves: dict[str, Any], info: dict[str, Any], keep: int) -> None:
        sharded = {name: leaf for name, leaf in leaves.items() if lies_elsewhere(leaf)}
        arrays = named_arrays({name: leaves[name] for name in leaves.keys() - sharded.keys()})
        info = json.loads(json.dumps(info | self._describe(sharded) | {"format": run_files.FORMAT}))
        metadata = info | {"digest": _seal(arrays, info)}
        try:
            if self._cluster.leads:
                self._folder.sync_records()
            with _checkpointer(self._cluster) as orbax:
                orbax.save(self._path / str(step), arrays | sharded, custom_metadata=metadata)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
            # Its other writes are still under way, and may bring the folder back.
            for _ in range(_CLEANING_ROUNDS):
                if not self._remove_unfinished():
                    break
                time.sleep(_SETTLING_SECONDS)
            raise self._folder.cannot_write(f"checkpoint {step}: {_brief(error)}") from error
        self._scores[step] = max(map(rank, info["scores"]))
        if self._cluster.leads:
            self._keep_only(keep)

    def _describe(self, sharded: dict[str, jax.Array]) -> dict[str, Any]:
        """How the arrays that lie in several processes are cut, and a digest of their shards."""
        if not sharded:
            return {}
        return {
            "shard_shapes": {name: x.sharding.shard_shape(x.shape) for name, x in sharded.items()},
            "shard_digest": hex(sum(self._cluster.exchange(digest_own_shards(sharded), "saving"))),
        }

    def _keep_only(self, keep: int) -> None:
        steps = self.steps()
        for old in set(steps[:-keep]) - {max(reversed(steps), key=self._score)}:
            # Renamed first, so that a crash leaves no half of a checkpoint under its step.
            shutil.rmtree((self._path / str(old)).rename(self._path / f"{old}.removed-tmp"))
            del self._scores[old]

    def _remove_unfinished(self) -> bool:
        """Returns whether there were any."""
        found = list(self._path.glob("*-tmp*"))
        for unfinished in found:
            shutil.rmtree(unfinished, ignore_errors=True)
        return bool(found)

    def _read(self, step: int) -> Checkpoint:
        path, info = self._path / str(step), self._info(step)
        check_format(path, info["format"])
        with _checkpointer() as orbax:
            arrays = _restore_on_host(orbax, path)
        if shapes := info.get("shard_shapes", {}):
            info["shard_digest"] = hex(digest_all_shards(arrays, shapes))
        whole = {name: arrays[name] for name in arrays.keys() - shapes.keys()}
        if info.pop("digest") != _seal(whole, info):
            raise ValueError("its digest does not match")
        return Checkpoint(path, arrays, info)

    def _info(self, step: int) -> dict[str, Any]:
        with _checkpointer() as orbax:
            return dict(orbax.metadata(self._path / str(step)).custom_metadata)

    def _score(self, step: int) -> tuple:
        if step not in self._scores:
            try:
                self._scores[step] = max(map(rank, self._info(step)["scores"]))
            except Exception:  # a damaged checkpoint ranks last
                self._scores[step] = ()
        return self._scores[step]


def named_arrays(tree: Tree) -> dict[str, np.ndarray]:
    """Host copies of the leaves by their paths, without empty ones, which Orbax refuses."""
    return {name: np.asarray(leaf) for name, leaf in fetch(_named_leaves(tree)).items()}


def _named_leaves(tree: Tree) -> dict[str, Any]:
    plain = jax.tree.map(lambda leaf: jax.random.key_data(leaf) if _is_key(leaf) else leaf, tree)
    return {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(plain) if leaf.size}


def leaf_names(tree: Tree) -> list[str]:
    return [_name(path) for path, _ in jax.tree.leaves_with_path(tree)]


def digest(arrays: Mapping[str, np.ndarray]) -> str:
    """SHA-256 of the arrays' bytes, in the order of their names."""
    hasher = hashlib.sha256()
    for name in sorted(arrays):
        hasher.update(arrays[name].tobytes())
    return hasher.hexdigest()


def _seal(arrays: Mapping[str, np.ndarray], info: dict[str, Any]) -> str:
    """A digest of all that a resume relies on."""
    text = json.dumps([digest(arrays), info], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _kind(array: Any) -> str:
    return f"{array.dtype}{list(array.shape)}"


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".").replace("/", "|")


def _brief(error: Exception) -> str:
    cause = error.__cause__ or error
    return first_line(cause).partition(" [source")[0] or type(cause).__name__


def _restore_on_host(checkpointer: Any, path: Path) -> dict[str, np.ndarray]:
    """Orbax would otherwise look for the devices that the arrays were saved from."""
    from orbax.checkpoint import RestoreArgs

    names = checkpointer.metadata(path).item_metadata.tree
    on_host = dict.fromkeys(names, RestoreArgs(restore_type=np.ndarray))
    restored = checkpointer.restore(path, restore_args=on_host)
    return {name: np.asarray(array) for name, array in restored.items()}


def _checkpointer(cluster: Cluster = ALONE) -> Any:
    import orbax.checkpoint as orbax  # slow to import, and not needed before the first save

    # Unless they are listed, the processes wait for each other on the devices, which are training.
    processes = set(range(cluster.size)) if cluster.size > 1 else {jax.process_index()}
    options = orbax.options.MultiprocessingOptions(min(processes), processes)
    handler = orbax.PyTreeCheckpointHandler(multiprocessing_options=options)
    return orbax.Checkpointer(handler, multiprocessing_options=options)
