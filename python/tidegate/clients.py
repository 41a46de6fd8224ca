"""confluent-kafka clients that enforce policies at the edge, with no second topic."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Self

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from tidegate._native import Batch, Record, Verdict
from tidegate.enforcer import Enforcer
from tidegate.errors import RecordBlocked
from tidegate.outcome import Outcome

_Data = bytes | str | None
_Offsets = dict[tuple[str, int], int]

_COMMITTED_SECONDS = 10


class Producer:
    """Sends only what the policies forward, masked and marked. Other methods are the wrapped producer's."""

    def __init__(self, producer: confluent_kafka.Producer | dict[str, Any], enforcer: Enforcer) -> None:
        self._producer = confluent_kafka.Producer(producer) if isinstance(producer, dict) else producer
        self._enforcer = enforcer

    def produce(
        self,
        topic: str,
        value: _Data = None,
        key: _Data = None,
        partition: int = -1,
        callback: Callable[[KafkaError | None, Message], None] | None = None,
        on_delivery: Callable[[KafkaError | None, Message], None] | None = None,
        timestamp: int = 0,
        headers: Iterable[tuple[str, _Data]] | Mapping[str, _Data] | None = None,
    ) -> Verdict:
        """Raises RecordBlocked for a blocked record. A dropped one is not sent, and its verdict says so."""
        timestamp = timestamp or time.time_ns() // 1_000_000
        [verdict] = self._enforcer.evaluate([Record(topic, value, key, headers, partition, -1, timestamp)])
        if verdict.outcome is Outcome.BLOCK:
            raise RecordBlocked(topic, verdict.violations, verdict.reasons)
        if verdict.outcome is Outcome.FORWARD:
            self._producer.produce(
                topic,
                verdict.value,
                verdict.key,
                partition,
                on_delivery=callback or on_delivery,
                timestamp=timestamp,
                headers=[*verdict.headers],
            )
        return verdict

    def produce_batch(self, *_: object, **__: object) -> int:
        raise NotImplementedError("produce_batch drops headers, and so would lose the marks; call produce")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._producer, name)

    def __len__(self) -> int:
        return len(self._producer)

    def __bool__(self) -> bool:
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._producer.flush()


class Consumer:
    """Returns only forwarded records, masked and marked. Other methods are the wrapped consumer's."""

    def __init__(
        self,
        consumer: confluent_kafka.Consumer | dict[str, Any],
        enforcer: Enforcer,
        *,
        on_blocked: Callable[[Message, Verdict], object] | None = None,
    ) -> None:
        """`on_blocked` gets each blocked record as a quarantine would hold it."""
        self._stores_offsets = False
        if isinstance(consumer, dict):
            # librdkafka would store the offset of a record that then gets no verdict, and commit past it.
            self._stores_offsets = str(consumer.get("enable.auto.offset.store", True)).lower() == "true"
            consumer = confluent_kafka.Consumer(consumer | {"enable.auto.offset.store": False})
        self._consumer = consumer
        self._enforcer = enforcer
        self._on_blocked = on_blocked
        self._closed = False
        # Where each partition was rewound to, until it is read again.
        self._unread: _Offsets = {}

    def consume(self, num_messages: int = 1, timeout: float = -1) -> list[Message]:
        """Waits past blocked and dropped records. Errors and events come through as confluent-kafka gives them."""
        deadline = time.monotonic() + timeout
        while True:
            messages = self._consumer.consume(
                num_messages, max(0.0, deadline - time.monotonic()) if timeout >= 0 else -1
            )
            try:
                batch = Batch(messages)
                verdicts = iter(self._enforcer.evaluate(batch))
                passed = [message for message in messages if message.error() or self._enforce(message, next(verdicts))]
                self._store(offsets := batch.next_offsets())
                for partition in offsets:
                    self._unread.pop(partition, None)
                if passed or not messages or (timeout > 0 and time.monotonic() >= deadline):
                    return passed
            except BaseException:
                self._give_back(messages)
                raise

    def poll(self, timeout: float | None = -1) -> Message | None:
        return next(iter(self.consume(1, -1 if timeout is None else timeout)), None)

    def __iter__(self) -> Iterator[Message]:
        """Yields records until `close`, and raises KafkaException for an error."""
        while not self._closed:
            # One at a time: a record that was fetched counts as consumed, even if the loop ends first.
            if (message := self.poll(0.2)) is None:
                continue
            if (error := message.error()) is None:
                yield message
            elif error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)

    def _store(self, offsets: _Offsets) -> None:
        if self._stores_offsets and offsets:
            # It is refused for a partition that has just been revoked.
            with suppress(KafkaException):
                self._consumer.store_offsets(offsets=[TopicPartition(*each, at) for each, at in offsets.items()])

    def _give_back(self, messages: list[Any]) -> None:
        """The caller never got them, so they must be read again."""
        firsts = {(each.topic(), each.partition()): each.offset() for each in reversed(messages) if not each.error()}
        self._unread |= firsts
        self._store(firsts)
        for partition, offset in firsts.items():
            with suppress(KafkaException):
                self._consumer.seek(TopicPartition(*partition, offset))

    def _stores_on_fetch(self) -> bool:
        """librdkafka shows no settings, but refuses to store offsets by hand while it stores them itself."""
        try:
            self._consumer.store_offsets(offsets=[])
        except KafkaException:
            return True
        return False

    def _uncommit(self, unread: _Offsets) -> None:
        """An offset that was stored on fetching cannot be lowered, and only unassigning clears it."""
        assigned = self._consumer.assignment()
        try:
            self._consumer.unassign()
        except KafkaException:  # The group is cooperative.
            self._consumer.incremental_unassign(assigned)
        # Unassigning may have committed them. With manual commits it has not, and nothing is committed here either.
        too_far = [
            TopicPartition(each.topic, each.partition, first)
            for each in self._consumer.committed(assigned, _COMMITTED_SECONDS)
            if (first := unread.get((each.topic, each.partition), each.offset)) < each.offset
        ]
        if too_far:
            self._consumer.commit(offsets=too_far, asynchronous=False)

    def _enforce(self, message: Message, verdict: Verdict) -> bool:
        outgoing: Any = message
        outgoing.set_value(verdict.value)
        outgoing.set_key(verdict.key)
        outgoing.set_headers(verdict.headers or None)
        if verdict.outcome is Outcome.BLOCK and self._on_blocked:
            self._on_blocked(message, verdict)
        return verdict.outcome is Outcome.FORWARD

    def close(self) -> None:
        self._closed, unread, self._unread = True, self._unread, {}
        try:
            if unread and self._stores_on_fetch():
                self._uncommit(unread)
        finally:
            self._consumer.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._consumer, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
