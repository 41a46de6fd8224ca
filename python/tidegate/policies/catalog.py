"""The validated resources of files and of a server, each with the place that it came from."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import ValidationError

from tidegate.errors import Place, PolicyError, Problem
from tidegate.policies.documents import Document, read_documents
from tidegate.policies.model import problems_of, suggest
from tidegate.policies.resources import KINDS, Resource
from tidegate.policies.stored import StoredDocument
from tidegate.textfile import MAX_FILE_BYTES

_SUFFIXES = {".yaml", ".yml", ".json"}
_ENVELOPE = {"apiVersion", "kind", "metadata", "spec"}
# Lineage reads these, and one folder may hold both.
TOPOLOGY_KINDS = ("Topic", "Processor", "Connector")

R = TypeVar("R", bound=Resource)


def files_in(path: Path) -> Iterator[Path]:
    """A file, or the policy files below a folder."""
    return (file for file in walk(path) if file.suffix.lower() in _SUFFIXES) if path.is_dir() else iter([path])


def walk(path: Path) -> Iterator[Path]:
    """The files below a folder, but for hidden names, which include Kubernetes' `..data`."""

    def refuse(error: OSError) -> None:
        raise PolicyError([Problem(f"cannot read the folder: {error.strerror}", Place(error.filename))])

    visited = set()
    for folder, subfolders, names in os.walk(path, onerror=refuse, followlinks=True):
        visited.add(os.path.realpath(folder))
        visible = (name for name in sorted(subfolders) if not name.startswith("."))
        subfolders[:] = [name for name in visible if os.path.realpath(Path(folder, name)) not in visited]
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))


def _is_bundle_data(file: Path) -> bool:
    """It can be larger than a policy file may be, and have any keys."""
    if file.stem != "data":
        return False
    try:
        with file.open("rb") as content:
            return b"apiVersion" not in content.read(MAX_FILE_BYTES)
    except OSError:
        return False


def _is_meant_as_a_resource(data: Any) -> bool:
    """A schema as a registry gives it has `metadata` too."""
    return isinstance(data, dict) and bool(data.keys() & (_ENVELOPE - {"metadata"} if "schema" in data else _ENVELOPE))


class Catalog:
    def __init__(self, paths: Iterable[Path], stored: Iterable[Any] | None = None) -> None:
        self._entries: dict[tuple[str, str], tuple[Resource, Document]] = {}
        self.files_with_resources: set[Path] = set()
        self.topology: list[Document] = []
        problems: list[Problem] = []
        seen: set[str] = set()
        paths = list(paths)
        for path in paths:
            for file in files_in(path):
                if (real := os.path.realpath(file)) not in seen:
                    seen.add(real)
                    problems += self._add_file(file, named=file == path)
        if not problems and not self.files_with_resources and (paths or stored is None):
            place = Place(", ".join(map(str, paths)) or "no path")
            problems.append(Problem("no resources were found", place, "policy files end in .yaml, .yml or .json"))
        for data in stored or ():
            try:
                problems += self._add(StoredDocument.of(data))
            except PolicyError as error:
                problems += error.problems
        if problems:
            raise PolicyError(problems)

    def all(self, kind: type[R]) -> dict[str, R]:
        return {resource.name: resource for resource, _ in self._entries.values() if isinstance(resource, kind)}

    def only(self, wanted: Callable[[Resource], bool]) -> Self:
        narrow = copy.copy(self)
        narrow._entries = {key: entry for key, entry in self._entries.items() if wanted(entry[0])}
        return narrow

    def document(self, resource: Resource) -> Document:
        return self._entries[resource.kind, resource.name][1]

    def from_files(self) -> list[str]:
        """The resources that are not stored ones, each as Kind/name."""
        return ["/".join(key) for key, (_, each) in self._entries.items() if not isinstance(each, StoredDocument)]

    def problem(self, resource: Resource, message: str, *location: str | int, hint: str | None = None) -> Problem:
        place = self.document(resource).place(*location)
        return Problem(f'{resource.kind} "{resource.name}": {message}', place, hint)

    def _add_file(self, file: Path, *, named: bool) -> list[Problem]:
        if not named and _is_bundle_data(file):
            return []
        try:
            documents = read_documents(file)
        except PolicyError as error:
            return error.problems
        documents = [
            part for whole in documents for part in (whole.elements() if isinstance(whole.data, list) else [whole])
        ]
        # A folder may also hold the schemas that rules refer to.
        if not named and not any(_is_meant_as_a_resource(each.data) for each in documents):
            return []
        self.files_with_resources.update(document.path for document in documents)
        return [problem for document in documents for problem in self._add(document)]

    def _add(self, document: Document) -> list[Problem]:
        data = document.data
        if not isinstance(data, dict) or "kind" not in data:
            return [Problem("a resource needs apiVersion, kind, metadata and spec", document.place())]
        kind, metadata = str(data["kind"]), data.get("metadata")
        if kind in TOPOLOGY_KINDS:
            self.topology.append(document)
            return []
        if kind not in KINDS:
            return [Problem(f'unknown kind "{kind}"', document.place("kind"), suggest(kind, [*KINDS, *TOPOLOGY_KINDS]))]
        label = f'{kind} "{metadata["name"]}"' if isinstance(metadata, dict) and "name" in metadata else kind
        try:
            resource = KINDS[kind].model_validate(data)
        except ValidationError as error:
            return problems_of(error, document, label)
        if isinstance(resource, Resource):
            _, first = self._entries.setdefault((kind, resource.name), (resource, document))
            if first is not document:
                hint = f"first at {first.place('metadata', 'name')}"
                how = "twice" if type(first) is type(document) else "both in a file and on the server"
                return [Problem(f"{label} is defined {how}", document.place("metadata", "name"), hint)]
        return []
