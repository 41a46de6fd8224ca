"""Protobuf, with Google's library as the oracle."""

import base64
import random
import re

import pytest
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.json_format import MessageToDict, ParseDict

from tests.conftest import hashed
from tests.support.encodings import compile_proto
from tests.support.registry import frame
from tests.support.resources import cel, mask, masking, policy
from tidegate import Record

INTEGERS = ["int32", "int64", "uint32", "uint64", "sint32", "sint64", "fixed32", "fixed64", "sfixed32", "sfixed64"]
UNKNOWN_FIELD = b"\xfa\x3f\x03abc"


def random_proto(rng, plain):
    """A field's name tells its kind, so that one mask on a name suits every message that has it."""
    proto3 = rng.random() < 0.6
    lines = [f'syntax = "proto{3 if proto3 else 2}";', "enum E { ZERO = 0; ONE = 1; MINUS = -1; }"]
    for message in range(3):
        numbers = iter(rng.sample(range(1, 40), 30))

        def kind():
            return rng.choice(
                [rng.choice(INTEGERS), "double", "float", "bool", "bytes", "string", "E", f"M{rng.randrange(3)}", "M2"]
            )

        label = "" if proto3 else "optional"
        fields = [f"{label} string text = {next(numbers)};", f"optional {kind()} maybe = {next(numbers)};"]
        fields += [f"{label} {kind()} plain{at} = {next(numbers)};" for at in range(rng.randrange(4))]
        fields += [f"repeated {kind()} list{at} = {next(numbers)};" for at in range(rng.randrange(3))]
        fields += [f"repeated {rng.choice(INTEGERS)} packed = {next(numbers)} [packed = true];"]
        fields += [f"map<{rng.choice(['string', 'sint32', 'bool'])}, {kind()}> table = {next(numbers)};"]
        fields += [f"oneof choice {{ {kind()} left = {next(numbers)}; {kind()} right = {next(numbers)}; }}"]
        fields += [] if proto3 else [f"optional group Old = {next(numbers)} {{ optional string text = 1; }}"]
        if plain:
            # Such a schema's records are decoded in one pass, unless they are merged.
            fields = [each for each in fields if not re.match(r"map<|optional group|repeated (?!string|bytes|M)", each)]
        lines.append(f"message M{message} {{ {' '.join(fields)} }}")
    return "\n".join(lines)


def scalar(field, rng):
    by_type = {
        Field.TYPE_STRING: "é" * rng.randrange(80),
        Field.TYPE_BYTES: rng.randbytes(3),
        Field.TYPE_ENUM: rng.randint(-1, 1),
    }
    signed = field.cpp_type not in (Field.CPPTYPE_UINT32, Field.CPPTYPE_UINT64)
    return by_type.get(field.type, True if field.type == Field.TYPE_BOOL else rng.randrange(-signed * 2**20, 2**20))


def map_fields(field):
    entry = field.message_type
    return entry.fields if entry and entry.GetOptions().map_entry else None


def fill(message, rng, depth=0):
    for field in message.DESCRIPTOR.fields:
        if rng.random() < 0.3 or (field.message_type and depth > 2):
            continue
        held = getattr(message, field.name)
        if entry := map_fields(field):
            for key in [scalar(entry[0], rng) for _ in range(2)]:
                fill(held[key], rng, depth + 1) if entry[1].message_type else held.update({key: scalar(entry[1], rng)})
        elif field.is_repeated:
            for _ in range(2):
                fill(held.add(), rng, depth + 1) if field.message_type else held.append(scalar(field, rng))
        elif field.message_type:
            held.SetInParent()
            fill(held, rng, depth + 1)
        else:
            setattr(message, field.name, scalar(field, rng))
    return message


def apply_masks(message, methods, redact=False):
    for field in message.DESCRIPTOR.fields:
        method, held = methods.get(field.name), getattr(message, field.name)
        blanks, leaf = redact or method == "redact", (map_fields(field) or [field])[-1]
        blank = {Field.TYPE_STRING: "****", Field.TYPE_BYTES: b""}.get(leaf.type, 0)
        if method == "remove":
            message.ClearField(field.name)
        elif field.is_repeated:
            for key in list(held) if map_fields(field) else range(len(held)):
                if leaf.message_type:
                    apply_masks(held[key], methods, blanks)
                elif blanks:
                    held[key] = blank
        elif field.has_presence and not message.HasField(field.name):
            continue
        elif field.message_type:
            apply_masks(held, methods, blanks)
        elif blanks or method == "hash":
            setattr(message, field.name, blank if blanks else hashed(held))
    return message


def test_seeded_random_schemas(registry, enforcer):
    for seed in range(90):
        rng = random.Random(seed)
        text = random_proto(rng, plain=seed >= 60)
        kind = compile_proto(text)("M0")
        registered = text if seed % 2 else base64.b64encode(kind.DESCRIPTOR.file.serialized_pb).decode()
        prefix = frame(registry.add("t-value", registered, "PROTOBUF"), b"\0")
        names = rng.sample(["maybe", "plain0", "plain1", "list0", "packed", "table"], 3)
        methods = {name: rng.choice(["redact", "remove"]) for name in names} | {"text": "hash", "left": "redact"}
        engine = enforcer(
            masking("m", "t", *(mask(f"..{name}", method) for name, method in methods.items())),
            schema_registry=registry.url,
        )
        # Two messages one after the other are one merged message, with repeated and displaced fields.
        payloads = [
            UNKNOWN_FIELD.join(fill(kind(), rng).SerializeToString() for _ in range(1 + at % 2)) for at in range(10)
        ]
        for payload, verdict in zip(
            payloads, engine.evaluate(Record("t", prefix + each) for each in payloads), strict=True
        ):
            assert (verdict.reasons, verdict.value[:6]) == ([], prefix), seed
            assert kind.FromString(verdict.value[6:]) == apply_masks(kind.FromString(payload), methods), seed


WELL_KNOWN = """syntax = "proto3"; package shop;
import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto";
import "google/protobuf/wrappers.proto"; import "google/protobuf/struct.proto"; import "money.proto";
message Other {}
message Outer {
  map<string, string> first = 1;
  message Order {
    google.protobuf.Timestamp at = 1; google.protobuf.Duration wait = 2; google.protobuf.StringValue email = 3;
    google.protobuf.Struct extra = 4; Money price = 5; uint64 big = 6; int32 zero = 7; optional int32 unset = 8;
    enum State { NEW = 0; PAID = 1; }
    State state = 9; repeated int32 none = 10; map<int32, string> names = 11;
  }
}"""
MONEY = 'syntax = "proto3"; message Money { sint64 cents = 1; }'
ORDER = {
    "at": "2026-01-31T12:00:00.500Z",
    "wait": "90s",
    "email": "ada@example.org",
    "extra": {"card": "4111", "deep": [{"pin": 7.0}, None]},
    "price": {"cents": "-5"},
    "big": str(2**64 - 1),
    "state": "PAID",
    "names": {"1": "a", "2": "b"},
}


@pytest.fixture
def order(registry, enforcer):
    kind = compile_proto(WELL_KNOWN, money=MONEY)("shop.Outer.Order")
    registry.add("money", MONEY, "PROTOBUF")
    references = [{"name": "money.proto", "subject": "money", "version": 1}]
    schema_id = registry.add("t-value", WELL_KNOWN, "PROTOBUF", references=references)
    whole = ParseDict(ORDER, kind()).SerializeToString()

    def evaluate(*resources, indexes=b"\x04\x02\x02", payload=whole):
        [verdict] = enforcer(*resources, schema_registry=registry.url).evaluate(
            [Record("t", frame(schema_id, indexes + payload))]
        )
        return verdict, verdict.value and MessageToDict(kind.FromString(verdict.value[5 + len(indexes) :]))

    return evaluate


@pytest.mark.parametrize(
    "indexes", [b"\x04\x02\x02", b"\x04\x02\x00"], ids=["counting the map's entry", "not counting it"]
)
def test_rules_see_plain_data(order, indexes):
    expression = (
        "value.at.getMilliseconds() == 500 && value.wait == duration('1m30s') && value.email.isEmail()"
        " && value.extra == {'card': '4111', 'deep': [{'pin': 7}, null]} && value.price.cents == -5"
        " && value.big == 18446744073709551615u && value.zero == 0 && !has(value.unset) && value.state == 'PAID'"
        " && value.none == [] && value.names['2'] == 'b'"
    )
    verdict, _ = order(
        cel("c", expression), policy("p", ["c", "enforce_schema_id", "enforce_avro"], "t"), indexes=indexes
    )
    assert verdict.reasons == ['policy "p", rule "enforce_avro": the value\'s schema is not Avro']


def test_masks_reach_into_well_known_types_and_maps(order):
    masks = [mask(path, "redact") for path in ("at", "wait", "state", "..pin")]
    masks += [mask("email", "email"), mask("extra.card", "remove"), mask("names.1", "remove")]
    masks += [mask("zero", "constant", value=3), mask("price", "constant", value={"cents": 1})]
    _, masked = order(masking("m", "t", *masks))
    assert masked == {
        "at": "1970-01-01T00:00:00Z",
        "wait": "0s",
        "email": "a****@example.org",
        "extra": {"deep": [{"pin": 0}, None]},
        "price": {"cents": "1"},
        "big": ORDER["big"],
        "zero": 3,
        "names": {"2": "b"},
    }


def test_a_result_that_the_type_cannot_hold_blocks(order):
    verdict, masked = order(masking("m", "t", mask("price.cents", "hash")))
    assert (verdict.outcome, masked) == ("block", None)
    assert "Money.cents (sint64) cannot hold the result of hash" in verdict.reasons[0]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"indexes": b"\x02\x7e"}, "message indexes"),
        ({"indexes": b"\xfe\xff\xff\xff\xff\xff\xff\xff\x7f"}, "message indexes"),
        ({"payload": b"\x1a\xff\xff\xff\xff\x0f"}, "a bad length"),
        ({"payload": b"\x18\x01"}, "a field of another type"),
        ({"payload": b"\x7b" * 100_000}, "a bad length"),
    ],
    ids=range(5),
)
def test_damaged_records_are_undecodable(order, changes, reason):
    assert reason in order(masking("m", "t", mask("email", "redact")), **changes)[0].reasons[0]


def test_recursion_stops_at_the_limit(registry, enforcer):
    schema_id, payload = registry.add("t-value", 'syntax = "proto2"; message M { optional M m = 1; }', "PROTOBUF"), b""
    for _ in range(300):
        payload = bytes([0x0A, len(payload) & 127 | 128, len(payload) >> 7]) + payload
    engine = enforcer(masking("m", "t", mask("$", "redact")), schema_registry=registry.url)
    assert "nests deeper" in engine.evaluate([Record("t", frame(schema_id, b"\0" + payload))])[0].reasons[0]
