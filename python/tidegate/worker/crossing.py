"""The offsets of a route whose destination is on another cluster. docs/second-cluster.md explains the order."""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from confluent_kafka import Consumer, TopicPartition

from tidegate._native import Batch
from tidegate.kafka import ClusterError, Partition
from tidegate.kafka.writer import Writer
from tidegate.routes.history import Position, RouteHistory
from tidegate.storage.topics import POSITIONS
from tidegate.worker.assignment import Context, RouteAssignment
from tidegate.worker.checkpoint import Checkpoint, watch_ids
from tidegate.worker.clients import Writers
from tidegate.worker.quiet_counts import Count
from tidegate.worker.status import log

# A position lists them, and has to fit its topic.
_MAX_QUARANTINED = 20_000


class Crossing(Checkpoint):
    """The destination's position says where to go on. The source commits first, since only it can fence a worker.

    So after a crash between the two, some records are read again that the source has counted or quarantined already.
    The source's position says which.
    """

    def __init__(self, context: Context, route: str, assignment: RouteAssignment, consumer: Consumer) -> None:
        super().__init__(context, route, assignment, consumer)
        # What the destination is known to have stored.
        self._arrived: dict[Partition, int] = {}
        # The source's positions, as `adopt` found them, and those of them that reach past what has been committed.
        self._found: dict[Partition, Position] = {}
        self._repeating: dict[Partition, Position] = {}
        # The offsets that the open transaction has quarantined.
        self._quarantined: dict[Partition, list[int]] = defaultdict(list)

    @property
    def is_full(self) -> bool:
        return sum(map(len, self._quarantined.values())) >= _MAX_QUARANTINED

    def adopt(self, partitions: list[TopicPartition]) -> None:
        self._found = {}
        super().adopt(partitions)
        adopted = [at for each in partitions if (at := (each.topic, each.partition)) in self.committed]
        for partition in adopted:
            start, found = self.committed[partition], self._found.get(partition)
            # Whoever moved the group's offset wants those records dealt with anew.
            if found and self._moved.get(partition, start) == start < (counted := max(found.counted, found.offset)):
                self._repeating[partition] = found._replace(counted=counted)
                log.info(
                    "%s: offsets %d to %d did not arrive, and are sent again", self.name(partition), start, counted - 1
                )
        # The group's offsets may be behind, and no record may come to move them.
        self.reopen([partition for partition in adopted if partition in self._found and partition not in self._moved])

    def release(self, partitions: list[TopicPartition]) -> None:
        super().release(partitions)
        for each in partitions:
            for known in (self._arrived, self._repeating, self._pending):
                known.pop((each.topic, each.partition), None)

    def trim(self, batch: Batch) -> tuple[dict[Partition, int], bool]:
        """Takes out the records that are in the quarantine already, and those after the last that was counted.

        It returns how far the batch then reaches, and whether the rest must be read again after a commit. That way a
        transaction's count of a partition is all old or all new.
        """
        if not self._repeating:
            return {}, False
        ends = batch.next_offsets()
        stops = {at: self._repeating[at].counted if at in self._repeating else sys.maxsize for at in ends}
        batch.keep_before(stops)
        for partition in ends.keys() & self._repeating.keys():
            batch.leave_out(*partition, set(self._repeating[partition].quarantined))
        return {at: min(end, stops[at]) for at, end in ends.items()}, any(end > stops[at] for at, end in ends.items())

    def unreported(self, counts: list[Count], events: list[Count]) -> tuple[list[Count], list[Count]]:
        """Less those that the source has already. A record that is blocked only this time is still told of."""
        new = []
        for count in counts:
            if (partition := (count["topic"], count["partition"])) not in self._repeating:
                new.append(count)
            elif count["blocked"]:
                # A replay takes only what a count vouches for.
                nothing = dict.fromkeys(("records", "forwarded", "dropped", "tombstones"), 0)
                new.append(count | nothing | {"policies": {}, "masks": [], "again": self._quarantined[partition]})
        return new, [
            each for each in events if each["blocked"] or (each["topic"], each["partition"]) not in self._repeating
        ]

    def quarantine(self, writer: Writer, origin: tuple[str, int, int], *record: Any) -> None:
        self._quarantined[origin[:2]].append(origin[2])
        writer.produce(*record)

    def commit(self, writers: Writers) -> None:
        trailing = [at for at, offset in self._pending.items() if offset != self.committed[at] or at in self._moved]
        for partition, offset in self._pending.items():
            if offset < self.committed[partition]:
                self._repeating.pop(partition, None)
        super().commit(writers)
        self._repeating = {at: each for at, each in self._repeating.items() if self.committed[at] < each.counted}
        if self._context.options.guarantee == "exactly-once":
            self.reopen(trailing)

    def discard(self) -> None:
        super().discard()
        self._quarantined.clear()

    def record_periods(self, writers: Writers) -> None:
        super().record_periods(writers)
        self._context.history.send_copy(self._history())

    def _store(self, writers: Writers) -> None:
        source, destination, cluster = writers.source, writers.destination, self._context.cluster
        arriving = {at: offset for at, offset in self._pending.items() if self._arrived.get(at) != offset}
        check_source = watch_ids(cluster, self.assignment.read_ids({topic for topic, _ in self._pending}))
        check_destination = watch_ids(cluster.destination, self._written_ids(arriving))
        if self._context.options.guarantee != "exactly-once":
            source.commit(check_source)
            destination.commit(check_destination)
            self._record_arrival(destination, arriving)
            destination.commit()
            self._store_after_records(source, [self._group_offset(*each) for each in self._pending.items()])
            self._arrived |= arriving
            return
        self._record_arrival(destination, arriving)
        self._record_departure(source)
        source.send_offsets(
            [self._trailing_offset(at) for at in self._pending], self._consumer.consumer_group_metadata()
        )
        # A later owner waits for the source's transaction, and must then find this one's position in the way.
        destination.flush()
        check_destination()
        source.commit(check_source)
        try:
            destination.commit()
        except ClusterError as error:
            # Of no kind that a task survives, since only `adopt` learns what the source has stored.
            raise ClusterError(str(error)) from None
        self._arrived |= arriving

    def _written_ids(self, arriving: Mapping[Partition, int]) -> dict[str, str]:
        if not arriving or not (elsewhere := self.assignment.elsewhere):
            return {}
        positions = {POSITIONS.on(self._context.cluster.destination): elsewhere.positions_id}
        return self.assignment.written_ids({topic for topic, _ in arriving}) | positions

    def _record_arrival(self, writer: Writer, offsets: Mapping[Partition, int]) -> None:
        copy = self._context.history.copy_of(RouteHistory(self._context.options.group, self._route))
        for partition, offset in offsets.items():
            key, value = copy.position_record(partition, self._position(partition, offset)._replace(waiting=""))
            writer.produce(POSITIONS.on(self._context.cluster.destination), value, key)

    def _record_departure(self, writer: Writer) -> None:
        history = RouteHistory(self._context.options.group, self._route)
        for partition, counted in self._pending.items():
            start, quarantined = self.committed[partition], self._quarantined.get(partition, [])
            if earlier := self._repeating.get(partition):
                counted = max(counted, earlier.counted)
                quarantined = sorted(each for each in (*earlier.quarantined, *quarantined) if each >= start)
            position = self._position(partition, start)._replace(counted=counted, quarantined=tuple(quarantined))
            key, value = history.position_record(partition, position)
            writer.produce(POSITIONS.on(self._context.cluster), value, key)

    def _trailing_offset(self, partition: Partition) -> TopicPartition:
        """Never past what the destination has. One that was moved stays so, until the destination has it too."""
        start = self.committed[partition]
        return TopicPartition(*partition, start) if partition in self._moved else self._group_offset(partition, start)

    def _positions(self, history: RouteHistory) -> dict[Partition, Position]:
        histories = self._context.history

        def current(positions: Mapping[Partition, Position]) -> dict[Partition, Position]:
            return {at: each for at, each in positions.items() if self._is_own(at, each)}

        self._found = current(histories.final_positions(history))
        arrived = histories.copies.final_positions(histories.copy_of(history)) if histories.copies else {}
        return self._found | {
            at: self._found.get(at, each)._replace(offset=each.offset) for at, each in current(arrived).items()
        }

    def _is_behind(
        self,
        found: TopicPartition,
        history: RouteHistory,
        known: Callable[[], Mapping[str, Position]],
        positions: Callable[[], Mapping[Partition, Position]],
    ) -> bool:
        """It is always behind the destination's position, so only the source's can show that it was lost."""
        return super()._is_behind(found, history, known, lambda: positions() and self._found)

    def _resumed(self, found: TopicPartition, positions: Callable[[], Mapping[Partition, Position]]) -> int:
        if not (position := positions().get(partition := (found.topic, found.partition))):
            return found.offset
        if position.offset < found.offset and self._context.options.guarantee == "exactly-once":
            log.warning(
                "%s: the destination cluster has lost what it took from offset %d on, so that is copied again",
                self.name(partition),
                position.offset,
            )
        return position.offset
