"""One running model, behind what differs between FMI 2 and FMI 3."""

import collections
import contextlib
import ctypes
import shutil
from collections.abc import Iterator
from typing import Any

import fmpy
import numpy as np
from fmpy import fmi2, fmi3
from fmpy.fmi1 import FMICallException

from jaxrl.config.errors import JaxrlError
from jaxrl.simulators.fmu.archive import Snapshot
from jaxrl.simulators.fmu.signals import Signal

# Printed, a model's messages would repeat for every clone and episode. They explain a failure.
_complaints: collections.deque[str] = collections.deque(maxlen=3)


def _keep_complaint(*arguments: Any) -> None:
    *_, status, _category, message = arguments
    if status != fmi2.fmi2OK:
        _complaints.append((message or b"").decode(errors="replace").strip())


_CALLBACKS = fmi2.fmi2CallbackFunctions(
    _LOGGER := fmi2.fmi2CallbackLoggerTYPE(_keep_complaint),
    fmi2.fmi2CallbackAllocateMemoryTYPE(fmpy.calloc),
    fmi2.fmi2CallbackFreeMemoryTYPE(fmpy.free),
)
with contextlib.suppress(OSError):  # FMPy does not ship its binary for every platform.
    from fmpy.logging import addLoggerProxy

    addLoggerProxy(ctypes.byref(_CALLBACKS))  # which fills in a message's `%s`


class ModelFailure(Exception):
    """The model went wrong in this episode, and may not in the next."""


@contextlib.contextmanager
def explaining_failures() -> Iterator[None]:
    try:
        yield
    except FMICallException as error:
        raise ModelFailure(" ".join([str(error), *_complaints])) from error


class Port:
    """Signals that are read or written together, in one call for each type."""

    def __init__(self, signals: list[Signal], version: int) -> None:
        kinds: dict[str, dict[int, Signal]] = collections.defaultdict(dict)
        for column, signal in enumerate(signals):
            kinds[signal.kind][column] = signal
        self._batches = [_Batch(kind, columns, version) for kind, columns in kinds.items()]
        self._size = len(signals)

    def read(self, fmu: Any) -> np.ndarray:
        values = np.empty(self._size)
        for batch in self._batches:
            getattr(fmu, batch.getter)(fmu.component, *batch.arguments)
            values[batch.columns] = batch.buffer[batch.places]
        return values

    def write(self, fmu: Any, values: np.ndarray) -> None:
        for batch in self._batches:
            own = values[batch.columns]
            batch.buffer[batch.places] = own.round() if batch.is_whole else own
            getattr(fmu, batch.setter)(fmu.component, *batch.arguments)


class _Batch:
    """The C arrays for the signals of one type, which are made once."""

    def __init__(self, kind: str, columns: dict[int, Signal], version: int) -> None:
        signals = list(columns.values())
        starts = {signal.reference: signal.starts for signal in signals}
        firsts = dict(zip(starts, np.cumsum([0, *map(len, starts.values())]), strict=False))
        element = getattr(fmi2 if version == 2 else fmi3, f"fmi{version}{kind}")
        self.buffer = np.concatenate(list(starts.values())).astype(element)
        self.columns = np.array(list(columns))
        self.places = np.array([firsts[each.reference] + each.offset for each in signals])
        self.is_whole = signals[0].is_whole
        self.getter, self.setter = f"fmi{version}Get{kind}", f"fmi{version}Set{kind}"
        references = (ctypes.c_uint * len(starts))(*starts)
        values = (element * len(self.buffer)).from_buffer(self.buffer)
        self.arguments = [references, len(starts), values] + [len(values)] * (version == 3)


class _Library:
    """FMPy asks for every function of the standard, though few are ever called."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def __getattr__(self, name: str) -> Any:
        def missing(*_: Any) -> None:
            raise JaxrlError(f"The FMU's binary has no function {name}.")

        return getattr(self._library, name, missing)


class _Lenient:
    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, _Library(value) if name == "dll" else value)


# FMPy tells the version from the start of the class's name.
class FMU2(_Lenient, fmi2.FMU2Slave):
    def create(self) -> None:
        self.instantiate(callbacks=_CALLBACKS)

    def begin(self, time: float) -> None:
        self.setupExperiment(startTime=time)
        self.enterInitializationMode()

    def advance(self, time: float, seconds: float) -> bool:
        """Returns whether the model has ended the simulation."""
        try:
            self.fmi2DoStep(self.component, time, seconds, True)
        except FMICallException as error:
            if error.status != fmi2.fmi2Discard or not self._has_ended():
                raise
            return True
        return False

    def _has_ended(self) -> bool:
        try:
            return self.getBooleanStatus(fmi2.fmi2Terminated)
        except FMICallException:  # one that cannot say has no other way to end than to discard
            return True


class FMU3(_Lenient, fmi3.FMU3Slave):
    def create(self) -> None:
        self.instantiate(logMessage=_keep_complaint)

    def begin(self, time: float) -> None:
        self.enterInitializationMode(startTime=time)

    def advance(self, time: float, seconds: float) -> bool:
        event, ended, early = (fmi3.fmi3Boolean() for _ in range(3))
        try:
            reached = fmi3.fmi3Float64()
            self.fmi3DoStep(self.component, time, seconds, True, event, ended, early, reached)
        except FMICallException as error:
            if error.status != fmi3.fmi3Discard or not ended:
                raise
        return ended.value


class Instance:
    """It has its own copy of the FMU's files, and so of the binary's global variables."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._folder = snapshot, snapshot.unpack()
        self.fmu: Any = None

    def renew(self, in_place: bool) -> None:
        """Unless `in_place`, load the binary anew, which leaves nothing of the last episode."""
        _complaints.clear()
        if self.fmu and in_place:
            self._terminate()
            self.fmu.reset()
            return
        self._unload()
        self.fmu = self._load()

    def close(self) -> None:
        self._unload()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _load(self) -> FMU2 | FMU3:
        archive = self._snapshot.archive
        try:
            with contextlib.chdir("."):  # FMPy stays in the binary's folder if it cannot load it
                fmu = (FMU2 if archive.version == 2 else FMU3)(
                    guid=archive.token,
                    modelIdentifier=archive.identifier,
                    unzipDirectory=self._folder,
                )
        except Exception as error:  # FMPy raises plain ones
            reason = str(error).replace(self._folder, "")
            raise JaxrlError(f"{archive.path} does not run on this machine: {reason}") from error
        try:
            fmu.create()
        except Exception as error:
            raise ModelFailure(" ".join([f"{error}.", *_complaints])) from error
        return fmu

    def _terminate(self) -> None:
        with contextlib.suppress(FMICallException):  # as after a failure
            self.fmu.terminate()

    def _unload(self) -> None:
        if self.fmu:
            self._terminate()
            self.fmu.freeInstance()
            self.fmu = None
