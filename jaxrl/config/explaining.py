"""Pydantic's complaints, as sentences that name the key and offer the nearest valid one."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel

from jaxrl.config.errors import suggest
from jaxrl.config.overrides import FILE_KEYS

MOST_PROBLEMS = 5
_PLAINER = {
    "model_type": "should be a section with keys of its own",
    "dict_type": "should be a section with keys of its own",
    "tuple_type": "should be a list, such as [1, 2]",
    "missing": "is required",
}


def explain(problem: Any, model: type[BaseModel], is_argument: bool = False) -> str:
    """Describe one of the `errors()` from validating a `model`. An argument's key is dotted."""
    path = tuple(str(part) for part in problem["loc"])
    key, given = ".".join(path), problem["input"]
    if problem["type"] == "extra_forbidden":
        while is_argument and isinstance(given, dict) and given:
            name, given = next(iter(given.items()))
            key += f".{name}"
        return _offer(key, [*FILE_KEYS * is_argument, *map(".".join, _keys(model, path))])
    message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    message = _PLAINER.get(problem["type"], message)
    if given is None:
        message += ", but is empty"
    elif not isinstance(given, dict):
        message += f", but is {str(given)[:80]}"
    if problem["type"] == "literal_error":
        choices = problem["ctx"]["expected"].split("'")[1::2]
        return f"{key}: {message}. {suggest(str(given), choices)}"
    return (f"{key}: " if key else "") + message + "." * (message[-1] != "?")


def find_unknown(model: type[BaseModel], path: list[str], prefix: str) -> str | None:
    """The complaint about a key that was typed after a `prefix`, unless the `model` has it."""
    known = [prefix + ".".join(each) for each in _keys(model, tuple(path))]
    key = prefix + ".".join(path[:-1] if path[-1].isdecimal() else path)
    return None if key in known or path[:2] == ["env", "kwargs"] else _offer(key, known)


def _offer(key: str, known: list[str]) -> str:
    # A key that is only in the wrong section is the likeliest.
    namesakes = [each for each in known if each.rpartition(".")[2] == key.rpartition(".")[2]]
    return f"Unknown key {key}. {suggest(key, namesakes or known)}"


def _keys(
    kind: Any, path: tuple[str, ...], prefix: tuple[str, ...] = ()
) -> Iterator[tuple[str, ...]]:
    """Every key under a type, with free names and list positions taken from `path`."""
    typed = path[len(prefix) :][:1] if path[: len(prefix)] == prefix else ()
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        fields = {name: field.annotation for name, field in kind.model_fields.items()}
        if kind.model_config.get("extra") == "allow" and typed:
            fields.setdefault(typed[0], get_args(kind.__annotations__["__pydantic_extra__"])[1])
        for name, annotation in fields.items():
            yield (*prefix, name)
            yield from _keys(annotation, path, (*prefix, name))
        return
    is_container = getattr(kind, "__origin__", None) in (dict, tuple)
    for inner in get_args(kind):
        if typed or not is_container:
            yield from _keys(inner, path, prefix + typed if is_container else prefix)
