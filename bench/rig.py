"""One real broker, its topics, and a contender's turn on them."""

import functools
import itertools
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from confluent_kafka import OFFSET_END, Consumer, TopicPartition
from confluent_kafka.admin import NewTopic

from bench.agreement import Disagreement, verify
from bench.contenders import STREAMS, Job, KafkaStreams
from bench.observer import observe
from bench.workload import TOPIC, Workload, reference
from tests.support.broker import Broker
from tests.support.kafka import Kafka, eventually

PARTITIONS = 6
# Long enough for the JIT to finish, though it shares two cores with the work.
JVM_WARM_UP_SECONDS = 45


@dataclass(frozen=True)
class Topics:
    """One topic of six partitions, or many of one."""

    stem: str
    count: int

    @property
    def names(self):
        return [self.stem] if self.count == 1 else [f"{self.stem}.{number}" for number in range(self.count)]

    @property
    def pattern(self):
        return self.stem if self.count == 1 else f"{self.stem}.*"

    @property
    def width(self):
        return PARTITIONS if self.count == 1 else 1

    @property
    def partitions(self):
        return list(itertools.product(self.names, range(self.width)))


@dataclass(frozen=True)
class Backlog:
    topics: Topics
    workload: Workload
    records: int


def progress(text):
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr)


class Rig(ExitStack):
    """The broker and the JVM start when a part first needs them."""

    def __init__(self, options):
        super().__init__()
        self.options = options
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="tidegate-bench-")))
        self._numbers = itertools.count()

    @functools.cached_property
    def kafka(self):
        return Kafka(self.enter_context(Broker(self._folder, heap="1g", java_options=())))

    @functools.cached_property
    def elsewhere(self):
        """A rig for the destinations that are on a second cluster."""
        return self.enter_context(Rig(self.options))

    @functools.cached_property
    def backlog(self):
        return self.fill(replace(reference(), compression=self.options.compression), self.options.records)

    @functools.cached_property
    def streams(self):
        """Warmed up, and with its output checked."""
        streams = self.enter_context(KafkaStreams(self.options.stream_threads))
        backlog = self.backlog
        warm = time.monotonic() + JVM_WARM_UP_SECONDS
        self.turn(f"{STREAMS}, warm-up", streams, backlog, backlog.records // 6, check=True)
        while time.monotonic() < warm:
            self.turn(f"{STREAMS}, warm-up", streams, backlog, backlog.records // 6)
        return streams

    def create(self, stem, count=1):
        topics = Topics(f"{stem}-{next(self._numbers)}", count)
        # Else the kernel writes a deleted topic to disk during the next turn.
        wanted = [NewTopic(name, topics.width, config={"file.delete.delay.ms": "0"}) for name in topics.names]
        for future in self.kafka.admin.create_topics(wanted, request_timeout=120).values():
            future.result()
        eventually(lambda: self.kafka.admin.list_topics(timeout=30).topics.keys() >= set(topics.names), 120)
        return topics

    def delete(self, topics):
        # Deleting a thousand takes long, and they hold little.
        if topics.count == 1:
            self.kafka.admin.delete_topics(topics.names)[topics.stem].result()

    def _sum_of_ends(self, topics):
        ends = [TopicPartition(*partition, OFFSET_END) for partition in topics.partitions]
        with Consumer(self.kafka.config | {"group.id": "reader", "isolation.level": "read_uncommitted"}) as consumer:
            return sum(each.offset for each in consumer.offsets_for_times(ends, 60))

    def fill(self, workload, records):
        topics = self.create(TOPIC, workload.topics)
        settings = {"compression.type": workload.compression, "linger.ms": 50, "delivery.report.only.error": True}
        producer = self.kafka.producer(settings)
        producer.list_topics()
        between_flushes = int(50_000_000 / workload.mean_bytes)
        places, values = itertools.cycle(topics.partitions), itertools.cycle(workload.values)
        for number, (topic, partition), value in zip(range(records), places, values, strict=False):
            producer.produce(topic, value, b"%d" % number, partition)
            if (number + 1) % between_flushes == 0:
                producer.flush()
        producer.flush()
        if self._sum_of_ends(topics) != records:
            raise RuntimeError("the broker refused some of the source's records")
        return Backlog(topics, workload, records)

    @contextmanager
    def job(self, source, workload, there=None):
        """Gives a job with a new group, and its new destination. That is on the rig `there`, if there is one."""
        destination = (there or self).create("across" if there else "out", source.count)
        job = Job(
            self.kafka.broker.address, destination.stem, source.pattern, destination.pattern, workload, self._folder
        )
        yield replace(job, destination_address=there and there.kafka.broker.address), destination
        (there or self).delete(destination)

    def turn(self, name, contender, backlog, records=None, *, check=False):
        """Times the first `records` of the backlog. `check` also compares each one with the library's verdict."""
        records, there = records or backlog.records, self.elsewhere if contender.crosses else None
        with self.job(backlog.topics, backlog.workload, there) as (job, destination):
            with contender.running(job) as process:
                run = observe(self.kafka, job.group, backlog.topics.partitions, process, records)
            if (there or self)._sum_of_ends(destination) < records:
                raise Disagreement(f"{name} committed records that it did not write")
            if check:
                verify((there or self).kafka, backlog.workload, contender.enforces, destination.partitions, records)
        progress(f"{name}: {run.rate:,.0f} records a second, {run.cpu_per_million:.2f} CPU s a million")
        return run
