"""`python docs/write_settings.py` writes `settings.md` from the fields in `jaxrl/config/`.

A field's meaning is the docstring below it. Pydantic could read those too, but at every import.
"""

import ast
import functools
import inspect
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from jaxrl.config.fields import Section
from jaxrl.config.settings import Config

PAGE = Path(__file__).with_name("settings.md")
_OPENING = """\
<!-- Generated from jaxrl/config/ by `python docs/write_settings.py`. -->
# Settings

Every key, with its default. [Configuration](configuration.md) says how to give them, and what a
step, an update and a buffer are. `NAME` is a name of your choice, and `N` a position in a list."""
_COLUMNS = "| Key | Default | Takes | Meaning |\n|---|---|---|---|"
_OTHER_KEYS = "__pydantic_extra__"
_LIMITS = ("ge", "gt", "le", "lt", "max_length")
_PLAIN = {bool: "`true` or `false`", str: "text", NoneType: "`null`", Any: "anything"}

Model = type[Section]


def make_page() -> str:
    chapters = (_chapter(model) for model in _places())
    return "\n\n".join([_OPENING, *itertools.chain(*chapters)]) + "\n"


def meaning_of(model: Model, name: str) -> str:
    """A subclass that only changes a default keeps the meaning."""
    for base in model.__mro__[: model.__mro__.index(Section)]:
        body = ast.parse(inspect.getsource(base)).body[0].body  # type: ignore[attr-defined]
        for pair in itertools.pairwise(body):
            match pair:
                case ast.AnnAssign(ast.Name(field)), ast.Expr(ast.Constant(str(text))):
                    if field == name:
                        return " ".join(text.split())
    raise LookupError(f"{model.__name__}.{name} needs a docstring below it, with its meaning.")


def _fields(model: Model) -> dict[str, FieldInfo]:
    if others := inspect.get_annotations(model).get(_OTHER_KEYS):
        return model.model_fields | {_OTHER_KEYS: FieldInfo(annotation=get_args(others)[1])}
    return model.model_fields


def _walk(kind: Any, key: str) -> Iterator[tuple[Model, str]]:
    """Each section in a type, with its key."""
    if _is_section(kind):
        yield kind, key
        for name, field in _fields(kind).items():
            yield from _walk(field.annotation, _join(key, name))
    for inner in get_args(kind):
        yield from _walk(inner, key + {dict: ".NAME", tuple: ".N"}.get(get_origin(kind), ""))


@functools.cache
def _places() -> dict[Model, str]:
    """A section that has several keys is described at the shallowest."""
    found = list(_walk(Config, ""))
    shallowest = dict(sorted(found, key=lambda each: -each[1].count(".")))
    return {model: key for model, key in found if shallowest[model] == key}


def _chapter(model: Model) -> Iterator[str]:
    """A table of a section's keys, in which those that it shares with another are only named."""
    key = _places()[model]
    yield f"## `{key}`" if key else "## The run"
    if model.__doc__:
        yield model.__doc__
    homes = {name: _home(model, name) for name in _fields(model)}
    if rows := [_row(model, name) for name, home in homes.items() if home is model]:
        yield "\n".join([_COLUMNS, *rows])
    for other in dict.fromkeys(home for home in homes.values() if home is not model):
        names = ", ".join(f"`{name}`" for name, home in homes.items() if home is other)
        yield f"As under [`{_places()[other]}`]({_anchor(other)}): {names}."


def _home(model: Model, name: str) -> Model:
    """The shallowest of the sections that inherit this very field."""
    owner = _owner(model, name)
    heirs = (each for each in _places() if _owner(each, name) is owner)
    return min(heirs, key=lambda each: _places()[each].count("."))


def _owner(model: Model, name: str) -> type | None:
    return next((base for base in model.__mro__ if name in inspect.get_annotations(base)), None)


def _row(model: Model, name: str) -> str:
    field = _fields(model)[name]
    default = "" if name == _OTHER_KEYS else _show_default(field)
    takes = _describe(field.annotation, _limits(field.metadata))
    takes = takes.removesuffix(" or `null`") if default == "`null`" else takes
    return (
        f"| `{_join(_places()[model], name)}` | {default} | {takes} | {meaning_of(model, name)} |"
    )


def _show_default(field: FieldInfo) -> str:
    if field.is_required():
        return "Required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, Section):
        return ""
    return f"`{value if value and isinstance(value, str) else json.dumps(value)}`"


def _limits(metadata: Iterable[Any]) -> dict[str, Any]:
    """Later limits replace earlier ones."""
    rules = (rule for each in metadata for rule in getattr(each, "metadata", [each]))
    return {name: getattr(rule, name) for rule in rules for name in _LIMITS if hasattr(rule, name)}


def _describe(kind: Any, limits: dict[str, Any]) -> str:
    origin, parts = get_origin(kind), get_args(kind)
    most = f", up to {limits['max_length']:,} of them" if "max_length" in limits else ""
    if origin is Annotated:
        return _describe(parts[0], _limits(parts[1:]) | limits)
    if origin in (Union, UnionType):
        return " or ".join(_describe(part, limits) for part in parts)
    if origin is Literal:
        return ", ".join(f"`{word}`" for word in parts)
    if origin is dict:
        return f"{{NAME: {_describe(parts[1], {})}}}{most}"
    if origin is tuple and ... in parts:
        return f"[{_describe(parts[0], {})}, …]{most}"
    if origin is tuple:
        return f"[{', '.join(_describe(part, {}) for part in parts)}]"
    if _is_section(kind):
        return f"[keys]({_anchor(kind)})"
    return _PLAIN.get(kind) or _describe_number(kind, limits)


def _describe_number(kind: type, limits: dict[str, Any]) -> str:
    """The limits of float32 go unsaid."""
    shown = {
        name: f"{limit:,}" if abs(limit) < 1e12 else f"{limit:g}".replace("+", "")
        for name, limit in limits.items()
        if abs(limit) < 1e38
    }
    words = {"ge": "from", "gt": "above", "le": "to", "lt": "to below"}
    bounds = (f"{word} {shown[name]}" for name, word in words.items() if name in shown)
    return " ".join([{int: "integer", float: "number"}[kind], *bounds])


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Section)


def _join(key: str, name: str) -> str:
    return f"{key}.{name}".removeprefix(".").replace(_OTHER_KEYS, "NAME")


def _anchor(model: Model) -> str:
    return "#" + re.sub(r"\W", "", _places()[model]).lower()


if __name__ == "__main__":
    PAGE.write_text(make_page(), encoding="utf-8")
