"""Resources from files, and as text that reads back the same."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson
import yaml

from tidegate.errors import PolicyError, Problem
from tidegate.policies.catalog import TOPOLOGY_KINDS, Catalog
from tidegate.policies.documents import Document
from tidegate.policies.file_fields import file_fields
from tidegate.policies.stored import field_of, located

_NOT_STORED = ("PolicyTest", *TOPOLOGY_KINDS)


class Manifest(Catalog):
    """What files hold for a server: `${VAR}` is filled in and paths are absolute. The server does the validating."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._documents: dict[tuple[str, str], Document] = {}
        # The kinds that were left out, because a server does not store them.
        self.skipped: set[str] = set()
        super().__init__(paths)

    def _add(self, document: Document) -> list[Problem]:
        match document.data:
            case {"kind": str(kind)} if kind in _NOT_STORED:
                self.skipped.add(kind)
            case {"kind": str(kind), "metadata": {"name": str(name)}}:
                if (first := self._documents.setdefault((kind, name), document)) is not document:
                    hint = f"first at {first.place('metadata', 'name')}"
                    return [Problem(f'{kind} "{name}" is defined twice', document.place("metadata", "name"), hint)]
                for holder, field in file_fields(document.data):
                    holder[field] = str((document.path.parent / holder[field]).absolute())
            case _:
                return [Problem("a resource needs apiVersion, kind, metadata.name and spec", document.place())]
        return []

    @property
    def names(self) -> list[tuple[str, str]]:
        return list(self._documents)

    @property
    def resources(self) -> list[dict[str, Any]]:
        return [document.data for document in self._documents.values()]

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Turns the fields that a server's problems name into places in the files."""
        try:
            yield
        except PolicyError as error:
            raise PolicyError(map(self._locate, error.problems)) from None

    def _locate(self, problem: Problem) -> Problem:
        kind, _, name = field_of(problem.place)[0].partition("/")
        return located(problem, document) if (document := self._documents.get((kind, name))) else problem


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # PyYAML writes YAML 1.1, in which 1e3 and 0o7 are text, and it folds line breaks other than \n.
    if not text.replace("\n", "").isprintable() or re.fullmatch(r"[-+.\d][-+.\w]*", text):
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, '"')
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


_Dumper.add_representer(str, _text)


def _escaped(data: Any) -> Any:
    """So that `${VAR}` is still that text when the output is applied."""
    if isinstance(data, dict):
        return {name: _escaped(value) for name, value in data.items()}
    if isinstance(data, list):
        return list(map(_escaped, data))
    return data.replace("${", "$${") if isinstance(data, str) else data


def to_yaml(resources: Iterable[dict[str, Any]]) -> str:
    return yaml.dump_all(map(_escaped, resources), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)


def to_json(resources: Any) -> str:
    return orjson.dumps(_escaped(resources), option=orjson.OPT_APPEND_NEWLINE).decode()


def diff(before: dict[str, Any] | None, after: dict[str, Any] | None) -> str:
    sides = (
        to_yaml([orjson.loads(orjson.dumps(each, option=orjson.OPT_SORT_KEYS))] if each else [])
        for each in (before, after)
    )
    old, new = (side.splitlines(keepends=True) for side in sides)
    return "".join(difflib.unified_diff(old, new, "server", "files"))
