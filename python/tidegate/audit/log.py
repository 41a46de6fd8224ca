"""The audit topic. All writers share one transactional id, so Kafka lets one extend the chain at a time."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import orjson
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_random_exponential

from tidegate.audit.chain import AuditEntry, Event, Signatures, Verification, verify
from tidegate.kafka import Cluster, ClusterError
from tidegate.kafka.failures import Denied, Fenced
from tidegate.kafka.scanner import Scanner
from tidegate.kafka.spans import spans_of
from tidegate.kafka.writer import Writer
from tidegate.keychain import Keychain, MasterKey
from tidegate.storage.topics import AUDIT, InternalTopic

log = logging.getLogger("tidegate")

# Readers wait this long for a writer that was killed.
_TIMEOUTS = {"transaction.timeout.ms": 10_000, "message.timeout.ms": 10_000}


@dataclass(frozen=True)
class Change:
    events: Sequence[Event] = ()
    # Topic, key and value of the records that are stored with the events, on partition 0.
    records: Sequence[tuple[InternalTopic, str, bytes | None]] = ()
    # Its records are stored even with no event, being part of work that has entries of its own.
    routine: bool = False


class AuditLog:
    """Safe to use from several threads and processes. Its methods raise ClusterError."""

    def __init__(self, cluster: Cluster, master: MasterKey | None = None) -> None:
        """It signs with the master key, by default the one that this process is configured with, if any."""
        self._given_master, self._topic_id = master, ""
        self._cluster, self._topic = cluster, AUDIT.on(cluster)
        self._transactional_id = f"{cluster.settings.topic_prefix}audit"
        self._lock = threading.Lock()
        self._writer: Writer | None = None
        # True as long as the writer is not fenced, since nobody else can write before fencing it.
        self._last: AuditEntry | None = None

    @cached_property
    def _master(self) -> MasterKey | None:
        return self._given_master or MasterKey.if_configured(self._cluster)

    def fence(self) -> None:
        """Nothing that another writer prepared before this call is stored after it."""
        with self._lock:
            if self._writer:
                self._writer.close()
            self._writer = None
            self._attempt(Change)

    def append(self, actor: str, action: str, target: str, before: Any = None, after: Any = None) -> AuditEntry:
        return self.commit(lambda: Change([Event(actor, action, target, before, after)]))[0][0]

    def commit(self, prepare: Callable[[], Change]) -> tuple[list[AuditEntry], dict[InternalTopic, int]]:
        """Stores a change with its entries, or neither. Returns them, and the offset after each topic's last record.

        If anyone else stores something after `prepare` is called, it is called again, so what it read still holds.
        """
        with self._lock:
            return self._attempt(prepare)

    @retry(
        retry=retry_if_exception_type(Fenced),
        wait=wait_random_exponential(0.5, max=5),
        stop=stop_after_delay(90),
        reraise=True,
    )
    def _attempt(self, prepare: Callable[[], Change]) -> tuple[list[AuditEntry], dict[InternalTopic, int]]:
        master = self._master
        if not self._writer:
            AUDIT.ensure(self._cluster)
            self._topic_id = self._id()
            settings, defaults = self._cluster.settings, {"retry.backoff.ms": 20}
            writer = Writer(settings, self._topic, self._transactional_id, defaults=defaults, fixed=_TIMEOUTS)
            self._last, self._writer = next(iter(self.entries(1)), None), writer
            if self._last and self._last.signed_by not in (None, master and master.fingerprint):
                log.warning(
                    "this process lacks the master key that signs the audit log, so its entries will not verify"
                )
        change = prepare()
        # After a failure of any kind, the next write starts from what Kafka holds.
        writer, self._writer = self._writer, None
        try:
            result = self._write(writer, change) if change.events or (change.routine and change.records) else ([], {})
        except ClusterError as error:
            writer.close()
            raise self._in_context(error) from None
        self._writer = writer
        return result

    def _write(self, writer: Writer, change: Change) -> tuple[list[AuditEntry], dict[InternalTopic, int]]:
        entries: list[AuditEntry] = []
        for event in change.events:
            entries.append(
                AuditEntry.following(entries[-1] if entries else self._last, event, self._master, self._topic_id)
            )
        records = [*change.records, *((AUDIT, str(each.sequence), each.encode()) for each in entries)]
        for topic, key, value in records:
            writer.produce(topic.on(self._cluster), value, key, 0)
        ends = writer.commit()
        self._last = entries[-1] if entries else self._last
        return entries, {topic: ends[topic.on(self._cluster), 0] for topic, _, _ in records}

    def entries(self, limit: int = 100, before: int | None = None, search: str = "") -> list[AuditEntry]:
        """The newest first. Only those with a sequence number below `before`, and with every word of `search`."""
        found: list[AuditEntry] = []
        (first, end), window = self._bounds(), 2 * limit + 8
        while end > first and len(found) < limit:
            start = max(first, end - window)
            read = filter(None, (AuditEntry.decode(value) for _, value in self._read(start, end)))
            older = (entry for entry in read if before is None or entry.sequence < before)
            found += reversed([entry for entry in older if not search or _mentions(entry, search)])
            end, window = start, min(window * 4, 20_000)
        return found[:limit]

    def verify(self, head: str | None = None) -> Verification:
        """`head` is that of an earlier verification. Without it, entries cut from the end can go unnoticed."""
        signatures = Signatures(self._master, self._id()) if self._master else None
        keychain = Keychain(self._cluster)
        sealed = keychain.read() if signatures else None
        first, end = self._bounds()
        result = verify(self._read(first, end) if end > first else (), head, signatures)
        # Kafka's admins can strip every signature, but cannot make a keychain that fits the stripped log.
        if signatures and sealed and sealed.change not in signatures.keychain_changes:
            result.problems.append("no signed entry has the keychain's last change: the log was rewritten or cut short")
        elif signatures and sealed and sealed.change != signatures.keychain_changes[-1] and keychain.read() == sealed:
            result.problems.append("the log has a later change of the keychain: an earlier keychain was put back")
        if first:
            # With every entry deleted, the next writer starts a chain that is sound by itself.
            result.problems.insert(0, f"the start is missing: Kafka has deleted the records before offset {first}")
        return result

    def _id(self) -> str:
        return topic.id if (topic := self._cluster.describe([self._topic]).get(self._topic)) else ""

    def _bounds(self) -> tuple[int, int]:
        """Up to the uncommitted end, since a commit shows to readers a moment after it returns."""
        if self._cluster.describe([self._topic]) == {self._topic: None}:
            return 0, 0
        span = spans_of(self._cluster, [self._topic], committed=False)[self._topic, 0]
        return span.start, span.stop

    def _read(self, start: int, end: int) -> Iterator[tuple[int, bytes | None]]:
        with Scanner(self._cluster.settings) as scanner:
            for record in scanner.records({(self._topic, 0): range(start, end)}):
                yield record.offset, record.value

    def _in_context(self, error: ClusterError) -> ClusterError:
        if isinstance(error, Fenced):
            return Fenced(f'cannot write to "{self._topic}": too many others are writing; try again')
        if isinstance(error, Denied):
            topics = self._cluster.settings.topic_prefix.rstrip(".")
            needs = (
                f'Read and Write on the {topics} topics, and Write on the transactional id "{self._transactional_id}"'
            )
            return Denied(f'cannot use "{self._topic}": this user needs {needs}')
        return ClusterError(f"a change may or may not have been stored: {error}")


def _mentions(entry: AuditEntry, search: str) -> bool:
    """Not in its hashes, which hold every short number."""
    parts = entry.time, entry.actor, entry.action, entry.target, orjson.dumps([entry.before, entry.after]).decode()
    text = " ".join(parts).casefold()
    return all(word in text for word in search.casefold().split())
