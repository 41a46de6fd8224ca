"""`enforce_schema_rules` against Confluent's own serializers and CEL executors, rule by rule."""

import base64
import copy
from collections import Counter
from datetime import datetime, timedelta
from decimal import Decimal
from random import Random

import orjson
import pytest
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.schema_registry.rule_registry import RuleRegistry
from confluent_kafka.schema_registry.rules.cel.cel_executor import CelExecutor
from confluent_kafka.schema_registry.rules.cel.cel_field_executor import CelFieldExecutor
from confluent_kafka.serialization import SerializationContext, SerializationError

from tests.support.contracts import domain
from tests.support.encodings import compile_proto
from tests.support.registry import frame
from tests.support.resources import policy
from tests.unit.contracts.generated import Maker
from tidegate import Record

SEEDS, RULES, RECORDS = range(25), 8, 6
IMPORTS = {
    "confluent/meta": """syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
        message Meta { repeated string tags = 3; } extend google.protobuf.FieldOptions { Meta field_meta = 1088; }""",
    "confluent/type/decimal": """syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
}


def fill(message, kind, value):
    """Sets a Protobuf message to a made-up value."""
    message.SetInParent()
    match value:
        case datetime():
            message.FromDatetime(value)
        case timedelta():
            message.FromTimedelta(value)
        case Decimal():
            message.value, message.scale = int(value * 100).to_bytes(9, signed=True), 2
        case str():
            message.value = value
    for own in kind.inner:
        if (member := value[own.field_name]) is None:
            continue
        target, held = getattr(message, own.field_name), own if own.kind == "record" or not own.inner else own.inner[0]
        is_message = held.kind in ("record", "timestamp", "duration", "decimal", "wrapper")
        plain = {"A": 0, "B": 1, "C": 5}.get if held.kind == "enum" else lambda each: each
        if own.kind == "array":
            for each in member:
                fill(target.add(), held, each) if is_message else target.append(plain(each))
        elif own.kind == "map":
            for key, each in member.items():
                fill(target[key], held, each) if is_message else target.update({key: plain(each)})
        elif is_message:
            fill(target, held, member)
        else:
            setattr(message, own.field_name, plain(member))
    return message


class Producer:
    """Confluent's serializer of one schema, with a subject for each set of rules."""

    def __init__(self, maker, executors):
        self.format, self.tags, self.text = maker.format, {"tags": maker.path_tags()}, maker.schema()
        self._client = SchemaRegistryClient.new_client({"url": "mock://"})
        options = {"conf": {"auto.register.schemas": False, "use.latest.version": True}, "rule_registry": executors}
        self.records = [maker.value(maker.root) for _ in range(RECORDS)]
        if self.format == "PROTOBUF":
            message = compile_proto(self.text, **IMPORTS)(f"shop.{maker.root.name}")
            self.records = [fill(message(), maker.root, each) for each in self.records]
            self.registered = base64.b64encode(message.DESCRIPTOR.file.serialized_pb).decode()
            self._serialize = ProtobufSerializer(message, self._client, **options)
            return
        self.registered = self.text = orjson.dumps(self.text).decode()
        if self.format == "AVRO":
            self._serialize = AvroSerializer(self._client, self.text, **options)
        else:
            self._serialize = JSONSerializer(self.text, self._client, **options)

    def write(self, topic, *rules):
        """Each record without its schema id, or None where the serializer refuses it."""
        schema = {
            "schema": self.registered,
            "schemaType": self.format,
            "metadata": self.tags,
            "ruleSet": domain(*rules),
        }
        self._client.register_schema(f"{topic}-value", Schema.from_dict(copy.deepcopy(schema)))
        written = []
        for record in self.records:
            try:
                written.append(self._serialize(copy.deepcopy(record), SerializationContext(topic, "value"))[5:])
            except SerializationError:
                written.append(None)
        return written


def compare(format, seeds, registry, engine):
    """Counts the verdicts by the rule's type and whether it held."""
    executors, verdicts = RuleRegistry(), Counter()
    executors.register_executor(CelExecutor())
    executors.register_executor(CelFieldExecutor())
    for seed in seeds:
        maker = Maker(format, Random(f"{format} {seed}"))
        producer, rules = Producer(maker, executors), [maker.rule(f"r{number}") for number in range(RULES)]
        # A registry has a Protobuf schema as text or as a descriptor.
        text = producer.text if seed % 2 else producer.registered
        schema_id = registry.add("t-value", text, format, metadata=producer.tags, ruleSet=domain(*rules))
        ours = engine.evaluate([Record("t", frame(schema_id, each)) for each in producer.write("unchecked")])
        for rule in rules:
            for written, verdict, record in zip(
                producer.write(rule["name"], rule), ours, producer.records, strict=True
            ):
                holds = f"enforce_schema_rules/{rule['name']}" not in verdict.violations.get("p", [])
                assert holds == (written is not None), (seed, rule, record, verdict.reasons, producer.text)
                verdicts[rule["type"], holds] += 1
        assert [each.outcome == "forward" for each in ours] == [bool(each) for each in producer.write("all", *rules)]
    return verdicts


@pytest.mark.parametrize("format", ["AVRO", "PROTOBUF", "JSON"])
def test_each_rule_gives_the_verdict_of_confluents_executor(format, registry, enforcer):
    engine = enforcer(policy("p", ["enforce_schema_rules"], "t", "block"), schema_registry=registry.url)
    verdicts = compare(format, SEEDS, registry, engine)
    assert verdicts.total() == len(SEEDS) * RULES * RECORDS
    assert len(verdicts) == 4
    assert min(verdicts.values()) > verdicts.total() / 14, verdicts
