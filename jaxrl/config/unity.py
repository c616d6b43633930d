"""The settings of `env.id=unity`."""

from jaxrl.config.fields import Section


class UnityConfig(Section):
    path: str | None = None
