"""The one owner of a route's offsets, and of what its history says about them."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache

from confluent_kafka import OFFSET_END, Consumer, KafkaException, TopicPartition

from tidegate.kafka import Cluster, ClusterError, Partition
from tidegate.kafka.failures import Denied
from tidegate.kafka.writer import TIMEOUT, Writer
from tidegate.routes.events import Began, Period
from tidegate.routes.history import Position, RouteHistory
from tidegate.storage.topics import POSITIONS, ROUTES
from tidegate.worker.assignment import Context, RouteAssignment
from tidegate.worker.clients import Writers
from tidegate.worker.quiet_counts import QuietCounts
from tidegate.worker.status import log

# Each committed offset names its run and its topic's id after this. One that does not was set by something else.
_OWN = "tidegate/"
# A change of one of these starts a new period.
_RECORDED_LAYOUT = (
    "source_id",
    "destination_id",
    "elsewhere",
    "destination_registry",
    "by_key",
    "quarantine_id",
    "formats",
)


class Checkpoint:
    def __init__(self, context: Context, route: str, assignment: RouteAssignment, consumer: Consumer) -> None:
        self._context, self._route, self._consumer = context, route, consumer
        self.assignment = assignment
        # Where each partition that is being read would be read from again.
        self.committed: dict[Partition, int] = {}
        # The partitions that are assigned and are not being read, each with what to tell the user, if anything.
        self.paused: dict[Partition, str | None] = {}
        self.opened_at: float | None = None
        self.counts = QuietCounts(may_wait=context.options.guarantee == "exactly-once")
        self._pending: dict[Partition, int] = {}
        # Those whose offsets were not as the route left them, each with the recorded position, if it is known.
        self._moved: dict[Partition, int | None] = {}

    def adopt(self, partitions: list[TopicPartition]) -> None:
        """Looks up where new partitions start, and assigns them. This waits for an earlier owner's transaction."""
        found = self._consumer.committed(partitions, TIMEOUT) if partitions else []
        history = self._history()
        positions, known = cache(lambda: self._positions(history)), cache(self._known_positions)
        starts: dict[Partition, int | None] = {}
        behind = []
        for each in found:
            partition = (each.topic, each.partition)
            if each.error:
                raise KafkaException(each.error)
            if each.partition >= self.assignment.layouts[each.topic].open_partitions:
                self.paused[partition] = None
            elif self._is_behind(each, history, known, positions):
                starts[partition] = positions()[partition].offset
                behind.append(partition)
                log.warning(
                    "%s: the group's offset is behind, so it goes on from its recorded position, %d",
                    self.name(partition),
                    starts[partition],
                )
            else:
                starts[partition] = self._start_of(each, history, positions)
        starts |= self._context.cluster.offsets([at for at, start in starts.items() if start is None], "earliest")
        self.committed |= {at: start or 0 for at, start in starts.items() if at not in self.paused}
        for each in found:
            each.offset = self.committed.get(partition := (each.topic, each.partition), OFFSET_END)
            stamp, note = _metadata(each)
            position = positions().get(partition) if partition in behind or partition in self._moved else None
            if position and self._is_own(partition, position):
                # The count that waited at the group's offset is gone, or may have been written since.
                note = position.waiting
            elif not stamp.startswith(_OWN):
                continue
            if partition in self.committed:
                self.counts.adopt(partition, note)
        self.reopen(behind)
        self._consumer.incremental_assign(found)
        self._consumer.pause([each for each in found if (each.topic, each.partition) in self.paused])

    def release(self, partitions: list[TopicPartition]) -> None:
        for each in partitions:
            self.counts.release((each.topic, each.partition))
            for known in (self.committed, self.paused, self._moved):
                known.pop((each.topic, each.partition), None)

    def position(self, partition: Partition) -> int:
        return self._pending.get(partition, self.committed[partition])

    def advance(self, offsets: Mapping[Partition, int]) -> None:
        """Everything before these offsets must reach the writer before the next `commit`."""
        self.opened_at = self.opened_at or time.monotonic()
        self._pending |= offsets

    def reopen(self, partitions: Collection[Partition]) -> None:
        """Has their offsets committed again, so that the counts which wait there change with them."""
        if partitions:
            self.advance({partition: self.position(partition) for partition in partitions})

    def commit(self, writers: Writers) -> None:
        self._store(writers)
        self.committed |= self._pending
        self.counts.commit()
        self.discard()

    def _store(self, writers: Writers) -> None:
        writer, sources = writers.source, {topic for topic, _ in self._pending}
        check = watch_ids(
            self._context.cluster, self.assignment.read_ids(sources) | self.assignment.written_ids(sources)
        )
        offsets = [self._group_offset(*each) for each in self._pending.items()]
        if self._context.options.guarantee == "exactly-once":
            self._record_positions(writer)
            # Before the flush, so that its two round trips overlap those of the last records.
            writer.send_offsets(offsets, self._consumer.consumer_group_metadata())
            writer.commit(check)
        else:
            writer.commit(check)
            self._store_after_records(writer, offsets)

    def _store_after_records(self, writer: Writer, offsets: list[TopicPartition]) -> None:
        """Without a transaction, or a position could lie past a record that was never written."""
        self._record_positions(writer)
        writer.commit()
        for each in self._consumer.commit(offsets=offsets, asynchronous=False):
            if each.error:
                raise KafkaException(each.error)

    def _group_offset(self, partition: Partition, offset: int) -> TopicPartition:
        return TopicPartition(*partition, offset, f"{self._stamp(partition[0])} {self.counts.note(partition)}".rstrip())

    def _position(self, partition: Partition, offset: int) -> Position:
        source_id = self.assignment.layouts[partition[0]].source_id
        return Position(self.assignment.run, source_id, offset, waiting=self.counts.note(partition))

    def _is_own(self, partition: Partition, position: Position) -> bool:
        """Whether it is of this run, and of the topic that has the source's name now."""
        layout = self.assignment.layouts.get(partition[0])
        return layout is not None and (position.run, position.source_id) == (self.assignment.run, layout.source_id)

    def discard(self) -> None:
        """This does not move the consumer. Without a `rewind`, the records since the last commit are lost."""
        self._pending.clear()
        self.counts.discard()
        self.opened_at = None

    def rewind(self) -> None:
        for partition, offset in self.committed.items():
            if partition not in self.paused:
                self._consumer.seek(TopicPartition(*partition, offset))

    def record_periods(self, writers: Writers) -> None:
        """Commits what the history lacks. It comes before the records, so that a later route knows of it in time."""
        for period in (periods := list(self._new_periods(history := self._history()))):
            key, value = history.record(period)
            writers.source.produce(ROUTES.on(self._context.cluster), value, key, 0)
            self.advance({(period.source, number): self.committed[period.source, number] for number in period.starts})
        if periods:
            self.commit(writers)
        self._moved.clear()

    def _history(self) -> RouteHistory:
        self._context.history.catch_up()
        history = self._context.history.of(self._context.options.group, self._route)
        if history.emptying or not history.run or history.run.id != self.assignment.run:
            raise ClusterError("it is being rebuilt or retired")
        return history

    def _positions(self, history: RouteHistory) -> dict[Partition, Position]:
        with suppress(Denied):
            return self._context.history.positions(history)
        return {}

    def _known_positions(self) -> Mapping[str, Position]:
        with suppress(Denied):
            return self._context.history.known_positions() if self.assignment.records_positions else {}
        return {}

    def _is_behind(
        self,
        found: TopicPartition,
        history: RouteHistory,
        known: Callable[[], Mapping[str, Position]],
        positions: Callable[[], Mapping[Partition, Position]],
    ) -> bool:
        """A broker that is killed in a commit can keep the transaction's records and position, and lose its offsets."""
        partition = (found.topic, found.partition)

        def is_ahead(position: Position | None) -> bool:
            return position is not None and self._is_own(partition, position) and position.offset > found.offset

        return (
            _metadata(found)[0] == self._stamp(found.topic)
            and is_ahead(known().get(history.key(*partition)))
            and is_ahead(positions().get(partition))
        )

    def _stamp(self, source: str) -> str:
        return f"{_OWN}{self.assignment.run}/{self.assignment.layouts[source].source_id}"

    def _start_of(
        self, found: TopicPartition, history: RouteHistory, positions: Callable[[], Mapping[Partition, Position]]
    ) -> int | None:
        """None is the partition's beginning."""
        partition, stamp = (found.topic, found.partition), _metadata(found)[0]
        source_id, place = self.assignment.layouts[found.topic].source_id, self.name(partition)
        if stamp == self._stamp(found.topic):
            return self._resumed(found, positions)
        if stamp.startswith(_OWN) and not any(each.id == stamp.split("/")[1] for each in history.events):
            self._lose(
                partition, f'{place} has run before, but its history is gone from "{self._context.history.table.name}"'
            )
            self._moved[partition] = None
            return found.offset
        # An offset of an earlier run, or of an earlier topic of this name, means nothing.
        given = found.offset if found.offset >= 0 and not stamp.startswith(_OWN) else None
        if not (period := history.latest(*partition)) or period.source_id != source_id:
            run = history.run or Began(start="earliest")
            return run.start_offsets.get(source_id, {}).get(found.partition) if given is None else given
        position = positions().get(partition)
        recorded = position.offset if position and self._is_own(partition, position) else None
        self._moved[partition] = recorded
        if given is not None:
            return given
        if recorded is not None:
            log.warning("%s: the group's offset is gone, so it goes on from its recorded position, %d", place, recorded)
            return recorded
        start = period.starts[found.partition]
        self._lose(
            partition, f"{place} has lost its offset and its recorded position, so records from {start} on may repeat"
        )
        return start

    def _resumed(self, found: TopicPartition, positions: Callable[[], Mapping[Partition, Position]]) -> int:
        """Where to go on from an offset that the route committed itself."""
        return found.offset

    def name(self, partition: Partition) -> str:
        return f'route "{self._route}": partition {partition[1]} of "{partition[0]}"'

    def _lose(self, partition: Partition, cause: str) -> None:
        if self._context.options.accept_data_loss:
            log.warning("%s; going on, as --accept-data-loss allows", cause)
        else:
            self.paused[partition] = cause

    def _new_periods(self, history: RouteHistory) -> Iterator[Period]:
        due: dict[str, dict[int, int]] = defaultdict(dict)
        for (source, number), offset in self.committed.items():
            layout, latest = self.assignment.layouts[source], history.latest(source, number)
            if (
                latest
                and (recorded := self._moved.get((source, number), offset)) != offset
                and (recorded or 0) < offset
            ):
                # A worker of the first release may have written these records, under any policies.
                first = latest.starts[number] if recorded is None else recorded
                yield _unknown(latest, {number: first})
            if (
                not latest
                or (source, number) in self._moved
                or any(getattr(latest, name) != getattr(layout, name) for name in _RECORDED_LAYOUT)
                or latest.policies != self.assignment.policies[source]
                or self._context.history.emptied_after(latest.source_id, latest)
            ):
                due[source][number] = offset
        for source, starts in due.items():
            layout = self.assignment.layouts[source]
            written = [(layout.destination or "", number) for number in range(layout.destination_partitions)]
            blocked = [(layout.quarantine or "", number) for number in range(layout.quarantine_partitions)]
            cluster = self._context.cluster
            ends = cluster.destination.offsets(written, "latest", committed_only=False)
            ends |= cluster.offsets(blocked, "latest", committed_only=False)
            period = Period(
                run=self.assignment.run,
                source=source,
                source_id=layout.source_id,
                starts=starts,
                moved={
                    number: left
                    for number, start in starts.items()
                    if (left := self._moved.get((source, number)) or 0) > start
                },
                destination=layout.destination,
                destination_id=layout.destination_id,
                elsewhere=layout.elsewhere,
                destination_registry=layout.destination_registry,
                destination_offsets={partition[1]: ends[partition] for partition in written},
                quarantine=layout.quarantine,
                quarantine_id=layout.quarantine_id,
                quarantine_offsets={partition[1]: ends[partition] for partition in blocked},
                formats=layout.formats,
                by_key=layout.by_key,
                uses_registry=self._context.schemas is not None,
                policies=self.assignment.policies[source],
            )
            # With the history gone, so is the knowledge of all that came before.
            if lost := [each for each in starts if (source, each) in self._moved and not history.latest(source, each)]:
                from_start = period.model_copy(update={"destination_offsets": {}, "quarantine_offsets": {}})
                yield _unknown(from_start, dict.fromkeys(lost, 0))
            yield period

    def _record_positions(self, writer: Writer) -> None:
        history = RouteHistory(self._context.options.group, self._route)
        for partition, offset in self._pending.items() if self.assignment.records_positions else ():
            key, value = history.position_record(partition, self._position(partition, offset))
            writer.produce(POSITIONS.on(self._context.cluster), value, key)


def watch_ids(cluster: Cluster, expected: Mapping[str, str]) -> Callable[[], None]:
    """librdkafka goes by a topic's name, and reads or writes on in one that was made again.

    This asks after the last record was consumed. The check that it returns takes the answer once the records are out.
    """
    described = cluster.start_describing(expected)

    def check() -> None:
        try:
            topics = described()
        except ClusterError:
            topics = cluster.describe(expected)
        for name, id in expected.items():
            if not (topic := topics.get(name)) or topic.id != id:
                raise ClusterError(f'"{name}" was deleted, or this user may no longer describe it')

    return check


def _metadata(offset: TopicPartition) -> tuple[str, str]:
    """Its stamp, and the note of the count that waits there."""
    stamp, _, note = (offset.metadata or "").partition(" ")
    return stamp, note


def _unknown(like: Period, starts: Mapping[int, int]) -> Period:
    return Period.model_validate(
        like.model_dump(exclude={"id", "time", "moved"}) | {"starts": starts, "policies": None}
    )
