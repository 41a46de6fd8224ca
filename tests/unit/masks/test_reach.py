"""Masks and tags reach into other encodings, or else block."""

import orjson
import pytest

from tests.support.encodings import compile_proto, read_avro, record, write_avro
from tests.support.registry import frame
from tests.support.resources import cel, json_schema, mask, policy
from tidegate import Record

PII = {"tag": "PII", "with": "redact"}
TAGGED = {"type": "string", "confluent:tags": ["PII"]}
META = """syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
message Meta { repeated string tags = 3; }
extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
extend google.protobuf.MessageOptions { Meta message_meta = 1088; }"""
EVENT = """syntax = "proto2"; import "google/protobuf/any.proto"; import "meta.proto";
message Event { optional google.protobuf.Any data = 1; optional Person person = 2; optional Home home = 3;
  extensions 100 to 200; }
message Person { optional string email = 1 [(confluent.field_meta).tags = "PII"]; optional int32 age = 2; }
message Home { option (confluent.message_meta).tags = "PII"; optional string street = 1; }
extend Event { optional string email = 100 [(confluent.field_meta).tags = "PII"]; }"""
UNKNOWN_FIELD = b"\xfa\x3f\x06SECRET"


def text(data):
    return orjson.dumps(data).decode()


@pytest.mark.parametrize("path", ["prefs.phone", "..phone", "prefs.*"])
@pytest.mark.parametrize("start", ["", " \n", "\ufeff"])
def test_a_path_goes_on_into_json_in_a_string(forwarded, path, start):
    before, after = ({"prefs": f'{start}{{ "phone": "{each}" }}'} for each in ("123", "****"))
    assert forwarded(before, mask(path, "redact")) == after


def test_json_that_was_serialized_twice_or_thrice(forwarded):
    for wrap in (text, lambda data: text(text(data)), lambda data: {"a": text({"b": text([data])})}):
        assert forwarded(wrap({"email": "x"}), mask("..email", "redact")) == wrap({"email": "****"})


def test_what_only_begins_like_json_blocks_a_path_that_names_its_way_in(forwarded, blocked):
    value = {"prefs": '{"phone": "SECRET"'}
    assert "SECRET" not in blocked(value, mask("prefs.phone", "redact"))
    assert forwarded(value, mask("..phone", "redact")) == value


def test_a_struct_as_text_blocks(blocked):
    assert "JsonConverter" in blocked({}, mask("email", "redact", "key"), key=b"Struct{email=a@b.org}")


def test_a_dotted_index_is_an_index_or_a_name(forwarded):
    redact = mask("users.0.email", "redact")
    assert forwarded({"users": [{"email": "a"}, {"email": "b"}]}, redact) == {
        "users": [{"email": "****"}, {"email": "b"}]
    }
    assert forwarded({"users": {"0": {"email": "a"}}}, redact) == {"users": {"0": {"email": "****"}}}


def test_a_name_matches_an_avro_alias(forwarded, registry):
    schema = record("R", mail=("string", {"aliases": ["email"]}))
    value = frame(registry.add("s", schema), write_avro(schema, {"mail": "x"}))
    assert read_avro(schema, forwarded(value, mask("email", "redact"))[5:]) == {"mail": "****"}


def test_a_tagged_type_is_masked_where_a_union_reuses_it(forwarded, registry):
    address = record("Address", street="string") | {"confluent:tags": ["PII"]}
    schema = record("R", billing=address, shipping=["null", "Address"])
    value = frame(
        registry.add("s", schema), write_avro(schema, {"billing": {"street": "x"}, "shipping": {"street": "x"}})
    )
    assert list(read_avro(schema, forwarded(value, PII)[5:]).values()) == [{"street": "****"}] * 2


def test_the_pattern_for_every_field(forwarded, registry):
    schema = record("R", a="string")
    value = frame(registry.add("s", schema, metadata={"tags": {"**.*": ["PII"]}}), write_avro(schema, {"a": "x"}))
    assert read_avro(schema, forwarded(value, PII)[5:]) == {"a": "****"}


def test_confluents_bytes_schema_has_no_length(forwarded, registry):
    schema_id = registry.add("s", '"bytes"')
    assert forwarded(frame(schema_id, b"secret"), mask("$", "partial", keepLast=2)) == frame(schema_id, b"****et")


@pytest.mark.parametrize("with_ids", [True, False])
def test_a_ref_is_resolved_against_its_own_file(forwarded, registry, with_ids):
    def add(name, schema, **references):
        listed = [{"name": each, "subject": subject, "version": 1} for subject, each in references.items()]
        schema |= {"$id": f"https://example.org/{name}.json"} if with_ids else {}
        return registry.add(name.replace("/", "_"), schema, "JSON", references=listed)

    add("shop/common", {"properties": {"email": {"type": "string"}}})
    add("crm/common", {"properties": {"email": TAGGED}})
    add("crm/person", {"properties": {"contact": {"$ref": "common.json"}}}, crm_common="common.json")
    order = {"properties": {"shop": {"$ref": "common.json"}, "buyer": {"$ref": "../crm/person.json"}}}
    schema_id = add("shop/order", order, shop_common="common.json", crm_person="../crm/person.json")
    value = frame(schema_id, b'{"shop":{"email":"a"},"buyer":{"contact":{"email":"b"}}}')
    assert forwarded(value, PII) == value.replace(b'"b"', b'"****"')


def test_a_pointer_inside_an_embedded_schema_starts_there(forwarded, registry):
    person = {"$id": "urn:person", "properties": {"email": {"$ref": "#/$defs/mail"}}, "$defs": {"mail": TAGGED}}
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "properties": {"buyer": {"$ref": "urn:person"}},
        "$defs": {"person": person, "mail": {"type": "string"}},
    }
    value = frame(registry.add("s", schema, "JSON"), b'{"buyer":{"email":"x"}}')
    assert forwarded(value, PII).endswith(b'"****"}}')


def test_a_dash_after_a_class_is_a_dash(enforcer):
    loaded = enforcer(json_schema("r", {"pattern": r"^[\w-.]+$"}), policy("p", ["r"], "t", "block"))
    verdicts = loaded.evaluate([Record("t", each) for each in ['"a-b.c"', '"a,b"']])
    assert [each.outcome for each in verdicts] == ["forward", "block"]


@pytest.fixture
def event(registry):
    """Frames an Event's bytes. Its classes are its attributes."""
    schema_id = registry.add("s", EVENT.replace("meta.proto", "confluent/meta.proto"), "PROTOBUF")

    def framed(*parts):
        return frame(schema_id, b"\0" + b"".join(parts))

    classes = compile_proto(EVENT, meta=META)
    framed.Event, framed.Person = classes("Event"), classes("Person")
    return framed


def packed(event, email, name="Person"):
    inner = event.Person(email=email, age=7).SerializeToString()
    return event(event.Event(data={"type_url": f"type.googleapis.com/{name}", "value": inner}).SerializeToString())


@pytest.mark.parametrize("reaching", [PII, mask("..email", "redact"), mask("data.email", "redact")])
def test_an_any_is_entered_or_blocks(forwarded, blocked, event, reaching):
    assert forwarded(packed(event, "SECRET"), reaching) == packed(event, "****")
    assert "a type that the schema lacks" in blocked(packed(event, "SECRET", "Other"), reaching)
    assert b"SECRET" not in forwarded(packed(event, "SECRET", "Other"), reaching, mask("data", "remove"))


def test_an_unknown_any_passes_only_where_keep_names_it(forwarded, event):
    value = packed(event, "SECRET", "Other")
    assert forwarded(value, mask("..email", "redact"), keep=["data"]) == value
    assert b"SECRET" not in forwarded(value, keep=["person"])


@pytest.mark.parametrize("reaching", [PII, mask("..email", "redact")])
def test_an_extension_is_masked(forwarded, event, reaching):
    assert forwarded(event(b"\xa2\x06\x06SECRET"), reaching) == event(b"\xa2\x06\x04****")


def test_a_messages_own_tag(forwarded, event):
    before, after = (event(event.Event(home={"street": each}).SerializeToString()) for each in ("x", "****"))
    assert forwarded(before, PII) == after


def test_unknown_fields_go_below_a_mask_and_under_keep(forwarded, event):
    value = event(b"\x12\x0b\x10\x07", UNKNOWN_FIELD)
    assert forwarded(value, mask("home", "redact")) == value
    assert forwarded(value, mask("person", "redact")) == event(b"\x12\x02\x10\x00")
    assert b"SECRET" not in forwarded(event(b"\x12\x02\x10\x07", UNKNOWN_FIELD), keep=["person"])


@pytest.mark.parametrize(
    "schema",
    [
        'edition = "2023"; message M { string email = 1; int32 n = 2 [features.field_presence = IMPLICIT]; }',
        'edition = "2023"; option features.field_presence = IMPLICIT; message M { string email = 1; reserved old; }',
        'syntax = "proto3"; import "middle.proto"; message M { string email = 1; Far far = 2; }',
        *(
            f'syntax = "proto3"; import "{file}.proto"; message M {{ string email = 1; {name} other = 2; }}'
            for file, name in [
                ("google/type/postal_address", "google.type.PostalAddress"),
                ("google/type/phone_number", "google.type.PhoneNumber"),
                ("google/type/datetime", "google.type.DateTime"),
                ("google/type/decimal", "google.type.Decimal"),
                ("confluent/type/variant", "confluent.type.Variant"),
            ]
        ),
    ],
)
def test_ordinary_protobuf_schemas_are_read(forwarded, registry, schema):
    registry.add("far", 'syntax = "proto3"; message Far {}', "PROTOBUF")
    far, middle = ([{"name": f"{name}.proto", "subject": name, "version": 1}] for name in ("far", "middle"))
    registry.add("middle", 'syntax = "proto3"; import public "far.proto";', "PROTOBUF", references=far)
    schema_id = registry.add("s", schema, "PROTOBUF", references=middle if "middle" in schema else [])
    assert forwarded(frame(schema_id, b"\0\n\1x"), mask("email", "redact")) == frame(schema_id, b"\0\n\4****")


def test_has_is_false_for_a_proto3_default(enforcer, registry):
    schema = 'syntax = "proto3"; message M { string a = 1; repeated string b = 2; optional int32 c = 3; }'
    schema_id = registry.add("s", schema, "PROTOBUF")
    rules = [cel(name, f"has(value.{name})") for name in "abc"]
    loaded = enforcer(*rules, policy("p", list("abc"), "t", "report"), schema_registry=registry.url)
    verdicts = loaded.evaluate([Record("t", frame(schema_id, each)) for each in (b"\0", b"\0\n\1x\x12\0\x18\0")])
    assert [each.violations for each in verdicts] == [{"p": list("abc")}, {}]
