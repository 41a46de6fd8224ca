"""Records from Confluent's serializers, through the worker, to its deserializers."""

import orjson
import pytest
from confluent_kafka.schema_registry import (
    SchemaRegistryClient,
    header_schema_id_serializer,
    prefix_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import SerializationContext

import tidegate
from tests.conftest import hashed
from tests.support.encodings import compile_proto, read_avro, record, write_avro
from tests.support.kafka import eventually, reasons
from tests.support.registry import frame
from tests.support.resources import cel, mask, masking, policy, route

AVRO = record("Person", email="string", n="int")
JSON = {"title": "Person", "type": "object", "properties": {"email": {"type": "string"}, "n": {"type": "integer"}}}
PROTO = """syntax = "proto3"; import "unit.proto";
message Other {} message Outer { message Person { string email = 1; int32 n = 2; Unit unit = 3; } }"""


def serdes(kind, client, config):
    """A serializer, a deserializer, and what makes their value from fields."""
    if kind == "avro":
        return AvroSerializer(client, orjson.dumps(AVRO).decode(), conf=config), AvroDeserializer(client), dict
    if kind == "json":
        return (
            JSONSerializer(orjson.dumps(JSON).decode(), client, conf=config),
            JSONDeserializer(None, schema_registry_client=client),
            dict,
        )
    person = compile_proto(PROTO, unit='syntax = "proto3"; message Unit {}')("Outer.Person")
    return ProtobufSerializer(person, client, config), ProtobufDeserializer(person, {}, client), person


def pass_through(site, kafka, url, kind, framing):
    serialize, deserialize, make = serdes(kind, SchemaRegistryClient({"url": url}), {"schema.id.serializer": framing})
    site.configure(
        route("r", site.raw, site.clean, keyFormat="registry"),
        cel("positive", "value.n > 0 && key.n == 1"),
        policy("p", ["positive", "enforce_schema_id"], site.raw, "block"),
        masking("pii", site.raw, mask("email", "email"), mask("email", "hash", "key")),
    )
    kafka.create(site.raw)
    for number in (5, -5):
        headers = []
        value = serialize(make(email="ada@example.org", n=number), SerializationContext(site.raw, "value", headers))
        key = serialize(make(email="ada", n=1), SerializationContext(site.raw, "key", headers))
        kafka.send(site.raw, value, key=key, headers=headers)
    site.run("--schema-registry", url)
    for topic, number in [(site.clean, 5), (site.quarantine, -5)]:
        [message] = kafka.wait_for(topic, 1)
        value, key = (
            deserialize(getattr(message, part)(), SerializationContext(site.clean, part, message.headers()))
            for part in ("value", "key")
        )
        assert (value, key) == (make(email="a****@example.org", n=number), make(email=hashed("ada"), n=1))


@pytest.mark.parametrize(
    "framing", [prefix_schema_id_serializer, header_schema_id_serializer], ids=["prefix", "header"]
)
@pytest.mark.parametrize("kind", ["avro", "protobuf", "json"])
def test_every_format_and_framing(site, kafka, registry, kind, framing):
    pass_through(site, kafka, registry.url, kind, framing)
    for part in ("key", "value"):
        assert registry.subjects[f"{site.clean}-{part}"] == registry.subjects[f"{site.raw}-{part}"]


def person(schema_id, number):
    return frame(schema_id, write_avro(AVRO, {"email": "ada", "n": number}))


def test_an_outage_pauses_the_worker_in_its_group_with_no_transaction_open(site, kafka, registry):
    site.configure(route("r", site.raw, site.clean), masking("pii", site.raw, mask("email", "redact")))
    old, new = registry.add("a", AVRO), registry.add("a", AVRO | {"doc": "new"})
    kafka.send(kafka.create(site.raw), person(old, 0))
    impatient = ["-X", "consumer.max.poll.interval.ms=3000", "-X", "consumer.session.timeout.ms=3000"]
    worker = site.start("--schema-registry", registry.url, "--commit-interval", "60s", *impatient)
    eventually(lambda: kafka.read(site.clean, "read_uncommitted"))

    def members():
        [group] = kafka.admin.describe_consumer_groups([f"{site.group}.r"]).values()
        return [member.member_id for member in group.result().members]

    before, registry.failure = members(), 503
    kafka.send(site.raw, person(new, 1), person(999, 2), person(old, 3))
    eventually(lambda: "the schema registry at" in worker.get("/readyz")[1])
    kafka.wait_for(site.clean, 1)
    asked = len(registry.requests)
    eventually(lambda: len(registry.requests) > asked + 4)
    assert (members(), kafka.read(site.quarantine)) == (before, [])

    registry.failure = None
    worker.ready().stop()
    assert [read_avro(AVRO, each.value()[5:]) for each in kafka.wait_for(site.clean, 3)] == [
        {"email": "****", "n": n} for n in (0, 1, 3)
    ]
    assert "the registry does not know its schema id" in reasons(kafka.wait_for(site.quarantine, 1)[0])[0]


def test_registering_can_be_refused_or_turned_off(site, kafka, registry):
    site.configure(
        route("r", site.raw, site.clean, passthrough=True),
        route("off", site.raw, site.topic("off"), passthrough=True, registerSchemas=False),
    )
    kafka.send(kafka.create(site.raw), *[person(registry.add("a", AVRO), 1)] * 500)
    registry.read_only = True
    assert "409 Schema is incompatible" in site.run("--schema-registry", registry.url).log
    kafka.wait_for(site.clean, 500)
    subject = f"subjects/{site.clean}-value"
    assert [path for method, path in registry.requests if method == "POST"] == [subject, f"{subject}/versions"]


def test_local_schemas_read_unframed_records(site, kafka):
    (site.folder / "key.avsc").write_bytes(orjson.dumps(AVRO))
    (site.folder / "value.proto").write_text(PROTO)
    (site.folder / "unit.proto").write_text(unit := 'syntax = "proto3"; message Unit {}')
    make = compile_proto(PROTO, unit=unit)("Outer.Person")
    site.configure(
        route("r", site.raw, site.clean, valueSchema="value.proto", valueMessage="Outer.Person", keySchema="key.avsc"),
        masking("pii", site.raw, mask("email", "redact"), mask("n", "redact", "key")),
    )
    kafka.send(
        kafka.create(site.raw),
        make(email="ada", n=1).SerializeToString(),
        key=write_avro(AVRO, {"email": "", "n": 2**30}),
    )
    site.run()
    [message] = kafka.wait_for(site.clean, 1)
    assert (make.FromString(message.value()), read_avro(AVRO, message.key())) == (
        make(email="****", n=1),
        {"email": "", "n": 0},
    )


def test_the_consumer_loses_nothing_to_an_outage(site, kafka, registry, enforcer):
    schema_id, registry.failure = registry.add("a", AVRO), 503
    kafka.send(kafka.create(site.raw), person(schema_id, 1), person(schema_id, 2))
    engine = enforcer(masking("pii", site.raw, mask("email", "redact")), schema_registry=registry.url)
    config = kafka.config | {"group.id": site.group, "auto.offset.reset": "earliest"}
    with tidegate.Consumer(config, engine) as consumer:
        consumer.subscribe([site.raw])
        with pytest.raises(tidegate.RegistryUnavailable):
            consumer.consume(2, 30)
    registry.failure = None
    for number in (1, 2):
        with tidegate.Consumer(config, engine) as consumer:
            consumer.subscribe([site.raw])
            assert read_avro(AVRO, consumer.poll(20).value()[5:])["n"] == number
