"""CEL and JSON Schema over real records. The conformance suites run in the Rust tests."""

import threading

import orjson
import pytest

from tests.support.resources import cel, json_schema, mask, masking, policy, write
from tidegate import Enforcer, Outcome, PolicyError, Record

ORDER = b"""{"int": 7, "double": 7.0, "price": 2.5, "big": 9007199254740993, "huge": 18446744073709551615,
  "items": [{"n": 1}, {"n": 2.0}], "tags": {"a": 1, "b": 2, "a": 3}, "none": null, "pattern": "^a+$"}"""


@pytest.fixture
def judge(enforcer):
    def evaluate(rule, value=ORDER, **fields):
        [verdict] = enforcer(rule, policy("p", ["r"], "t", "block")).evaluate([Record("t", value, **fields)])
        return verdict

    return evaluate


@pytest.mark.parametrize(
    "expression",
    [
        "value.int == 7.0 && value.double == 7 && type(value.int) == int && type(value.double) == double",
        "value.big == 9007199254740993 && value.big != 9007199254740992 && type(value.huge) == uint",
        "value.int * value.price == 17.5 && value.int + 0.5 == 7.5 && value.double - 1 == 6 && value.huge - 1 > 0",
        "value.int / 2 == 3 && value.double / 2 == 3.5 && value.double % 2 == 1 && math.round(value.int) == 7",
        "value.items.map(item, item.n * 1.5) == [1.5, 3] && cel.bind(x, value.int, x * 0.5 == 3.5)",
        "value.tags == {'b': 2, 'a': 3} && size(value.tags) == 2 && value.tags.all(k, v, v > 1) && 'a' in value.tags",
        "value.items[1].n == 2 && (value.items + [1])[2] == 1 && value.items.exists_one(item, item.n == 1)",
        "has(value.none) && value.none == null && !has(value.absent) && value.?absent.x.orValue(1) == 1",
        "'aaa'.matches(value.pattern) && 'x123x'.matches('[0-9]{3}') && !'١٢٣'.matches(r'\\d')",
        "key.id == 1 && headers.via == 'app' && headers['x-null'] == null && size(headers) == 2",
        "topic == 't' && partition == 3 && offset == 9 && timestamp == timestamp('2026-01-01T00:00:00Z')",
        "google.protobuf.Timestamp{seconds: 60} - google.protobuf.Duration{seconds: 60} == timestamp(0)",
    ],
)
def test_expressions_that_hold(judge, expression):
    headers = [("via", b"web"), ("x-null", None), ("via", b"app")]
    fields = {"key": b'{"id":1}', "headers": headers, "partition": 3, "offset": 9, "timestamp": 1_767_225_600_000}
    assert judge(cel("r", expression), **fields).reasons == []
    assert judge(cel("r", f"!({expression})"), **fields).outcome is Outcome.BLOCK


@pytest.mark.parametrize(
    ("function", "good", "bad"),
    [
        ("isEmail", ["a.b+c@example.org"], ["a..b@example.org", "a@b@c", "Ada <a@b.c>", "a@-b.c", "a@b.c\n"]),
        ("isUuid", ["A6CECC1B-78e5-4061-b311-d8a3c2ce6f44"], ["a6cecc1b78e54061b311d8a3c2ce6f44", ""]),
        ("isUri", ["https://example.org/a?b#c", "urn:x:y"], ["/relative", "http://a b"]),
        ("isHostname", ["example.org", "a-1.example.org."], ["a_b.org", "1.2.3.4", "a" * 64, ""]),
        ("isIpv4", ["192.0.2.1"], ["192.0.2.256", "192.0.2", "192.0.2.01"]),
        ("isIpv6", ["2001:db8::1", "::ffff:192.0.2.1"], ["2001::db8::1", "192.0.2.1"]),
        ("isLuhn", ["4111 1111 1111 1111", "79927398713", 79927398713], ["79927398710", "", "0", "4111x"]),
        ("isIban", ["GB82 WEST 1234 5698 7654 32", "DE89370400440532013000"], ["GB82WEST12345698765431", "GB82"]),
    ],
)
def test_format_checks(judge, function, good, bad):
    expression = f"value[0].all(x, x.{function}() && {function}(x)) && value[1].all(x, !x.{function}())"
    assert judge(cel("r", expression), orjson.dumps([good, bad])).reasons == []


@pytest.mark.parametrize(
    "expression",
    [
        "value.all(a, value.all(b, value.all(c, value.all(d, true)))) || true",
        "size(['x']" + ".map(s, s + s + s + s)" * 30 + ") > 0",
        "cel.bind(a, [1], " + "cel.bind(a, [a, a, a, a], " * 40 + "a == a" + ")" * 41,
        "size('x'" + ".replace('x', 'xxxxxxxxxxxxxxxx')" * 12 + ") > 0",
    ],
    ids=["loops", "memory", "equality", "replace"],
)
def test_the_budget_ends_a_runaway_expression(judge, expression):
    assert "ran past its cost budget" in judge(cel("r", expression), orjson.dumps([0] * 1000)).reasons[0]


def test_a_record_at_the_limits_is_read_and_one_past_them_is_undecodable(judge):
    limit = 16 * 1024 * 1024
    rule = cel("r", "value.all(x, x == 1234567)")
    at_limit = (b"[" + b"1234567," * (limit // 8 - 2) + b"1234567]").ljust(limit)
    assert judge(rule, at_limit).reasons == []
    assert "larger than the limit of 16 MiB" in judge(rule, at_limit + b" ").reasons[0]
    recursive = json_schema("r", {"items": {"$ref": "#"}, "uniqueItems": True, "type": "array"})
    assert judge(recursive, b"[" * 256 + b"]" * 256).reasons == []
    assert "nests deeper than the limit of 256" in judge(recursive, b"[" * 257 + b"]" * 257).reasons[0]


def test_deep_records_and_long_reference_chains_fit_a_small_stack(enforcer):
    chain = {f"d{at}": {"allOf": [{"$ref": f"#/$defs/d{at + 1}"}]} for at in range(300)}
    schema = {"$defs": chain | {"d300": {"type": "array", "items": {"$ref": "#"}}}, "$ref": "#/$defs/d0"}
    rules = [json_schema("r", schema), cel("c", "value == value && " + "!" * 240 + "true")]
    engine = enforcer(*rules, policy("p", ["r", "c"], "t"), masking("m", "t", mask("..a", "remove")))
    records = [Record("t", b"[" * 255 + inner + b"]" * 255) for inner in (b"", b'{"a":1}')]
    verdicts = []
    previous = threading.stack_size(512 * 1024)
    thread = threading.Thread(target=lambda: verdicts.extend(engine.evaluate(records)))
    thread.start()
    threading.stack_size(previous)
    thread.join()
    assert [verdict.violations for verdict in verdicts] == [{}, {"p": ["r"]}]


@pytest.mark.parametrize(
    ("draft", "schema", "good", "bad"),
    [
        ("http://json-schema.org/draft-04/schema#", {"minimum": 1, "exclusiveMinimum": True}, b"2", b"1"),
        ("http://json-schema.org/draft-04/schema#", {"type": "integer"}, b"1", b"1.0"),
        ("http://json-schema.org/draft-06/schema#", {"type": "integer", "exclusiveMinimum": 1}, b"2.0", b"1"),
        ("http://json-schema.org/draft-07/schema#", {"items": [{"type": "string"}]}, b'["a",1]', b"[1]"),
        ("https://json-schema.org/draft/2019-09/schema", {"dependentRequired": {"a": ["b"]}}, b"{}", b'{"a":1}'),
        (None, {"prefixItems": [{"maximum": 9007199254740992}]}, b"[9007199254740992]", b"[9007199254740993]"),
        (None, {"properties": {"a": {"const": 2}}, "maxProperties": 1}, b'{"a":1,"a":2}', b'{"a":2,"a":1}'),
    ],
)
def test_drafts(judge, draft, schema, good, bad):
    rule = json_schema("r", schema | ({"$schema": draft} if draft else {}))
    assert (judge(rule, good).outcome, judge(rule, bad).outcome) == ("forward", "block")


@pytest.mark.parametrize(
    "draft", ["http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft/2020-12/schema"]
)
def test_format_asserts_only_when_asked(judge, draft):
    schema = orjson.dumps({"$schema": draft, "format": "email"}).decode()
    assert judge(json_schema("r", schema), b'"ada"').outcome == "forward"
    assert judge(json_schema("r", schema, assertFormats=True), b'"ada"').outcome == "block"


def test_references_are_read_at_load_from_files_beside_the_rule(tmp_path):
    folder = tmp_path / "my policies é"
    (folder / "schemas").mkdir(parents=True)
    (folder / "schemas/order.json").write_text('\ufeff{"properties": {"id": {"$ref": "id.yaml#/$defs/id"}}}')
    (folder / "schemas/id.yaml").write_text("$defs: {id: {type: integer}}")
    write(folder / "p.yaml", json_schema("r", {"$ref": "schemas/order.json"}), policy("p", ["r"], "t", "block"))
    enforcer = Enforcer.from_path(folder)
    (folder / "schemas/id.yaml").unlink()
    verdicts = enforcer.evaluate([Record("t", b'{"id":1}'), Record("t", b'{"id":"1"}')])
    assert [verdict.reasons for verdict in verdicts] == [[], ['policy "p", rule "r": value.id is not of type integer']]
    with pytest.raises(PolicyError, match=r"id\.yaml: cannot read the file"):
        Enforcer.from_path(folder)


def test_a_reference_never_goes_to_the_network(judge):
    with pytest.raises(PolicyError, match="never the network"):
        judge(json_schema("r", {"$ref": "http://127.0.0.1:9/schema.json"}))


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        (cel("r", "value.people[value.name] == 1"), "value.people[value.name] is missing"),
        (cel("r", "int(value.name) == 1"), "int(value.name) cannot convert its argument"),
        (cel("r", "'a'.matches(value.name + '(')"), "has an invalid argument"),
        (json_schema("r", {"properties": {"name": {"enum": [1]}}}), 'value.name fails "enum"'),
        (json_schema("r", {"properties": {"people": {"additionalProperties": False}}}), "value.people"),
        (json_schema("r", {"properties": {"people": {"propertyNames": {"maxLength": 1}}}}), "value.people"),
        (
            json_schema("r", {"properties": {"people": {"additionalProperties": {"items": {"required": ["id"]}}}}}),
            'value.people.*[0] lacks the required field "id"',
        ),
    ],
)
def test_reasons_hold_no_contents(judge, rule, reason):
    verdict = judge(rule, b'{"name": "SECRET", "people": {"SECRET-KEY": [{}]}}')
    assert reason in verdict.reasons[0]
    assert "SECRET" not in f"{verdict.reasons}{verdict!r}"


def test_rules_see_the_unmasked_record_and_only_the_parts_that_they_read(enforcer):
    rules = [cel("plain", "value.a == 'x'"), cel("via", "headers.via == 'web'")]
    engine = enforcer(
        *rules, policy("p", ["plain"], "t"), policy("q", ["via"], "u"), masking("m", "t", mask("a", "redact"))
    )
    verdicts = engine.evaluate([Record("t", b'{"a":"x"}'), Record("u", b"\xff", headers={"via": "web"})])
    assert [(verdict.violations, verdict.value) for verdict in verdicts] == [({}, b'{"a":"****"}'), ({}, b"\xff")]


def test_a_cluster_narrows_targets_only_when_one_is_given(enforcer):
    narrow = policy("p", ["never"], "t")
    narrow["spec"]["targets"][0]["cluster"] = "east"
    applied = [
        enforcer(cel("never", "false"), narrow, cluster=cluster).policies_for("t") for cluster in (None, "east", "west")
    ]
    assert applied == [["p"], ["p"], []]
