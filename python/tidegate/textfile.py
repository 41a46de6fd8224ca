"""Reading the text files that users write."""

import codecs
import os
import re
from pathlib import Path

from tidegate.errors import Place, PolicyError, Problem, UsageError

MAX_FILE_BYTES = 4 * 1024 * 1024
_VARIABLE = re.compile(r"\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise PolicyError([Problem(f"cannot read the file: {error.strerror}", Place(str(path)))]) from None
    if len(content) > MAX_FILE_BYTES:
        message = f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB"
        raise PolicyError([Problem(message, Place(str(path)), "split it into several files")])
    return content


def file_state(file: Path) -> tuple[int, int, int, int] | None:
    """Changes when the file is edited or replaced. Its size comes first."""
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def read_text(path: Path) -> str:
    return decode(path, read_bytes(path))


def decode(path: Path, content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        before = error.object[: error.start]
        place = Place(str(path), before.count(b"\n") + 1, len(before) - before.rfind(b"\n"))
        raise PolicyError([Problem("the file is not UTF-8 text", place, "save it as UTF-8")]) from None


def expand_variables(text: str) -> str:
    """Fills in `${VAR}` and `${VAR:-default}`. Raises KeyError with the name of one that is not set."""

    def fill(match: re.Match[str]) -> str:
        name, default = match.groups()
        if name is None:
            return "${"
        return os.environ[name] if default is None else os.environ.get(name) or default

    return _VARIABLE.sub(fill, text)


def read_secret(path: Path) -> bytes:
    """What an editor adds is no part of a key, so a file and a variable give the same one."""
    return read_bytes(path).removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")


def secret_from(variable: str) -> bytes | None:
    """From the variable, or from the file that the variable with _FILE at its end names."""
    text, file = os.environ.get(variable), os.environ.get(f"{variable}_FILE")
    if text and file:
        raise UsageError(f"both {variable} and {variable}_FILE are set; keep one")
    return read_secret(Path(file)) if file else os.fsencode(text) if text else None
