"""What is wrong with an FMU or its settings is said before anything runs."""

import importlib
import sys
import zipfile

import pytest
from simulators import fmu_probe as probe

import jaxrl.simulators.fmu
from jaxrl.config.errors import JaxrlError
from jaxrl.config.loading import load_config
from jaxrl.simulators.fmu import archive
from jaxrl.simulators.sources import make_source


@pytest.fixture
def path(tmp_path):
    return tmp_path / "probe.fmu"


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("fmu.observation=Obs", r"observation: the FMU has no variable Obs. Did you mean obs\?"),
        ("fmu.observation=obs[13]", r"no variable obs\[13\]. Did you mean obs\[\d\]"),
        ("fmu.observation=[obs[1], x]", "in quotes"),
        ("fmu.observation=gear", "needs an output, but gear has the causality input"),
        ("fmu.observation=label", "label is a String"),
        ("fmu.reward=null", "env.fmu.reward is required"),
        ("fmu.reward=obs", r"one number, such as obs\[1\]"),
        ("fmu.done=is_done", r"Did you mean isdone\?"),
        ("fmu.action=reward", "needs an input.*\nIt offers: u, gear, brake, mode, trim"),
        ("fmu.action=trim", "action.trim needs bounds"),
        ("fmu.action=gear", "action.gear needs bounds"),
        ("fmu.action={u: [-1, 1]}", "should be {low"),
        ("fmu.action={u: {low: 1, values: [1]}}", "not both"),
        ("fmu.action={u: {low: 1, high: 0}}", "should not be above"),
        ("fmu.action={u: {low: [0, 0, 0]}}", r"has 2 element\(s\), but is given 3"),
        ("fmu.action={u: {high: 6}}", "only from -5 to 5"),
        ("fmu.action={gear: {values: [0.5]}}", "only whole numbers"),
        ("fmu.action={mode: {values: [3]}}", r"only \[1, 2, 5\]"),
        ("fmu.agents={a: {action: u}}", "under its own agent"),
        ("fmu.sample_time=0.3", r"multiple of the model's fixed step \(0.25\), such as 0.5"),
        ("fmu.sample_time=2", "Set env.fmu.max_steps"),
        ("fmu.max_step=2", r"Did you mean env.fmu.max_steps\?"),
        ("params.plant.gian=2", r"Did you mean plant.gain\?"),
        ("params.plant.gain={unifrm: [1, 2]}", r"Did you mean env.params.plant.gain.uniform\?"),
        ("params.plant.gain={uniform: [-1, 2]}", "reaches -1"),
        ("params.reward=1", "needs a parameter"),
        ("params.u[2]=1", r"u\[2\] is set twice: by env.fmu.action and env.params.u\[2\]"),
        ("kwargs.x=1", "no env.kwargs"),
        ("fmu=null", "needs env.fmu"),
        ("id=CartPole-v1", "env.id should be fmu"),
    ],
)
def test_a_wrong_setting_is_named(path, version, setting, message):
    with pytest.raises(JaxrlError, match=message):
        probe.source_of(probe.build(path, version), f"env.{setting}")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edit": ("<CoSimulation", "<ModelExchange")}, "model exchange only"),
        ({"edit": ("<CoSimulation", '<CoSimulation needsExecutionTool="true"')}, "tool-coupling"),
        ({"edit": ("</ModelVariables>", "")}, "cannot be read as an FMU"),
        ({"edit": (' stepSize="0.25"', "")}, "Set env.fmu.sample_time"),
        ({"edit": ('max="5"', 'max="five"')}, "describes it wrongly"),
        ({"edit": ('start="12"', 'start="9999999999"'), "version": 3}, "limit of 1,000,000"),
        ({"extra": {"resources/../../escaped": ""}}, "not a plain path"),
        ({"extra": {"/escaped": ""}}, "not a plain path"),
    ],
)
def test_an_unusable_fmu_is_refused(path, changes, message):
    with pytest.raises(JaxrlError, match=message):
        probe.source_of(probe.build(path, **changes))


def test_a_file_that_is_no_fmu_of_today_is_refused(path):
    with pytest.raises(JaxrlError, match="there is no file"):
        probe.source_of(path)
    path.write_text("MATLAB 5.0 MAT-file")
    with pytest.raises(JaxrlError, match="not a zip file"):
        probe.source_of(path)
    zipfile.ZipFile(path, "w").close()
    with pytest.raises(JaxrlError, match=r"no modelDescription\.xml"):
        probe.source_of(path)
    with zipfile.ZipFile(path, "w") as file:
        old = '<model fmiVersion="1.0" numberOfContinuousStates="0"><ModelVariables/></model>'
        file.writestr("modelDescription.xml", old)
    with pytest.raises(JaxrlError, match="is of FMI 1"):
        probe.source_of(path)


def test_a_bomb_is_refused_by_its_stated_size(path):
    with zipfile.ZipFile(probe.build(path), "a") as file:
        file.writestr("resources/zeros", "")
        file.getinfo("resources/zeros").file_size = archive.MAX_BYTES
    with pytest.raises(JaxrlError, match="beyond the limits of 2 GiB"):
        probe.source_of(path)


def test_another_platforms_fmu_is_described_but_not_run(path):
    config = probe.configure(probe.build(path, platform="win32"))
    source = make_source(config.env)
    assert source.describe().action[""].shape == (2,)
    with pytest.raises(JaxrlError, match=r"no binary for this machine.*It has win32\.\nExport it"):
        source.settle(config)


def test_a_binary_that_does_not_load_ends_the_run(path):
    source = probe.source_of(probe.build(path, binary=b"not a library"))
    with pytest.raises(JaxrlError, match="does not run on this machine"):
        source.open(range(1)).reset(0)


def test_each_clone_has_a_process_unless_the_user_says_otherwise(path):
    probe.build(path)
    assert probe.configure(path).env.num_envs == 8
    assert probe.source_of(path).divide(3) == ([range(i, i + 1) for i in range(3)], True, False)
    assert probe.source_of(path, "env.workers=2").divide(5).parts == [range(2), range(2, 5)]
    with pytest.raises(JaxrlError, match="1 or more"):
        probe.source_of(path, "env.workers=0").divide(5)
    helper = f"binaries/{probe.fmpy.platform}/solver{probe.fmpy.sharedLibraryExtension}"
    with pytest.raises(JaxrlError, match="one instance in a process"):
        probe.source_of(probe.build(path, extra={helper: ""}), "env.workers=2").divide(5)


def test_a_relative_path_starts_from_its_file_or_else_the_working_directory(tmp_path, monkeypatch):
    def found(*settings):
        return load_config("exp=project/run.yaml", *settings).env.fmu.path

    monkeypatch.chdir(tmp_path)
    (project := tmp_path / "project").mkdir()
    (project / "run.yaml").write_text("env: {id: fmu, fmu: {path: m.fmu}}")
    assert found() == str(project / "m.fmu")
    assert found("env.fmu.path=other.fmu") == str(tmp_path / "other.fmu")
    for folder in (tmp_path, project):
        (folder / "m.fmu").touch()
        assert found() == str(folder / "m.fmu")


def test_a_missing_fmpy_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "fmpy", None)
    with pytest.raises(JaxrlError, match="pip install fmpy"):
        importlib.reload(jaxrl.simulators.fmu)
