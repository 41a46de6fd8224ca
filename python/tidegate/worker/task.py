"""One life of a route's consumer and producer: the loop that consumes, evaluates, writes and commits."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import orjson
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from tidegate._native import Batch, BatchConsumer, BatchEvaluator
from tidegate.errors import RegistryUnavailable
from tidegate.kafka import ClusterError, Partition
from tidegate.kafka.failures import Rebalanced, RecordRefused, failing_as
from tidegate.kafka.writer import TIMEOUT
from tidegate.routes.schema_lookup import SchemaLookup
from tidegate.storage import encode
from tidegate.storage.topics import COUNTS, VIOLATIONS
from tidegate.topic_names import internal_names
from tidegate.worker import leaks
from tidegate.worker.assignment import Context, RouteAssignment
from tidegate.worker.checkpoint import Checkpoint
from tidegate.worker.clients import Writers, create_consumer, has_epoch
from tidegate.worker.crossing import Crossing
from tidegate.worker.quiet_counts import Count
from tidegate.worker.status import log

# Short, so that it also bounds what one call can gather when records suddenly grow.
_CONSUME_SECONDS = 0.025
# After this long with no message, the loop sleeps until there is one, and looks up only this often.
_IDLE_SECONDS = 0.5
# A batch is sized to take the first to evaluate, and is cut short at the second.
_BATCH_SECONDS, _MAX_BATCH_SECONDS = 0.1, 1
# More than one, so that neither thread stops whenever the other loses its core.
_BATCHES_AHEAD = 2
# A far cluster makes commits slow. So a route that is behind works this many times as long as its last commit took.
_WORK_FOR_A_COMMIT, _LONGEST_WORK_SECONDS = 10, 2
# librdkafka's own limit leaves out keys and headers.
_MAX_UNSENT_BYTES = 12 * 1024 * 1024
_LAG_SECONDS = _OUTAGE_SECONDS = 1
# So many refused records within so many seconds are warned of.
_RUN_OF_REFUSALS, _REFUSAL_SECONDS = 10, 60

# The broker's reason, whether that was the size, and whether the quarantine gave it.
_Refusal = tuple[str, bool, bool]


class RouteTask:
    """A ClusterError from any method ends the task. A new one starts from the committed offsets."""

    def __init__(self, context: Context, route: str, assignment: RouteAssignment, routes: int) -> None:
        self._context, self._route = context, route
        self._internal = internal_names(context.cluster.settings.topic_prefix)
        self._writers = Writers(context, route, assignment)
        self._consumer = create_consumer(context, route, assignment, routes)
        self._batches = BatchConsumer(self._consumer)
        forwards = any(layout.destination for layout in assignment.layouts.values())
        self._evaluator = BatchEvaluator(
            context.options.event_rate, _MAX_BATCH_SECONDS, "sample" if forwards else "nothing"
        )
        self._schemas = SchemaLookup(context.schemas, route) if context.schemas else None
        self._crossing = Crossing(context, route, assignment, self._consumer) if assignment.elsewhere else None
        self.checkpoint = self._crossing or Checkpoint(context, route, assignment, self._consumer)
        # The records of the open transaction, and the erasures that the first of them was checked against.
        self._uncommitted = self._opening_erasures = 0
        self._record_bytes = 1
        # After a refusal this many records are committed batch by batch, so that the culprit can be found.
        self._suspects = 0
        self._refused, self._refused_since = 0, -math.inf
        # The consumer is ahead of what will be committed, so the batch in hand is dropped and read again.
        self._stale = False
        self._member = self._assigned = self._periods_due = False
        self._callback_error: Exception | None = None
        self._lag_at = self._commit_started = -math.inf
        self._heard_at, self._commit_seconds = time.monotonic(), 0.0
        # When the consumer last had no more to give, and when offsets were last committed.
        self.drained_at = self.committed_at = -math.inf
        # It has its partitions, and the history knows under which policies.
        self.joined = False
        # Why the registry cannot be asked, while it cannot.
        self.outage: str | None = None
        # Only new clients can go on.
        self.finished = False
        self._subscribe()

    @property
    def erasures(self) -> int:
        """Those that every record yet to be committed was checked against."""
        return self._opening_erasures if self._uncommitted else self.checkpoint.assignment.erasures

    def step(self, latest: Callable[[], RouteAssignment]) -> None:
        with failing_as():
            batch = self._consume()
            if self._callback_error:
                raise self._callback_error
            # Only now, since the wait for the batch may have been long.
            self._switch(latest())
            if self.finished:
                return
            # First, because librdkafka skips what it cannot read, and the records after it must not be committed.
            ends = self._read_events(batch.events)
            try:
                self._attempt(lambda: self._process(batch, ends))
            except RegistryUnavailable as error:
                # No verdict. The batch is read again, which also keeps the consumer in its group.
                self._stale, self.outage = True, str(error)
                time.sleep(_OUTAGE_SECONDS)
            if self._stale:
                self.commit()
                self._stale = False
                self.checkpoint.rewind()
            if time.monotonic() - self._lag_at > _LAG_SECONDS:
                self._look_up()

    def commit(self) -> None:
        self.checkpoint.counts.hurry()
        self.checkpoint.reopen(self.checkpoint.counts.due())
        with failing_as():
            self._attempt(self._commit)
            if self._crossing:
                # The group's offsets are one commit behind the other cluster.
                self._attempt(self._commit)

    def close(self) -> None:
        self._discard()
        self._batches.close()
        with suppress(KafkaException):
            self._consumer.close()
        self._context.metrics.remove("lag_records", self._route)

    def _consume(self) -> Batch:
        now, cost = time.monotonic(), self._evaluator.seconds_per_record
        if self.joined and self.checkpoint.opened_at is None and now - self._heard_at > _IDLE_SECONDS:
            batch = self._batches.consume(_IDLE_SECONDS, first=True, lend=True)
        else:
            seconds = min(_CONSUME_SECONDS, max(0.001, self._due(busy=False) - now))
            batch = self._batches.consume(seconds, most=int(_BATCH_SECONDS / max(cost, 1e-9)), lend=True)
        if len(batch) or batch.events or self._stale:
            self._heard_at = time.monotonic()
        if not batch.full:
            self.drained_at = now
        return batch

    def _switch(self, assignment: RouteAssignment) -> None:
        """Takes new policies and added topics, between two batches."""
        if assignment is (earlier := self.checkpoint.assignment):
            return
        if not assignment.continues(earlier):
            self.finished = True
            return
        self._periods_due |= assignment.policies != earlier.policies
        self.checkpoint.assignment = assignment
        if assignment.plans.keys() - earlier.plans.keys():
            self._subscribe()

    def _process(self, batch: Batch, ends: dict[Partition, int]) -> None:
        checkpoint, assignment = self.checkpoint, self.checkpoint.assignment
        if self._periods_due:
            self._commit()
            checkpoint.record_periods(self._writers)
            self._periods_due, self.joined = False, self._assigned
        if len(batch) and not self._stale:
            if assignment.chained:
                # The period that a record was written in is committed before the record is.
                self._context.history.catch_up()
            if self._schemas:
                self._schemas.resolve(batch, assignment.plans, assignment.subjects, self._commit)
                self.outage = None
        reached, cut = self._crossing.trim(batch) if self._crossing and not self._stale else ({}, False)
        self._write(batch)
        if self._stale:
            return
        ends, self._stale = (reached, True) if cut else (reached | ends, False)
        # Past the markers at the end, or retention would one day make them look like lost records.
        if ends := {partition: end for partition, end in ends.items() if end > checkpoint.position(partition)}:
            checkpoint.advance(ends)
        if time.monotonic() >= self._due(busy=batch.full) or (self._crossing and self._crossing.is_full):
            self._commit_started = time.monotonic()
            self._commit()
            self._commit_seconds = time.monotonic() - self._commit_started
        if self._context.options.accept_data_loss and not self._stale and any(checkpoint.paused.values()):
            self._skip_gaps()

    def _due(self, *, busy: bool) -> float:
        """When to commit. A route that keeps up counts from its last commit's start, which bounds a record's wait."""
        opened_at, interval = self.checkpoint.opened_at, self._context.options.commit_interval
        if opened_at is None:
            return math.inf
        if busy and self._crossing:
            return opened_at + max(interval, min(_WORK_FOR_A_COMMIT * self._commit_seconds, _LONGEST_WORK_SECONDS))
        if busy or opened_at - self._commit_started > interval:
            return opened_at + interval
        # Where commits are slow, a transaction must still be worth one.
        return max(self._commit_started + interval, opened_at + interval / 2)

    def _write(self, batch: Batch) -> None:
        """With more records waiting, this batch is evaluated while they are consumed, and produced after that."""
        if self._suspects > 0 and len(batch) and not self._stale:
            self._suspects -= len(batch)
            self._commit()
            self._isolate(batch)
        elif not self._stale:
            if len(batch):
                self._submit(batch)
            if self._uncommitted:
                self._deliver(_BATCHES_AHEAD if batch.full else 0)

    def _submit(self, batch: Batch, refusal: _Refusal | None = None) -> None:
        self._opening_erasures = self.erasures
        self._uncommitted += len(batch)
        self.checkpoint.counts.earn(batch.size)
        self._record_bytes = batch.size // len(batch) + 1
        self._evaluator.submit(batch, self.checkpoint.assignment.plans, refusal)
        self.checkpoint.advance(batch.next_offsets())

    def _deliver(self, keep: int, *, reported: bool = False) -> None:
        most_unsent = _MAX_UNSENT_BYTES // self._record_bytes + 1
        quarantine = partial(self._crossing.quarantine, self._writers.source) if self._crossing else None
        self._writers.destination.deliver(
            self._evaluator, keep, most_unsent=most_unsent, reported=reported, quarantine=quarantine
        )
        self._stale |= bool(self._evaluator.unfinished)

    def _commit(self, *, reported: bool = False) -> None:
        """Records, counts, events, positions and offsets, in one transaction for each cluster."""
        if self.checkpoint.opened_at is None:
            return
        self._deliver(0, reported=reported)
        # Where time ran out, the offsets go only as far as the verdicts.
        self.checkpoint.advance(self._evaluator.unfinished)
        refused, counts = self._evaluator.refused, self._send_counts()
        self.checkpoint.commit(self._writers)
        self._uncommitted, self.committed_at = 0, time.monotonic()
        self._context.metrics.add_counts(counts)
        self._context.metrics.add("transactions_total", self._route, "committed")
        leaks.report(self._context.metrics, self._route, orjson.loads(self._evaluator.sightings()))
        self._context.blocks.note(self._route, counts, self._evaluator.block_reasons)
        self._note_refusals(refused)

    def _send_counts(self) -> list[Count]:
        counts, events = orjson.loads(self._evaluator.drain())
        options, layouts = self._context.options, self.checkpoint.assignment.layouts
        stamp = {"group": options.group, "route": self._route, "time": time.time_ns() // 1_000_000}
        new, events = self._crossing.unreported(counts, events) if self._crossing else (counts, events)
        written = self.checkpoint.counts.to_write(new)
        self.checkpoint.reopen([(count["topic"], count["partition"]) for count in written])

        def stamped(record: Count) -> Count:
            return record | stamp | {"watchOnly": not layouts[record["topic"]].destination}

        for topic, records in [(COUNTS, written), (VIOLATIONS, events)]:
            for record in records:
                self._writers.source.produce(
                    topic.on(self._context.cluster), encode(stamped(record)), options.group_of(self._route)
                )
        return list(map(stamped, counts))

    def _attempt(self, action: Callable[[], None]) -> None:
        """Aborts after a failure that the consumer survives."""
        try:
            with failing_as():
                action()
        except (Rebalanced, RecordRefused) as error:
            if isinstance(error, RecordRefused):
                if error.topic in self._internal:
                    raise
                if not error.untimely or self._evaluator.foresees_timestamps:
                    self._suspects = max(self._suspects, self._uncommitted)
                # Only now, so that a wrong clock here cannot quarantine what the broker would take.
                self._evaluator.foresees_timestamps |= error.untimely
            self._abort()
            self._stale = True

    def _abort(self) -> None:
        self._discard()
        self._writers = Writers(self._context, self._route, self.checkpoint.assignment)

    def _discard(self) -> None:
        if self.checkpoint.opened_at is not None:
            self._context.metrics.add("transactions_total", self._route, "aborted")
        self._evaluator.drain()
        self._writers.close()
        self.checkpoint.discard()
        self._uncommitted = 0

    def _isolate(self, batch: Batch, refusal: _Refusal | None = None) -> None:
        """A broker refuses whole batches, so halve this one until a single record is to blame."""
        if self._stale:
            return
        try:
            self._submit(batch, refusal)
            self._commit(reported=True)
            return
        except RecordRefused as error:
            if (topic := error.topic) is None or topic in self._internal or (refusal and refusal[2]):
                raise ClusterError(
                    f'"{topic}" refuses even an empty record: {error}' if topic else str(error)
                ) from None
            reason, too_large = f'"{topic}" refused the record: {error.name}', error.too_large
        self._abort()
        if len(batch) > 1:
            later = batch.split_off()
            self._isolate(batch)
            self._isolate(later)
        else:
            [(source, _)] = batch.next_offsets()
            by_quarantine = topic == self.checkpoint.assignment.layouts[source].quarantine
            self._isolate(batch, (f"{refusal[0]}; {reason}" if refusal else reason, too_large, by_quarantine))

    def _note_refusals(self, count: int) -> None:
        if count and time.monotonic() - self._refused_since > _REFUSAL_SECONDS:
            self._refused, self._refused_since = 0, time.monotonic()
        if self._refused < _RUN_OF_REFUSALS <= self._refused + count:
            log.warning(
                'route "%s": its destination refuses record after record, and they go to the quarantine; '
                "`tidegate quarantine list` gives the reasons",
                self._route,
            )
        self._refused += count

    def _read_events(self, events: list[Message]) -> dict[Partition, int]:
        ends = {}
        for event in events:
            error, partition = event.error(), (event.topic() or "", event.partition() or 0)
            if error is None or error.code() not in (KafkaError._PARTITION_EOF, KafkaError._AUTO_OFFSET_RESET):
                raise KafkaException(error)
            if partition not in self.checkpoint.committed or partition in self.checkpoint.paused:
                continue
            if error.code() == KafkaError._PARTITION_EOF:
                ends[partition] = event.offset() or 0
            else:
                self.checkpoint.paused[partition] = self._describe_gap(partition, error)
        return ends

    def _watermarks(self, partition: Partition) -> tuple[int, int]:
        return self._consumer.get_watermark_offsets(TopicPartition(*partition), TIMEOUT)

    def _describe_gap(self, partition: Partition, error: KafkaError) -> str:
        (low, high), position = self._watermarks(partition), self.checkpoint.position(partition)
        place = self.checkpoint.name(partition)
        if position > high:
            return f"{place} ends at {high}, before the committed offset {position}: it was recreated or truncated"
        if position < low:
            return f"{place} has a gap: offsets {position} to {low - 1} fell out of retention before they were read"
        raise KafkaException(error)

    def _skip_gaps(self) -> None:
        self._commit()
        gaps = {partition: cause for partition, cause in self.checkpoint.paused.items() if cause}
        self.checkpoint.advance({partition: self._watermarks(partition)[0] for partition in gaps})
        self._commit()
        for gap in gaps.values():
            log.warning("%s; going on from its first offset, as --accept-data-loss allows", gap)
        self.finished = True

    def _look_up(self) -> None:
        self._lag_at, lag = time.monotonic(), 0
        self.checkpoint.reopen(self.checkpoint.counts.due())
        for partition, committed in self.checkpoint.committed.items():
            low, high = self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)
            lag += max(0, high - max(committed, low))
            # librdkafka undoes this on its own thread when it stops a fetch, and the partition would then fall silent.
            self._batches.divert(*partition)
        self._context.metrics.set("lag_records", self._route, value=lag)
        if not self._assigned:
            # The newer group protocol calls nothing back for a member that is given no partition. A look later, any
            # callback would have come.
            self._assigned, self._periods_due = self._member, self._periods_due or self._member
            self._member = has_epoch(self._consumer)

    def _subscribe(self) -> None:
        on_assign, on_revoke, on_lost = map(self._callback, (self._on_assign, self._on_revoke, self._on_lost))
        sources = sorted(self.checkpoint.assignment.plans)
        self._consumer.subscribe(sources, on_assign=on_assign, on_revoke=on_revoke, on_lost=on_lost)

    def _callback(self, handle: Callable[[list[TopicPartition]], None]) -> Callable[[Consumer, Any], None]:
        def callback(_: Consumer, partitions: list[TopicPartition]) -> None:
            # The call may have gathered records from before the change, so none of them is trusted.
            self._stale = True
            try:
                if not self._callback_error:
                    handle(partitions)
            except Exception as error:  # It is raised again once librdkafka has finished the rebalance.
                self._callback_error = error

        return callback

    def _on_assign(self, partitions: list[TopicPartition]) -> None:
        # An open transaction would hold back readers while `adopt` waits.
        self.commit()
        for each in partitions:
            self._batches.divert(each.topic, each.partition)
        self.checkpoint.adopt(partitions)
        self._assigned = self._periods_due = True

    def _on_revoke(self, partitions: list[TopicPartition]) -> None:
        self.commit()
        self.checkpoint.release(partitions)
        self.outage = None

    def _on_lost(self, partitions: list[TopicPartition]) -> None:
        if self.checkpoint.opened_at is not None:
            self._abort()
        self._on_revoke(partitions)
