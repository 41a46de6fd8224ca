"""Records from Confluent's serializers, copied under another registry's ids, and read by its deserializers."""

from itertools import product

import orjson
import pytest
from confluent_kafka import murmur2
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
    prefix_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import SerializationContext

from tests.broker.test_rego import ASKED, revision
from tests.support.encodings import compile_proto, record
from tests.support.kafka import reasons
from tests.support.registry import RegistryDouble, frame
from tests.support.resources import cel, mask, masking, policy, rego, route

FRAMINGS = {"prefix": prefix_schema_id_serializer, "header": header_schema_id_serializer}
CLEAR = {"email": "ada@example.org", "home": {"street": "Elm"}}
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
PROTO = """syntax = "proto3"; import "home.proto";
message Other {} message Outer { message Person { string email = 1; int32 n = 2; Home home = 3; } }"""
HOME = 'syntax = "proto3"; message Home { string street = 1; }'


@pytest.fixture
def other():
    with RegistryDouble(first_id=101) as double:
        yield double


def serdes(kind, framing, registry, other):
    """A serializer for one registry, a deserializer for the other, and what makes their value from fields."""
    writer, reader = (SchemaRegistryClient({"url": each.url}) for each in (registry, other))
    config = {"schema.id.serializer": FRAMINGS[framing]}
    if kind == "protobuf":
        person = compile_proto(PROTO, home=HOME)("Outer.Person")
        return ProtobufSerializer(person, writer, config), ProtobufDeserializer(person, {}, reader), person
    if kind == "avro":
        name, home, own = (
            "Home",
            record("Home", street="string"),
            record("Person", email="string", n="int", home="Home"),
        )
    else:
        name, home = "home.json", {"type": "object", "properties": {"street": TEXT}}
        own = {"title": "Person", "type": "object", "properties": {"email": TEXT, "n": NUMBER, "home": {"$ref": name}}}
    registry.add(name, home, kind.upper())
    schema = Schema(orjson.dumps(own).decode(), kind.upper(), [SchemaReference(name, name, 1)])
    if kind == "avro":
        return AvroSerializer(writer, schema, conf=config), AvroDeserializer(reader), dict
    return JSONSerializer(schema, writer, conf=config), JSONDeserializer(None, schema_registry_client=reader), dict


def test_confluents_deserializers_read_the_copy_on_a_second_cluster(site, kafka, other_kafka, registry, other):
    # So that the references' versions differ too.
    other.add("Home", record("Home"))
    other.add("home.json", {"type": "array"}, "JSON")
    other.add("home.proto", 'syntax = "proto3"; message Home {}', "PROTOBUF")
    cases = {
        f"{kind}-{framing}": serdes(kind, framing, registry, other)
        for kind, framing in product(["avro", "protobuf", "json"], FRAMINGS)
    }
    sources = [f"{site.raw}.{case}" for case in cases]
    site.configure(
        route("r", f"{site.raw}.*", f"{site.clean}.*", keyFormat="registry"),
        cel("positive", "value.n > 0"),
        policy("p", ["positive"], sources, "block"),
        masking("pii", sources, mask("email", "email"), mask("home.street", "redact")),
    )
    for source, (serialize, _, make) in zip(sources, cases.values(), strict=True):
        records = []
        for number in (5, -5, None):
            headers = []
            value = number and serialize(make(n=number, **CLEAR), SerializationContext(source, "value", headers))
            key = serialize(make(n=1, **CLEAR), SerializationContext(source, "key", headers))
            records.append((value, {"key": key, "headers": headers}))
        kafka.send(kafka.create(source), *records)
    there = ["--destination-bootstrap-servers", other_kafka.broker.address, "--destination-schema-registry", other.url]
    site.run("--schema-registry", registry.url, *there)

    def read(deserialize, message, topic):
        parts = {"value": message.value(), "key": message.key()}
        return [deserialize(data, SerializationContext(topic, part, message.headers())) for part, data in parts.items()]

    blocked = kafka.wait_for(site.quarantine, len(cases))
    for case, (_, deserialize, make) in cases.items():
        topic, key = f"{site.clean}.{case}", make(n=1, **CLEAR)
        masked = {"email": "a****@example.org", "home": {"street": "****"}}
        found = [read(deserialize, each, topic) for each in other_kafka.wait_for(topic, 2)]
        assert found == [[make(n=5, **masked), key], [None, key]], case
        assert other.get(f"{topic}-value")["references"][0]["version"] == 2
        [held] = [each for each in blocked if dict(each.headers())["tidegate.source.topic"].endswith(case.encode())]
        _, at_source, make = serdes(*case.split("-"), registry, registry)
        assert read(at_source, held, f"{site.raw}.{case}") == [make(n=-5, **masked), make(n=1, **CLEAR)], case
    assert not [subject for subject in registry.subjects if subject.startswith(site.clean)]


def test_waiting_partitions_a_dropped_records_tombstone_and_a_replay(site, kafka, registry, other, cli):
    # One id, in two contexts.
    value, key = (
        registry.add(f"{site.raw}-value", {"type": "object"}, "JSON"),
        registry.add(f":.a:{site.raw}-key", '"int"'),
    )
    assert value == key
    (site.folder / "b.tar.gz").write_bytes(revision(site.folder, 1))
    by_key, keys = site.topic("by-key"), [bytes([number * 2]) for number in range(8)]
    resources = [
        route("r", site.raw, site.clean),
        route("k", site.raw, by_key, partitioning="key", quarantine=site.topic("second")),
        rego("opa", site.clean, bundlePath="b.tar.gz", **ASKED),
        masking("none", by_key, mask("absent", "redact")),
    ]
    site.configure(*resources, cel("positive", "value.n > 0"), policy("p", ["positive"], site.clean, "block"))
    kafka.create(site.raw, 3, config={"cleanup.policy": "compact"})
    numbers = [1, 10, -1, 1, 1, 1, 1, 1]
    records = [
        (frame(value, b'{"n":%d}' % n), {"key": frame(key, each)}) for n, each in zip(numbers, keys, strict=True)
    ]
    kafka.send(site.raw, *records, (frame(77, b"{}"), {"key": b"k"}), partition=2)

    other.read_only, registries = True, ["--schema-registry", registry.url, "--destination-schema-registry", other.url]
    worker = site.start(*registries)
    worker.not_ready("409 Schema is incompatible")
    assert kafka.read([site.clean, by_key, site.quarantine], "read_uncommitted") == []
    other.read_only = False
    copied = kafka.wait_for(site.clean, 7)
    [new_value], [new_key] = (other.subjects[f"{site.clean}-{part}"] for part in ("value", "key"))
    assert [(each.partition(), each.key(), each.value()) for each in copied[:2]] == [
        (2, frame(new_key, keys[0]), frame(new_value, b'{"n":1}')),
        (2, frame(new_key, keys[1]), None),
    ]
    hashed = {each.key(): each.partition() for each in kafka.wait_for(by_key, 8)}
    assert hashed == {frame(new_key, each): murmur2(frame(new_key, each), 3) for each in keys}
    assert "does not know its schema id" in reasons(kafka.wait_for(site.topic("second"), 1)[0])[0]
    kafka.wait_for(site.quarantine, 2)
    worker.stop()

    options = ["-f", site.file, "-b", kafka.broker.address, "-o", "json"]
    shown = orjson.loads(cli("quarantine", "show", f"{site.quarantine}:2:0", *options, *registries[:2])[1])
    assert (shown["key"], shown["value"]) == ("2", '{"n":-1}')
    tailed = cli("tail", "--route", "k", "--last", 2, *options, *registries[:2])[1]
    assert orjson.loads(tailed.splitlines()[0])["key"] == 7
    site.configure(*resources)
    replay = ["quarantine", "replay", "-f", site.file, "--route", "r", "-o", "json"]
    for wrong in (registries[:2], [*registries[:3], f"{other.url}/contexts/.b"]):
        assert f"schema ids of the registry at {other.url}" in site.run(*wrong, exit_code=1).log
        assert f"schema ids of the registry at {other.url}" in site.command(*replay, *wrong, exit_code=1)
    rebuild = ["route", "rebuild", "k", "-f", site.file, "--yes", *registries[:2]]
    assert "unless that is given as --destination-schema-registry" in site.command(*rebuild, exit_code=1)
    replayed = site.command(*replay, *registries)
    assert [each["result"] for each in orjson.loads(replayed)] == ["forwarded", "blocked"]
    last = kafka.wait_for(site.clean, 8)[-1]
    assert (last.key(), last.value()) == (frame(new_key, keys[2]), frame(new_value, b'{"n":-1}'))


def test_a_copy_under_its_sources_name_leaves_the_sources_contract_alone(site, kafka, other_kafka, registry):
    rules = {"domainRules": [{"name": "n", "kind": "CONDITION", "mode": "WRITE", "type": "CEL", "expr": "true"}]}
    value = registry.add(f"{site.raw}-value", record("R", name="string"), ruleSet=rules)
    site.configure(route("r", site.raw, site.raw), masking("pii", site.raw, mask("name", "redact")))
    kafka.create(site.raw)
    options = ["--schema-registry", registry.url, "--destination-bootstrap-servers", other_kafka.broker.address]
    for same_again in ([], ["--destination-schema-registry", f"{registry.url}/"]):
        kafka.send(site.raw, frame(value, b"\x06ada"))
        site.run(*options, *same_again)
    assert [each.value() for each in other_kafka.wait_for(site.raw, 2)] == [frame(value, b"\x08****")] * 2
    assert registry.subjects == {f"{site.raw}-value": [value]}
