import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv
from simulators.toys import make_fleet

from jaxrl.config.errors import JaxrlError
from jaxrl.config.parameters import Sampler
from jaxrl.config.settings import EnvConfig
from jaxrl.simulators.zoo import PettingZooSource

RELAY = f"pettingzoo/{__name__}:Relay"


class Relay(ParallelEnv):
    """Agent 0 leaves at the first step, and agent 1 runs out of time at step `length`."""

    possible_agents = (0, 1)
    state_space = spaces.Box(0, 99, (1,))

    def __init__(self, late=False, returns=False):
        self.late, self.returns, self.length = late, returns, 3
        self.teams = {"all": [0, 1]}

    def observation_space(self, agent):
        return spaces.Discrete(9)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def state(self):
        return np.float32([10 + self.time])

    def reset(self, seed=None, options=None):
        self.time, self.agents = 0, [0] if self.late else [0, 1]
        return dict.fromkeys(self.agents, 0), {x: {"action_mask": [1, 0]} for x in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        self.time += 1
        over = self.time == self.length
        self.agents = [] if over else [0, 1] if self.returns and self.time == 2 else [1]
        results = [
            (self.time, 1.0 + x, x == 0, over, {"action_mask": [0, 1], "stats": {"who": x}})
            for x in actions
        ]
        return [dict(zip(actions, column, strict=True)) for column in zip(*results, strict=True)]


def describe(env_id, **settings):
    return PettingZooSource(EnvConfig(id=env_id, **settings)).describe()


def play(fleet, steps):
    exchanges = [fleet.reset(0)]
    for _ in range(steps):
        reports = exchanges[-1].reports
        fleet.send({agent: np.ones(len(x.reward), np.int32) for agent, x in reports.items()})
        exchanges.append(fleet.receive())
    return exchanges[1:]


def test_an_agent_that_has_left_stays_terminated_until_the_last_one_ends():
    with make_fleet(RELAY, 1, workers=0, restarts=0) as fleet:
        played = play(fleet, 4)

    def column(agent, read):
        return [read(exchange.reports[agent])[0].tolist() for exchange in played]

    assert column("0", lambda x: x.reward) == [1, 0, 0, 1]
    assert column("0", lambda x: x.terminated) == [True] * 4
    assert column("1", lambda x: x.reward) == [2] * 4
    assert column("1", lambda x: x.terminated) == [False] * 4
    assert column("1", lambda x: x.truncated) == [False, False, True, False]
    assert column("1", lambda x: x.next_observation["observation"]) == [1, 2, 3, 1]
    assert column("1", lambda x: x.observation["observation"]) == [1, 2, 0, 1]
    assert column("1", lambda x: x.observation["action_mask"][:, 0]) == [False, False, True, False]
    assert [x.item() for x in played[2].world] == [13, 10]
    assert [[x.value for x in each.statistics] for each in played] == [[], [], [0, 1], []]


def test_teams_the_state_and_parameters_are_read():
    described = describe(RELAY)
    assert (described.teams, described.world) == ({"all": ["0", "1"]}, Relay.state_space)
    with make_fleet(RELAY, 1, lesson={"length": Sampler(constant=2)}, workers=0) as fleet:
        assert [x.reports["1"].truncated[0] for x in play(fleet, 2)] == [False, True]


def test_agents_that_join_late_are_refused():
    with pytest.raises(JaxrlError, match="agent 1 is not in play from the start"):
        describe(RELAY, kwargs={"late": True})
    fleet = make_fleet(RELAY, 1, workers=0, kwargs={"returns": True})
    with fleet, pytest.raises(JaxrlError, match="agent 0 is not in play"):
        play(fleet, 2)


def test_mpe2_plays_the_same_in_a_worker():
    name = "pettingzoo/Simple_Speaker_Listener_v4"
    described = describe(name)
    assert described.action == {"speaker_0": spaces.Discrete(3), "listener_0": spaces.Discrete(5)}
    assert described.world is None  # Its state is only the observations again.
    played = []
    for workers in (0, 1):
        with make_fleet(name, 2, workers=workers, restarts=0, kwargs={"max_cycles": 3}) as fleet:
            played.append(play(fleet, 4))
    np.testing.assert_equal(*played)
    assert [x.reports["speaker_0"].truncated.all() for x in played[0]] == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("simple_sprad_v4", "Did you mean mpe2.simple_spread_v"),
        ("mpe2.simple_spread_v0", "Did you mean mpe2.simple_spread_v"),
        ("", "No PettingZoo module"),
        ("json", "has no parallel_env"),
        ("json:loads", "subclass of PettingZoo's ParallelEnv"),
    ],
)
def test_wrong_names_are_refused(name, message):
    with pytest.raises(JaxrlError, match=message):
        describe(f"pettingzoo/{name}")
