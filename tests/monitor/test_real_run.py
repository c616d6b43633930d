"""Stop, and then `jaxrl play`, on a run of the real command."""

import json
import subprocess
import sys
import time

from PIL import Image

JAXRL = [sys.executable, "-m", "jaxrl"]
TINY = ["env.num_envs=4", "ppo.rollout_steps=16", "ppo.minibatch_size=64", "eval.episodes=0"]


def test_stop_keeps_an_agent_that_can_be_played(client, directory, monkeypatch):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "1")
    monkeypatch.setenv("XLA_FLAGS", "")  # compiled as for users
    folder = directory / "real"
    settings = [f"run_dir={folder}", "total_steps=1e9", "log.every=2000", *TINY]
    with subprocess.Popen([*JAXRL, "run", *settings], stdout=subprocess.DEVNULL) as training:
        try:
            while not (client.runs() and client.json(client.path_of("real"))["members"]):
                assert training.poll() is None
                time.sleep(0.2)
            assert client.stop("real") == 200
            assert training.wait(300) == 0
        finally:
            training.kill()

    summary = json.loads((folder / "summary.json").read_text())
    details = client.json(client.path_of("real"))
    assert (summary["ended_by"], client.runs()["real"]["state"]) == ("request", "stopped")
    assert details["final"]["step"] == summary["steps"]
    assert details["final"]["time_share/learn"] == summary["time_shares"]["learn"]
    assert (details["env"], details["devices"]) == ("CartPole-v1", ["cpu:0"])
    assert details["members"][0]["curves"].keys() >= {
        *("episode/return", "episode/average_return", "episode/q0", "episode/length"),
        *("loss/policy", "loss/value", "policy/entropy", "value/explained_variance"),
        "speed/steps_per_second",
    }

    play = [*JAXRL, "play", str(folder), "--checkpoint", str(summary["steps"])]
    assert "with a return of" in subprocess.check_output(play, text=True)
    with Image.open(folder / "replay.gif") as gif:
        assert gif.n_frames > 5
    served = client.request("GET", f"{client.path_of('real')}/replay")
    assert served == (200, (folder / "replay.gif").read_bytes())
