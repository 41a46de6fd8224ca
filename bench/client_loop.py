"""The exactly-once confluent-kafka loop that the Python peers share."""

import gc
import signal
import threading
import time

from confluent_kafka import Consumer, Producer

from bench import settings


def run(forward, address, group, source, destination, compression):
    """Calls `forward(messages, produce, destination)` for each batch, until SIGTERM."""
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    gc.freeze()
    gc.set_threshold(50_000)
    consumer = Consumer(
        settings.CONSUMER
        | {
            "bootstrap.servers": address,
            "group.id": group,
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "isolation.level": "read_committed",
        }
    )
    producer = Producer(
        settings.PRODUCER
        | {
            "bootstrap.servers": address,
            "transactional.id": group,
            "compression.type": compression,
            "queue.buffering.max.messages": 0,
            "delivery.report.only.error": True,
        }
    )
    producer.init_transactions()
    if source.endswith("*"):
        consumer.subscribe(["^" + source.removesuffix("*").replace(".", r"\.")])
    else:
        # Else the first batch waits up to a second for the destination's metadata.
        producer.list_topics(destination)
        consumer.subscribe([source])
    while not stopping.is_set():
        producer.begin_transaction()
        due = time.monotonic() + settings.COMMIT_MILLISECONDS / 1000
        while time.monotonic() < due:
            messages = consumer.consume(settings.BATCH_RECORDS, settings.BATCH_WAIT_SECONDS)
            forward(messages, producer.produce, destination)
            producer.poll(0)
        if positions := [each for each in consumer.position(consumer.assignment()) if each.offset >= 0]:
            producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
        producer.commit_transaction()
    consumer.close()
