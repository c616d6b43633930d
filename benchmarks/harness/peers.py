"""The other trainers, each in a virtual environment of its own."""

import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import platformdirs

ENVIRONMENTS = platformdirs.user_cache_path("jaxrl-benchmarks")
_JAX_EXTRAS = {"jax-cuda13-plugin": "[cuda13]", "jax-cuda12-plugin": "[cuda12]", "libtpu": "[tpu]"}


class Peer(NamedTuple):
    title: str
    python: str
    requirements: list[str]
    uses_jax: bool = False


PEERS = {
    "rejax": Peer("Rejax", "3.12", ["rejax==0.1.3", "gymnax==0.0.9"], uses_jax=True),
    "ajax": Peer("Ajax", "3.12", ["ajax-rl==0.4.0"], uses_jax=True),
    "sb3": Peer("SB3", "3.11", ["stable-baselines3>=2.7,<3", "gymnasium[box2d]"]),
    "sbx": Peer("SBX", "3.12", ["sbx-rl==0.28.0", "gymnasium[box2d]"], uses_jax=True),
    "mlagents": Peer("ML-Agents", "3.10", ["mlagents==1.1.0", "torch==2.2.2", "setuptools<80"]),
}


def interpreter(name: str, given: list[tuple[str, Path]]) -> Path:
    """The one that `--python` gives for a peer, or else that of an environment made for it."""
    return dict(given).get(name) or install(name, ENVIRONMENTS / name)


def install(name: str, folder: Path) -> Path:
    """The interpreter of the peer's environment in `folder`, which is made unless it is ready."""
    peer, python, receipt = PEERS[name], folder / "bin" / "python", folder / "requirements.txt"
    requirements = peer.requirements + [_our_jax()] * peer.uses_jax
    if receipt.exists() and receipt.read_text().split() == requirements:
        return python
    if not shutil.which("uv"):
        sys.exit(f"Setting up {peer.title} needs uv: pip install uv. Or give --python {name}=PATH.")
    print(f"Setting up {peer.title} in {folder}", file=sys.stderr)
    for arguments in (
        ["venv", "--allow-existing", "--python", peer.python, str(folder)],
        # Without bytecode, the peer's first start would be charged for compiling its imports.
        ["pip", "install", "--compile-bytecode", "--python", str(python), *requirements],
    ):
        if subprocess.run(["uv", "--quiet", *arguments]).returncode:
            sys.exit(f"{peer.title} could not be set up. Give --python {name}=PATH instead.")
    receipt.write_text("\n".join(requirements))
    return python


def _our_jax() -> str:
    """A peer gets the same release and build of JAX as ours."""
    extras = (
        extra for name, extra in _JAX_EXTRAS.items() if any(metadata.distributions(name=name))
    )
    return f"jax{next(extras, '')}=={metadata.version('jax')}"
