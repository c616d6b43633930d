"""Builds `fmu_probe.c` into FMUs, and makes sources of them."""

import functools
import subprocess
import tempfile
import zipfile
from pathlib import Path

import fmpy

from jaxrl.config.loading import load_config
from jaxrl.simulators.sources import make_source

# What each element of the output `obs` repeats.
U1, U2, GEAR, BRAKE, MODE, TRIM, GAIN, X1, X2, COUNT, TIME, STEPS_EVER = range(12)

_ENDINGS = ("quit_at", "fault", "a_ends", "b_ends", "all_end")
# Name, FMI 3's type, causality, start values and more attributes, in the order of the references.
_VARIABLES = [
    ("u", "Float64", "input", ["0", "0.5"], 'min="-5" max="5"'),
    ("gear", "Int32", "input", ["0"], ""),
    ("brake", "Boolean", "input", ["false"], ""),
    ("mode", "Enumeration", "input", ["2"], 'declaredType="Mode"'),
    ("trim", "Float32", "input", ["0"], ""),
    ("plant.gain", "Float64", "parameter", ["1"], 'min="0"'),
    ("x0", "Float64", "parameter", ["0.5", "0.25"], ""),
    ("count", "Int32", "parameter", ["0"], ""),
    *((name, "Float64", "parameter", ["0"], "") for name in _ENDINGS),
    ("obs", "Float64", "output", [""] * 12, ""),
    ("reward", "Float64", "output", [""], ""),
    ("status.steps", "Int32", "output", [""], ""),
    ("status.done_a", "Boolean", "output", [""], ""),
    ("status.done_b", "Int32", "output", [""], ""),
    ("isdone", "Boolean", "output", [""], ""),
    ("label", "String", "output", [""], ""),
]
_ITEMS = "".join(f'<Item name="m{value}" value="{value}"/>' for value in (1, 2, 5))
_FMI2_TYPES = {"Float64": "Real", "Float32": "Real", "Int32": "Integer"}


def _declare(version):
    reference = 0
    for name, kind, causality, starts, more in _VARIABLES:
        variability = "fixed" if causality == "parameter" else "discrete"
        head = f'causality="{causality}" variability="{variability}"'
        if version == 3:
            start = f'start="{" ".join(starts)}"' * bool(starts[0])
            size = f'<Dimension start="{len(starts)}"/>' * (len(starts) > 1)
            head += f' name="{name}" valueReference="{reference}"'
            yield f"<{kind} {head} {start} {more}>{size}</{kind}>"
        else:  # declared backwards, so that only their numbers tell the order
            for index, start in reversed(list(enumerate(starts))):
                element = name + f"[{index + 1}]" * (len(starts) > 1)
                start = f'start="{start}"' * bool(start)
                yield (
                    f'<ScalarVariable name="{element}" valueReference="{reference + index}" {head}>'
                    f"<{_FMI2_TYPES.get(kind, kind)} {start} {more}/></ScalarVariable>"
                )
        reference += len(starts)


def _describe(version):
    if version == 2:
        token, step = "guid", ""
        types = f'<SimpleType name="Mode"><Enumeration>{_ITEMS}</Enumeration></SimpleType>'
    else:
        token = "instantiationToken"
        step = 'canHandleVariableCommunicationStepSize="true" fixedInternalStepSize="0.25"'
        types = f'<EnumerationType name="Mode">{_ITEMS}</EnumerationType>'
    return f"""<fmiModelDescription fmiVersion="{version}.0" modelName="probe" {token}="1"
        generationTool="Simulink">
      <CoSimulation modelIdentifier="probe" canBeInstantiatedOnlyOncePerProcess="true" {step}/>
      <TypeDefinitions>{types}</TypeDefinitions>
      <DefaultExperiment startTime="1" stopTime="2.5" stepSize="0.25"/>
      <ModelVariables>{"".join(_declare(version))}</ModelVariables>
    </fmiModelDescription>"""


@functools.cache
def _compile(version):
    with tempfile.TemporaryDirectory() as folder:
        code, binary = Path(__file__).with_suffix(".c"), Path(folder, "probe")
        options = ["-shared", "-fPIC", "-std=gnu11", f"-DVERSION={version}"]
        subprocess.run(["cc", *options, code, "-o", binary], check=True)
        return binary.read_bytes()


def build(path, version=2, edit=("", ""), platform=None, binary=None, extra=None):
    """`edit` replaces one text by another in the description, and `extra` adds files."""
    platform = platform or (fmpy.platform if version == 2 else fmpy.platform_tuple)
    library = f"binaries/{platform}/probe{fmpy.sharedLibraryExtension}"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("modelDescription.xml", _describe(version).replace(*edit))
        archive.writestr(library, binary or _compile(version))
        for name, content in (extra or {}).items():
            archive.writestr(name, content)
    return path


def configure(path, *settings):
    """One agent that drives `u` and sees `obs`, unless the settings say otherwise."""
    usual = f"env.fmu={{path: '{path}', observation: obs, action: u, reward: reward}}"
    return load_config("env.id=fmu", usual, *settings)


def source_of(path, *settings):
    return make_source(configure(path, *settings).env)
