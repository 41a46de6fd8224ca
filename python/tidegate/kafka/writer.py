"""The one owner of a producer and its transaction."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, Self

from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition

from tidegate._native import BatchEvaluator, BatchProducer
from tidegate.kafka.failures import REFUSALS, Fenced, Rebalanced, error_of, failure, timed_out
from tidegate.kafka.settings import KafkaSettings, Partition

# Every call gets one, because some of librdkafka's would otherwise wait for ever.
TIMEOUT = 15

_PURGED = {KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT}
_LAST_REPORTS_SECONDS = 0.5
# librdkafka sends masked values from our buffers, and only an empty queue shows that it is done with them.
_MAX_LENT_BYTES = 40 * 1024 * 1024
_DEFAULTS = {
    "reconnect.backoff.max.ms": 1000,
    # Forgetting the brokers during an outage makes sending offsets hang. A failed producer is replaced anyway.
    "metadata.recovery.strategy": "none",
}


class _Reports:
    """Apart from the writer, since the producer must not hold what holds it."""

    def __init__(self) -> None:
        self.ends: dict[Partition, int] = {}
        self.error: KafkaError | None = None
        self.topic: str | None = None

    def __call__(self, error: KafkaError | None, message: Message) -> None:
        if error is None:
            self.ends[message.topic() or "", message.partition() or 0] = (message.offset() or 0) + 1
        # One failure makes the client purge the rest, and those reports can come first.
        elif self.error is None or self.error.code() in _PURGED or (error.code() in REFUSALS and not self.refused):
            self.error, self.topic = error, message.topic()

    @property
    def refused(self) -> bool:
        return self.error is not None and self.error.code() in REFUSALS


class Writer:
    """With a `transactional_id`, what is produced between two commits is stored whole or not at all.

    Its methods raise ClusterError or one of its kinds. After any failure, close it and make another: librdkafka's own
    recovery can end in a fatal error about sequence numbers. One thread uses it at a time.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        topic: str,
        transactional_id: str | None = None,
        *,
        defaults: Mapping[str, Any] = {},
        fixed: Mapping[str, Any] = {},
        for_route: bool = False,
        elsewhere: bool = False,
    ) -> None:
        """Fences any earlier producer of the id. `topic` exists, and errors name it, unless it writes `for_route`.

        They name the cluster if that is `elsewhere`.
        """
        self._transactional = transactional_id is not None
        needs = f' and on the transactional id "{transactional_id}"' if transactional_id else ""
        self._action = ("", "") if for_route else (f'write to "{topic}"', f"Write on that topic{needs}")
        if elsewhere:
            self._action = (
                f"write to the cluster at {settings.bootstrap_servers}",
                f"Write on the route's topics there{needs}",
            )
        self._reports = _Reports()
        own: dict[str, Any] = {
            "enable.idempotence": True,
            "allow.auto.create.topics": False,
            "delivery.report.only.error": for_route,
            "on_delivery": self._reports,
        }
        if transactional_id:
            own["transactional.id"] = transactional_id
        self._producer = settings.create(Producer, "producer", {**_DEFAULTS, **defaults}, {**own, **fixed})
        # A transaction needs no delivery reports, since it refuses to commit after a failed delivery.
        self._native = BatchProducer.of(self._producer) if self._transactional and for_route else None
        self._open = False
        # It is closed, or a call is still inside the producer, which must then be left alone.
        self._abandoned = False
        with self._failing():
            # With a connection already up, the coordinator is found at once, not on a half-second timer.
            self._producer.list_topics(topic, timeout=TIMEOUT)
            if transactional_id:
                self._producer.init_transactions(TIMEOUT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def produce(
        self,
        topic: str,
        value: str | bytes | None,
        key: str | bytes | None = None,
        partition: int = -1,
        timestamp: int = 0,
        headers: Any = None,
    ) -> None:
        """Waits while the producer's queue is full."""
        with self._failing():
            self._begin()
            while True:
                try:
                    return self._producer.produce(topic, value, key, partition, timestamp=timestamp, headers=headers)
                except BufferError:
                    self._wait()

    def deliver(
        self,
        evaluator: BatchEvaluator,
        keep: int,
        *,
        most_unsent: int,
        reported: bool,
        quarantine: Callable[..., None] | None = None,
    ) -> None:
        """Produces the evaluator's batches, but for the latest `keep`. Only if `reported` has a refusal its topic.

        If there is a `quarantine`, it gets the blocked records instead.
        """
        with self._failing():
            self._begin()
            evaluator.deliver(
                (None if reported else self._native) or self._producer.produce, self._wait, keep, quarantine
            )
            self._producer.poll(0)
            deadline = time.monotonic() + TIMEOUT
            while len(self._producer) > most_unsent:
                self._wait(deadline, 0.005)
        if self._native and self._native.lent_bytes > _MAX_LENT_BYTES:
            self.flush()
            self._native.release()

    def send_offsets(self, offsets: list[TopicPartition], group: Any) -> None:
        """On a thread of its own: once the group's coordinator has left the cluster, it outlasts its own timeout."""
        done = Future[None]()

        def send() -> None:
            try:
                self._producer.send_offsets_to_transaction(offsets, group, TIMEOUT)
                done.set_result(None)
            except Exception as error:
                done.set_exception(error)

        with self._failing():
            self._begin()
            threading.Thread(target=send, daemon=True).start()
            try:
                done.result(TIMEOUT + 1)
            except TimeoutError:
                self._abandoned = True
                raise timed_out("Kafka did not take the offsets in time") from None

    def flush(self) -> None:
        """Stops at the first failure: the batches that were in flight behind it may never be answered."""
        deadline = time.monotonic() + TIMEOUT
        with self._failing():
            while self._producer.flush(0.05):
                self._wait(deadline, 0)
            # A record that was sent with no delivery report shows its failure only in the transaction's state.
            if error := self._reports.error or (self._native and self._why_aborting()):
                raise KafkaException(error)

    def commit(self, check: Callable[[], object] | None = None) -> dict[Partition, int]:
        """Returns the offset after the last record of each partition. `check` has the last word, by raising."""
        self.flush()
        if check:
            check()
        if self._open:
            with self._failing():
                self._producer.commit_transaction(TIMEOUT)
        if self._native:
            self._native.release()
        ends, self._reports.ends, self._open = self._reports.ends, {}, False
        return ends

    def close(self) -> None:
        """Aborts an open transaction. If that fails, the next producer of this id or the broker's timeout ends it."""
        if self._abandoned:
            return
        with suppress(KafkaException):
            if self._open:
                self._discard_unsent()
                self._producer.abort_transaction(TIMEOUT)
        with suppress(KafkaException):
            self._producer.purge(blocking=False)
            self._producer.poll(0)
        # Not its own `close`, which would try the abort again.
        self._abandoned = True
        del self._producer, self._native

    def _begin(self) -> None:
        if self._transactional and not self._open:
            self._producer.begin_transaction()
            self._open = True

    def _wait(self, deadline: float = float("inf"), seconds: float = 0.05) -> None:
        self._producer.poll(seconds)
        if error := self._reports.error or self._why_aborting():
            raise KafkaException(error)
        if time.monotonic() > deadline:
            raise timed_out("Kafka did not acknowledge the records in time")

    def _why_aborting(self) -> KafkaError | None:
        """What broke the open transaction. librdkafka gives it as the answer to any transactional call."""
        try:
            if self._open and not self._abandoned:
                self._producer.begin_transaction()
        except KafkaException as exception:
            return (
                error_of(exception) if error_of(exception).txn_requires_abort() or error_of(exception).fatal() else None
            )
        return None

    @contextmanager
    def _failing(self) -> Iterator[None]:
        """A failed delivery makes later calls fail too, with less to say, so its own report is looked for."""
        try:
            yield
        except KafkaException as exception:
            if isinstance(plain := failure(error_of(exception), *self._action), Rebalanced | Fenced):
                raise plain from None
            reports, aborting = self._reports, self._why_aborting()
            with suppress(KafkaException):
                self._producer.poll(0)
                if not reports.refused:
                    self._producer.flush(_LAST_REPORTS_SECONDS)
            cause = (None if reports.refused else aborting) or reports.error or error_of(exception)
            raise failure(cause, *self._action, reports.topic if reports.refused else None) from None

    def _discard_unsent(self) -> None:
        """librdkafka's abort purges once, then waits out the timeout of any batch in flight that it queues again.

        Those in flight are waited for, not purged, so that none reaches a broker after the abort.
        """
        deadline = time.monotonic() + TIMEOUT
        while time.monotonic() < deadline:
            self._producer.purge(in_queue=True, in_flight=False, blocking=True)
            if not self._producer.flush(0.02):
                return
