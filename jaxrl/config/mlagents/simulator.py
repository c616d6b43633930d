"""What a trainer YAML says of a simulator on the host, as settings under `env`."""

from collections.abc import Container
from typing import Any

from jaxrl.config.fields import without_null
from jaxrl.config.mlagents.schema import TrainerFile

_WITHOUT_END = 10**6


def convert_simulator(file: TrainerFile, kind: str | None, given: Container[str]) -> dict[str, Any]:
    """Only what the file has written, so our defaults hold for the rest."""
    threaded = [each.threaded for each in file.trained if each.threaded is not None]
    env = {"overlap": all(threaded)} if kind and threaded else {}
    return env | (_convert_unity(file, given) if kind == "unity" else {})


def _convert_unity(file: TrainerFile, given: Container[str]) -> dict[str, Any]:
    own, restarts = file.env_settings, file.env_settings.max_lifetime_restarts
    unity = {
        "path": own.env_path,
        "args": own.env_args,
        "players": own.num_envs,
        "areas": own.num_areas,
        # ML-Agents keeps this port for builds, and the editor has its own.
        "port": own.base_port if own.env_path and "env.unity.path" not in given else None,
    }
    env = {
        "timeout": own.timeout_wait,
        "restarts": _WITHOUT_END if restarts == -1 else restarts,
        "unity": without_null(unity) | file.engine_settings.model_dump(exclude_unset=True),
    }
    return without_null(env)
