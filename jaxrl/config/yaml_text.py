"""YAML in and out, within limits that keep a hostile file cheap to refuse."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML, YAMLError, events
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from jaxrl.config.errors import JaxrlError, first_line

MAX_DEPTH = 32
# Long text counts as several values, or aliases of it could fill the memory.
_CHARACTERS_PER_VALUE = 100
_TAG = "tag:yaml.org,2002:"
# Paths and names are taken as typed: `run_dir: 007` is not the number 7.
TEXT_KEYS = re.compile(
    r"run_dir|(?!env\.)(.*\.)?(init_from|demos)|env\.id|log\.wandb|eval\.opponent"
    r"|env\.params\..*\.lessons\.\d+\.(name|group)|agents\..*\.members\.\d+"
    r"|env\.unity\.(path|args\.\d+)"
)

Place = Sequence[str | int]
"""The keys and list positions that lead to a value."""


class Limits(NamedTuple):
    size: int  # in bytes
    values: int


TYPED = Limits(256 * 1024, 100_000)
# A run writes out every default and alias, and whatever it was given in Python.
SAVED = Limits(16 * 1024**2, 4_000_000)


class _Constructor(SafeConstructor):
    """Leaves keys and dates as text, since they only ever name things here."""

    def flatten_mapping(self, node: Any) -> None:
        for index, (key, value) in enumerate(node.value):
            if isinstance(key, ScalarNode) and key.tag != f"{_TAG}merge":
                node.value[index] = ScalarNode(f"{_TAG}str", key.value, key.start_mark), value
        super().flatten_mapping(node)


class _LenientConstructor(_Constructor):
    """Leaves every scalar but null as text, and lets the last of a repeated key count."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.repeated: list[Node] = []

    def check_mapping_key(self, node: Any, key_node: Any, mapping: Any, key: Any, _: Any) -> bool:
        self.repeated += [key_node] * (key in mapping)
        return True


_Constructor.add_constructor(f"{_TAG}timestamp", SafeConstructor.construct_yaml_str)
for _kind in ("bool", "int", "float"):
    _LenientConstructor.add_constructor(_TAG + _kind, SafeConstructor.construct_yaml_str)


class Document(NamedTuple):
    """Parsed YAML that can say where each value was written."""

    source: str
    data: Any
    root: Node | None
    repeated: Sequence[Node] = ()

    def lines(self, place: Place) -> list[int]:
        """The line of each part of `place`, as far as the text has them."""
        node, lines = self.root, []
        for part in map(str, place):
            children = {}
            if isinstance(node, MappingNode):
                children = {str(key.value): (key, value) for key, value in node.value}
            elif isinstance(node, SequenceNode):
                children = {str(index): (item, item) for index, item in enumerate(node.value)}
            if part not in children:
                break
            start, node = children[part]
            lines.append(start.start_mark.line + 1)
        return lines

    def locate(self, place: Place) -> str:
        return self.source + "".join(f", line {line}" for line in self.lines(place)[-1:])


def read_document(path: Path, lenient: bool = False, limits: Limits = TYPED) -> Document:
    """If `lenient`, numbers and truth values stay text, and a key may be repeated."""
    with path.open("rb") as file:
        return _parse(file.read(limits.size + 1), str(path), lenient, limits)


def parse_yaml(text: str | bytes, source: str, place: Place = ()) -> Any:
    """Parse YAML 1.2, in which `3.5e6` is a number, for this `place`. Errors name `source`."""
    return _parse(text, source, False, TYPED, place).data


def _parse(
    text: str | bytes, source: str, lenient: bool, limits: Limits, place: Place = ()
) -> Document:
    if len(text) > limits.size:
        raise JaxrlError(f"{source} is larger than the limit of {limits.size // 1024:,} KiB.")
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _LenientConstructor if lenient else _Constructor
    try:
        _check_expansion(text, source, limits.values)
        root = _keep_text(yaml.compose(text), tuple(map(str, place)))
        data = root and yaml.constructor.construct_document(root)
        return Document(source, data, root, yaml.constructor.repeated if lenient else ())
    except ReaderError as error:
        raise JaxrlError(
            f"{source} is not plain UTF-8 text, at position {error.position}. Save it as UTF-8."
        ) from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{source}, line {mark.line + 1}" if mark else source
        problem = getattr(error, "problem", None) or first_line(error)
        # Text pasted from a web page brings these, and nobody can see them.
        unseen = "\xa0" in (text if isinstance(text, str) else text.decode(errors="ignore"))
        hint = "\nIt holds a no-break space. Replace that with a plain one." * unseen
        hint += '\nPut a name with brackets in quotes, as in "x[1]".' * ("got '['" in problem)
        raise JaxrlError(f"{where} is not valid YAML: {problem[:300]}{hint}") from None


def _keep_text(node: Any, place: tuple[str, ...]) -> Any:
    """The node, with the scalars at `TEXT_KEYS` tagged as text."""
    if isinstance(node, MappingNode):
        # A short start tells the keys apart, and keeps a long one cheap.
        node.value = [(k, _keep_text(v, (*place, str(k.value)[:20]))) for k, v in node.value]
    elif isinstance(node, SequenceNode):
        node.value = [_keep_text(item, (*place, str(i))) for i, item in enumerate(node.value)]
    elif node and node.tag != f"{_TAG}null" and TEXT_KEYS.fullmatch(".".join(place)):
        return ScalarNode(f"{_TAG}str", node.value, node.start_mark)
    return node


def _check_expansion(text: str | bytes, source: str, most: int) -> None:
    """Count values as they would be with every alias written out, without building them."""
    values = 0
    sizes: dict[str, int] = {}
    opened: list[tuple[str, int]] = []
    for event in YAML(typ="safe", pure=True).parse(text):
        if isinstance(event, events.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = most  # an alias inside its own anchor never ends
        elif isinstance(event, events.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        elif isinstance(event, events.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // _CHARACTERS_PER_VALUE
        values += sizes.get(event.anchor, 1) if isinstance(event, events.AliasEvent) else 1
        if values > most or len(opened) > MAX_DEPTH:
            raise JaxrlError(
                f"{source} is beyond the limits of {most:,} values (aliases written out) "
                f"and {MAX_DEPTH} levels of nesting."
            )


def format_yaml(data: Any) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    # Written as it is, this rare line break would come back as a space.
    yaml.allow_unicode = "\\x85" not in ascii(data)
    yaml.representer.sort_base_mapping_type_on_output = False
    text = io.StringIO()
    yaml.dump(data, text)
    return text.getvalue()
