"""The records in a file or pipe that `check` is given: lines, or JSON that is spread over lines."""

import codecs
from collections.abc import Iterator
from io import BufferedIOBase
from itertools import chain
from json import JSONDecodeError
from typing import Literal

from tidegate import jsontext
from tidegate._native import MAX_PART_BYTES
from tidegate.errors import UsageError
from tidegate.jsontext import Value

Layout = Literal["auto", "lines", "json"]

_CHUNK_BYTES = 1024 * 1024
_MAX_BYTES = 4 * MAX_PART_BYTES


def read_samples(stream: BufferedIOBase, name: str, layout: Layout) -> Iterator[list[Value]]:
    """In batches. Lines are given as they arrive, and JSON once all of it has."""
    batches, seen = _lines(stream, name), list[Value]()
    is_sure = is_likely = layout == "json"
    if layout == "auto":
        while len(seen) < 2 and _may_go_on(seen) and (batch := next(batches, None)) is not None:
            seen += batch
        # No record of a file of lines is a bare bracket. After any other open line, the second one tells.
        is_sure = any(each.text.strip() in (b"{", b"[") for each in seen[:1])
        is_likely = _may_go_on(seen[:1]) and _fault(seen[:2]) != "malformed"
    if is_sure or is_likely:
        size = 0
        for batch in batches:
            seen += batch
            if (size := size + sum(len(each.text) for each in batch)) > _MAX_BYTES:
                raise UsageError(f"{name}: past {_MAX_BYTES >> 20} MiB, give one record a line, with --input lines")
        try:
            seen = jsontext.values(_joined(seen))
        except JSONDecodeError as error:
            if is_sure:
                cause = error.msg.removesuffix(" at").lower()
                raise UsageError(f"{name}:{error.lineno}:{error.colno}: invalid JSON: {cause}") from None
    yield from chain([seen], batches)


def _may_go_on(lines: list[Value]) -> bool:
    """Whether they are nothing yet, or an object or array that is still open."""
    return not lines or (lines[0].text.lstrip().startswith((b"{", b"[")) and _fault(lines) == "ends early")


def _fault(lines: list[Value]) -> Literal["ends early", "malformed"] | None:
    try:
        jsontext.check(text := _joined(lines))
    except JSONDecodeError as error:
        return "ends early" if error.pos >= len(text.rstrip()) else "malformed"
    return None


def _joined(lines: list[Value]) -> str:
    """With the blank lines that were left out, so that each keeps its number."""
    parts, number = [], 1
    for each in lines:
        parts += [b"\n" * (each.line - number), each.text]
        number = each.line
    return b"".join(parts).decode(errors="surrogateescape")


def _lines(stream: BufferedIOBase, name: str) -> Iterator[list[Value]]:
    """The lines that have arrived, in batches, so that a slow pipe gets its answers at once."""
    number, unfinished = 0, b""
    while True:
        chunk = stream.read1(_CHUNK_BYTES)
        if number == 0 and not unfinished and chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise UsageError(f"{name}:1: the input is not UTF-8 text; save it as UTF-8")
        *lines, rest = (chunk or b"\n").split(b"\n")
        if lines:
            lines[0], unfinished = unfinished + lines[0], b""
        unfinished += rest
        if len(unfinished) > _MAX_BYTES:
            raise UsageError(
                f"{name}:{number + 1}: the line is far past the limit of {MAX_PART_BYTES >> 20} MiB for a record"
            )
        bare = (line.removeprefix(codecs.BOM_UTF8).removesuffix(b"\r") for line in lines)
        yield [Value(at, None, line) for at, line in enumerate(bare, number + 1) if line.strip()]
        number += len(lines)
        if not chunk:
            return
