"""What the server shows, and what it refuses."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jaxrl.cli.main import main
from jaxrl.reporting.monitor.runs import MAX_DEPTH
from jaxrl.reporting.monitor.server import Monitor

PRIVATE = '{"step": 1, "state": "failed", "devices": ["private"]}\n'


def test_runs_come_and_go(client, make_run):
    assert client.runs() == {}
    make_run("a")
    nested = make_run("sweep/b", state="finished")
    for unseen in (".hidden", "a/inside", "deep/" * MAX_DEPTH + "c"):
        make_run(unseen)
    states = {name: run["state"] for name, run in client.runs().items()}
    assert states == {"a": "running", "sweep/b": "finished"}
    path = client.path_of("sweep/b")
    shutil.rmtree(nested.path)
    assert client.request("GET", path)[0] == 404
    assert list(client.runs()) == ["a"]


def test_the_directory_may_be_one_run(make_run):
    with Monitor(make_run("only").path, 0) as monitor:
        assert monitor.server_address[0] == "127.0.0.1"
        assert [run["name"] for run in monitor.overview()["runs"]] == ["only"]


def test_the_monitor_may_start_before_the_first_run(make_run, directory, monkeypatch):
    monkeypatch.chdir(directory)
    with Monitor(Path("runs"), 0) as monitor:
        assert monitor.overview()["runs"] == []
        make_run("runs/first")
        assert [run["name"] for run in monitor.overview()["runs"]] == ["first"]


def test_watching_changes_no_file(client, make_run, directory):
    def files():
        return {path: path.stat().st_mtime_ns for path in directory.rglob("*")}

    make_run(env={"id": "car"}).log([10, 20])
    before = files()
    details = client.json(client.path_of("run"))
    assert (details["env"], details["total_steps"], details["devices"]) == ("car", 1000, ["cpu:0"])
    assert files() == before


@pytest.mark.parametrize("content", [b"", b"\xff{", b"[1]", b'{"steps": NaN, "env": 3, "eval": 1}'])
def test_damaged_files_leave_the_curves(client, make_run, content):
    run = make_run().log([1, 2])
    for name in ("config.yaml", "status.json", "summary.json"):
        (run.path / name).write_bytes(content)
    details = client.json(client.path_of("run"))
    assert details["members"][0]["curves"]["episode/return"]["y"] == [1, 2]
    assert (details["final"], client.runs()["run"]["state"]) == ({}, "unknown")


def test_groups_that_are_named_after_the_first_records_get_those_records(client, make_run):
    run = make_run().log([1], **{"loss/value/a": 2})
    path = client.path_of("run")
    assert "loss/value/a" in client.json(path)["members"][0]["curves"]
    run.groups = ["a"]
    run.set_state("running")
    [member] = client.json(path)["members"]
    assert (member["group"], member["curves"]["loss/value"]["y"]) == ("a", [2])


def test_a_run_that_has_long_written_nothing_is_silent(client, make_run):
    for path in make_run().path.iterdir():
        os.utime(path, (1000, 1000))
    assert client.runs()["run"]["state"] == "silent"


def test_no_path_leads_outside_the_folder(client, make_run, tmp_path):
    make_run()
    private = tmp_path / "private.js"
    private.write_text(PRIVATE)
    run = client.path_of("run")
    up = "../" * 20
    for prefix in ("/", "/runs/", f"{run}/", f"{run}/replay/"):
        for rest in (
            "../private.js",
            "../../private.js",
            "%2e%2e%2fprivate.js",
            "..\\private.js",
            str(private),
            f"{up}{private}",
            "config.yaml",
            "../server.py",
        ):
            assert client.request("GET", prefix + rest)[0] == 404, prefix + rest


def test_links_are_not_followed(client, make_run, directory, tmp_path):
    private = tmp_path / "private"
    private.write_text(PRIVATE)
    (directory / "linked").symlink_to(make_run("../outside").path)
    run, other = make_run(), make_run("other")
    for path in (run.path / "replay.gif", run.path / "status.json", other.metrics):
        path.unlink(missing_ok=True)
        path.symlink_to(private)
    assert {name: each["state"] for name, each in client.runs().items()} == {"run": "unknown"}
    assert client.json(client.path_of("run"))["devices"] == []
    assert client.request("GET", f"{client.path_of('run')}/replay")[0] == 404


def test_stop_writes_through_no_link(client, make_run, tmp_path):
    (make_run().path / "STOP").symlink_to(tmp_path / "outside")
    assert client.stop("run") == 200
    assert not (tmp_path / "outside").exists()


def test_a_run_is_stopping_until_its_status_changes(client, make_run):
    run, other = make_run(), make_run("other")
    assert client.stop("run") == 200
    assert (run.is_asked_to_stop, other.is_asked_to_stop) == (True, False)
    (run.path / "STOP").unlink()  # as the run does on hearing it
    assert client.runs()["run"]["state"] == "stopping"
    run.set_state("stopped")
    os.utime(run.path / "status.json", (1000, 1000))  # a file's clock may tick coarsely
    assert client.runs()["run"]["state"] == "stopped"
    assert client.stop("run") == 409
    assert not run.is_asked_to_stop


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": None},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "http://other.test", "Host": "other.test"},
        {"X-Monitor-Token": None},
        {"X-Monitor-Token": "güess"},
    ],
)
def test_stop_needs_the_own_origin_and_the_token(client, make_run, headers):
    run = make_run()
    assert client.stop("run", headers) == 403
    assert client.request("GET", f"{client.path_of('run')}/stop")[0] == 404
    assert not run.is_asked_to_stop


@pytest.mark.parametrize(
    ("host", "status"), [("localhost:9000", 200), ("other.test", 403), ("localhost.test", 403)]
)
def test_only_local_names_are_answered(client, host, status):
    assert client.request("GET", "/runs", {"Host": host})[0] == status


def test_the_command_explains_bad_arguments(client, directory, capsys):
    for arguments, cause in [
        ([directory / "typo", "--port", 0], "no folder"),
        ([directory, "--port", 70_000], "65535"),
        ([directory, "--port", client.monitor.server_address[1]], "is in use"),
    ]:
        assert main(["monitor", *map(str, arguments)]) == 1
        assert cause in capsys.readouterr().err


def test_the_monitor_imports_no_jax():
    code = "import sys, jaxrl.cli.main, jaxrl.reporting.monitor; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
