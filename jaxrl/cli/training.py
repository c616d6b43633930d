"""One run of `jaxrl run`, with its progress line and its summary."""

from typing import Any

from rich.console import Console

from jaxrl.config.settings import Config
from jaxrl.reporting.terminal import TerminalProgress, describe_summary
from jaxrl.training.run_folder import RunFolder


def train(config: Config, folder: RunFolder, console: Console) -> dict[str, Any]:
    from jaxrl.fitting import fit
    from jaxrl.training.joining import join_cluster

    console.quiet = not join_cluster(config).leads
    # A simulator may change the sizes as it connects, and the folder then has them.
    settled = folder.read_config if config.env.simulator else lambda: config
    with TerminalProgress(settled, console) as progress:
        summary = fit(config, [progress]).summary
    console.print(describe_summary(summary))
    console.print(f"The run is in {folder.path}.")
    if summary["ended_by"] == "request":
        console.print(f"To carry on:\n  {folder.resume_command}")
    return summary
