"""Run every benchmark of speed and learning, one after another."""

import subprocess
import sys

from benchmarks.harness.options import make_parser

SCRIPTS = ["throughput", "mlagents", "breakout", "second_start", "slowdowns", "learning", "car"]
SCRIPTS += ["coverage", "many_agents", "duel", "abilities", "imitation", "pbt"]
SCRIPTS += ["gymnasium_speed", "overlap", "growth"]


def main() -> None:
    make_parser(__doc__).parse_args()
    failed = [
        name
        for name in SCRIPTS
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *sys.argv[1:]]).returncode
    ]
    if failed:
        sys.exit(f"Did not finish: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
