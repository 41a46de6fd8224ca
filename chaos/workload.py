"""The records, the policies, and what must come of each record, worked out with none of Tidegate's code."""

import hmac
import random
from functools import cache
from pathlib import Path

from tests.support.resources import cel, mask, masking, policy, route, write

GROUP, ROUTE = "chaos", "r"
SOURCE, DESTINATION, QUARANTINE = "raw", "clean", "quarantine"
SIDE_ROUTE, SIDE_SOURCE, SIDE_DESTINATION = "side", "side.raw", "side.clean"
PARTITIONS = 9
MAX_OUTPUT_BYTES = 1024 * 1024
HASH_KEY = "the chaos run's hash key"
# In every field that is masked, and so in nothing that a worker writes.
PRIVATE = b"private"
JSON = 0

_PEOPLE = 5000
_FIELDS = [("n", "long"), ("email", "string"), ("filler", "string"), ("note", "string")]
_FILLER = b"no mask touches this text, so it must come out as it went in"


def is_blocked(number: int) -> bool:
    return number % 17 == 0


def is_marked(number: int) -> bool:
    return number % 10 == 0 and not is_blocked(number)


def avro_schema(version: int) -> dict[str, object]:
    fields = [{"name": name, "type": kind} for name, kind in _FIELDS]
    return {"type": "record", "name": "Event", "doc": f"version {version}", "fields": fields}


def write_policies(path: Path, revision: int, *, broken: bool = False) -> None:
    """Each revision masks the note with its own number. The broken one lacks the masks that the route requires."""
    masks = masking("pii", SOURCE, mask("email", "hash"), mask("note", "constant", value=_note(revision).decode()))
    write(
        path,
        route(ROUTE, SOURCE, DESTINATION, quarantine=QUARANTINE, requires=["pii"]),
        route(SIDE_ROUTE, SIDE_SOURCE, SIDE_DESTINATION, quarantine="side.quarantine"),
        masking("side", SIDE_SOURCE, mask("email", "hash")),
        cel("seventeen", "value.n % 17 != 0"),
        cel("ten", "value.n % 10 != 0"),
        policy("must", ["seventeen"], SOURCE, "block", "report"),
        policy("should", ["ten"], SOURCE, "mark", "report"),
        *([] if broken else [masks]),
    )


def raw_value(number: int, schema_id: int, *, oversize: bool = False) -> bytes:
    # Random, so that compression does not make it fit.
    filler = random.Random(number).randbytes(2 * MAX_OUTPUT_BYTES).hex().encode() if oversize else _FILLER
    return _encode(number, schema_id, _email(number % _PEOPLE), filler, b"a %s note" % PRIVATE)


def masked_value(number: int, schema_id: int, revision: int) -> bytes:
    return _encode(number, schema_id, _hashed_email(number % _PEOPLE), _FILLER, _note(revision))


def side_value(number: int, *, masked: bool = False) -> bytes:
    return b'{"email":"%s"}' % (_hashed_email if masked else _email)(number % _PEOPLE)


def _note(revision: int) -> bytes:
    return b"revision %d" % revision


def _email(person: int) -> bytes:
    return b"person%d@%s.example" % (person, PRIVATE)


@cache
def _hashed_email(person: int) -> bytes:
    return hmac.new(HASH_KEY.encode(), _email(person), "sha256").hexdigest().encode()


def _encode(number: int, schema_id: int, *texts: bytes) -> bytes:
    if schema_id == JSON:
        return b'{"n":%d,' % number + b'"email":"%s","filler":"%s","note":"%s"}' % texts
    strings = b"".join([_avro_long(len(text)) + text for text in texts])
    return b"\0" + schema_id.to_bytes(4) + _avro_long(number) + strings


def _avro_long(number: int) -> bytes:
    rest, encoded = number << 1, bytearray()
    while rest > 127:
        encoded.append(rest & 127 | 128)
        rest >>= 7
    encoded.append(rest)
    return bytes(encoded)
