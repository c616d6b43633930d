"""A stand-in for a Unity player, with the order of events of ML-Agents' C# package.

`Link` is its `RpcCommunicator`, and `Academy` and `Agent` are their namesakes. An agent is shown a
number and one of three cues, and earns up to 1 for each decision by repeating both. The player logs
all that it is told, as lines of JSON. `benchmarks.unity_protocol` checks it against ML-Agents.
"""

import argparse
import io
import itertools
import json
import os
import random
import shlex
import struct
import sys
import time
import uuid
from pathlib import Path

import grpc
import numpy as np
from PIL import Image

from jaxrl.simulators.unity.messages import Message

ENGINE = uuid.UUID("e951342c-4f7e-11ea-b238-784f4387d1f7")
PARAMETERS = uuid.UUID("534c891e-810f-11ea-a9d0-822485860400")
STATISTICS = uuid.UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520")
CUSTOM = uuid.UUID(int=7)
AVERAGE, MOST_RECENT, SUM = range(3)
HEIGHT, WIDTH = 20, 24


def write_build(folder):
    """An executable that takes a built player's arguments."""
    path = Path(folder) / "Stand In.x86_64"
    command = shlex.join([sys.executable, "-P", os.path.abspath(__file__)])
    path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    path.chmod(0o755)
    return path


def read_log(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines() if line[:1] == "{"]


def parse(arguments):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    add = parser.add_argument
    add("--mlagents-port", type=int, default=5004)
    add("-logFile", default="-")
    add("--agents", nargs="+", default=["Seeker:0:4"], help="behaviour:team:count[:first step]")
    add("--period", type=int, default=1, help="steps between decisions")
    add("--own-clock", action="store_true", help="count that period from each episode's start")
    add("--max-step", type=int, default=8)
    add("--early", type=float, default=0, help="the chance of an ending at each step")
    add("--realign", action="store_true", help="put off those endings until the next decision")
    add("--respawn", action="store_true", help="replace each agent that ends with a new one")
    add("--duel", action="store_true", help="reward only the better of two, at the end")
    add("--cameras", action="store_true")
    add(
        "--constants",
        type=int,
        default=0,
        help="more sensors, which each show a tenth of their number",
    )
    add("--oddity", choices=["buffer", "nan"])
    add("--protocol", default="1.5.0")
    add("--hang", type=int, help="at this step")
    add("--crash", type=int, help="at this step")
    add("--log-actions", action="store_true")
    return parser.parse_known_args(arguments)[0]


class Link:
    def __init__(self, academy, port):
        self.academy = academy
        channel = grpc.insecure_channel(f"localhost:{port}", [("grpc.enable_http_proxy", 0)])
        self.call = channel.unary_unary(
            "/communicator_objects.UnityToExternalProto/Exchange",
            Message.SerializeToString,
            Message.FromString,
        )
        self.infos, self.asking, self.actions = {}, {}, {}
        self.announced, self.outgoing = set(), b""

    def exchange(self, message):
        message.header.status = 200
        try:
            answer = self.call(message)
        except grpc.RpcError:
            sys.exit()
        if answer.header.status != 200:
            self.academy.log(quit=True)
            sys.exit()
        return answer.input

    def initialize(self, protocol):
        greeting = {"protocol": protocol, "package": "3.0.0", "capabilities": {"basics": True}}
        welcome = self.exchange(Message(output={"greeting": greeting})).welcome
        self.academy.receive(self.exchange(Message()).orders.side_channels)
        return welcome

    def put(self, agent, info):
        self.infos.setdefault(agent.brain, []).append(info)
        self.actions.pop(agent.id, None)
        if not info["done"]:
            self.asking.setdefault(agent.brain, []).append(agent.id)

    def send(self, channel, content):
        self.outgoing += channel.bytes_le + struct.pack("<i", len(content)) + content

    def decide_batch(self):
        if not any(self.infos.values()):
            return
        message = Message()
        for name, infos in self.infos.items():
            message.output.news.brains.add(name=name, agents={"each": infos})
            if name not in self.announced:
                self.announced.add(name)
                sizes = {"continuous": 1, "branch_count": 2, "branches": [3, 2]}
                message.output.greeting.brains.add(brain_name=name, action_spec=sizes)
            infos.clear()
        message.output.news.side_channels, self.outgoing = self.outgoing, b""
        orders = self.exchange(message).orders
        self.academy.receive(orders.side_channels)
        asking, self.asking = self.asking, {}
        if orders.command == 1:
            return self.academy.reset()
        for brain in orders.brains:
            if brain.agents.each:
                self.actions |= zip(asking[brain.name], brain.agents.each, strict=True)


class Agent:
    ids = itertools.count()

    def __init__(self, academy, brain):
        self.academy, self.options, self.brain = academy, academy.options, brain
        self.id, self.reward, self.group_reward = next(self.ids), 0.0, 0.0
        self.is_done = self.wants_decision = self.wants_action = False
        self.forbidden = b""
        self.begin_episode()

    def begin_episode(self):
        self.steps, self.score, self.has_fallen = 0, 0.0, False
        self.level = self.academy.parameter("level", 0.0)
        self.academy.record("Level", self.level, MOST_RECENT)
        self.draw()

    def draw(self):
        self.target, self.cue = random.uniform(-0.5, 0.5), random.randrange(3)

    def sensors(self):
        """In the order of their names."""
        vector = [self.target, *(self.cue == each for each in range(3)), self.level, self.steps / 8]
        found = [floats("VectorSensor_size6", np.array(vector))]
        found += [
            floats(f"Constant{n:02}", np.array([n / 10])) for n in range(self.options.constants)
        ]
        if self.options.cameras:
            pixels = paint(self.cue)
            found += [
                camera("CameraSensor", 3, [pixels], [0, 1, 2]),
                camera("StackingSensor_size2_Grey", 2, [pixels, 255 - pixels], [0, 0, 0, 1, 1, 1]),
                floats("GridSensor", np.moveaxis(pixels[..., :2], -1, 0) / 255, [1, 2, 2]),
            ]
        if oddity := self.options.oddity:
            values = np.full((2, 3), np.nan if oddity == "nan" else 0)
            found.append(floats("Odd", values, [4, 1] if oddity == "buffer" else [1, 1]))
        return sorted(found, key=lambda sensor: sensor["name"])

    def report(self, done, interrupted=False):
        self.is_done = done
        info = {"id": self.id, "done": done, "max_step_reached": interrupted}
        info |= {"reward": self.reward, "group_reward": self.group_reward}
        self.academy.link.put(
            self, info | {"forbidden": self.forbidden, "observations": self.sensors()}
        )
        self.reward = self.group_reward = 0.0
        self.wants_decision = False

    def send_info(self):
        if self.wants_decision:
            self.forbidden = bytes(each == (self.cue + 1) % 3 for each in range(3)) + bytes(2)
            self.report(done=False)

    def end_episode(self, interrupted=False):
        if not self.is_done:
            self.report(True, interrupted)
            self.academy.record("Episodes", 1, SUM)
            self.wants_action = False
        if self.options.respawn:
            self.id, self.is_done = next(self.ids), False
        self.begin_episode()

    def step(self):
        if self.wants_action:
            self.wants_action = False
            self.act(self.academy.link.actions.pop(self.id, None))
        if self.options.duel:
            return
        if random.random() < self.options.early:
            self.has_fallen = True
        if self.has_fallen and not self.options.realign:
            self.end_episode()
        elif self.steps >= self.options.max_step:
            self.end_episode(interrupted=True)

    def act(self, action):
        """A reset leaves an agent that has asked without an action, so it does zeros."""
        (push,), (choice, other) = (action.continuous, action.discrete) if action else ([0], [0, 0])
        if self.options.log_actions:
            self.academy.log(agent=self.id, action=[push, choice, other])
        if action and self.forbidden[choice]:
            self.academy.record("Forbidden", 1, SUM)
        hit, closeness = choice == self.cue, 1 - abs(push - self.target)
        self.academy.record("Aim/Hit", hit, AVERAGE)
        self.score += hit + closeness
        if not self.options.duel:
            self.reward, self.group_reward = (
                self.reward + hit / 2,
                self.group_reward + closeness / 2,
            )
        self.draw()


class Academy:
    def __init__(self, options):
        self.options, self.parameters, self.agents = options, {}, []
        self.file = sys.stdout if options.logFile == "-" else open(options.logFile, "w")  # noqa: SIM115
        self.log(pid=os.getpid(), arguments=sys.argv[1:])
        self.link = Link(self, options.mlagents_port)

    def log(self, **entry):
        print(json.dumps(entry), file=self.file, flush=True)

    def record(self, name, value, method):
        content = struct.pack(f"<i{len(name)}sfi", len(name), name.encode(), value, method)
        self.link.send(STATISTICS, content)

    def parameter(self, name, default):
        return self.parameters[name]() if name in self.parameters else default

    def receive(self, data):
        stream = io.BytesIO(data)
        while channel := stream.read(16):
            content = io.BytesIO(stream.read(*take(stream, "i")))
            if channel == ENGINE.bytes_le:
                (kind,) = take(content, "i")
                self.log(engine=kind, values=take(content, ["2i", "i", "f", "i", "i"][kind]))
            elif channel == PARAMETERS.bytes_le:
                self.set_parameter(content)

    def set_parameter(self, content):
        name = content.read(*take(content, "i")).decode("ascii")
        seed, kind = take(content, "2i") if take(content, "i") == (1,) else (0, -1)
        kind = ["uniform", "gaussian", "ranges", "constant"][kind]
        (count,) = take(content, "i") if kind == "ranges" else (1 if kind == "constant" else 2,)
        values, own = take(content, f"{count}f"), random.Random(seed)
        self.log(parameter=name, kind=kind, values=values, seed=seed)
        pairs = list(zip(values[::2], values[1::2], strict=False))
        self.parameters[name] = {
            "constant": lambda: values[0],
            "uniform": lambda: own.uniform(*values),
            "gaussian": lambda: own.gauss(*values),
            "ranges": lambda: own.uniform(*own.choices(pairs, [b - a for a, b in pairs])[0]),
        }[kind]

    def reset(self):
        """No agent is told that it is done, and each keeps its id."""
        self.steps = 0
        for agent in self.agents:
            agent.begin_episode()

    def run(self):
        welcome = self.link.initialize(self.options.protocol)
        self.log(seed=welcome.seed, areas=welcome.areas, protocol=welcome.protocol)
        random.seed(welcome.seed)
        self.link.send(CUSTOM, b"from a side channel of the game's own")
        self.reset()
        for total in itertools.count():
            if total == self.options.crash:
                sys.exit("NullReferenceException")
            if total == self.options.hang:
                time.sleep(600)
            for name, team, count, *start in (each.split(":") for each in self.options.agents):
                if total == int(*start):
                    self.agents += [Agent(self, f"{name}?team={team}") for _ in range(int(count))]
            self.step()

    def step(self):
        for agent in self.agents:
            clock = agent.steps if self.options.own_clock else self.steps
            if clock % self.options.period == 0:
                if agent.has_fallen:
                    agent.end_episode()
                agent.wants_decision = agent.wants_action = True
            agent.steps += 1
        self.steps += 1
        for agent in self.agents:
            agent.send_info()
        self.link.decide_batch()
        for agent in self.agents:
            agent.step()
        if self.options.duel:
            self.judge()

    def judge(self):
        half = len(self.agents) // 2
        for pair in zip(self.agents[:half], self.agents[half:], strict=True):
            if pair[0].steps >= self.options.max_step:
                lead = float(np.sign(pair[0].score - pair[1].score))
                for agent, reward in zip(pair, (lead, -lead), strict=True):
                    agent.reward = reward
                    agent.end_episode()


def take(stream, form):
    return struct.unpack(f"<{form}", stream.read(struct.calcsize(f"<{form}")))


def paint(cue):
    return np.uint8(np.arange(HEIGHT * WIDTH * 3).reshape(HEIGHT, WIDTH, 3) * (cue + 1) % 251)


def floats(name, values, properties=(1,)):
    described = {"name": name, "shape": values.shape, "dimension_properties": properties}
    return described | {"floats": {"data": values.astype("<f4").tobytes()}}


def camera(name, channels, frames, mapping):
    files = io.BytesIO()
    for frame in frames:
        Image.fromarray(frame).save(files, "PNG")
    shape = [channels, HEIGHT, WIDTH]
    described = {"name": name, "shape": shape, "dimension_properties": [1, 2, 2]}
    return described | {
        "compression": 1,
        "compressed": files.getvalue(),
        "channel_mapping": mapping,
    }


if __name__ == "__main__":
    Academy(parse(sys.argv[1:])).run()
