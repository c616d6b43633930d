"""Where the shipped experiments are. `--help` lists them, so this imports next to nothing."""

from pathlib import Path


def shipped_experiments() -> dict[str, Path]:
    """The experiments inside the wheel, or beside the package in a source checkout."""
    package = Path(__file__).parents[1]
    folder = package / "experiments"
    if not folder.is_dir():
        folder = package.parent / "experiments"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}
