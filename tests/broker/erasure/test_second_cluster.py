"""Lineage, export and erasure of a copy on another cluster."""

import io
import threading

import fastavro
import orjson
import pytest
from confluent_kafka import TopicPartition

from tests.broker.erasure.conftest import copied, elastic, pending, tombstones, under, unzipped
from tests.conftest import HASH_KEY, hashed
from tests.support.broker import free_ports
from tests.support.kafka import values
from tests.support.registry import RegistryDouble, frame
from tests.support.resources import mask, masking, route
from tests.support.topology import field, held, record
from tidegate.gdpr.erasure import Erasures
from tidegate.gdpr.lineage import Sources, trace
from tidegate.kafka import Cluster, KafkaSettings
from tidegate.routes.history import Histories

# Kafka deletes records on request only under this policy, which stands in here for the wait for compaction.
CLEANABLE = {"cleanup.policy": "compact,delete"}
PERSON = {"identifiers": {"id": "customerId"}, "keyIdentifiers": {"$": "customerId"}, "personal": {"email": "PII"}}


class Partner:
    """The other cluster, and the office's commands with and without its settings."""

    def __init__(self, office, kafka, cli):
        self.office, self.kafka, self._cli, self.address = office, kafka, cli, kafka.broker.address
        self.given = ["--destination-bootstrap-servers", self.address]
        self.subject = ["--subject", f"customerId={office.id}"]

    def cluster(self, address=None, options=()):
        settings = KafkaSettings.from_options(self.office.kafka.broker.address)
        there = KafkaSettings.from_options(address or self.address, options)
        return Cluster(KafkaSettings(**vars(settings) | {"destination": there}))

    def erasures(self, *address):
        return Erasures(self.cluster(*address), self.office.master, audit=self.office.audit)

    def erase(self, *address):
        return self.erasures(*address).erase(self.office.subject, self.office.lineage, actor="dpo")

    def status(self, *address):
        request = self.office.erasures.latest(self.office.subject).id
        return self.erasures(*address).status(request, self.office.lineage, actor="dpo")

    def gdpr(self, *arguments, exit_code=0):
        code, printed, errors = self._cli(*self.office.command(*arguments))
        assert code == exit_code, errors
        return printed

    def export(self, *options, exit_code=0):
        archive = self.office.folder / f"copy-{len(list(self.office.folder.iterdir()))}.zip"
        printed = self.gdpr("export", *self.subject, "--archive", archive, *options, exit_code=exit_code)
        files = unzipped(archive)
        return printed, orjson.loads(files["manifest.json"]), files

    def mirror(self, *masks):
        """A topic with two people, copied under its own name. Returns that name, and lineage's for the copy."""
        office = self.office
        people = (under(str(each), {"id": each, "email": f"u{each}@example.org"}) for each in (office.id, 7))
        name = office.topic("people", *people, config=CLEANABLE, **PERSON)
        self.kafka.create(name, config=CLEANABLE)
        hashes = [mask("id", "hash"), mask("$", "hash", "key")]
        office.declare(route("abroad", name, name, quarantine=f"{name}.blocked"), masking("m", name, *hashes, *masks))
        office.run(*self.given)
        return name, f"{name}@{self.address}"


@pytest.fixture
def partner(office, other_kafka, cli):
    yield Partner(office, other_kafka, cli)
    # Or every later request would name this test's copy.
    histories = Histories(office.cluster)
    histories.refresh(settled=True)
    histories.put({key: None for key in histories.table.entries if key.startswith(f"g{office.number}/")})


def clean_up(kafka, topic):
    [future] = kafka.admin.delete_records([TopicPartition(topic, 0, -1)]).values()
    future.result()


def test_lineage_shows_how_the_copy_was_written_with_or_without_its_settings(office, partner):
    name, copy = partner.mirror()
    office.declare(masking("later", name, mask("email", "remove")), elastic("", **{"topics.regex": f"{name}.*"}))
    blind, seeing = (trace(Sources([office.file], each)) for each in (office.cluster, partner.cluster()))
    for lineage in (blind, seeing):
        assert held(lineage, name) == ["email: PII", "id: identifier customerId", "the key: identifier customerId"]
        assert held(lineage, copy) == ["email: PII", "id: customerId, hashed", "the key: customerId, hashed"]
        assert (lineage.downstream(copy), lineage.unresolved) == (set(), [])
        assert copy not in {topic for store in lineage.stores for topic in store.topics}
    assert [(each.topics[copy].exists, each.topics[copy].cleanup) for each in (blind, seeing)] == [
        (None, "not known"),
        (True, "compact,delete"),
    ]
    [listed] = orjson.loads(partner.gdpr("lineage", "-o", "json"))["copies"]
    assert (listed["topic"], listed["cluster"], listed["exists"]) == (name, partner.cluster().elsewhere.id, None)
    assert f"topic {copy}: what it holds now is not known: its cluster's settings" in partner.gdpr("lineage")
    printed = partner.gdpr("inventory", *partner.given)
    assert (f"topic {copy}: what reads it on that cluster is not seen" in printed, "now is" in printed) == (True, False)

    # Only that cluster can say that the clear addresses are gone, and the history outlasts the route.
    office.kafka.send(name, under("8", {"id": 8, "email": "u8@example.org"}))
    clean_up(partner.kafka, name)
    office.run(*partner.given)
    office.withdraw("Route")
    blind, seeing = (trace(Sources([office.file], each)) for each in (office.cluster, partner.cluster()))
    assert ["email: PII" in held(each, copy) for each in (blind, seeing)] == [True, False]


def test_a_copy_under_its_sources_name_is_a_step_until_its_settings_are_given(office, kafka, partner):
    name, copy = partner.mirror(mask("email", "encrypt", subject="id", keyspace="customerId"))
    own, theirs = str(office.id), hashed(str(office.id))
    printed, manifest, files = partner.export()
    assert (manifest["complete"], manifest["records"], copied(files, copy)) == (False, 1, [])
    assert [line.split()[1:] for line in printed.splitlines() if line.startswith(copy)] == [["not", "read"]]
    assert (b"Not searched" in files["index.html"], "--destination-bootstrap-servers" in printed) == (True, True)
    printed, manifest, files = partner.export(*partner.given)
    assert (manifest["complete"], f"May hold more: whatever reads {copy}" in printed) == (True, True)
    assert copied(files, copy) == [{"id": theirs, "email": f"u{own}@example.org"}]

    step = pending(office.erase())[f"copy:{copy}"]
    assert (step.action, tombstones(kafka, name), tombstones(partner.kafka, name)) == (
        "manual",
        [(0, own.encode())],
        [],
    )
    request = office.erasures.latest(office.subject).id
    partner.gdpr("erase", "--resume", request, "--yes", *partner.given)
    assert tombstones(partner.kafka, name) == [(0, theirs.encode())]
    kafka.send(name, under(own, {"id": office.id, "email": "back@example.org"}))
    office.run(*partner.given)
    assert pending(partner.status())[f"topic:{copy}"].records == 1

    there = [each for each in partner.kafka.admin.list_topics(timeout=20).topics if not each.startswith("__")]
    assert {each for each in there if each.startswith("_")} == {"_tidegate.positions.v1", "_tidegate.routes.v1"}
    everything = partner.kafka.read([each for each in there if each == name or each[0] == "_"], "read_uncommitted")
    stored = repr([(each.key(), each.value(), each.headers()) for each in everything])
    assert not [secret for secret in (own, "example.org", HASH_KEY, request) if secret in stored]


def test_a_request_completes_only_on_the_evidence_of_the_very_cluster(office, kafka, partner, monkeypatch):
    name, copy = partner.mirror()
    away, source = f"127.0.0.1:{free_ports(1)[0]}", kafka.broker.address
    step = pending(partner.erase(away))[f"unread:{copy}"]
    assert (f"cannot reach Kafka at {away}" in step.text, step.signable) == (True, False)
    with monkeypatch.context() as changed:
        changed.setattr(office, "cluster", partner.cluster(away))
        assert [each.name for each in office.export()[0].topics if each.failed] == [copy]
    clean_up(kafka, name)
    assert f"the one at {source} is another" in pending(partner.status(source))[f"copy:{copy}"].text
    with monkeypatch.context() as changed:
        # As where both were made from one example file.
        changed.setattr(Cluster, "id", partner.cluster().elsewhere.id)
        assert pending(partner.status(source)).keys() == {f"copy:{copy}"}
    stranger = partner.kafka.login("fixed")
    assert pending(partner.status(stranger[1], stranger[3::2])).keys() == {f"copy:{copy}"}

    # A scan that finds records there undoes a sign-off.
    office.erasures.sign_off(office.erasures.latest(office.subject).id, f"copy:{copy}", actor="dpo")
    assert pending(partner.status())[f"topic:{copy}"].action == "tombstone"
    assert pending(office.status()).keys() == {f"copy:{copy}"}
    # The documented permissions are enough, and another address of the same cluster gives the same steps.
    partner.kafka.grant("reader", "topic", name, "read", "write", "describe_configs", pattern="literal")
    officer = partner.kafka.login("reader")
    assert pending(partner.erase(officer[1], officer[3::2]))[f"topic:{copy}"].action == "tombstone"
    assert tombstones(partner.kafka, name) == [(0, hashed(str(office.id)).encode())]
    clean_up(partner.kafka, name)
    assert partner.status().state == "complete"


def test_an_open_transaction_on_the_other_cluster_is_waited_for(office, partner):
    name, copy = partner.mirror()
    producer = partner.kafka.producer({"transactional.id": f"late{office.number}"})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(name, orjson.dumps({"id": hashed(str(office.id))}), hashed(str(office.id)))
    producer.flush(30)
    plan = partner.erasures().plan(office.subject, office.lineage)
    assert pending(plan)[f"topic:{copy}"].records == 2
    office.cluster, commit = partner.cluster(), threading.Timer(2, producer.commit_transaction, [30])
    commit.start()
    assert len(copied(office.export()[1], copy)) == 2
    commit.join()


def test_a_local_topic_with_the_destinations_name_is_not_the_copy(office, kafka, partner):
    mine, other = str(office.id), {"buyer": 7, "id": office.id}
    raw = office.topic("raw", under("k", {"id": office.id}), config=CLEANABLE)
    sales = [under("a", {"buyer": office.id}), under("b", other)]
    local = office.topic("sales", *sales, config=CLEANABLE, identifiers={"buyer": "customerId"})
    partner.kafka.create(local, config=CLEANABLE)
    office.declare(route("abroad", raw, local, quarantine=f"{raw}.blocked"), masking("m", raw, mask("id", "hash")))
    office.run(*partner.given)
    copy = f"{local}@{partner.address}"
    for cluster in (office.cluster, partner.cluster()):
        lineage = trace(Sources([office.file], cluster))
        assert (held(lineage, local), held(lineage, copy)) == (
            ["buyer: identifier customerId"],
            ["id: customerId, hashed"],
        )
    files = partner.export(*partner.given)[2]
    assert (copied(files, local), copied(files, copy)) == ([{"buyer": office.id}], [{"id": hashed(mine)}])
    partner.erase()
    assert (tombstones(kafka, local), tombstones(partner.kafka, local)) == ([(0, b"a")], [(0, b"k")])

    # An identifier that the files declare after the erasure counts on the local topic too.
    office.resources[1]["spec"]["identifiers"]["payer"] = "customerId"
    office.declare(route("onward", local, f"{local}.out", quarantine=f"{raw}.blocked", passthrough=True))
    kafka.send(local, under("c", {"payer": office.id}), under("d", {"payer": 7}))
    office.run(*partner.given)
    assert list(filter(None, values(partner.kafka.read(f"{local}.out")))) == [other, {"payer": 7}]


def test_a_cluster_that_no_route_has_written_to_is_left_alone(office, partner):
    name = office.topic("people", config=CLEANABLE)
    partner.kafka.create(name, config=CLEANABLE)
    partner.kafka.send(name, under("theirs", {"id": office.id}))
    office.declare(route("abroad", name, name, quarantine=office.topic("blocked"), passthrough=True))
    assert "no route has recorded a write" in pending(partner.erase())[f"copy:{name}@elsewhere"].text
    assert tombstones(partner.kafka, name) == []
    partner.kafka.delete(name)
    office.kafka.send(name, under("k", {"id": 7}))
    office.run(*partner.given)
    assert partner.status().state == "complete"


@pytest.mark.parametrize("leaves", [True, False])
def test_a_destination_is_read_with_its_own_registry(office, kafka, partner, registry, leaves):
    schema = record("Customer", field("id", gdpr="customerId"), field("email", tags=["PII"]))
    name, body = kafka.create(f"people{office.number}"), io.BytesIO()
    fastavro.schemaless_writer(body, schema, {"id": str(office.id), "email": "ada@example.org"})
    # In the source's registry, the copy's id names a schema that decodes its records too.
    registry.add("unrelated-value", record("Other", field("a"), field("b")))
    kafka.send(name, frame(registry.add(f"{name}-value", schema), body.getvalue()))
    office.declare(
        route("abroad", name, f"{name}.out", quarantine=f"{name}.blocked"), masking("m", name, mask("id", "hash"))
    )
    given = ["--schema-registry", registry.url, *(partner.given if leaves else ())]
    copy = f"{name}.out@{partner.address}" if leaves else f"{name}.out"
    with RegistryDouble() as second:
        office.run(*given, "--destination-schema-registry", second.url)
        _, manifest, files = partner.export(*given, "--destination-schema-registry", second.url)
        if not leaves:
            scanned = partner.gdpr("scan", "--topic", copy, *given, "--destination-schema-registry", second.url)
            assert "path:" not in scanned
    assert (manifest["complete"], copied(files, copy)) == (
        True,
        [{"id": hashed(str(office.id)), "email": "ada@example.org"}],
    )
    if leaves:
        _, manifest, files = partner.export(*given)
        assert (copied(files, copy), "--destination-schema-registry" in manifest["gaps"][0]) == ([], True)
