"""YAML 1.2 and JSON files as plain data that remembers where each value was written."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import orjson
import yaml

from tidegate.errors import Place, PolicyError, Problem
from tidegate.textfile import expand_variables, read_text

MAX_DEPTH = 100
MAX_VALUES = 1_000_000
_CHARACTERS_PER_VALUE = 16

# libyaml only scans. Scalars follow YAML 1.2's core schema, in which NO and 2026-01-01 are text.
_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"], None),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}|0o[0-7]{1,30}|0x[0-9a-fA-F]{1,30}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TEXT_TAGS = {"!", "tag:yaml.org,2002:str"}
_PLAIN_TAGS = {
    None,
    *(f"tag:yaml.org,2002:{name}" for name in ["map", "seq", "int", "float", "bool", "null"]),
}
_AMBIGUOUS = re.compile(r"[yYnN]|[yY]es|YES|[nN]o|NO|[oO]n|ON|[oO]ff|OFF|[-+]?(0[0-9]+|0b[01]+|[0-9]+_[0-9_.]*)")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]+|\\.)*+"|[][{}]|[-+.\w]+')

Location = Sequence[str | int]
_Position = tuple[int, int]


@dataclass
class _Node:
    data: Any
    start: _Position
    end: _Position
    children: dict[str | int, "_Node"] = field(default_factory=dict)
    keys: dict[str | int, "_Node"] = field(default_factory=dict)
    weight: int = 1
    height: int = 1


@dataclass
class _File:
    path: Path
    text: str

    @cached_property
    def lines(self) -> list[str]:
        return re.split(r"\r\n?|\n", self.text)

    def place(self, start: _Position, width: int = 1) -> Place:
        line, column = start
        text = self.lines[line] if line < len(self.lines) else ""
        return Place(str(self.path), line + 1, column + 1, width, text)

    def fail(self, message: str, start: _Position, hint: str | None = None) -> NoReturn:
        raise PolicyError([Problem(message, self.place(start), hint)]) from None


@dataclass(frozen=True)
class Document:
    _file: _File
    _root: _Node

    @property
    def path(self) -> Path:
        return self._file.path

    @property
    def data(self) -> Any:
        return self._root.data

    def _find(self, location: Location) -> tuple[_Node, _Node | None]:
        """The deepest node on the way, with its key."""
        node, key = self._root, None
        for step in location:
            if step in node.children:
                node, key = node.children[step], node.keys.get(step)
        return node, key

    def place(self, *location: str | int, of_key: bool = False) -> Place:
        node, key = self._find(location)
        if key and (of_key or node.start[0] != node.end[0]):
            node = key
        return self._file.place(node.start, node.end[1] - node.start[1] if node.start[0] == node.end[0] else 1)

    def place_within(self, location: Location, start: int, end: int) -> Place:
        """Where a range of a string's UTF-8 bytes stands in the file, whatever the string's quoting."""
        node, _ = self._find(location)
        encoded = str(node.data).encode()
        token = encoded[start:end].decode()
        earlier = encoded[:start].decode().count(token)
        last_line = min(node.end[0], len(self._file.lines) - 1)
        for line in range(node.start[0], last_line + 1 if token else 0):
            for match in re.finditer(re.escape(token), self._file.lines[line]):
                if (line, match.start()) >= node.start and (earlier := earlier - 1) < 0:
                    return self._file.place((line, match.start()), len(token))
        return self.place(*location)

    def elements(self) -> list["Document"]:
        return [Document(self._file, child) for child in self._root.children.values()]


def read_documents(path: Path, *, variables: bool = True) -> list[Document]:
    return parse_documents(path, read_text(path), variables=variables)


def parse_documents(path: Path, text: str, *, variables: bool, any_version: bool = False) -> list[Document]:
    """With `any_version`, what YAML 1.1 and 1.2 read differently is refused."""
    file = _File(path, text)
    is_json = path.suffix.lower() == ".json" and file.text.strip()
    events = _json_events(file) if is_json else yaml.parse(file.text, Loader=yaml.CSafeLoader)
    try:
        return list(_Builder(file, _unambiguous(file, events) if any_version else events, variables).documents())
    except yaml.MarkedYAMLError as error:
        context = f"{error.context} from line {error.context_mark.line + 1}" if error.context_mark else None
        file.fail(f"invalid YAML: {error.problem}", _position(error.problem_mark), context)
    except yaml.reader.ReaderError as error:
        line = file.text.encode()[: error.position].count(b"\n")
        file.fail("the file holds a control character", (line, 0), "save it as UTF-8 text")


def _unambiguous(file: _File, events: Iterator[yaml.Event]) -> Iterator[yaml.Event]:
    for event in events:
        if isinstance(event, yaml.ScalarEvent) and not event.style and _AMBIGUOUS.fullmatch(event.value):
            hint = "quote it, or write true, false or a plain number"
            file.fail("YAML 1.1 and 1.2 read this differently", _position(event.start_mark), hint)
        yield event


def _json_events(file: _File) -> Iterator[yaml.Event]:
    """libyaml misreads some legal JSON, and orjson gives no places. Valid JSON has no token that spans lines."""
    try:
        orjson.loads(file.text)
    except orjson.JSONDecodeError as error:
        file.fail(f"invalid JSON: {error.msg}", (error.lineno - 1, error.colno - 1))
    for number, line in enumerate(file.lines):
        for match in _JSON_TOKEN.finditer(line):
            token = match[0]
            start, end = (yaml.Mark("", 0, number, column, None, 0) for column in match.span())
            if token in "{[":
                yield (yaml.MappingStartEvent if token == "{" else yaml.SequenceStartEvent)(
                    None, None, True, start, end
                )
            elif token in "}]":
                yield yaml.CollectionEndEvent(start, end)
            else:
                text, style = (orjson.loads(token), '"') if token[0] == '"' else (token, None)
                yield yaml.ScalarEvent(None, None, (True, True), text, start, end, style)


def _position(mark: Any) -> _Position:
    return (mark.line, mark.column) if mark else (0, 0)


def _resolve(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        number = int(text, 0 if text[1:2] in ("o", "x") else 10)
        return number if -(2**63) <= number < 2**64 else float(number)
    return float(text) if _FLOAT.fullmatch(text) and math.isfinite(float(text)) else text


class _Builder:
    """Builds from events, so that the limits apply before anything deep or large exists."""

    def __init__(self, file: _File, events: Iterator[yaml.Event], variables: bool) -> None:
        self._file = file
        self._events = events
        self._variables = variables
        self._anchors: dict[str, _Node] = {}
        self._weight = 0
        self._unset: list[tuple[str, _Position]] = []

    def documents(self) -> Iterator[Document]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (root := self._node(event, 0)).data is not None:
                for name, start in self._unset:
                    hint = f"set it, or give a default: ${{{name}:-default}}"
                    self._file.fail(f"the environment variable {name} is not set", start, hint)
                yield Document(self._file, root)

    def _node(self, event: Any, depth: int, *, is_key: bool = False) -> _Node:
        node = _Node(None, _position(event.start_mark), _position(event.end_mark))
        start = node.start
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                self._file.fail(f'there is no anchor "{event.anchor}"', start, "quote text that starts with *")
            node = self._anchors[event.anchor]
        elif event.tag not in _PLAIN_TAGS and event.tag not in _TEXT_TAGS:
            self._file.fail(f'unknown YAML tag "{event.tag}"', start, "quote text that starts with !")
        elif isinstance(event, yaml.ScalarEvent):
            node.data = event.value if is_key else self._scalar(event, start)
            node.weight += len(event.value) // _CHARACTERS_PER_VALUE
        self._weight += node.weight
        if self._weight > MAX_VALUES:
            self._file.fail(f"with its aliases expanded, the file passes the limit of {MAX_VALUES:,} values", start)
        if depth + node.height > MAX_DEPTH:
            self._file.fail(f"the file nests deeper than the limit of {MAX_DEPTH}", start)
        if isinstance(event, yaml.CollectionStartEvent):
            self._fill(node, isinstance(event, yaml.MappingStartEvent), depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _scalar(self, event: yaml.ScalarEvent, start: _Position) -> Any:
        try:
            text = expand_variables(event.value) if self._variables else event.value
        except KeyError as missing:
            self._unset.append((missing.args[0], start))
            return event.value
        return text if event.style or event.tag in _TEXT_TAGS else _resolve(text)

    def _fill(self, node: _Node, is_mapping: bool, depth: int) -> None:
        weight_before, unset_before, merges = self._weight, len(self._unset), False
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            if not is_mapping:
                node.children[len(node.children)] = self._node(event, depth)
                continue
            key = self._node(event, depth, is_key=True)
            merges |= key.data == "<<" and not getattr(event, "style", None)
            if not isinstance(key.data, str):
                self._file.fail("a field's name must be text", key.start, "quote a value that starts with {")
            if key.data in node.keys:
                first = node.keys[key.data].start[0] + 1
                hint = f"first on line {first}; a line of --- separates resources"
                self._file.fail(f'"{key.data}" appears twice', key.start, hint)
            node.keys[key.data], node.children[key.data] = key, self._node(next(self._events), depth)
        if merges:
            merged = node.children.pop("<<")
            for source in merged.children.values() if isinstance(merged.data, list) else [merged]:
                if not isinstance(source.data, dict):
                    self._file.fail("<< merges mappings only", source.start)
                node.children, node.keys = source.children | node.children, source.keys | node.keys
        values = {name: child.data for name, child in node.children.items()}
        node.data = values if is_mapping else list(values.values())
        if values.get("kind") in ("Connector", "Processor") and "apiVersion" in values:
            # Kafka Connect has placeholders of its own, such as ${topic}, and SQL can create a connector.
            del self._unset[unset_before:]
        node.end = _position(event.end_mark)
        node.weight += self._weight - weight_before
        node.height += max((child.height for child in node.children.values()), default=0)
