"""A confluent-kafka loop that only copies, exactly once, with the worker's batching and commit interval."""

import gc
import sys
import time

from confluent_kafka import Consumer, Producer

COMMIT_SECONDS = 0.1


def main(address, source, destination, records):
    gc.set_threshold(50_000)
    consumer = Consumer(
        {
            "bootstrap.servers": address,
            "group.id": destination,
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "isolation.level": "read_committed",
            "queued.max.messages.kbytes": 16 * 1024,
            "fetch.max.bytes": 8 * 1024 * 1024,
            "fetch.queue.backoff.ms": 5,
            "fetch.wait.max.ms": 100,
        }
    )
    producer = Producer(
        {
            "bootstrap.servers": address,
            "transactional.id": destination,
            "queue.buffering.max.messages": 0,
            "linger.ms": 10,
        }
    )
    producer.init_transactions()
    consumer.subscribe([source])
    produce, left = producer.produce, int(records)
    while left:
        producer.begin_transaction()
        due = time.monotonic() + COMMIT_SECONDS
        while left and time.monotonic() < due:
            messages = consumer.consume(500, 0.025)
            for each in messages:
                if each.error():
                    sys.exit(str(each.error()))
                # By position, which is the fastest way to call it.
                produce(
                    destination,
                    each.value(),
                    each.key(),
                    each.partition(),
                    None,
                    None,
                    each.timestamp()[1],
                    each.headers(),
                )
            left -= len(messages)
            producer.poll(0)
        if positions := [each for each in consumer.position(consumer.assignment()) if each.offset >= 0]:
            producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
        producer.commit_transaction()
    consumer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
