"""A bundle's files into a compiled bundle."""

import hashlib
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NoReturn

import orjson

from tidegate._native import Bundle, CompileError
from tidegate.errors import Place, PolicyError, Problem
from tidegate.policies.bundles.files import DATA_FILES, MANIFEST, Files
from tidegate.policies.bundles.location import Location
from tidegate.policies.documents import parse_documents
from tidegate.policies.mask_methods import METHODS
from tidegate.textfile import decode

_MAX_REVISION = 128
_KEYED = "|".join(name for name, method in METHODS.items() if method.leaves == "pseudonym")
# A string of Rego or JSON, or one among a Wasm module's.
_KEYED_METHOD = re.compile(rf'["`\0]({_KEYED})["`\0]'.encode())


@dataclass(frozen=True)
class CompiledBundle:
    location: Location
    # The manifest's, or else a digest of the files.
    revision: str
    bundle: Bundle
    sources: dict[str, str]
    # It has the name of a method that needs the hash key.
    can_hash: bool


def compile_bundle(location: Location, files: Files) -> CompiledBundle:
    for name in (name for name in files if not name.isprintable()):
        location.fail(f"a file's name is not printable UTF-8: {name!a}")
    if "patch.json" in files:
        location.fail("delta bundles are not supported", hint="serve the whole bundle")
    manifest = structured(location, MANIFEST, files.get(MANIFEST, b"{}"))
    revision = manifest.get("revision") if isinstance(manifest, dict) else None
    if not revision or not isinstance(revision, str):
        digests = (hashlib.sha256(each).digest() for name in sorted(files) for each in (name.encode(), files[name]))
        revision = hashlib.sha256(b"".join(digests)).hexdigest()[:12]
    tree = _data(location, files)
    data = canonical(location, tree).decode()
    modules = [files[name] for name in sorted(files) if PurePosixPath(name).name == "policy.wasm"]
    sources = {
        name: decode(Path(location.name_of(name)), files[name]).replace("\r\n", "\n")
        for name in sorted(files)
        if name.endswith(".rego") and not modules
    }
    if not modules and not sources:
        location.fail("the bundle has no .rego file and no policy.wasm")
    if modules:
        _check_numeric_keys(location, tree, data)
    with located(location, sources):
        listed = orjson.dumps([{"name": name, "text": text} for name, text in sources.items()])
        bundle = Bundle.from_wasm(modules, data) if modules else Bundle.from_source(listed, data)
    can_hash = any(map(_KEYED_METHOD.search, [*modules, data.encode(), *map(str.encode, sources.values())]))
    return CompiledBundle(location, revision[:_MAX_REVISION], bundle, sources, can_hash)


def _check_numeric_keys(location: Location, tree: dict[str, Any], data: str) -> None:
    """OPA's interpreter finds the key "2" by `data.a[2]`, and the modules that OPA compiles do not."""
    cause = "which a Wasm module finds by a string but not by a number"
    if numeric := next(filter(str.isdecimal, tree), None):
        location.fail(f'data["{numeric}"] has a numeric name, {cause}', hint="put it below a named key")
    if re.search(r'[{,]"-?[0-9]+":', data):
        logging.getLogger("tidegate").warning("the data of the bundle %s has numeric keys, %s", location, cause)


@contextmanager
def located(location: Location, sources: dict[str, str], label: str = "", user: Place | None = None) -> Iterator[None]:
    """Turns a native error into one that quotes its line, or else points at the bundle's user."""
    try:
        yield
    except CompileError as errors:
        [error] = orjson.loads(errors.args[0])
        place = user or Place(str(location))
        if error["place"] and error["place"][0] in sources:
            name, line = error["place"]
            text = "".join(sources[name].split("\n")[line - 1 : line])
            place = Place(location.name_of(name), line, len(text) - len(text.lstrip()) + 1, len(text.strip()), text)
        raise PolicyError([Problem(label + error["message"], place, error["hint"])]) from None


def structured(location: Location, name: str, content: bytes) -> Any:
    """A data file or the manifest. Numbers in JSON keep their text."""
    path = Path(location.name_of(name))
    text = decode(path, content)
    if name.endswith((".yaml", ".yml")):
        documents = parse_documents(path, text, variables=False, any_version=True)
        # An empty file is what a failed write leaves.
        return documents[0].data if len(documents) == 1 else location.fail("it must hold one YAML document", name)

    def refuse(constant: str) -> NoReturn:
        location.fail(f"invalid JSON: {constant} is not a number", name)

    try:
        return json.loads(text, parse_float=orjson.Fragment, parse_int=orjson.Fragment, parse_constant=refuse)
    except json.JSONDecodeError as error:
        location.fail(f"invalid JSON: {error.msg}", name, error.lineno)
    except RecursionError:
        location.fail("the data nests too deeply", name)


def canonical(location: Location, data: Any) -> bytes:
    try:
        return orjson.dumps(data, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError as error:
        location.fail(f"the data cannot be used: {error}")


def _data(location: Location, files: Files) -> dict[str, Any]:
    """Each data file is placed by its folder."""

    def merge(into: dict[str, Any], new: Any, name: str) -> None:
        if not isinstance(new, dict):
            location.fail("this data is not an object, or another data file has the same place", name)
        for key, value in new.items():
            if key not in into:
                into[key] = value
            else:
                merge(into[key], value if isinstance(into[key], dict) else None, name)

    data: dict[str, Any] = {}
    for name in sorted(files):
        if (path := PurePosixPath(name)).name in DATA_FILES:
            value = structured(location, name, files[name])
            for folder in reversed(path.parent.parts):
                value = {folder: value}
            merge(data, value, name)
    return data
