"""Masks, routes and keys change between writes. A raw scan, which knows whose each record is, judges the erasure."""

import os
import random

import orjson
import pytest

from tests.broker.erasure.conftest import COMPACT, QUICK, delete_records, pending, under
from tests.conftest import HASH_KEY
from tests.support.kafka import eventually
from tests.support.resources import cel, mask, masking, policy, route
from tidegate import Record
from tidegate.gdpr.lineage import Sources, trace
from tidegate.gdpr.subject import Subject

SEEDS = os.environ.get("ERASURE_SEEDS", "3 5 12").split()
ROUNDS = 5
MASKS = {
    ("id", "value"): [
        None,
        {"method": "hash"},
        {"method": "hash", "as": "long"},
        {"method": "token"},
        {"method": "redact"},
    ],
    ("other", "value"): [None, {"method": "hash"}],
    ("email", "value"): [None, {"method": "remove"}, {"method": "encrypt", "subject": "id", "keyspace": "customerId"}],
    ("$", "key"): [None, {"method": "hash"}],
}


class Story:
    def __init__(self, office, monkeypatch, enforcer, seed):
        self.office, self.kafka, self.monkeypatch, self.random = office, office.kafka, monkeypatch, random.Random(seed)
        [token] = enforcer(masking("m", "t", mask("id", "token"))).evaluate([Record("t", f'{{"id": {office.id}}}')])
        # The last has the erased person's token for an identifier.
        self.held, *self.others = [office.id + 1000, office.id + 2000, orjson.loads(token.value)["id"]]
        identifiers = {"identifiers": {"id": "customerId", "other": "customerId"}, "personal": {"email": "PII"}}
        self.raw = office.topic("raw", config=COMPACT, partitions=2, **identifiers)
        self.a, self.b, self.c, self.blocked = (f"{name}{office.number}" for name in ("a", "b", "c", "blocked"))
        # By each record's serial, which no mask touches, the people whom it is about.
        self.owners, self.keys = [], [HASH_KEY]

    def change_and_write(self):
        office, choose = self.office, self.random
        office.withdraw("Route", "MaskingPolicy", "DataQualityRule", "DataQualityPolicy")
        routes = [("a", self.raw, self.a), ("b", self.raw, self.b), ("c", self.a, self.c)]
        for name, source, to in (each for each in routes if each[0] == "a" or choose.random() < 0.6):
            office.declare(route(name, source, to, quarantine=self.blocked, passthrough=True))
        for topic in (self.a, self.b):
            chosen = {at: dict(how) for at, ways in MASKS.items() if (how := choose.choice(ways))}
            if masks := [mask(path, how.pop("method"), part, **how) for (path, part), how in chosen.items()]:
                office.declare(masking(topic, topic, *masks))
        if choose.random() < 0.4:
            office.declare(cel("even", "value.serial % 2 == 0"), policy("p", ["even"], self.b, "block"))
        if self.owners and choose.random() < 0.35:
            self.keys.append(f"key {len(self.keys)}")
            self.monkeypatch.setenv("TIDEGATE_HASH_KEY", self.keys[-1])
        for number, person in enumerate([office.id, self.held, *self.others]):
            self.write(f"{number}-{choose.randrange(3)}", person)
        if choose.random() < 0.4:
            self.write("joint", office.id, self.held)
        office.run("--rekey")

    def write(self, key, *people):
        value = dict(zip(("id", "other"), people, strict=False)) | {
            "email": "a@example.org",
            "serial": len(self.owners),
        }
        self.owners.append(set(people))
        self.kafka.send(self.raw, under(key, value, partition=sum(key.encode()) % 2))

    def scan(self):
        """Every record of every topic, with the people whom it is about."""
        for each in self.kafka.read(list(self.office.cluster.topics()), "read_uncommitted"):
            if each.topic().startswith("_"):
                stored = [each.key() or b"", each.value() or b"", *(data for _, data in each.headers() or ())]
                yield each, {self.office.id} if self.office.subject.value.encode() in b"".join(stored) else set()
                continue
            value = orjson.loads(each.value() or b"{}")
            # With a redacted id, and an email that is gone or that only its key opens, it is about nobody.
            is_personal = value.get("id") or "@" in value.get("email", "")
            yield each, self.owners[value["serial"]] if is_personal else set()

    def theirs(self):
        return [each for each, people in self.scan() if self.office.id in people]

    def of_others(self):
        """What compaction keeps of everybody else, a held person's joint records included."""
        records = (pair for pair in self.scan() if pair[0].topic() in (self.raw, self.a, self.b, self.c))
        latest = {(each.topic(), each.partition(), each.key()): (each.value(), people) for each, people in records}
        return {key: value for key, (value, people) in latest.items() if people - {self.office.id}}

    def status(self):
        """It is never complete while a record is left, and has a step for each topic that holds one."""
        status = self.office.status()
        theirs = [(each.topic(), each.partition(), each.offset(), each.key(), each.value()) for each in self.theirs()]
        left = {topic for topic, *_ in theirs}
        assert left <= {step.partition(":")[2] for step in pending(status)}, (theirs, status.steps)
        assert status.state == "pending" or not left
        return status

    def clean_up(self):
        """Kafka compacts only the segments that later records have closed."""
        for topic in self.office.cluster.topics().keys() & {self.raw, self.a, self.b, self.c}:
            self.kafka.send(topic, *(under("filler", {}, partition=number) for number in range(2)))


@pytest.mark.timeout(400)
@pytest.mark.parametrize("seed", SEEDS)
def test_status_agrees_with_a_raw_scan(office, kafka, monkeypatch, enforcer, seed):
    monkeypatch.setattr(type(office), "lineage", property(lambda _: trace(Sources([office.file], office.cluster))))
    story = Story(office, monkeypatch, enforcer, seed)
    for _ in range(ROUNDS):
        story.change_and_write()
    hold = office.erasures.hold(Subject("customerId", str(story.held)), "a case", actor="counsel")
    others = story.of_others()
    request = office.erase("shared-keys").request
    story.status()
    for number, key in enumerate(story.keys[:-1]):
        monkeypatch.setenv(f"TIDEGATE_OLD_HASH_KEY_{number}", key)
    office.erase("shared-keys")
    office.run("--rekey")
    assert not [step for step in pending(story.status()) if step.startswith("hash-key:")]
    assert story.of_others() == others

    office.erasures.release(hold.id, actor="counsel")
    office.erase("shared-keys")
    # What a search cannot tell, a person looks at, deletes and signs off.
    signable = [step.id for step in pending(story.status()).values() if step.signable]
    for each in story.theirs():
        if each.topic() != story.blocked and any(step.endswith(f":{each.topic()}") for step in signable):
            kafka.send(each.topic(), under(each.key(), None, partition=each.partition()))
    for number in range(kafka.partitions(story.blocked)):
        delete_records(office, story.blocked, partition=number)
    for topic in office.cluster.topics().keys() & {story.raw, story.a, story.b, story.c, "_tidegate.keys.v1"}:
        office.alter(topic, QUICK)

    def is_complete():
        story.clean_up()
        left = {each.topic() for each in story.theirs()}
        for step in pending(status := story.status()).values():
            if step.signable and step.id.partition(":")[2] not in left:
                office.erasures.sign_off(request, step.id, actor="dpo")
        return status.state == "complete"

    eventually(is_complete, 120)
    alone = {
        key: value for key, value in others.items() if office.id not in story.owners[orjson.loads(value)["serial"]]
    }
    assert (story.theirs(), story.of_others()) == ([], alone)
