"""An FMU as a file: a zip archive that holds a description, and a binary for each platform."""

import os
import shutil
import tempfile
import weakref
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import fmpy

from jaxrl.config.errors import JaxrlError, first_line
from jaxrl.simulators.guard import Guard

MAX_BYTES = 2**31
MAX_DESCRIPTION_BYTES = 2**27
MAX_FILES = 100_000
_EXPORT = "Export it as a standalone co-simulation FMU of FMI 2 or 3."


class Archive(NamedTuple):
    path: str
    version: int  # of FMI
    identifier: str  # the binary's name
    token: str  # which ties the binary to its description
    binaries: tuple[str, ...]
    once_per_process: bool

    @property
    def platform(self) -> str:
        """The folder under `binaries` that this machine can run."""
        return fmpy.platform if self.version == 2 else fmpy.platform_tuple

    @property
    def libraries(self) -> list[str]:
        """This platform's shared libraries, among which the model's own should be."""
        own = (name for name in self.binaries if name.split("/")[1] == self.platform)
        return [name for name in own if fmpy.sharedLibraryExtension in name]

    def check_platform(self) -> None:
        wanted = f"binaries/{self.platform}/{self.identifier}{fmpy.sharedLibraryExtension}"
        if wanted not in self.libraries:
            others = sorted({name.split("/")[1] for name in self.binaries} - {self.platform})
            raise JaxrlError(
                f"{self.path} has no binary for this machine, which needs {wanted}. "
                f"It has {', '.join(others) or 'none for any other'}.\n"
                f"Export it from MATLAB on {fmpy.system.title()} ({fmpy.architecture}), or export "
                "it with its source code and build that here: fmpy compile FILE.fmu"
            )


class Snapshot:
    """A copy of an FMU, so that exporting it again changes nothing for a run under way.

    Workers unpack beside it. It is all removed even if they, or the run, are killed.
    """

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self._folder = tempfile.mkdtemp(prefix="jaxrl-fmu-")
        weakref.finalize(self, Guard(self._folder).close)
        self._copy = shutil.copyfile(archive.path, os.path.join(self._folder, "model.fmu"))

    def unpack(self) -> str:
        """Returns a new folder with what this platform needs."""
        needed = (f"binaries/{self.archive.platform}/", "resources/")
        try:
            folder = tempfile.mkdtemp(dir=self._folder)
            fmpy.extract(self._copy, folder, lambda name: name.startswith(needed))
        except Exception as error:  # each kind of damage has its own
            raise JaxrlError(
                f"{self.archive.path} cannot be unpacked in {self._folder}: {first_line(error)}"
            ) from error
        return folder


def read_archive(path: str) -> tuple[Archive, Any]:
    """Also returns FMPy's model description. No binary is loaded."""
    if not Path(path).is_file():
        raise JaxrlError(f"env.fmu.path: there is no file {path}.")
    try:
        with zipfile.ZipFile(path) as file:
            entries = file.infolist()
        _check_entries(path, entries)
        with open(path, "rb") as stream:
            # Exporters often depart from the schema in ways that do not matter here.
            model = fmpy.read_model_description(stream, validate=False)
    except JaxrlError:
        raise
    except Exception as error:  # FMPy raises plain ones
        raise JaxrlError(
            f"{path} cannot be read as an FMU: {first_line(error)}\n{_EXPORT}"
        ) from error
    _check_kind(path, model)
    names = (entry.filename for entry in entries)
    binaries = tuple(name for name in names if name.startswith("binaries/") and name.count("/") > 1)
    kind, version = model.coSimulation, int(model.fmiVersion[0])
    once = kind.canBeInstantiatedOnlyOncePerProcess
    return Archive(path, version, kind.modelIdentifier, model.guid, binaries, once), model


def _check_entries(path: str, entries: list[zipfile.ZipInfo]) -> None:
    """The stated sizes can be trusted, since `zipfile` reads no further."""
    sizes = {entry.filename: entry.file_size for entry in entries}
    described = sum(size for name, size in sizes.items() if name.endswith("Description.xml"))
    unpacked = sum(entry.file_size for entry in entries)
    if unpacked > MAX_BYTES or described > MAX_DESCRIPTION_BYTES or len(entries) > MAX_FILES:
        raise JaxrlError(
            f"{path} would unpack beyond the limits of {MAX_BYTES >> 30} GiB, {MAX_FILES:,} files "
            f"and a description of {MAX_DESCRIPTION_BYTES >> 20} MiB."
        )
    for name in sizes:
        if name.startswith("/") or ".." in PurePosixPath(name).parts or {":", "\\"} & set(name):
            raise JaxrlError(
                f"{path} holds {name[:200]!r}, which is not a plain path inside it. "
                "An FMU's paths are relative, with forward slashes."
            )
    if "modelDescription.xml" not in sizes:
        raise JaxrlError(f"{path} is not an FMU, since it has no modelDescription.xml.\n{_EXPORT}")


def _check_kind(path: str, model: Any) -> None:
    if model.fmiVersion.startswith("1"):
        raise JaxrlError(f"{path} is of FMI 1.\n{_EXPORT}")
    if model.coSimulation is None:
        kind = "model exchange" if model.modelExchange else "scheduled execution"
        raise JaxrlError(f"{path} is for {kind} only, so it cannot step by itself.\n{_EXPORT}")
    # PythonFMU's tool is Python, which is here.
    tool = model.generationTool or "another program"
    if model.coSimulation.needsExecutionTool and not tool.startswith("PythonFMU"):
        raise JaxrlError(
            f"{path} is a tool-coupling FMU, which needs {tool} running beside each clone.\n"
            + _EXPORT
        )
