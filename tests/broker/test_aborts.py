import random
import signal
import threading
import time

from tests.support.store import cluster_of
from tidegate.kafka.writer import Writer


def test_an_abort_succeeds_with_batches_in_flight_behind_one_that_is_refused(site, kafka):
    """librdkafka queues them again and never sends them, so its abort alone times out with the transaction open."""
    kafka.create(site.clean, config={"max.message.bytes": "4000"})
    writer = Writer(cluster_of(kafka).settings, site.clean, site.group, fixed={"linger.ms": 0, "batch.num.messages": 1})
    writer.produce(site.clean, b"first")
    writer.flush()
    # Frozen, so that its answers come only once the abort has begun.
    kafka.broker.process.send_signal(signal.SIGSTOP)
    threading.Timer(1, kafka.broker.process.send_signal, [signal.SIGCONT]).start()
    for value in (random.randbytes(5000), b"second", b"third"):
        writer.produce(site.clean, value)
    time.sleep(0.3)
    writer.close()
    kafka.send(site.clean, b"after")
    assert [message.value() for message in kafka.wait_for(site.clean, 1)] == [b"after"]
