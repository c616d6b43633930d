"""Run every benchmark of speed and learning, one after another.

`run.json` in --out lists those that have finished. A run that was cut short carries on from there,
as long as the code, the hardware and the options are the same.
"""

import hashlib
import json
import subprocess
import sys
import time
from importlib import metadata

from benchmarks.harness.options import make_parser
from benchmarks.harness.processes import ROOT
from benchmarks.harness.report import describe_host

SCRIPTS = [
    "throughput",
    "mlagents",
    "mlagents --gail",
    "breakout",
    "second_start",
    "slowdowns",
    "gymnasium_speed --solve",
    "overlap",
    "unity_exchanges",
    "growth",
    "many_agents",
    "car",
    "coverage",
    # The figures of these are not times, so they do not need an idle machine.
    "learning",
    "duel",
    "abilities",
    "imitation",
    "pbt",
]
_CODE = ("jaxrl/**/*.py", "experiments/*.yaml", "benchmarks/**/*.py")


def digest_code() -> str:
    files = sorted(path for pattern in _CODE for path in ROOT.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def main() -> None:
    options = make_parser(__doc__).parse_args()
    ledger = options.out / "run.json"
    setup = {"code": digest_code(), "jax": metadata.version("jax"), "set": options.set}
    setup |= describe_host()
    earlier = json.loads(ledger.read_text()) if ledger.exists() else {}
    is_unfinished = earlier.get("setup") == setup and len(earlier["minutes"]) < len(SCRIPTS)
    minutes = earlier["minutes"] if is_unfinished else {}
    if minutes:
        print(f"Carrying on after {', '.join(minutes)}. To start again, remove {ledger}.")
    for name in [name for name in SCRIPTS if name not in minutes]:
        started = time.monotonic()
        command = [sys.executable, "-m", *f"benchmarks.{name}".split(), *sys.argv[1:]]
        if not subprocess.run(command).returncode:
            minutes[name] = round((time.monotonic() - started) / 60, 1)
            ledger.write_text(json.dumps({"setup": setup, "minutes": minutes}, indent=1) + "\n")
    if failed := [name for name in SCRIPTS if name not in minutes]:
        sys.exit(f"Did not finish: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
