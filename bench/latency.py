"""The time from when a record is due at the source until a read-committed reader has it from the destination."""

import gc
import statistics
import time
from dataclasses import dataclass

from bench.agreement import Agreement, committed_reader
from bench.contenders import STREAMS, TIDEGATE, Tidegate
from bench.rig import PARTITIONS, progress
from bench.workload import TOPIC

RATE = 10_000
SETTLE_SECONDS, TIMED_SECONDS = 2, 5
_PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Latency:
    p50_milliseconds: float
    p99_milliseconds: float


def measure(rig):
    contenders = {TIDEGATE: Tidegate(), STREAMS: rig.streams}
    results = {name: [] for name in contenders}
    for _ in range(min(rig.options.rounds, 3)):
        for name, contender in contenders.items():
            results[name].append(latency := _turn(rig, contender))
            progress(f"{name}: p50 {latency.p50_milliseconds:.0f} ms, p99 {latency.p99_milliseconds:.0f} ms")
    return results


def _turn(rig, contender):
    workload, source = rig.backlog.workload, rig.create(TOPIC)
    producer = rig.kafka.producer({"linger.ms": 5, "compression.type": workload.compression})

    def send(number):
        value = workload.values[number % len(workload.values)]
        producer.produce(source.stem, value, b"%d" % number, number % PARTITIONS)
        producer.poll(0)

    with (
        rig.job(source, workload) as (job, destination),
        contender.running(job),
        committed_reader(rig.kafka, destination.partitions) as reader,
    ):
        agreement = Agreement(workload, contender.enforces, destination.partitions)
        # Once a record has crossed each partition, the contender has started.
        _delays(range(PARTITIONS), send, reader, agreement)
        timed_from = PARTITIONS + SETTLE_SECONDS * RATE
        delays = _delays(range(PARTITIONS, timed_from + (TIMED_SECONDS + 1) * RATE), send, reader, agreement)
    rig.delete(source)
    # The last second's records only keep the load on until the timed ones are through.
    timed = [delays[number] * 1000 for number in range(timed_from, timed_from + TIMED_SECONDS * RATE)]
    percentiles = statistics.quantiles(timed, n=100)
    return Latency(percentiles[49], percentiles[98])


def _delays(numbers, send, reader, agreement):
    """Counted from the schedule, so that a stall of the sender hides no delay."""
    delays, sent = {}, 0
    # A full collection of this process would show as the contender's delay.
    gc.disable()
    try:
        started = time.perf_counter()
        while len(delays) < len(numbers):
            elapsed = time.perf_counter() - started
            if elapsed > len(numbers) / RATE + _PATIENCE_SECONDS:
                raise RuntimeError(f"{len(numbers) - len(delays):,} records never arrived")
            due = min(int(elapsed * RATE) + 1, len(numbers))
            for number in numbers[sent:due]:
                send(number)
            sent = due
            messages = reader.consume(500, 0.002)
            arrived = time.perf_counter() - started
            for message in messages:
                number = agreement.check(message)
                delays[number] = arrived - (number - numbers.start) / RATE
    finally:
        gc.enable()
    return delays
