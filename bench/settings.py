"""What the peers share with the worker. These mirror its defaults, but for a larger fetch."""

COMMIT_MILLISECONDS = 100
BATCH_RECORDS = 2000
BATCH_WAIT_SECONDS = 0.025

_MIB = 1024 * 1024

CONSUMER = {
    "queued.max.messages.kbytes": 4 * 1024,
    "fetch.max.bytes": 3 * _MIB,
    "max.partition.fetch.bytes": _MIB,
    "fetch.queue.backoff.ms": 2,
    "fetch.wait.max.ms": 100,
}
PRODUCER = {
    "linger.ms": 40,
    "batch.size": 1_000_000,
    "queue.buffering.max.kbytes": 64 * 1024,
}

# The same, by the Java client's names.
STREAMS = {
    "processing.guarantee": "exactly_once_v2",
    "commit.interval.ms": COMMIT_MILLISECONDS,
    "consumer.max.poll.records": BATCH_RECORDS,
    "consumer.fetch.max.bytes": CONSUMER["fetch.max.bytes"],
    "consumer.max.partition.fetch.bytes": CONSUMER["max.partition.fetch.bytes"],
    "consumer.fetch.max.wait.ms": CONSUMER["fetch.wait.max.ms"],
    "poll.ms": int(BATCH_WAIT_SECONDS * 1000),
    "producer.linger.ms": PRODUCER["linger.ms"],
    "producer.batch.size": PRODUCER["batch.size"],
    "producer.buffer.memory": PRODUCER["queue.buffering.max.kbytes"] * 1024,
    # librdkafka leaves socket buffers to the kernel, where Java fixes small ones.
    "receive.buffer.bytes": -1,
    "send.buffer.bytes": -1,
    # A transaction that starts while the last one's markers are being written waits this long; by default 100 ms.
    "retry.backoff.ms": 10,
}
