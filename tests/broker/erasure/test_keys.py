"""A keyspace's one key in an export and an erasure, and an old wrapping key on a broker that compacts."""

from dataclasses import replace

from tests.broker.erasure.conftest import QUICK, copied, pending
from tests.support.kafka import eventually
from tests.support.resources import mask, masking, resource, route
from tidegate import Record, Vault
from tidegate.kafka import Cluster
from tidegate.keys import key_status, rotate


def test_a_field_with_no_subject_is_exported_and_never_counts_as_shredded(office):
    people = [{"id": office.id + each, "card": f"card {each}"} for each in (0, 10**6)]
    raw = office.topic("raw", *people, identifiers={"id": "customerId"}, personal={"card": "card"})
    clean = f"clean{office.number}"
    sink = {"connector.class": "io.confluent.connect.s3.S3SinkConnector", "topics": clean, "s3.bucket.name": "b"}
    # The keyspace has the name of the one in which the person would have a key.
    masks = masking("m", raw, mask("card", "encrypt", keyspace="customerId"))
    office.declare(route("r", raw, clean), masks, resource("Connector", "archive", config=sink))
    office.run()
    result, files = office.export(master=office.master)
    assert copied(files, clean) == people[:1]
    assert not [problem for topic in result.topics for problem in topic.problems]
    steps = pending(office.plan())
    assert {step.action for name, step in steps.items() if name.startswith("store:")} == {"manual"}
    assert not [step for step in steps.values() if "key" in step.text]


def test_status_says_when_an_old_wrapping_key_has_left_the_disk(office, enforcer, cli):
    cluster = Cluster(replace(office.cluster.settings, topic_prefix=(prefix := f"own{office.number}.")))
    encrypting = enforcer(masking("m", "t", mask("email", "encrypt", subject="id")), vault=Vault(cluster))
    encrypting.evaluate([Record("t", b'{"id": %d, "email": "a"}' % number) for number in range(10)])
    for _ in range(2):
        rotate(cluster, actor="ops")

    def status():
        return cli("keys", "status", "-b", office.kafka.broker.address, "--topic-prefix", prefix)[:2]

    assert status() == (
        0,
        "secrets: in Kafka, under the master key\n"
        "wrapping key 2: current\n"
        "  id: 10 keys\n"
        "wrapping key 1: retired, but the disk still has 10 keys that it wrapped and 5 copies of it\n"
        "wrapping key 0 (from the master key): retired, but the disk still has 10 keys that it wrapped\n"
        f'Kafka compacts "{prefix}keys.v1" within 7 days of a write; run this again to see\n'
        f'Kafka compacts "{prefix}keychain.v1" within 1 day of a write; run this again to see\n',
    )
    for topic in ("keys", "keychain"):
        office.alter(f"{prefix}{topic}.v1", QUICK)
    eventually(lambda: not key_status(cluster).compaction_lags)
    assert status()[1].endswith("  id: 10 keys\nwrapping key 1: retired, and has left the disk\n")
