"""The example is built and trained as its YAML file says. Random play earns each agent about 10."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from runs.command import jaxrl

EXAMPLE = Path(__file__).parents[2] / "examples" / "fmu"


def test_three_agents_learn_in_one_fmu(tmp_path):
    experiment = shutil.copy(EXAMPLE / "carts.yaml", tmp_path)
    build = ["build", "-f", EXAMPLE / "carts.py", "-d", tmp_path]
    subprocess.run([sys.executable, "-m", "pythonfmu", *build], check=True)
    briefly = ("total_steps=6000", "eval.episodes=8", "env.workers=1", "env.overlap=false")
    jaxrl("run", f"exp={experiment}", f"run_dir={tmp_path / 'run'}", *briefly)
    scores = json.loads((tmp_path / "run" / "summary.json").read_text())["eval"]
    assert all(scores[f"return_mean/{cart}"] > 35 for cart in ("left", "middle", "right"))
