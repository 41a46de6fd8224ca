"""JSON as it was written. Parsing it and writing it again would change numbers such as 1.10."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

_SPACE = re.compile(r"[ \t\r\n]*")
_STRING_OR_SPACE = re.compile(r'("(?:[^"\\]+|\\.)*+")|[ \t\r\n]+')
# It only finds where a value ends, so no number is converted.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str)


class Value(NamedTuple):
    line: int
    # Its position, if it is an element of an array.
    element: int | None
    text: bytes


def one_line(text: str) -> str:
    """Takes valid JSON."""
    return _STRING_OR_SPACE.sub(r"\1", text)


def values(text: str) -> list[Value]:
    """The values that follow each other in the text, with each array's elements in its place.

    Raises JSONDecodeError.
    """
    check(text)
    found, line, counted = [], 1, 0
    for start, end, element in _spans(text):
        line, counted = line + text.count("\n", counted, start), start
        found.append(Value(line, element, one_line(text[start:end]).encode(errors="surrogateescape")))
    return found


def check(text: str) -> None:
    """Raises JSONDecodeError unless the text is JSON values that follow each other."""
    at = _skip(text, 0)
    try:
        while at < len(text):
            at = _skip(text, _DECODER.raw_decode(text, at)[1])
    except RecursionError:
        raise json.JSONDecodeError("It nests too deep", text, at) from None


def _spans(text: str) -> Iterator[tuple[int, int, int | None]]:
    at = _skip(text, 0)
    while at < len(text):
        parsed, end = _DECODER.raw_decode(text, at)
        if isinstance(parsed, list):
            for element in range(len(parsed)):
                # Past the bracket or the comma.
                start = _skip(text, at + 1)
                stop = _DECODER.raw_decode(text, start)[1]
                yield start, stop, element
                at = _skip(text, stop)
        else:
            yield at, end, None
        at = _skip(text, end)


def _skip(text: str, at: int) -> int:
    return match.end() if (match := _SPACE.match(text, at)) else at
