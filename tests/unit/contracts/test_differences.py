"""Where Confluent's clients differ from each other or from CEL, so that their verdicts are no guide."""

import pytest

from tests.support.contracts import avro_record, condition, domain, on_fields, tagged

FALSE = "/r: the expression is false"
TIMED = avro_record(at={"type": "long", "logicalType": "timestamp-millis"})


def test_a_guard_that_cannot_be_evaluated_does_not_hold(reasons):
    found = reasons({}, [condition("r", "message.vip ; false")], {}, {"vip": None}, {"vip": "yes"}, kind="JSON")
    assert found == ["/r: message.vip is missing", "", "/r: message.vip is of type string, not a boolean"]


def test_a_result_that_is_no_boolean_does_not_hold(reasons):
    assert reasons(avro_record(n="int"), [condition("r", "message.n"), on_fields("s", "value")], {"n": 1}) == [
        "/r: message.n is of type int, not a boolean; /s: value is of type int, not a boolean, for Order.n"
    ]


def test_a_false_boolean_that_lacks_the_rules_tags_is_not_tested(reasons):
    schema = avro_record(email=tagged("string", "PII"), paid="boolean")
    assert reasons(schema, [on_fields("r", "value != ''", tags=["PII"])], {"email": "a", "paid": False}) == [""]


def test_null_has_no_size(reasons):
    found = reasons(avro_record(s=["null", "string"]), [on_fields("r", "size(value) < 3")], {"s": None})
    assert found == ["/r: size(value) does not apply to null_type, for Order.s"]


def test_an_empty_object_has_no_field_to_fail(reasons):
    assert reasons({"type": "object"}, [on_fields("r", "false")], {}, kind="JSON") == [""]


@pytest.mark.parametrize(
    "expression",
    [
        "message.at != 0",
        "message.at > 1000 && message.at < int(now) * 1000",
        "message.at > timestamp('2000-01-01T00:00:00Z')",
        "message.at != timestamp(0)",
        "timestamp(message.at).getFullYear() == 2024",
        "timestamp(message.at, 3).getFullYear() == 2024",
    ],
)
def test_an_avro_timestamp_is_what_the_rule_takes_it_for(reasons, expression):
    values = [{"at": "2024-03-01T00:00:00Z"}, {"at": "1970-01-01T00:00:00Z"}]
    first, second = reasons(TIMED, [condition("r", expression)], *values)
    assert (first, second) == ("", FALSE)


def test_an_avro_decimal_is_exact_however_the_rule_reads_it(reasons):
    schema = avro_record(d={"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2})
    tests = ["string(decimal(message.d, 2)) == '100000000000000000.10'", "message.d > 100000000000000000"]
    values = [{"d": "100000000000000000.10"}, {"d": "100000000000000000.00"}]
    found = reasons(schema, [condition(name, test) for name, test in zip("rs", tests, strict=True)], *values)
    assert found == ["", f"{FALSE}; /s: the expression is false"]


def test_a_float_has_the_value_that_it_is_stored_with(reasons):
    assert reasons(avro_record(f="float"), [condition("r", "message.f <= 0.1")], {"f": 0.1}, {"f": 0.09}) == [FALSE, ""]


def test_a_recursive_record_is_followed(reasons):
    schema = avro_record(n="int", next=["null", "Order"])
    values = [{"n": 1, "next": {"n": last, "next": None}} for last in (1, 0)]
    assert reasons(schema, [on_fields("r", "name == 'n' ; value > 0")], *values) == ["", f"{FALSE}, for Order.n"]


def test_protobuf_as_the_java_client_reads_it(reasons):
    schema = """syntax = "proto2"; package shop; import "google/protobuf/struct.proto"; import "google/type/date.proto";
        message Order { enum Kind { NEW = 3; OLD = 4; } optional Kind kind = 1; optional int32 n = 2 [default = 5];
        optional google.protobuf.Struct more = 3; optional Order next = 4; optional google.type.Date day = 5;
        oneof one { string a = 6; string b = 7; } }"""
    tests = [
        "message.kind == shop.Order.Kind.NEW && !has(message.kind)",
        "message.next.next.n == 5 && !has(message.next)",
        "message.more.size > 1",
        "message.day.year == 2024",
        "message.a == '' && has(message.b)",
    ]
    rules = [condition(f"r{number}", test) for number, test in enumerate(tests)]
    good = {"more": {"size": 2}, "day": "2024-03-01", "b": ""}
    bad = {"kind": "NEW", "next": {}, "more": {"size": 1}, "day": "2023-03-01", "a": ""}
    assert reasons(schema, rules, good, bad, kind="PROTOBUF") == [
        "",
        "; ".join(f"/r{number}: the expression is false" for number in range(5)),
    ]


def test_a_semicolon_starts_the_expression_unless_a_parameter_says_otherwise(reasons):
    rule, schema = condition("r", "!message.s.contains(';')"), avro_record(s="string")
    assert "its guard cannot be compiled" in reasons(schema, [rule], {"s": "a"})[0]
    rule = rule | {"params": {"cel.ignore.guard.separator": "true"}}
    assert reasons(schema, [rule], {"s": "a"}, {"s": "a;"}) == ["", FALSE]


@pytest.mark.parametrize(
    ("place", "expected"), [("CLIENT", FALSE), ("GATEWAY", FALSE), ("SERVER", FALSE), ("NONE", "")]
)
def test_rules_are_enforced_wherever_they_are_enabled(reasons, place, expected):
    assert reasons('"int"', domain(condition("r", "message > 0")) | {"enableAt": place}, 0) == [expected]


def test_a_value_cannot_escape_by_fitting_no_branch(reasons):
    def branch(kind):
        return {"properties": {"kind": {"const": kind}, kind: {"type": "string"}}, "required": ["kind"]}

    schema = {"$id": "https://example.org/pay", "oneOf": [{"$ref": "#/definitions/a%20~0card"}, branch("iban")]}
    schema["definitions"] = {"a ~card": {"anyOf": [branch("card"), branch("cash")]}}
    values = [{"kind": kind, "card": ""} for kind in ("iban", "cash", "card", "neither")]
    found = reasons(schema, [on_fields("r", "value != ''")], *values, kind="JSON")
    assert found == ["", "", f"{FALSE}, for $.card", f"{FALSE}, for $.card"]
