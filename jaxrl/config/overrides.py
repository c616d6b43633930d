"""Reading `key=value` arguments, and setting them in nested settings."""

from collections.abc import Iterator
from typing import Any

from jaxrl.config.errors import JaxrlError
from jaxrl.config.yaml_text import MAX_DEPTH, TEXT_KEYS, parse_yaml

FILE_KEYS = ("exp", "mlagents")
_NOTHING = ("null", "None")

Override = tuple[list[str], Any]
"""The parts of a key, and its value."""


def read_value(key: str, text: str) -> Any:
    if text in _NOTHING:
        return None
    return text if TEXT_KEYS.fullmatch(key) else parse_yaml(text, f"The value of {key}", [key])


def split_override(settings: dict[str, Any], key: str, value: Any) -> Iterator[Override]:
    """A mapping merges into its section key by key, but replaces a parameter whole."""
    parts = key.split(".")
    if len(parts) > MAX_DEPTH:
        raise JaxrlError(f"A key has at most {MAX_DEPTH} parts: {key[:80]}")
    path: list[str] = []
    while parts:
        section = look_up(settings, path)
        names = section if isinstance(section, dict) else ()
        # The name of a group may hold dots.
        count = next((n for n in range(len(parts), 1, -1) if ".".join(parts[:n]) in names), 1)
        path, parts = [*path, ".".join(parts[:count])], parts[count:]
    return _leaves(path, value)


def _leaves(path: list[str], value: Any) -> Iterator[Override]:
    if isinstance(value, dict) and value and path[:-1][:2] != ["env", "params"]:
        for name, inner in value.items():
            parts = [str(name)] if path == ["agents"] else str(name).split(".")
            yield from _leaves(path + parts, inner)
    else:
        yield path, value


def flatten_settings(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by their dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        nested = isinstance(value, dict) and value
        flat |= flatten_settings(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return flat


def look_up(settings: Any, path: list[str]) -> Any:
    """What nested mappings hold at `path`, or None."""
    for part in path:
        settings = settings.get(part) if isinstance(settings, dict) else None
    return settings


def assign(settings: Any, path: list[str], value: Any) -> None:
    key = ".".join(path)
    for part in path[:-1]:
        slot = _slot(settings, part, key)
        section = settings[slot] if isinstance(settings, list) else settings.get(slot)
        settings[slot] = section if isinstance(section, dict | list) else {}
        settings = settings[slot]
    settings[_slot(settings, path[-1], key)] = value


def _slot(container: dict[str, Any] | list[Any], part: str, key: str) -> Any:
    if isinstance(container, dict):
        return part
    if not (part.isdecimal() and int(part) < len(container)):
        raise JaxrlError(f"{key}: {part} should be a list position below {len(container)}.")
    return int(part)
