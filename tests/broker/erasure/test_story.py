"""From the inventory to a proven erasure, on real Kafka and Kafka Connect, by the command line."""

import itertools

import orjson
import pytest

from tests.broker.erasure.conftest import COMPACT, QUICK, lines, unzipped
from tests.conftest import hashed
from tests.support.connect import Connect
from tests.support.kafka import eventually, values
from tests.support.resources import cel, mask, masking, policy, resource, route
from tidegate import Decryptor
from tidegate.errors import KeyErased

PEOPLE = {42: "Ada", 420: "Grace", 7: "Linus"}
COMPACTED, EXPIRING = ["customers", "analytics", "visit_counts"], ["device_events", "visits", "blocked"]
JOIN = """INSERT INTO visits SELECT c.customerId AS cid, c.name, e.ip
          FROM device_events e JOIN customers c ON e.customerId = c.customerId"""
COUNT = "INSERT INTO visit_counts SELECT cid, COUNT(*) AS visits FROM visits GROUP BY cid"
CUSTOMER = {
    "type": "object",
    "properties": {
        "customerId": {"type": ["integer", "string"], "gdpr": "customerId"},
        "name": {"type": "string", "confluent:tags": ["PII"]},
        "email": {"type": "string", "confluent:tags": ["PII"]},
        "plan": {"type": "string"},
    },
}
TOPOLOGY = [
    resource("Topic", "customers", valueSchema=CUSTOMER, keyIdentifiers={"$": "customerId"}),
    resource("Topic", "device_events", identifiers={"customerId": "customerId"}, personal={"ip": "PII"}),
    resource("Processor", "join", dialect="flink", sql=JOIN),
    resource("Processor", "count", dialect="flink", sql=COUNT),
    route("analytics", "customers", "analytics", quarantine="blocked"),
    cel("has-plan", 'value.plan != "none"'),
    policy("plans", ["has-plan"], "analytics", "block"),
    masking(
        "pseudonymise",
        "analytics",
        mask("$", "hash", "key"),
        mask("customerId", "hash"),
        mask("name", "remove"),
        mask("email", "encrypt", subject="customerId"),
    ),
]


def customer(person, plan):
    value = {"customerId": person, "name": PEOPLE[person], "email": f"{PEOPLE[person]}@example.org", "plan": plan}
    return keyed(person, value)


def keyed(person, value):
    # Not where any partitioner would put them all, so a tombstone must go where the key was seen.
    return value, {"key": str(person), "partition": int(person != 7)}


def fill(kafka):
    """Returns how many records of 42's each topic gets."""
    for topic in COMPACTED:
        kafka.create(topic, 2, COMPACT)
    for topic in EXPIRING:
        kafka.create(topic, 2, {"retention.ms": "86400000"})
    kafka.send("customers", *(customer(person, plan) for plan in ("free", "none", "paid") for person in PEOPLE))
    events = [(person, f"192.0.2.{number}") for number, person in enumerate([42, 420, 7, 42, 420])]
    kafka.send("device_events", *({"customerId": str(person), "ip": ip, "battery": 42} for person, ip in events))
    kafka.send("visits", *({"cid": person, "name": PEOPLE[person], "ip": ip} for person, ip in events))
    counts = [(42, 1), (420, 1), (7, 41), (42, 2), (420, 2), (7, 42)]
    kafka.send("visit_counts", *(keyed(person, {"cid": person, "visits": count}) for person, count in counts))
    return {"customers": 3, "analytics": 2, "blocked": 1, "device_events": 2, "visits": 2, "visit_counts": 2}


def is_theirs(message):
    """With no help from Tidegate."""
    value = orjson.loads(message.value() or b"{}")
    named = {str(value.get("customerId")), str(value.get("cid")), (message.key() or b"").decode()}
    return bool(named & {"42", hashed("42")})


def latest_of_others(kafka, topic):
    return {
        (each.partition(), each.key()): each.value()
        for each in kafka.read(topic)
        if not is_theirs(each) and b"filler" not in each.value()
    }


@pytest.mark.timeout(600)
def test_a_person_is_found_copied_and_erased(office, kafka, cli, tmp_path):
    expected = fill(kafka)
    office.declare(*TOPOLOGY)
    office.start_worker().ready()
    kafka.wait_for("analytics", 6)
    kafka.wait_for("blocked", 3)
    with Connect(tmp_path, kafka.broker.address) as connect:
        files = {
            name: connect.file_sink(name, topic) for name, topic in [("log", "visits"), ("counts", "visit_counts")]
        }
        eventually(lambda: "Ada" in files["log"].read_text())

        def gdpr(*arguments):
            sources = ["-f", office.file, "-b", kafka.broker.address, "--connect", connect.url]
            code, output, errors = cli("gdpr", *arguments, *sources)
            assert code == 0, errors
            return orjson.loads(output) if "json" in arguments else output

        def pending():
            status = gdpr("status", "--subject", "customerId=42", "-o", "json")
            steps = {step["id"]: step for step in status["steps"] if step["pending"]}
            assert status["state"] == ("pending" if steps else "complete")
            return steps

        inventory = gdpr("inventory", "-o", "json")
        assert {each["name"] for each in inventory["topics"]} >= expected.keys()
        assert {each["name"] for each in inventory["processors"]} >= {"join", "count"}
        assert {each["name"] for each in inventory["connectors"]} == files.keys()

        copy = gdpr("export", "--subject", "customerId=42", "--archive", tmp_path / "copy.zip", "-o", "json")
        exported = lines(unzipped(tmp_path / "copy.zip")["records.jsonl"])
        theirs = {topic: [each for each in kafka.read(topic) if is_theirs(each)] for topic in expected}
        assert {topic: len(found) for topic, found in theirs.items()} == expected
        assert sorted((each["topic"], each["partition"], each["offset"]) for each in exported) == sorted(
            (topic, each.partition(), each.offset()) for topic, found in theirs.items() for each in found
        )
        assert {each["value"]["email"] for each in exported if "email" in each["value"]} == {"Ada@example.org"}
        assert {each["name"] for each in copy["stores"]} == set(map(str, files.values()))

        others = {topic: latest_of_others(kafka, topic) for topic in COMPACTED}
        emails = {each["customerId"]: each["email"] for each in values(kafka.read("analytics"))}
        assert "Nothing was changed" in gdpr("erase", "--subject", "customerId=42")
        assert all(each.value() for topic in COMPACTED for each in kafka.read(topic))
        request = gdpr("erase", "--subject", "customerId=42", "--yes", "-o", "json")["request"]

        stores = {f"store:{name}/{file}" for name, file in files.items()}
        steps = pending()
        assert steps.keys() == {f"topic:{topic}" for topic in expected} | stores | {"keyspace:customerId"}
        decryptor = Decryptor(office.cluster.settings, office.master)
        with pytest.raises(KeyErased):
            decryptor.decrypt(emails[hashed("42")])
        assert decryptor.decrypt(emails[hashed("420")]) == "Grace@example.org"

        # The worker drops a later record, and status sees it at its source.
        kafka.send("customers", customer(42, "back again"), customer(420, "later"))
        eventually(lambda: any(b"later" in (each.value() or b"") for each in kafka.read("analytics")))
        assert not any(b"back again" in (each.value() or b"") for each in kafka.read("analytics"))
        assert pending()["topic:customers"]["action"] == "tombstone"
        gdpr("erase", "--resume", request, "--yes")
        others |= {topic: latest_of_others(kafka, topic) for topic in ("customers", "analytics")}

        for topic in EXPIRING:
            office.alter(topic, {"retention.ms": 1})
        for topic in COMPACTED:
            office.alter(topic, QUICK)
        fillers = itertools.count()

        def is_gone():
            """Kafka compacts only the segments that later records have closed."""
            for topic in ("customers", "visit_counts"):
                kafka.send(topic, ({"customerId": 1, "plan": f"filler {next(fillers)}"}, {"key": "1", "partition": 1}))
            return not any(is_theirs(each) for topic in expected for each in kafka.read(topic, "read_uncommitted"))

        eventually(is_gone, 120)
        assert pending().keys() == stores | {"keyspace:customerId"}
        office.alter("_tidegate.keys.v1", QUICK | {"min.compaction.lag.ms": 0})
        eventually(lambda: pending().keys() == stores, 120)

        for store in stores:
            gdpr("sign-off", request, store, "--note", "removed the lines of 42")
        assert not pending()
        assert {topic: latest_of_others(kafka, topic) for topic in COMPACTED} == others
        assert all(len(found) == 2 for found in others.values())
        assert {connect.state(name) for name in files} == {"RUNNING"}


def test_the_demo_tells_the_same_story(cli):
    code, output, errors = cli("demo", "--gdpr")
    assert code == 0, errors
    for text in ["visit-counts", "ada@example.org", "destroy-key", "no longer decrypts", "pending", "cannot compact"]:
        assert text in output
