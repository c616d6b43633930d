"""Joining JAX's distributed runtime, from the `cluster` keys or from Slurm's variables."""

import functools
import ipaddress
import os
import socket
from typing import Any

import jax
from jax._src import xla_bridge
from jax._src.clusters import SlurmCluster
from jax._src.distributed import global_state
from jax._src.lib import _jax

from jaxrl.config.cluster import ClusterConfig
from jaxrl.config.errors import JaxrlError, first_line
from jaxrl.config.settings import Config
from jaxrl.training.cluster import ALONE, Cluster

_KEYS = ("coordinator", "processes", "process")
_OPT_OUT = "To train in this process alone, add cluster.processes=1."


def join_cluster(config: Config) -> Cluster:
    """Wait for the run's other processes, if it has any. This must come before any JAX array."""
    settings = locate_processes(config.cluster)
    if config.cluster.processes == 1 or not (settings or jax.distributed.is_initialized()):
        return ALONE
    if config.env.simulator:
        raise JaxrlError(
            "A simulator on the host trains in one process, since its clones and its restarts "
            f"cannot be kept in step across machines. {_OPT_OUT}"
        )
    if settings and not jax.distributed.is_initialized():
        _connect(settings)
    return Cluster(jax.process_count(), jax.process_index(), config.cluster.timeout)


def locate_processes(settings: ClusterConfig) -> ClusterConfig | None:
    """`settings` with Slurm's values for the keys not given, or None for a lone process."""
    given = settings.model_dump(exclude_none=True)
    found = (_read_slurm() if _is_one_of_several_tasks() else {}) | given
    if found.get("processes") == 1 or not found.keys() & set(_KEYS):
        return None
    if missing := [f"cluster.{key}" for key in _KEYS if key not in found]:
        raise JaxrlError(f"A run in several processes also needs {' and '.join(missing)}.")
    if found["process"] >= found["processes"]:
        raise JaxrlError(
            f"This is process {found['process']}, but cluster.processes is {found['processes']}."
        )
    return settings.model_copy(update=found)


def own_gpus() -> list[int] | None:
    """This task's share of a node's GPUs, unless Slurm already shows it only its own."""
    if not _is_one_of_several_tasks():
        return None
    nodes = int(os.environ.get("SLURM_STEP_NUM_NODES", 1))
    tasks = -(-int(os.environ["SLURM_STEP_NUM_TASKS"]) // nodes)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES") or os.environ.get("ROCR_VISIBLE_DEVICES", "")
    share, task = len(visible.split(",")) // tasks, int(os.environ["SLURM_LOCALID"])
    return list(range(task * share, (task + 1) * share)) if tasks > 1 and share else None


def _is_one_of_several_tasks() -> bool:
    """A batch script or an interactive shell has Slurm's variables too, but no peers."""
    several = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1
    return several and SlurmCluster.is_env_present() and "SLURM_PTY_PORT" not in os.environ


def _read_slurm() -> dict[str, Any]:
    port = os.environ.get("JAX_COORDINATOR_PORT")
    return {
        "coordinator": SlurmCluster.get_coordinator_address(None, port),
        "processes": int(os.environ["SLURM_STEP_NUM_TASKS"]),
        "process": SlurmCluster.get_process_id(),
    }


def _connect(settings: ClusterConfig) -> None:
    if xla_bridge.backends_are_initialized():
        raise JaxrlError(
            "JAX has already started in this process, and can no longer join the others.\n"
            "Call jaxrl.join_cluster(config) before making an environment, an agent or an array. "
            + _OPT_OUT
        )
    address = str(settings.coordinator)
    listens_at = os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", address)
    host = _resolve(address)[4][0]
    if settings.process == 0:
        _check_free(listens_at)
    # That service would swallow SIGTERM, which `fit` answers itself.
    jax.config.update("jax_enable_preemption_service", False)
    # Or a GPU's compiler would wait for the others, though only the leader compiles the replay.
    os.environ["XLA_FLAGS"] = f"--xla_gpu_shard_autotuning=false {os.environ.get('XLA_FLAGS', '')}"
    jax.distributed.initialize(
        address,
        settings.processes,
        settings.process,
        own_gpus(),
        cluster_detection_method="deactivate",  # the others would ask clouds' metadata servers
        initialization_timeout=settings.join_timeout,
        heartbeat_timeout_seconds=settings.timeout,
        coordinator_bind_address=listens_at,
    )
    if ipaddress.ip_address(host).is_loopback and listens_at == address:
        # Or the CPU's collectives would listen at the address of this machine's name.
        gloo = _jax.make_gloo_tcp_collectives(global_state.client, hostname=host)
        factory = functools.partial(xla_bridge.make_cpu_client, gloo)
        xla_bridge.register_backend_factory("cpu", factory, priority=0, fail_quietly=False)


def _resolve(address: str) -> Any:
    host, _, port = address.rpartition(":")
    try:
        return socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise JaxrlError(
            f"Cannot find {host} ({first_line(error)}). Check cluster.coordinator."
        ) from None


def _check_free(address: str) -> None:
    """JAX crashes if its coordinator cannot listen."""
    family, *_, where = _resolve(address)
    try:
        socket.create_server(where, family=family).close()
    except OSError as error:
        raise JaxrlError(
            f"Process 0 cannot listen at {address} ({os.strerror(error.errno or 0)}).\n"
            "Give cluster.coordinator an address of its machine, and a free port."
        ) from None
