"""The settings of `env.id=fmu`."""

from jaxrl.config.fields import Section


class FmuConfig(Section):
    path: str | None = None
