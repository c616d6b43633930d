"""The settings that join several processes into one run. They are not saved with it."""

import re
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from jaxrl.config.fields import Section, Whole

Seconds = Annotated[Whole, Field(ge=1, le=10**6)]


class ClusterConfig(Section):
    coordinator: str | None = None
    """`HOST:PORT` at which process 0 listens. Under `srun`, Slurm gives this and the next two."""
    processes: Annotated[Whole, Field(ge=1, le=2**16)] | None = None
    """How many processes share the run. `1` trains alone, even under `srun`."""
    process: Annotated[Whole, Field(ge=0, lt=2**16)] | None = None
    """This process's number."""
    timeout: Seconds = 60
    """Seconds of silence after which a process counts as dead."""
    join_timeout: Seconds = 300
    """Seconds to wait for all processes to start."""

    @field_validator("coordinator")
    @classmethod
    def _check_address(cls, address: str | None) -> str | None:
        parts = re.fullmatch(r"([\w.-]+|\[[\da-fA-F:.]+\]):([0-9]{1,5})", address or "")
        if address is not None and not (parts and 0 < int(parts[2]) < 2**16):
            raise ValueError("should be HOST:PORT of process 0, such as node1:7700")
        return address

    @model_validator(mode="after")
    def _check_number(self) -> Self:
        if self.processes and (self.process or 0) >= self.processes:
            raise ValueError(
                f"cluster.process counts from 0, so it must be below {self.processes}, "
                "which is cluster.processes"
            )
        return self
