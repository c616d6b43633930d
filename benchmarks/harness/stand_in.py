"""The tests' stand-in for a Unity player."""

import json
import runpy
from pathlib import Path

from benchmarks.harness.processes import ROOT

_MODULE = runpy.run_path(str(ROOT / "tests" / "simulators" / "stand_in.py"))
write_build, read_log = _MODULE["write_build"], _MODULE["read_log"]


def settings(folder: Path, arguments: list[str]) -> list[str]:
    path = write_build(folder)
    return ["env.id=unity", f"env.unity.path={path}", f"env.unity.args={json.dumps(arguments)}"]
