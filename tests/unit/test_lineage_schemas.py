"""Annotations in each format, from files and from a registry, and the topology files themselves."""

import orjson
import pytest

from tests.support.resources import resource, write
from tests.support.topology import CUSTOMER, connector, field, held, record, topic, traced
from tidegate import PolicyError, RegistryUnavailable
from tidegate.gdpr.lineage import Sources, trace
from tidegate.registry import Registry

ID = {"type": "string", "gdpr": "customerId"}
PII = {"type": "string", "confluent:tags": ["PII"]}
PROTO = """syntax = "proto3"; package shop; import "confluent/meta.proto";
message Address { string street = 1 [(confluent.field_meta).tags = "PII"]; }
message Card { string number = 1 [(confluent.field_meta).tags = "PCI"]; }
message Customer {
  string id = 1 [(confluent.field_meta) = {params: [{key: "gdpr", value: "customerId"}]}];
  repeated Card cards = 2;
  map<string, Address> places = 3;
  string country = 4;
}"""
IN_PROTO = ["cards.number: PCI", "id: identifier customerId", "places.*.street: PII"]
ADDRESS = record("Address", field("street", tags=["PII"]), field("city"))
SCHEMAS = {
    "avro": (CUSTOMER, ["email: PII", "id: identifier customerId"]),
    "avro as text": (orjson.dumps(CUSTOMER).decode(), ["email: PII", "id: identifier customerId"]),
    "a named type used twice": (
        record("Order", field("home", ADDRESS), field("work", ["null", "Address"])),
        ["home.street: PII", "work.street: PII"],
    ),
    "a tag on a named type": (
        record("Order", field("a", {"type": "fixed", "name": "Id", "size": 4, "gdpr": "userId"}), field("b", "Id")),
        ["a: identifier userId", "b: identifier userId"],
    ),
    "arrays, maps and unions": (
        record(
            "Order",
            field("ids", {"type": "array", "items": ID}),
            field("places", {"type": "map", "values": ADDRESS}),
            field("maybe", ["null", PII]),
        ),
        ["ids: identifier customerId", "maybe: PII", "places.*.street: PII"],
    ),
    "a tag on a record": (record("Order", field("home", ADDRESS, tags=["PII"])), ["home: PII"]),
    "gdpr without a name": (record("Order", field("a", gdpr=True)), ["a: gdpr"]),
    "json schema": (
        {
            "allOf": [{"$ref": "#/$defs/person"}, {"properties": {"boss": {"$ref": "#/$defs/person"}}}],
            "properties": {"a.b": PII, "list": {"type": "array", "items": {"oneOf": [PII, {"type": "null"}]}}},
            "$defs": {"person": {"properties": {"id": ID}}},
        },
        ["['a.b']: PII", "boss.id: identifier customerId", "id: identifier customerId", "list: PII"],
    ),
    # A record may be the first message, or one that no field holds.
    "protobuf": (PROTO, [*IN_PROTO, "street: PII"]),
    "recursion without tags": (record("Node", field("next", ["null", "Node"])), []),
}


@pytest.mark.parametrize(("schema", "expected"), SCHEMAS.values(), ids=SCHEMAS)
def test_annotations(tmp_path, schema, expected):
    lineage = traced(tmp_path, topic("T", valueSchema=schema))
    assert held(lineage, "T") == expected
    assert lineage.unresolved == []


def test_schema_files_and_declarations(tmp_path):
    (tmp_path / "customer.proto").write_text(PROTO)
    (tmp_path / "key.avsc").write_bytes(b"\xef\xbb\xbf" + orjson.dumps(ID) + b"\r\n")
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/id.json").write_bytes(orjson.dumps(ID))
    (tmp_path / "order.json").write_bytes(orjson.dumps({"properties": {"by": {"$ref": "parts/id.json"}}}))
    declared = {"identifiers": {"rows[*].id": "a", "..owner": "b"}, "headerIdentifiers": {"user": "a"}}
    lineage = traced(
        tmp_path,
        topic("p", valueSchema="customer.proto", valueMessage="Customer", keySchema="key.avsc"),
        topic("j", valueSchema="order.json"),
        topic("d", **declared, personal={"m.*": "PII"}),
    )
    assert held(lineage, "p") == [*IN_PROTO, "the key: identifier customerId"]
    assert held(lineage, "j") == ["by: identifier customerId"]
    assert held(lineage, "d") == [
        "..owner: identifier b",
        "headers:user: identifier a",
        "m.*: PII",
        "rows.id: identifier a",
    ]
    assert [each.value_schema is not None for each in lineage.topics["p"].encodings] == [False, True]


def test_what_lies_past_a_recursion_is_possibly_personal(tmp_path):
    person = record("Person", field("id", gdpr="userId"), field("boss", ["null", "Person"]))
    lineage = traced(tmp_path, topic("t", valueSchema=person))
    assert [each.path for each in lineage.topics["t"].fields] == ["boss.boss.id", "boss.id", "id"]
    assert "boss.boss.boss: possibly personal" in held(lineage, "t")
    assert "recursive" in lineage.reasons("topic:t")[0]


def test_a_schema_that_doubles_on_each_level_is_cut(tmp_path):
    schema = record("L0", field("id", gdpr="userId"))
    for level in range(1, 23):
        schema = record(f"L{level}", field("a", schema), field("b", f"L{level - 1}"))
    lineage = traced(tmp_path, topic("t", valueSchema=schema))
    assert lineage.topics["t"].possibly_personal
    assert "very large" in lineage.reasons("topic:t")[0]


def test_a_topic_that_nothing_describes_is_unread(tmp_path):
    lineage = traced(
        tmp_path,
        topic("bare", configs={"retention.ms": 1000}),
        topic("open", valueSchema={"type": "object"}),
        topic("key-only", keySchema="string"),
        topic("clean", identifiers={}),
    )
    assert [each.node for each in lineage.unresolved] == ["topic:bare", "topic:key-only", "topic:open"]
    assert lineage.as_json()["possiblyPersonal"] == ["topic:bare", "topic:key-only", "topic:open"]


def test_every_version_reference_and_path_tag_in_a_registry(tmp_path, registry):
    registry.add("a-b-value", record("C", field("old", gdpr="customerId")))
    registry.add("address", ADDRESS)
    references = [{"name": "Address", "subject": "address", "version": 1}]
    tags = {"tags": {"C.phone": ["Phone"]}}
    registry.add(
        "a-b-value", record("C", field("home", "Address"), field("phone")), references=references, metadata=tags
    )
    registry.add("a-b-key", ID)
    registry.add("a-b-shop.Refund", record("Refund", field("iban", tags=["PII"])))
    tags = {"tags": {"$.user.email": ["PII"], "**.ssn": ["PII"]}}
    registry.add("j-value", {"properties": {"user": {"properties": {"ssn": {}}}}}, "JSON", metadata=tags)
    lineage = traced(tmp_path, registry=Registry(registry.url))
    assert list(lineage.topics) == ["a-b", "j"]
    assert held(lineage, "a-b") == [
        "home.street: PII",
        "iban: PII",
        "old: identifier customerId",
        "phone: Phone",
        "the key: identifier customerId",
    ]
    assert held(lineage, "j") == ["user.email: PII", "user.ssn: PII"]


def test_a_registry_that_fails(tmp_path, registry):
    registry.add("broken-value", CUSTOMER)
    registry.add("broken-value", "{")
    registry.add("hidden-value", CUSTOMER)
    registry.add("keyed-key", "{")
    answer = registry.answer
    registry.answer = lambda method, path, *rest: (403, {}) if "hidden" in path else answer(method, path, *rest)
    lineage = traced(tmp_path, registry=Registry(registry.url))
    assert held(lineage, "broken") == ["email: PII", "id: identifier customerId", "the value: possibly personal"]
    assert lineage.reasons("topic:hidden") == ['the registry does not give the subject "hidden-value"']
    assert lineage.topics["hidden"].possibly_personal
    assert "the value: possibly personal" in held(lineage, "keyed")
    registry.failure = 500
    with pytest.raises(RegistryUnavailable):
        traced(tmp_path, registry=Registry(registry.url))


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (topic("t", identifier={}), 'did you mean "identifiers"?'),
        (topic("a b"), "is not a topic name"),
        (topic("t", identifiers={"a..": "x"}), "a bad path: expected a name in spec.identifiers"),
        (topic("t", configs={"retention.ms": "7d"}), "not a whole number of milliseconds"),
        (topic("t", valueSchema="absent.avsc"), "cannot read the file"),
        (topic("t", valueSchema="customer"), "neither a schema nor a file"),
        (topic("t", valueSchema=record("A", field("b", "B"))), 'invalid valueSchema: A.b: unknown type "B"'),
        (topic("t", valueSchema={"name": "A", "fields": []}), 'but not "type": "record"'),
        (topic("t", valueSchema=7), "invalid valueSchema"),
        (resource("Processor", "p", dialect="ksqldb", sql="x"), 'did you mean "ksql"?'),
        (resource("Processor", "P", dialect="ksql", sql="x"), "only lower-case"),
        (connector("c", {"topics": {"a": 1}}), "spec.config.topics must be text"),
        (resource("Topics", "t"), 'did you mean "Topic"?'),
    ],
)
def test_a_bad_resource_is_refused_with_its_place(tmp_path, written, message):
    with pytest.raises(PolicyError) as refusal:
        traced(tmp_path, written)
    assert message in str(refusal.value)
    assert str(tmp_path) in str(refusal.value)


def test_a_name_defined_twice(tmp_path):
    with pytest.raises(PolicyError, match='Topic "t" is defined twice'):
        trace(Sources([write(tmp_path / name, topic("t")) for name in ("a.yaml", "b.yaml")]))


@pytest.mark.parametrize(
    ("configs", "words"),
    [
        ({}, "not known"),
        ({"retention.ms": -1}, "for ever"),
        ({"retention.ms": 86_400_000}, "1 day"),
        ({"retention.ms": "5400000"}, "90 minutes"),
        ({"cleanup.policy": "compact", "retention.ms": 1000}, "for ever"),
        ({"cleanup.policy": ["compact", "delete"], "retention.ms": 2000}, "2 seconds"),
    ],
)
def test_retention(tmp_path, configs, words):
    assert traced(tmp_path, topic("t", configs=configs)).topics["t"].retention == words
