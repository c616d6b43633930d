"""`python -m benchmarks` carries on with a run only if it would still be the same run."""

import subprocess
import sys

import pytest

from benchmarks import __main__ as whole


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Start the run, with scripts that do nothing, and give the names of those it called."""
    monkeypatch.setattr(whole, "SCRIPTS", ["first", "second --more", "third"])
    monkeypatch.setattr(whole, "describe_host", lambda: {"cpu": "one"})

    def start(*options, failing=None):
        called = []

        def run(command):
            called.append(command[2].removeprefix("benchmarks."))
            return subprocess.CompletedProcess(command, called[-1] == failing)

        monkeypatch.setattr(subprocess, "run", run)
        monkeypatch.setattr(sys, "argv", ["benchmarks", "--out", str(tmp_path), *options])
        whole.main()
        return called

    with pytest.raises(SystemExit, match="Did not finish: second --more"):
        start(failing="second")
    return start


def test_it_carries_on_until_it_is_whole_and_then_starts_again(start):
    assert start() == ["second"]
    assert start() == ["first", "second", "third"]


def test_other_settings_start_again(start):
    assert start("--set", "seed=1") == ["first", "second", "third"]


@pytest.mark.parametrize(("part", "now"), [("digest_code", "0"), ("describe_host", {"cpu": "two"})])
def test_other_code_or_hardware_starts_again(start, monkeypatch, part, now):
    monkeypatch.setattr(whole, part, lambda: now)
    assert start() == ["first", "second", "third"]
