"""What the machine offers a run."""

import os

import psutil


def count_cores() -> int:
    """Those that this process may run on."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1
