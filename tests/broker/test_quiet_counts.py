"""A quiet route's counts are cheap and exact."""

import orjson
import pytest

from tests.support.kafka import eventually
from tests.support.resources import cel, mask, masking, policy, route

RECORD = {"n": 1, "email": "ada@example.org", "note": "x" * 450}


@pytest.mark.parametrize(("loses_offsets", "crosses"), [(False, False), (True, False), (True, True)])
def test_counts_wait_and_outlive_a_killed_worker(site, kafka, other_kafka, loses_offsets, crosses):
    policies = [policy(f"p{number}", ["positive"], site.raw, "mark") for number in range(10)]
    masks = masking("pii", site.clean, mask("email", "hash"))
    site.configure(route("orders", site.raw, site.clean), cel("positive", "value.n > 0"), masks, *policies)
    kafka.create(site.raw)
    options = ["--commit-interval", "10ms", "-X", "consumer.session.timeout.ms=3000"]
    options += ["-X", "consumer.heartbeat.interval.ms=500"]
    options += ["--destination-bootstrap-servers", other_kafka.broker.address] if crosses else []
    worker, producer = site.start(*options).ready(), kafka.producer({"linger.ms": 0})

    def trickle(first, last):
        for sent in range(first, last):
            producer.produce(site.raw, orjson.dumps(RECORD))
            eventually(lambda sent=sent: worker.metric("records_total") == sent + 1)

    # These use up the allowance of a new route.
    trickle(0, 30)
    before = len(site.counts())
    trickle(30, 70)
    assert len(site.counts()) - before <= 3

    trickle(70, 72)
    assert site.total("records") < 72
    worker.process.kill()
    if loses_offsets:
        kafka.delete_group(f"{site.group}.orders")
    worker = site.start(*options).ready()
    eventually(lambda: site.total("records") == 72)
    worker.stop()
    covered = [offset for each in site.counts() for offset in range(each["firstOffset"], each["lastOffset"] + 1)]
    assert covered == list(range(72))
    assert sum(each["masks"][0]["masked"] for each in site.counts()) == 72
