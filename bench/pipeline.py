"""Contenders as processes between two topics of one real broker, all timed by the same outside observer."""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import orjson
import psutil
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from bench.workload import POLICY, Run, sample_orders
from tests.support.broker import Broker
from tests.support.kafka import Kafka
from tests.support.resources import route, write
from tidegate import Enforcer, Record

SOURCE = "orders"
PARTITIONS = 6
# Start-up and joining the group are not the rate, so timing starts once this share has been written.
WARM_UP_SHARE = 0.1


def measure(records, rounds):
    with tempfile.TemporaryDirectory() as folder, Broker(folder, heap="1g") as broker:
        kafka = Kafka(broker)
        kafka.create(SOURCE, PARTITIONS)
        values = [orjson.dumps(order) for order in sample_orders()]
        _fill(kafka, values, records)
        verdicts = Enforcer.from_path(POLICY).evaluate(Record(SOURCE, value) for value in values)

        def worker(destination):
            file = write(Path(folder, "route.yaml"), route("bench", SOURCE, destination))
            options = ["-b", broker.address, "--group", destination, "--until-end"]
            return ["-m", "tidegate", "run", "-f", POLICY, "-f", file, *options]

        def copy_loop(destination):
            return ["-m", "bench.copy_loop", broker.address, SOURCE, destination, str(records)]

        contenders = {
            "tidegate run": (worker, [(verdict.value, verdict.headers) for verdict in verdicts]),
            "copy loop": (copy_loop, [(value, []) for value in values]),
        }
        runs = {name: [] for name in contenders}
        # The first round warms the broker up, and has its output checked.
        for turn, (round_number, name) in enumerate(itertools.product(range(rounds + 1), contenders)):
            command, expected = contenders[name]
            destination = kafka.create(f"out-{turn}", PARTITIONS)
            run = _observe(kafka, [sys.executable, *command(destination)], destination, records)
            print(f"{name}: {run.rate:,.0f} records a second", "" if round_number else "(warm-up)", file=sys.stderr)
            if round_number:
                runs[name].append(run)
            else:
                _verify(kafka, destination, expected, records)
            kafka.admin.delete_topics([destination])[destination].result()
        return runs


def _fill(kafka, values, records):
    producer = kafka.producer()
    for number in range(records):
        producer.produce(SOURCE, values[number % len(values)], b"%d" % number, number % PARTITIONS)
        if number % 50_000 == 0:
            producer.flush()
    producer.flush()


def _observe(kafka, command, destination, records):
    """Follows the destination's end offsets, which also count a marker for each transaction and partition."""
    partitions = [TopicPartition(destination, number, -1) for number in range(PARTITIONS)]
    first = last = None
    peak = 0
    with Consumer(kafka.config | {"group.id": "observer"}) as observer, tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
        usage = psutil.Process(process.pid)
        try:
            while last is None and usage.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.05)
                written = sum(each.offset for each in observer.offsets_for_times(partitions, 10))
                sample = (written, time.perf_counter(), sum(usage.cpu_times()[:2]))
                peak = max(peak, usage.memory_info().rss)
                if first is None and written >= records * WARM_UP_SHARE:
                    first = sample
                elif written >= records * (1 - WARM_UP_SHARE / 2):
                    last = sample
            status = process.wait()
        finally:
            process.kill()
        if status or last is None:
            log.seek(0)
            sys.exit(f"the contender failed, or had too few records to be timed:\n{log.read().decode()}")
    count, seconds, cpu = (after - before for before, after in zip(first, last, strict=True))
    return Run(count / seconds, cpu / count * 1e6, peak / 2**20)


def _verify(kafka, destination, expected, records):
    """Every record once, in order, as the library would have it."""
    next_numbers, unfinished = list(range(PARTITIONS)), set(range(PARTITIONS))
    settings = {"group.id": "verifier", "enable.partition.eof": True, "fetch.queue.backoff.ms": 5}
    with Consumer(kafka.config | settings) as consumer:
        consumer.assign([TopicPartition(destination, number, OFFSET_BEGINNING) for number in unfinished])
        while unfinished:
            for message in consumer.consume(5000, 0.1):
                partition = message.partition()
                if message.error() and message.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(partition)
                    continue
                number = next_numbers[partition]
                if (message.key(), (message.value(), message.headers() or [])) != (
                    b"%d" % number,
                    expected[number % len(expected)],
                ):
                    sys.exit(f"{destination}: record {number} is wrong or missing")
                next_numbers[partition] += PARTITIONS
    if min(next_numbers) < records:
        sys.exit(f"{destination}: records are missing from {min(next_numbers)} on")
