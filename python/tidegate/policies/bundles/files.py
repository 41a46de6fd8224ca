"""A bundle's files, from an archive, a folder or one .rego file. Nothing is written to disk."""

import gzip
import io
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from tidegate.policies.bundles.location import Location
from tidegate.policies.catalog import walk

MAX_BYTES = 64 * 1024 * 1024
MAX_FILES = 10_000
MANIFEST = ".manifest"
SIGNATURES = ".signatures.json"
DATA_FILES = {"data.json", "data.yaml", "data.yml"}

# By their paths in the bundle.
Files = dict[str, bytes]


def is_read(name: str) -> bool:
    """Whether a file can bear on a verdict. Hidden ones include Kubernetes' `..data` and the `._` of macOS's tar."""
    path = PurePosixPath(name)
    if any(part.startswith(".") for part in path.parts):
        return name in (MANIFEST, SIGNATURES)
    return path.suffix == ".rego" or path.name in (*DATA_FILES, "policy.wasm", "patch.json")


def normal_name(name: str) -> str:
    return PurePosixPath(name.lstrip("/")).as_posix()


def on_disk(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = [*walk(path), *(path / name for name in (MANIFEST, SIGNATURES) if (path / name).exists())]
    return [file for file in found if is_read(file.relative_to(path).as_posix())]


def read(location: Location, path: Path) -> Files:
    contents, room = {}, MAX_BYTES
    for file in on_disk(path):
        name = "" if file == path else file.relative_to(path).as_posix()
        try:
            with file.open("rb") as opened:
                contents[name] = opened.read(room + 1)
        except OSError as error:
            location.fail(f"cannot read the bundle: {error.strerror}", name)
        room -= len(contents[name])
        _check_size(location, MAX_BYTES - room, len(contents))
    return unpack(location, contents[""]) if "" in contents else contents


def unpack(location: Location, content: bytes) -> Files:
    if str(location).endswith(".rego"):
        return {PurePosixPath(str(location)).name: content}
    try:
        # Read to its end, where the checksum shows a file that was cut short.
        archive = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
        _check_size(location, len(archive), 0)
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as tar:
            return dict(_members(location, tar))
    except (OSError, EOFError, zlib.error, tarfile.TarError):
        location.fail("the bundle is not a whole .tar.gz archive", hint="give a .tar.gz, a .rego file or a folder")


def _members(location: Location, tar: tarfile.TarFile) -> Iterator[tuple[str, bytes]]:
    seen, size = set(), 0
    for count, member in enumerate(tar, 1):
        name = normal_name(member.name)
        # A sparse member is larger than its place in the archive.
        size += member.size
        _check_size(location, size, count)
        if ".." in PurePosixPath(name).parts:
            location.fail(f"the archive names a file outside itself: {member.name!r}")
        if not is_read(name) or member.isdir():
            continue
        if name in seen or not member.isfile() or not (file := tar.extractfile(member)):
            location.fail("the archive holds this file twice, or as a link", name)
        seen.add(name)
        yield name, file.read()


def _check_size(location: Location, size: int, files: int) -> None:
    if size > MAX_BYTES or files > MAX_FILES:
        location.fail(f"the bundle is past the limit of {MAX_BYTES >> 20} MiB or {MAX_FILES:,} files")
