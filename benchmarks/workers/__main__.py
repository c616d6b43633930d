"""Read a function's arguments from a JSON file, and replace them with its result.

This runs under the peers' interpreters too, so it needs only Python 3.10's own library.
"""

import importlib
import json
import platform
import sys
import time
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

PACKAGES = """jaxrl rejax ajax-rl stable-baselines3 sbx-rl mlagents
    jax flax optax gymnax gymnasium torch"""


def main(target: str, file: Path) -> None:
    module, name = target.split(".")
    function = getattr(importlib.import_module(f"benchmarks.workers.{module}"), name)
    imported = time.time()
    # As namespaces, a config reads as it does in jaxrl: `config.ppo.epochs`.
    arguments = json.loads(file.read_text(), object_hook=lambda keys: SimpleNamespace(**keys))
    result = function(**vars(arguments))
    versions = {"python": platform.python_version()} | {
        name: found.version
        for name in PACKAGES.split()
        for found in metadata.distributions(name=name)
    }
    file.write_text(json.dumps(result | {"imported": imported, "versions": versions}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
