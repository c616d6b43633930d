"""Gymnasium environments whose every step can be foreseen, and ways to drive a fleet of them."""

import os
import signal
import subprocess
import sys
import time

import gymnasium
import numpy as np
from gymnasium import spaces

from jaxrl.config.settings import EnvConfig
from jaxrl.simulators.base import ALONE
from jaxrl.simulators.fleet import Fleet
from jaxrl.simulators.sources import make_source

STEP, END, RAISE, EXIT, HANG, REFUSE, SPAWN, GRIP = range(8)


class Obedient(gymnasium.Env):
    """Does what its action names. It shows its step count, `size` and a number of its episode."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = spaces.Discrete(8)
    size = 1.0

    def __init__(self):
        self.seen = np.zeros(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen[:] = 0, self.size, self.np_random.random()  # always the same array
        return self.seen, {}

    def step(self, action):
        self.seen[0] += 1
        if action == RAISE:
            raise RuntimeError("the solver diverged")
        if action == EXIT:
            os._exit(3)
        while action == HANG:
            time.sleep(0.01)
        if action == REFUSE:
            return np.zeros(5), 0.0, False, False, {}
        if action == SPAWN:
            print("Words on the standard output do no harm.")
            for apart in (False, True):
                sleeper = [sys.executable, "-S", "-c", "import time; time.sleep(100)"]
                subprocess.Popen(sleeper, start_new_session=apart)
        if action == GRIP:
            print("gripping", flush=True)
            sum(range(10**12))  # never lets go of the GIL
        info = {"is_success": True, "stats": {"steps": self.seen[0], "name": "text"}}
        return self.seen, 1.0, action == END, False, info


class Sleepy(gymnasium.Env):
    observation_space = action_space = spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        time.sleep(0.01)
        return 0, 0.0, False, False, {}


class Signalling(Obedient):
    def __init__(self):
        super().__init__()
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM))


gymnasium.register("Signalling-v0", Signalling)
gymnasium.register("Obedient-v0", Obedient, max_episode_steps=5)
gymnasium.register("Sleepy-v0", Sleepy)


def make_fleet(name, clones, notify=print, lesson=None, **settings):
    config = EnvConfig(id=name if "/" in name else f"gymnasium/{name}", num_envs=clones, **settings)
    return Fleet(make_source(config), config, clones, lesson or {}, notify)


def step(fleet, *actions):
    fleet.send({ALONE: np.array(actions, np.int32)})
    return fleet.receive()
