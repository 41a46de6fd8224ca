"""Workers that join, leave, freeze and die while records flow."""

import random
import re
import signal
import threading
import time
from collections import Counter

import orjson
import pytest

from tests.conftest import MARKS, hashed
from tests.support.kafka import eventually
from tests.support.resources import cel, mask, masking, policy, route

PARTITIONS = 6
# A dead worker's partitions move on sooner than by default.
QUICK_FAILOVER = ["-X", "consumer.session.timeout.ms=3000", "-X", "consumer.heartbeat.interval.ms=300"]


class Traffic(threading.Thread):
    """Numbered records. Every 17th is blocked, and every 10th of the rest is marked."""

    def __init__(self, site, records):
        super().__init__(daemon=True)
        self.site, self.records, self.hurry = site, records, False
        site.configure(
            route("r", site.raw, site.clean),
            cel("seventeen", "value.n % 17 != 0"),
            cel("ten", "value.n % 10 != 0"),
            policy("must", ["seventeen"], site.raw, "block"),
            policy("should", ["ten"], site.raw, "mark"),
            masking("pii", site.raw, mask("email", "hash")),
        )
        site.kafka.create(site.raw, PARTITIONS)

    def run(self):
        producer = self.site.kafka.producer()
        for number in range(self.records):
            value = orjson.dumps({"n": number, "email": f"user{number}@example.org"})
            producer.produce(self.site.raw, value, partition=number % PARTITIONS)
            if number % (self.records // 2000) == 0 and not self.hurry:
                producer.poll(0)
                time.sleep(0.05)
        producer.flush()

    def finish(self):
        self.hurry = True
        self.join()
        eventually(lambda: self.site.total("records") >= self.records, 120)

    def seen(self):
        """The numbers in each partition of the destination and of the quarantine, checked for masks and marks."""
        seen = {}
        for topic in (self.site.clean, self.site.quarantine):
            for message in self.site.kafka.read(topic):
                value = orjson.loads(message.value())
                number = value["n"]
                assert value["email"] == hashed(f"user{number}@example.org")
                assert (MARKS in dict(message.headers() or ())) == (number % 10 == 0 and topic == self.site.clean)
                seen.setdefault((topic, message.partition()), []).append(number)
        return seen

    def expected(self):
        expected = {}
        for number in range(self.records):
            topic = self.site.clean if number % 17 else self.site.quarantine
            expected.setdefault((topic, number % PARTITIONS), []).append(number)
        return expected

    def check_exactly_once(self):
        self.finish()
        time.sleep(1)
        assert self.seen() == self.expected()
        totals, ranges = Counter(), {}
        for count in self.site.counts():
            totals.update({name: count[name] for name in ("records", "forwarded", "blocked")})
            totals.update({name: policy["violations"] for name, policy in count["policies"].items()})
            totals.update(masked=count["masks"][0]["masked"], evaluated=count["policies"]["should"]["evaluated"])
            ranges.setdefault(count["partition"], []).extend(range(count["firstOffset"], count["lastOffset"] + 1))
        blocked = len(range(0, self.records, 17))
        assert totals == {
            "records": self.records,
            "masked": self.records,
            "forwarded": self.records - blocked,
            "evaluated": self.records - blocked,
            "blocked": blocked,
            "must": blocked,
            "should": sum(number % 17 != 0 for number in range(0, self.records, 10)),
        }
        assert ranges == {
            number: list(range(len(range(number, self.records, PARTITIONS)))) for number in range(PARTITIONS)
        }


def working(worker):
    eventually(lambda: worker.metric("records_total") > 0, 60)
    return worker


def worker_id(worker):
    return re.search(r"worker (\S+) in group", worker.log)[1]


def test_200_000_records_pass_once_and_in_order_while_a_worker_is_killed_again_and_again(site, kafka):
    traffic, rng = Traffic(site, 200_000), random.Random(3)
    traffic.start()
    steady = working(site.start(*QUICK_FAILOVER))
    victims = []
    for _ in range(6):
        victims.append(working(site.start(*QUICK_FAILOVER, "--commit-interval", "300ms")))
        time.sleep(rng.uniform(0.1, 0.8))
        victims[-1].kill()
    site.start(*QUICK_FAILOVER)
    traffic.check_exactly_once()
    # The kills did catch open transactions, and the same command gave each restart its predecessor's id.
    assert len(kafka.read(site.clean, "read_uncommitted")) > site.total("forwarded")
    assert len({worker_id(victim) for victim in victims} | {worker_id(steady)}) == 2
    assert "fenced" not in steady.log


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_workers_join_and_leave_without_a_repeat(site, protocol):
    traffic, options = Traffic(site, 40_000), ["-X", f"consumer.group.protocol={protocol}", "--commit-interval", "1s"]
    traffic.start()
    first = working(site.start(*options))
    second = working(site.start(*options))
    first.stop()
    working(site.start(*options))
    second.stop()
    traffic.check_exactly_once()


def test_a_frozen_worker_that_lost_its_partitions_commits_nothing_of_them(site):
    traffic = Traffic(site, 40_000)
    traffic.start()
    sleeper = working(site.start(*QUICK_FAILOVER, "--commit-interval", "2s"))
    time.sleep(0.5)
    sleeper.process.send_signal(signal.SIGSTOP)
    working(site.start(*QUICK_FAILOVER))
    sleeper.process.send_signal(signal.SIGCONT)
    eventually(lambda: sleeper.metric("transactions_total", result="aborted") > 0)
    traffic.check_exactly_once()


def test_at_least_once_repeats_after_a_kill_and_loses_nothing(site):
    traffic, options = Traffic(site, 20_000), [*QUICK_FAILOVER, "--guarantee", "at-least-once"]
    traffic.start()
    victim = site.start(*options, "--commit-interval", "60s")
    eventually(lambda: site.kafka.read(site.clean))
    victim.kill()
    site.start(*options)
    traffic.finish()
    seen = traffic.seen()
    assert {place: list(dict.fromkeys(numbers)) for place, numbers in seen.items()} == traffic.expected()
    assert seen != traffic.expected()
