from rich.console import Console

from jaxrl import Config
from jaxrl.reporting.terminal import TerminalProgress


def test_several_curricula_are_told_apart(capsys):
    lessons = [{"name": "Low", "value": 1, "threshold": 1}, {"name": "High", "value": 2}]
    config = Config(env={"params": {name: {"lessons": lessons} for name in ("gravity", "length")}})
    record = {"step": 1, "time": 1, "speed/steps_per_second": 1}
    progress = TerminalProgress(lambda: config, Console(force_interactive=False, width=200))
    progress(record | {"lesson/gravity": 1, "lesson/length": 0})
    assert "gravity High  length Low" in capsys.readouterr().out
