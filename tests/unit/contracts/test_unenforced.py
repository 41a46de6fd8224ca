"""What `validate` says of the parts of a schema that nothing enforces."""

import base64

import orjson
import pytest

from tests.support.contracts import avro_record, condition, domain, on_fields, tagged
from tests.support.encodings import compile_proto
from tests.support.resources import policy, route, write
from tidegate.policies import load
from tidegate.policies.advice import advise
from tidegate.registry import Registry

ENFORCING = policy("p", ["enforce_schema_rules"], "t", "block")
OTHER = policy("ids", ["enforce_schema_id"], ["t", "v"])
GOOD = condition("good", "true")
BUF = """syntax = "proto3"; package shop; import "buf/validate/validate.proto";
message Order {
  option (buf.validate.message).cel = {id: "a", expression: "this.n > 0"};
  string email = 1 [deprecated = true, (buf.validate.field).string.email = true];
  int32 n = 2;
}"""
# As much of protovalidate's file as that schema uses.
VALIDATE = """syntax = "proto2"; package buf.validate; import "google/protobuf/descriptor.proto";
extend google.protobuf.MessageOptions { optional Rules message = 1159; }
extend google.protobuf.FieldOptions { optional Rules field = 1159; }
message Rules { optional Rules cel = 1; optional Rules string = 2; optional bool email = 3;
  optional string id = 4; optional string expression = 5; }"""


@pytest.fixture
def notes(registry, tmp_path):
    def of(*resources):
        client = Registry(registry.url)
        return advise(load(write(tmp_path / "p.yaml", *resources)), client.names(), client.latest)

    return of


def test_validate_names_each_rule_that_is_not_enforced(cli, registry, tmp_path):
    rules = domain(
        condition("upper", "value", "CEL_FIELD", kind="TRANSFORM"),
        GOOD,
        condition("seal", None, "ENCRYPT", kind="TRANSFORM", mode="WRITEREAD"),
        condition("query", "a", "JSONATA"),
        condition("reader", "true", mode="READ"),
        condition("off", "true", disabled=True),
        condition("lenient", "true", onFailure="NONE"),
    )
    rules["migrationRules"] = [condition("rename", "a", "JSONATA", kind="TRANSFORM", mode="UPGRADE")]
    rules["encodingRules"] = [condition("whole", None, "ENCRYPT_PAYLOAD", kind="TRANSFORM")]
    registry.add("t-value", avro_record(a="int"), ruleSet=rules)
    file = write(tmp_path / "p.yaml", route("r", "t", "u"), route("s", "t", "v"), ENFORCING)
    code, output, _ = cli("validate", "-f", file, "--schema-registry", registry.url, "--strict", "-o", "json")
    causes = {
        "upper": "it is a TRANSFORM of the type CEL_FIELD",
        "seal": "it is a TRANSFORM of the type ENCRYPT, and the conditions before it see what it has changed",
        "query": "it has the type JSONATA",
        "reader": "it has the mode READ",
        "off": "it is disabled",
        "lenient": "its onFailure is NONE",
        "rename": "it is among the migrationRules, with the type JSONATA",
        "whole": "it is among the encodingRules, with the type ENCRYPT_PAYLOAD",
    }
    expected = [f't-value: the schema\'s rule "{name}" is not enforced: {cause}' for name, cause in causes.items()]
    assert (code, sorted(orjson.loads(output)["warnings"])) == (1, sorted(expected))


def test_conditions_that_no_policy_enforces_are_named_where_they_enter(registry, notes):
    for subject in ("t-value", "t-key", "u-value", "unread-value"):
        registry.add(subject, '"int"', ruleSet=domain(GOOD))
    routes, start = (
        [route("r", "t", "u"), route("s", "u", "v"), OTHER],
        'the schema\'s conditions "good" are not enforced:',
    )
    of_keys = f"t-key: {start} enforce_schema_rules tests only values"
    assert notes(*routes) == [f"t-value: {start} no policy here lists the rule enforce_schema_rules", of_keys]
    assert notes(*routes, ENFORCING) == [of_keys]


def test_a_schema_without_conditions_is_named_only_to_those_who_enforce_them(registry, notes):
    registry.add("t-value", avro_record(a="int"))
    assert notes(route("r", "t", "u"), OTHER) == []
    assert notes(ENFORCING) == [
        't-value: the schema has no condition to enforce, so "enforce_schema_rules" holds for every record'
    ]


def test_conditions_that_cannot_do_their_job_are_named(registry, notes):
    fields = {"one": "string", "many": {"type": "array", "items": "string"}, "inner": avro_record("Inner", a="int")}
    fields["kind"] = {"type": "enum", "name": "Kind", "symbols": ["A"]}
    schema = avro_record(**{name: tagged(kind, "PII") for name, kind in fields.items()})
    rules = [condition("typo", "sise(1)"), *(on_fields(tag, "true", tags=[tag]) for tag in ("pii", "PII"))]
    registry.add("t-value", schema, ruleSet=domain(*rules))
    assert [note.removeprefix("t-value: the schema's rule ") for note in notes(ENFORCING)] == [
        '"typo" holds for no record: its expression cannot be compiled: unknown function "sise"',
        '"pii" tests nothing: no field has one of its tags',
        '"PII" is not enforced on "many", "inner", "kind": it tests only fields of one primitive value',
    ]


@pytest.mark.parametrize(
    ("kind", "schema"),
    [
        ("AVRO", avro_record(a="int") | {"confluent:rules": [{"name": "adult", "expr": "this.a > 17"}]}),
        ("JSON", {"properties": {"a": {"confluent:rules": [{"name": "adult", "expr": "this > 17"}]}}}),
        (
            "PROTOBUF",
            """syntax = "proto3"; import "confluent/meta.proto";
            message A { int32 a = 1 [(confluent.field_meta) = {rules: {name: "adult", expr: "this > 17"}}]; }""",
        ),
    ],
)
def test_inline_validation_rules_are_named(registry, notes, kind, schema):
    registry.add("t-value", schema, kind)
    assert notes(route("r", "t", "u"), OTHER) == [
        't-value: the schema\'s inline validation rules are not enforced: "adult"'
    ]


@pytest.mark.parametrize("form", ["text", "text with its reference", "descriptor", "descriptor with its reference"])
def test_a_schema_with_buf_validate_loads_and_its_annotations_are_named(registry, notes, reasons, form):
    order = compile_proto(BUF, **{"buf/validate/validate": VALIDATE})("shop.Order")
    schema = BUF if form.startswith("text") else base64.b64encode(order.DESCRIPTOR.file.serialized_pb).decode()
    registry.add("buf", VALIDATE, "PROTOBUF")
    references = [{"name": "buf/validate/validate.proto", "subject": "buf", "version": 1}] * ("reference" in form)
    values = [b"\0" + order(email="no address", n=number).SerializeToString() for number in (1, 0)]
    found = reasons(schema, [condition("r", "message.n > 0")], *values, kind="PROTOBUF", references=references)
    assert found == ["", "/r: the expression is false"]
    assert notes(ENFORCING) == [
        "t-value: the schema's buf.validate annotations are not enforced: shop.Order, shop.Order.email"
    ]


def test_a_routes_own_schema_file_is_read_too(cli, tmp_path):
    (tmp_path / "order.proto").write_text(BUF)
    _, _, errors = cli(
        "validate", "-f", write(tmp_path / "p.yaml", route("r", "t", "u", valueSchema="order.proto"), OTHER)
    )
    assert "warning: route r: the schema's buf.validate annotations are not enforced: shop.Order, " in errors
