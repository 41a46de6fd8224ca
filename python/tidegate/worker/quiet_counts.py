"""On a quiet route, a count for each commit would outweigh the records. So counts wait, and are written joined.

A count that waits is stored with its partition's offset and position, in the same transaction. Whoever gets the
partition next writes it, so nothing is counted twice or lost.
"""

import base64
import math
import time
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson

from tidegate.kafka import Partition

Count = dict[str, Any]

MAX_WAIT_SECONDS = 30
# Counts may take this share of the records' bytes, beyond a first allowance.
_SHARE, _ALLOWANCE = 0.05, 32 * 1024
# A broker takes 4,096 by default.
_MAX_NOTE = 1000
# What notes of version 1 are compressed against. It must never change.
_WORDS = (
    b'{"topic":"","partition":0,"firstOffset":,"lastOffset":,"records":,"forwarded":,"blocked":0,"dropped":0,'
    b'"tombstones":0,"policies":{"":{"evaluated":,"violations":0,"eventsOmitted":0,"rules":{},"evaluatedOffsets":[[0,'
    b']],"violatedOffsets":[],"ruleOffsets":{}}},"masks":[{"policy":"","path":"","in":"value","with":"redact",'
    b'"masked":,"unmatched":0,"failed":0},{"policy":"'
)


class _Waiting(NamedTuple):
    joined: Count
    note: str
    until: float


class QuietCounts:
    def __init__(self, *, may_wait: bool) -> None:
        self._credit: float = _ALLOWANCE if may_wait else math.inf
        self._committed: dict[Partition, _Waiting] = {}
        self._waiting: dict[Partition, _Waiting] = {}

    def adopt(self, partition: Partition, note: str) -> None:
        if note.startswith("1:"):
            count = orjson.loads(zlib.decompressobj(-15, _WORDS).decompress(base64.b85decode(note[2:])))
            self._committed[partition] = self._waiting[partition] = _Waiting(count, note, 0)

    def release(self, partition: Partition) -> None:
        self._committed.pop(partition, None)
        self._waiting.pop(partition, None)

    def note(self, partition: Partition) -> str:
        """What to store with the partition's offset."""
        return self._waiting[partition].note if partition in self._waiting else ""

    def commit(self) -> None:
        self._committed = dict(self._waiting)

    def discard(self) -> None:
        self._waiting = dict(self._committed)

    def earn(self, record_bytes: int) -> None:
        self._credit = min(self._credit + record_bytes * _SHARE, max(self._credit, _ALLOWANCE))

    def hurry(self) -> None:
        self._waiting = {at: each._replace(until=0) for at, each in self._waiting.items()}

    def due(self) -> list[Partition]:
        return [at for at, each in self._waiting.items() if each.until <= time.monotonic()]

    def to_write(self, counts: Iterable[Count]) -> list[Count]:
        """Of the new counts and the waiting ones. The offsets of their partitions must be committed with them."""
        written = []
        for new in counts:
            at, count, until = (new["topic"], new["partition"]), new, time.monotonic() + MAX_WAIT_SECONDS
            if earlier := self._waiting.pop(at, None):
                if _continues(new, earlier.joined):
                    count, until = _joined(earlier.joined, new), earlier.until
                else:
                    written.append(earlier.joined)
            if self._credit < 0 and _is_uneventful(count) and len(note := _note(count)) <= _MAX_NOTE:
                self._waiting[at] = _Waiting(count, note, until)
            else:
                written.append(count)
        written += [self._waiting.pop(at).joined for at in self.due()]
        self._credit = max(self._credit - sum(len(orjson.dumps(each)) for each in written), -_ALLOWANCE)
        return written


def _note(count: Count) -> str:
    compressor = zlib.compressobj(wbits=-15, zdict=_WORDS)
    return "1:" + base64.b85encode(compressor.compress(orjson.dumps(count)) + compressor.flush()).decode()


def _is_uneventful(count: Count) -> bool:
    """Alerts and replays need the others at once."""
    return not count["blocked"] and not any(policy["violations"] for policy in count["policies"].values())


def _continues(new: Count, earlier: Count) -> bool:
    def names(count: Count) -> object:
        return list(count["policies"]), [
            [each[name] for name in ("policy", "path", "in", "with")] for each in count["masks"]
        ]

    return bool(new["firstOffset"] > earlier["lastOffset"]) and names(new) == names(earlier)


def _joined(earlier: Count, new: Count) -> Count:
    shift = new["firstOffset"] - earlier["firstOffset"]

    def add(name: str, old: Any, own: Any) -> Any:
        if isinstance(own, dict):
            return (old or {}) | {key: add(key, (old or {}).get(key), each) for key, each in own.items()}
        if name == "masks" and isinstance(own, list) and all(isinstance(each, dict) for each in own):
            return [add("", *pair) for pair in zip(old, own, strict=True)]
        if isinstance(own, list):
            runs = [*(old or ()), *([start + shift, length] for start, length in own)]
            return _touching_joined(runs)
        return own if isinstance(own, str) else (old or 0) + own

    bounds = {"partition": new["partition"], "firstOffset": earlier["firstOffset"], "lastOffset": new["lastOffset"]}
    joined: Count = add("", earlier, new) | bounds
    return joined


def _touching_joined(runs: list[list[int]]) -> list[list[int]]:
    joined: list[list[int]] = []
    for start, length in runs:
        if joined and sum(joined[-1]) == start:
            joined[-1] = [joined[-1][0], joined[-1][1] + length]
        else:
            joined.append([start, length])
    return joined
