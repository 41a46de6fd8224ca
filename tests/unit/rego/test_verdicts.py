"""What filters, masks, decisions and Rego rules make of records, on both evaluators."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal

import orjson
import pytest

from tests.conftest import MARKS, hashed
from tests.support import encodings
from tests.support.registry import frame
from tests.support.resources import cel, mask, masking, policy, resource
from tests.unit.rego.conftest import judge, outcomes
from tidegate import PolicyError

PERSONAL = "filter if input.personal == true"


def test_true_drops_and_false_or_undefined_keeps(guarded):
    enforcer = guarded("filter := input.personal", "filter")
    kept, dropped = judge(enforcer, b'{"personal": false, "n": 1.10}', {"personal": True}, key=b"k")
    assert (kept.outcome, kept.value) == ("forward", b'{"personal": false, "n": 1.10}')
    assert (dropped.outcome, dropped.value, dropped.reasons) == ("drop", None, [])
    assert outcomes(enforcer, {}, 7, None) == ["forward"] * 3
    assert outcomes(enforcer, b'{"personal":false,"person\\u0061l":true}') == ["drop"]


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b'{"personal": "secret"}', "neither a boolean nor undefined"),
        (b'{"personal": true, "secret', "the value cannot be decoded"),
        (b"", "the value cannot be decoded"),
    ],
)
def test_a_filter_that_cannot_answer_blocks_and_leaves_the_value_out(guarded, value, reason):
    [verdict] = judge(guarded("filter := input.personal", "filter"), value, key=b"k")
    assert (verdict.outcome, verdict.value, verdict.key) == ("block", None, b"k")
    assert reason in verdict.reasons[0]
    assert "secret" not in verdict.reasons[0]


def test_a_blocked_record_that_a_filter_would_drop_shows_nothing(guarded):
    checks = [cel("positive", "value.n > 0"), policy("checks", ["positive"], "t", "block")]
    enforcer = guarded(f'{PERSONAL}\nmasks := {{"name": "?"}}', "filter", "masks", others=checks)
    hidden, shown = judge(enforcer, {"personal": True}, {"name": "Ada"}, key=b"k", headers={"h": "v"})
    assert (hidden.outcome, hidden.value, hidden.key, hidden.headers) == ("block", None, None, [])
    assert (shown.outcome, shown.value, shown.key) == ("block", b'{"name":"?"}', b"k")


def test_a_dropped_record_keeps_its_violations_and_only_its_masked_key(guarded):
    others = [cel("never", "false"), policy("checks", ["never"], "t", "mark")]
    others.append(masking("pii", "t", mask("$", "hash", "key"), mask("absent", "redact", required=True)))
    [verdict] = judge(guarded(PERSONAL, "filter", others=others), {"personal": True}, key=b"k", headers={"h": "v"})
    assert (verdict.outcome, verdict.violations) == ("drop", {"checks": ["never"]})
    assert (verdict.key, verdict.value, verdict.headers) == (hashed("k").encode(), None, [])


def test_fixed_masks_take_the_paths_of_a_connect_transform_and_join_the_others(guarded):
    masks = '{"address.city": "anon", "pets[*].species": "*", "[\'bob\'].street": "?", "a": "rego", "b": "rego"}'
    others = [masking("pii", "t", mask("a", "remove"), mask("b", "redact"))]
    value = {"address": {"city": "Oslo"}, "pets": [{"species": "cat"}], "bob": {"street": "High"}, "a": 1, "b": 2}
    [verdict] = judge(guarded(f"masks := {masks}", "masks", others=others), value)
    assert verdict.value == b'{"address":{"city":"anon"},"pets":[{"species":"*"}],"bob":{"street":"?"},"b":"rego"}'


DECISION = """
decision := {"drop": underage, "masks": masks}
default underage := false
underage if input.age < 16
masks contains {"path": "email", "with": "hash"} if not input.consent
masks contains {"path": "card", "with": "partial", "keepLast": 4}
"""


def test_a_decision_masks_by_the_records_consent(guarded):
    person = {"email": "a@b.c", "card": "123456"}
    enforcer = guarded(DECISION, "decision", others=[masking("pii", "t", mask("email", "email"))])
    agreed, refused, child = judge(enforcer, person | {"consent": True}, person, person | {"age": 9})
    assert orjson.loads(agreed.value) == {"email": "a****@b.c", "card": "**3456", "consent": True}
    assert orjson.loads(refused.value) == {"email": hashed("a@b.c"), "card": "**3456"}
    assert child.outcome == "drop"


def test_a_decision_that_is_undefined_or_malformed_blocks_without_quoting_it(guarded, monkeypatch):
    monkeypatch.delenv("TIDEGATE_HASH_KEY")
    answers = [
        True,
        [True],
        {"secret": 1},
        {"drop": "secret"},
        {"masks": "secret"},
        {"masks": {"secret[": 1}},
        {"masks": [{"path": "a", "with": "secret"}]},
        {"masks": [{"path": "secret", "with": "hash"}]},
        {"masks": [{"path": "secret", "with": "redact", "required": True}]},
    ]
    enforcer = guarded("decision := input.answer", "decision")
    for verdict in judge(enforcer, {}, *({"answer": answer} for answer in answers)):
        assert (verdict.outcome, verdict.value) == ("block", None)
        assert "secret" not in verdict.reasons[0]
    assert outcomes(enforcer, {"answer": {}}, {"answer": {"drop": True}}) == ["forward", "drop"]


@pytest.mark.parametrize(
    ("masks", "message"),
    [("input.absent", "undefined"), ("true", "an object of paths"), ('{"a[": "x"}', 'bad path: "a["')],
)
def test_fixed_masks_that_are_not_masks_do_not_load(guarded, masks, message):
    with pytest.raises(PolicyError) as error:
        guarded(f"masks := {masks}", "masks")
    assert message in str(error.value)


def test_the_whole_record_as_input_decodes_only_the_parts_that_are_read(guarded):
    source = 'filter if [input.topic, input.key.id, input.headers.via, input.value.n] == ["t", 7, "web", 1]'
    enforcer, headers = guarded(source, "filter", input="record"), [("via", b"app"), ("via", b"web")]
    assert outcomes(enforcer, {"n": 1}, {"n": 2}, key=b'{"id":7}', headers=headers) == ["drop", "forward"]
    [verdict] = judge(enforcer, {"n": 1}, key=b"\xff", headers=headers)
    assert (verdict.outcome, verdict.key, verdict.value, verdict.headers) == ("block", None, None, [])
    by_header = guarded('filter if input.headers.via == "web"', "filter", input="record")
    assert outcomes(by_header, b"not json", key=b"\xff", headers=headers) == ["drop"]


def test_a_rego_rule_holds_only_where_it_is_true(enforcer, bundle):
    path = str(bundle("valid := input.ok", "valid"))
    rule = resource("DataQualityRule", "ok", type="Rego", bundlePath=path, entrypoint="data.kafka.valid")
    checked = enforcer(rule, policy("checks", ["ok"], "t", "mark"))
    valid, *others = judge(checked, {"ok": True}, {"ok": False}, {}, {"ok": 1}, b"{")
    assert (valid.violations, valid.headers) == ({}, [])
    assert [each.headers for each in others] == [[(MARKS, b'{"checks":["ok"]}')]] * 4
    assert [each.reasons[0].split(": ")[1] for each in others] == [
        *['"data.kafka.valid" is false or undefined'] * 2,
        "the result is neither a boolean nor undefined",
        "the value cannot be decoded",
    ]


def test_avro_and_protobuf_are_plain_data_to_rego(guarded, registry):
    source = """
    filter if [input.kind, input.price, time.parse_rfc3339_ns(input.at), input.raw] == ["STAFF", 1.1, 1e9, "/w=="]
    masks := {"name": "?"}"""
    enforcer = guarded(source, "filter", "masks", options={"schema_registry": registry.url})
    at = datetime.fromtimestamp(1, UTC)
    schema = encodings.record(
        "Person",
        name=["null", "string"],
        kind={"type": "enum", "name": "Kind", "symbols": ["GUEST", "STAFF"]},
        price={"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2},
        at={"type": "long", "logicalType": "timestamp-millis"},
        raw="bytes",
    )
    proto = """syntax = "proto3"; import "google/protobuf/timestamp.proto"; enum Kind { GUEST = 0; STAFF = 1; }
    message Person { string name = 1; Kind kind = 2; double price = 3;
    google.protobuf.Timestamp at = 4; bytes raw = 5; }"""
    avro_id, proto_id = registry.add("a", orjson.dumps(schema).decode()), registry.add("p", proto, "PROTOBUF")
    message = encodings.compile_proto(proto)("Person")

    def both(**fields):
        fields |= {"at": at, "raw": b"\xff"}
        avro = encodings.write_avro(schema, fields | {"price": Decimal("1.10")})
        return [frame(avro_id, avro), frame(proto_id, b"\0" + message(price=1.1, **fields).SerializeToString())]

    assert outcomes(enforcer, *both(name="Ada", kind="STAFF")) == ["drop"] * 2
    assert [each.value for each in judge(enforcer, *both(name="Ada", kind="GUEST"))] == both(name="?", kind="GUEST")


def test_numbers_keep_their_digits_and_fractions_are_decimal(guarded):
    enforcer = guarded("filter if input.a + input.b == input.sum", "filter")
    values = [
        b'{"a":0.1,"b":0.2,"sum":0.3}',
        b'{"a":9007199254740993,"b":0,"sum":9007199254740992}',
        b'{"a":7.0,"b":1e0,"sum":8}',
        b'{"a":null,"b":1,"sum":1}',
    ]
    assert outcomes(enforcer, *values) == ["drop", "forward", "drop", "forward"]
    long = b'{"a":123456789012345678901234567890,"b":12345678901234567890123456789%d}'
    assert outcomes(guarded("filter if input.a == input.b", "filter"), long % 0, long % 1) == ["drop", "forward"]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("filter := true if input.bad\nfilter := false if input.bad", "more than one value, at "),
        (
            "filter if { some a in input.bad; some b in input.bad; some c in input.bad; c == a; c == b; c < 0 }",
            "time limit",
        ),
        ('filter if count(replace(input.text, "x", input.text)) == 0', "limit"),
        ('filter if count(regex.replace(input.text, "x", input.text)) == 0', "memory limit"),
        ("filter if count(numbers.range(1, count(input.text) * 100000)) == 0", "limit"),
    ],
    ids=["conflict", "loop", "replace", "regex", "range"],
)
def test_a_trap_blocks_that_record_only(guarded, source, reason):
    bad = {"bad": list(range(20_000)), "text": "secret" + "x" * 40_000}
    before, trapped, after = judge(
        guarded(f"{source}\nfilter if input.personal", "filter"), {}, bad, {"personal": True}
    )
    assert (before.outcome, trapped.outcome, trapped.value, after.outcome) == ("forward", "block", None, "drop")
    assert reason in trapped.reasons[0]
    assert "secret" not in trapped.reasons[0]


def test_large_and_deep_records_are_answered(guarded):
    enforcer = guarded("filter if count([1 | walk(input, [_, true])]) == 1", "filter")
    deep, large = b"[" * 255 + b"true" + b"]" * 255, {"text": "x" * 8_000_000, "flag": True}
    assert outcomes(enforcer, deep, large, {}, large) == ["drop", "drop", "forward", "drop"]


def test_print_and_trace_show_nothing(guarded, capfd):
    enforcer = guarded("filter if { print(input.name); trace(input.name) }", "filter")
    assert outcomes(enforcer, {"name": "secret"}) == ["drop"]
    assert capfd.readouterr() == ("", "")


def test_the_time_is_fixed_within_an_evaluation_and_moves_between_them(guarded):
    source = 'decision := {"masks": {"at": sprintf("%d", [time.now_ns()])}} if time.now_ns() == time.now_ns()'
    first, second = judge(guarded(source, "decision"), {"at": ""}, {"at": ""})
    assert int(orjson.loads(first.value)["at"]) < int(orjson.loads(second.value)["at"])


def test_threads_share_an_enforcer_across_many_heap_rewinds(guarded):
    enforcer = guarded('filter if regex.match(`7$`, sprintf("%d", [input.n]))', "filter")
    values = [{"n": number} for number in range(20_000)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: outcomes(enforcer, *values), range(3)))
    assert results == [["drop" if number % 10 == 7 else "forward" for number in range(20_000)]] * 3
