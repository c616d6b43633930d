"""Choosing the devices that hold a run, and checking that it fits on them."""

import contextlib
import ctypes
import gc
import platform
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import psutil
from jax.sharding import NamedSharding, PartitionSpec

from jaxrl.config.errors import JaxrlError, first_line
from jaxrl.envs.types import Tree

_HOW_TO_GET = {
    "gpu": 'an NVIDIA driver and JAX\'s CUDA build: pip install -U "jax[cuda13]" (Linux or WSL)',
    "tpu": 'a TPU machine and JAX\'s TPU build: pip install -U "jax[tpu]"',
}
KEYS_TO_LOWER = (
    "Lower env.num_envs, ppo.rollout_steps, ppo.minibatch_size, ppo.epochs, actor.hidden, "
    "critic.hidden or seeds."
)
# A container's limit, under version 2 and version 1 of Linux's control groups.
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def find_devices(wanted: str, notify: Callable[[str], object]) -> list[Any]:
    try:
        devices = jax.local_devices(backend=None if wanted == "auto" else wanted)
    except RuntimeError as error:
        raise JaxrlError(
            f"device={wanted}, but JAX finds no usable one ({first_line(error)}).\n"
            f"It needs {_HOW_TO_GET.get(wanted, 'JAX_PLATFORMS to allow it')}. Or use device=cpu."
        ) from None
    has_nvidia = shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists()
    if wanted == "auto" and devices[0].platform == "cpu" and has_nvidia:
        notify(
            "This machine has an NVIDIA card, but this JAX runs on the CPU only. "
            f"Using the card needs {_HOW_TO_GET['gpu']}."
        )
    return devices


def name_devices(devices: list[Any]) -> list[str]:
    return [
        f"{d.platform}:{d.id}" + ("" if d.platform == "cpu" else f" ({d.device_kind})")
        for d in devices
    ]


def lies_elsewhere(leaf: Any) -> bool:
    """Whether other processes hold parts of this array that this one lacks."""
    return isinstance(leaf, jax.Array) and not (
        leaf.is_fully_addressable or leaf.is_fully_replicated
    )


def fetch(tree: Tree) -> Tree:
    """`jax.device_get` for sharded arrays too. All processes must call it, in the same order."""

    def gather(leaf: Any) -> Any:
        """One array at a time, since a device need not have room for all members."""
        everywhere = NamedSharding(leaf.sharding.mesh, PartitionSpec())
        return np.array(jax.jit(_unchanged, out_shardings=everywhere)(leaf))

    return jax.device_get(jax.tree.map(lambda x: gather(x) if lies_elsewhere(x) else x, tree))


def _unchanged(tree: Tree) -> Tree:
    return tree


def place(tree: Tree, shardings: Tree) -> Tree:
    """`jax.device_put`, in which each of several processes moves only its own shards."""

    def place_leaf(sharding: NamedSharding, leaf: Any) -> Any:
        if sharding.is_fully_addressable or not getattr(leaf, "is_fully_addressable", True):
            return jax.device_put(leaf, sharding)
        whole = leaf if isinstance(leaf, jax.Array) else np.asarray(leaf)
        return jax.make_array_from_callback(whole.shape, sharding, whole.__getitem__)

    return jax.tree.map(place_leaf, jax.tree.broadcast(shardings, tree), tree)


def check_memory(needed: float, devices: list[Any]) -> None:
    """Refuse a run that needs more bytes than `devices` have. Each process checks its share."""
    own = [d for d in devices if d.process_index == jax.process_index()]
    needed, devices = needed * len(own) / len(devices), own
    if devices[0].platform == "cpu":
        available = _host_memory()
    else:
        available = sum((d.memory_stats() or {}).get("bytes_limit", needed) for d in devices)
    if needed > available:
        raise JaxrlError(
            f"This run needs about {needed / 1e9:,.1f} GB of memory, and there are "
            f"{available / 1e9:,.1f} GB. {KEYS_TO_LOWER}"
        )


@contextlib.contextmanager
def tidying_up_afterwards() -> Iterator[None]:
    """For compiling, whose many new objects would set off one garbage collection after another."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()
    # glibc keeps what the compiler's threads have freed, which can be over half a gigabyte.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _host_memory() -> float:
    limits = [path.read_text().strip() for path in map(Path, _MEMORY_LIMITS) if path.exists()]
    return min([psutil.virtual_memory().total, *map(int, filter(str.isdecimal, limits))])
