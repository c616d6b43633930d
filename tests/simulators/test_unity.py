"""The link to Unity, against the stand-in player. Nothing here trains."""

import contextlib
import json
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from simulators import stand_in

from jaxrl.config.errors import JaxrlError
from jaxrl.config.loading import load_config
from jaxrl.config.parameters import Sampler
from jaxrl.simulators.base import ALONE
from jaxrl.simulators.fleet import Fleet
from jaxrl.simulators.sources import connect, make_source


@pytest.fixture
def settings(tmp_path):
    def settings(options="", *more):
        path = stand_in.write_build(tmp_path).with_suffix("")
        player = [f"env.unity.path={path}", f"env.unity.args={json.dumps(options.split())}"]
        return ["env.id=unity", "env.unity.survey=12", f"run_dir={tmp_path}", *player, *more]

    return settings


@pytest.fixture
def start(settings):
    """Gives the fleet, the settled config and the spaces."""
    with contextlib.ExitStack() as stack:

        def start(*arguments):
            source, config = stack.enter_context(connect(load_config(*settings(*arguments))))
            fleet = Fleet(source, config.env, config.env.num_envs, {}, print)
            return stack.enter_context(fleet), config, source.describe()

        yield start


@pytest.fixture
def logs(tmp_path):
    return lambda: [stand_in.read_log(path) for path in sorted(tmp_path.glob("unity/*.log"))]


def answer(observation):
    """The perfect action, from the last sensor."""
    vector = observation[max(observation)]
    cue = vector[:, 1:4].argmax(1)
    return {"continuous": vector[:, :1], "discrete": np.stack([cue, 0 * cue], 1)}


def play(fleet, count):
    exchanges = [fleet.reset(0)]
    for _ in range(count):
        fleet.send({name: answer(each.observation) for name, each in exchanges[-1].reports.items()})
        exchanges.append(fleet.receive())
    return exchanges


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.mark.parametrize("timing", ["", "--own-clock --respawn"])
def test_each_action_reaches_its_agent_and_has_one_result(start, timing):
    agents = "--agents Seeker:0:4 Seeker:1:2 Other:1:2"
    fleet, config, spaces = start(f"{agents} --period 3 --early 0.15 {timing}")
    assert config.env.num_envs == 2 and not spaces.in_step
    assert spaces.teams == {"0": ["Seeker_0", "Seeker_1"], "1": ["Other_0", "Seeker_2"]}
    exchanges = play(fleet, 100)
    for agent in spaces.action:
        waiting, reports = np.zeros(2, bool), [each.reports[agent] for each in exchanges]
        for report in reports:
            assert not (report.arrived & ~waiting).any()
            assert not (report.deciding & waiting & ~report.arrived).any()
            waiting = waiting & ~report.arrived | report.deciding
            np.testing.assert_allclose(report.reward[report.arrived], 1)  # half is the group's
            steps = report.next_observation["obs_00"][:, -1] * 8
            assert (steps[report.truncated] == 8).all()
            assert not (report.terminated & report.truncated).any()
        assert any(each.terminated.any() for each in reports)
        assert any(each.truncated.any() for each in reports)
    news = [[r.arrived | r.deciding for r in each.reports.values()] for each in exchanges]
    assert all(map(np.any, news))


def test_sensors_come_in_unitys_order_with_channels_last(start):
    fleet, config, spaces = start("--cameras --constants 11")
    seen = fleet.reset(0).reports[ALONE].observation
    assert spaces.observation[ALONE].contains({key: each[0] for key, each in seen.items()})
    mask, colour, *constants, grid, grey, vector = (seen[key] for key in sorted(seen))
    assert [round(10 * each[0, 0]) for each in constants] == list(range(11))
    cues = vector[:, 1:4].argmax(1)
    pixels = np.stack([stand_in.paint(cue) for cue in cues])
    assert colour.dtype == grey.dtype == np.uint8
    np.testing.assert_array_equal(colour, pixels)
    np.testing.assert_allclose(grid, pixels[..., :2] / 255, atol=1e-6)
    np.testing.assert_allclose(grey[..., 1], 255 - pixels.mean(-1), atol=0.5)
    np.testing.assert_array_equal(mask, np.arange(5) != (cues[:, None] + 1) % 3)
    assert make_source(config.env).describe() == spaces  # from the record alone


def test_side_channels(start, logs):
    more = "env.unity.players=2", "env.unity.no_graphics_monitor=true", "env.unity.time_scale=5"
    fleet, config, _ = start("", *more, "env.unity.areas=3", "seed=7")
    assert config.env.num_envs == 8
    others = {
        "a": {"uniform": [1, 2]},
        "b": {"gaussian": [3, 4]},
        "c": {"ranges": [[5, 6], [7, 8]]},
    }
    fleet.teach(
        {name: Sampler.model_validate(each) for name, each in (others | {"level": 2}).items()}
    )
    exchanges = play(fleet, 10)
    assert (exchanges[0].reports[ALONE].observation["obs_00"][:, 4] == 2).all()
    statistics = {each for exchange in exchanges[1:] for each in exchange.statistics}
    assert statistics == {("Aim/Hit", 1, "mean"), ("Level", 2, "latest"), ("Episodes", 1, "sum")}
    fleet.close()
    for number, (first, *told, last) in enumerate(logs()):
        assert ("-nographics" in first["arguments"]) == (number > 0)
        assert {"seed": 7 + number, "areas": 3, "protocol": "1.5.0"} in told
        values = [each["values"] for each in told if "values" in each]
        assert values == [[84, 84], [5], [5], [-1], [60], [1, 2], [3, 4], [5, 6, 7, 8], [2]]
        kinds = [each["kind"] for each in told if "kind" in each]
        assert kinds == ["uniform", "gaussian", "ranges", "constant"]
        assert last == {"quit": True} and not psutil.pid_exists(first["pid"])


def test_a_player_that_crashes_is_started_again_with_the_lesson(start, capsys):
    fleet, _, _ = start("--crash 30")
    fleet.teach({"level": Sampler(constant=3)})
    (restart,) = (each for each in play(fleet, 25) if each.lost is not None)
    assert (restart.reports[ALONE].observation["obs_00"][:, 4] == 3).all()
    assert re.search("status 1.*player-0", capsys.readouterr().out)


def test_a_silent_player_is_given_up_and_killed(settings, logs):
    with connect(load_config(*settings("--hang 12"))) as (source, _):
        source._surveyed[0].timeout = 0.1  # only now, since a start may take long
        silence = pytest.raises(ConnectionError, match=r"(?s)no decision.*env\.timeout")
        with contextlib.closing(source.open(range(4))) as scene, silence:
            scene.reset(0)
    assert not psutil.pid_exists(logs()[0][0]["pid"])


def test_agents_that_come_later_need_room(start):
    late = "--agents Seeker:0:2 Seeker:0:1:20"
    with pytest.raises(JaxrlError, match=r"Raise env\.unity\.behaviors\.Seeker\.agents\.0"):
        play(start(late)[0], 20)
    exchanges = play(start(late, "env.unity.behaviors.Seeker.agents=4")[0], 20)
    assert [exchanges[n].reports[ALONE].deciding.sum() for n in (0, -1)] == [2, 3]
    # A slot that stayed empty would hold up every lesson.
    assert np.any([each.reports[ALONE].deciding for each in exchanges], axis=0).all()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--protocol 2.0.0"], "speaks version 2.0.0"),
        (["--crash 3"], "(?s)exited with status 1.*player-0.*NullReference"),
        (["--oddity buffer"], "Seeker: The sensor Odd is a variable-length"),
        (["--oddity nan"], "the sensor Odd is NaN"),
        (["--agents A:0:1 B:0:1:15"], "B has appeared"),
        (["", "env.unity.behaviors.Seeker.sensors=[{shape: [5]}]"], r"scene: +sensors \[6\]"),
        (["", "env.unity.path=nowhere"], "no player at"),
        (["", f"env.unity.path={__file__}"], "chmod"),
        (["", "env.params.é=1"], "ASCII"),
    ],
)
def test_what_cannot_work_is_explained(start, arguments, expected):
    with pytest.raises(JaxrlError, match=expected):
        play(start(*arguments)[0], 10)


def test_the_editor_connects_on_loopback_and_holds_the_port(start, tmp_path):
    port = free_port()
    editor = "env.unity.path=null", f"env.unity.port={port}"
    with pytest.raises(JaxrlError, match="Press Play"):
        start("", *editor, "env.timeout=0.1")
    with ThreadPoolExecutor(1) as pool:
        started = pool.submit(start, "", *editor)
        while not (listening := listeners(port)):
            assert not started.done()
        with subprocess.Popen(
            [stand_in.write_build(tmp_path), "--mlagents-port", str(port)]
        ) as unity:
            with started.result()[0] as fleet:
                assert play(fleet, 2)[-1].reports[ALONE].arrived.all()
                with pytest.raises(JaxrlError, match=f"Port {port} is in use"):
                    start("", *editor)
            assert unity.wait() == 0
    assert listening <= {"127.0.0.1", "::ffff:127.0.0.1"}


def listeners(port):
    sockets = psutil.Process().net_connections()
    return {each.laddr.ip for each in sockets if (each.status, each.laddr.port) == ("LISTEN", port)}


def test_a_stuck_player_does_not_outlive_a_killed_run(settings, logs):
    code = """if True:
        import os, sys
        from jaxrl.config.loading import load_config
        from jaxrl.simulators.sources import connect
        from jaxrl.simulators.unity.messages import Message

        with connect(load_config(*sys.argv[1:])) as (source, config):
            source._surveyed[0]._link.send(Message())
            assert source._surveyed[0]._link.receive(0.2) is None and "jax" not in sys.modules
            os.kill(os.getpid(), 9)
    """
    assert subprocess.run([sys.executable, "-c", code, *settings("--hang 12")]).returncode == -9
    with contextlib.suppress(psutil.NoSuchProcess):
        player = psutil.Process(logs()[0][0]["pid"])
        for _ in range(600):
            if player.status() == psutil.STATUS_ZOMBIE or not psutil.wait_procs([player], 0.1)[1]:
                return
        player.kill()
        pytest.fail("The player is still running.")
