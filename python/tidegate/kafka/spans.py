"""Which stretches of topics to read."""

import time
from collections.abc import Collection, Iterator
from datetime import datetime

from tidegate._native import Record
from tidegate.kafka.cluster import Cluster
from tidegate.kafka.failures import ClusterError
from tidegate.kafka.scanner import Scanner, Spans
from tidegate.kafka.settings import Partition

# Longer than the transaction of a worker that was killed stays open.
_SETTLE_SECONDS = 45
_FIRST_WINDOW = 2_000
_MAX_WINDOW = 100_000


def spans_of(
    cluster: Cluster,
    topics: Collection[str],
    *,
    committed: bool = True,
    since: datetime | None = None,
    until: datetime | None = None,
    last: int | None = None,
) -> dict[Partition, range]:
    """What the topics hold now. `last` keeps that many of each topic's newest offsets, shared among its partitions.

    If `committed`, a partition ends where its oldest open transaction begins.
    """
    known = cluster.topics()
    for topic in sorted(set(topics) - known.keys()):
        raise ClusterError(f'the topic "{topic}" does not exist, or this user may not describe it')
    partitions = [(topic, number) for topic in topics for number in range(known[topic].partitions)]
    ends = cluster.offsets(partitions, "latest", committed_only=committed)

    def first_at(moment: datetime) -> dict[Partition, int]:
        found = cluster.offsets(partitions, max(0, int(moment.timestamp() * 1000)), committed_only=committed)
        return {each: min(offset, ends[each]) if offset >= 0 else ends[each] for each, offset in found.items()}

    starts = first_at(since) if since else cluster.offsets(partitions, "earliest")
    stops = first_at(until) if until else ends
    spans = {each: range(starts[each], stops[each]) for each in partitions}
    for topic in topics if last is not None else ():
        budget, count = last or 0, known[topic].partitions
        shortest_first = sorted(((topic, number) for number in range(count)), key=lambda each: len(spans[each]))
        for position, each in enumerate(shortest_first):
            share = min(len(spans[each]), budget // (count - position))
            spans[each], budget = range(stops[each] - share, stops[each]), budget - share
    return spans


def settled_ends(cluster: Cluster, partitions: Collection[Partition]) -> dict[Partition, int]:
    """Past every transaction that has committed so far, which an older one that is still open would hide."""
    written, deadline = cluster.offsets(partitions, "latest", committed_only=False), time.monotonic() + _SETTLE_SECONDS
    while True:
        ends = cluster.offsets(partitions, "latest")
        if not (held := [topic for (topic, number), end in written.items() if ends[topic, number] < end]):
            return ends
        if time.monotonic() > deadline:
            raise ClusterError(f'cannot read "{held[0]}" to its end: a transaction on it is still open')
        time.sleep(0.02)


def settled_spans(cluster: Cluster, topic: str) -> dict[Partition, range]:
    spans = spans_of(cluster, [topic])
    return {partition: range(spans[partition].start, end) for partition, end in settled_ends(cluster, spans).items()}


def windows_back(span: range, size: int) -> Iterator[range]:
    """A span in growing pieces, the newest first."""
    stop = span.stop
    while stop > span.start:
        yield range(max(span.start, stop - size), stop)
        stop, size = stop - size, min(4 * size, _MAX_WINDOW)


def newest_first(cluster: Cluster, spans: Spans, keys: Collection[bytes]) -> Iterator[Record]:
    """The records that have one of these keys. Each partition is read backwards, only as far as the caller goes."""
    with Scanner(cluster.settings) as scanner:
        for partition, span in spans.items():
            for window in windows_back(span, _FIRST_WINDOW):
                yield from reversed([record for record in scanner.records({partition: window}) if record.key in keys])
