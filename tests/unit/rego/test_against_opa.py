"""Both evaluators beside `opa eval`, on seeded records."""

import itertools
import json
import random

import pytest

from tests.support import opa, rego_builtins
from tidegate._native import CompileError
from tidegate.policies.bundles import Location
from tidegate.policies.bundles.contents import compile_bundle
from tidegate.policies.bundles.files import read

# Each is a rule of its own, because which fields a policy reads decides what it is shown.
EXPRESSIONS = [
    "input.customer.email",
    'object.get(input, ["customer", "tier"], "none")',
    "sort({name | some name, _ in input.customer})",
    "[cost | some item in input.items; cost := item.price * item.quantity]",
    "input[input.pointer]",
    "count([1 | walk(input, [_, value]); is_string(value)])",
    "[path | [path, value] := walk(input.items); value == 2]",
    'helper(input.customer, "email")',
    "[x | x := tier with input.customer.tier as input.pointer]",
    "[aliased.email, input.items[0].sku]",
    "input.total + 0.1 > input.items[0].price - 0.2",
    "[round(input.total * 100.1), sum([item.price | some item in input.items]) < 50]",
    "[input.id % 7, input.id - 1, input.id > 9007199254740992]",
    "[x | x := input.text + 1] == []",
    'sprintf("%s|%v|%5x|%.2f", [input.customer.email, input.customer, count(input.items), input.total])',
    '$"{input.text}: {input.nothing} {[input.id]}"',
    "[regex.match(`^\\w+\\d$`, input.text), regex.split(`[\\s,]*`, input.text), regex.find_n(`\\b\\w`, input.text, 3)]",
    'regex.replace(input.customer.email, `^(.).*@(?P<host>.*)$`, "$1***@${host}")',
    '[glob.match("*@{example,test}.[n-p]rg", ["@"], input.customer.email), strings.count(input.text, "a")]',
    '[strings.any_prefix_match(input.text, ["a", "é"]), indexof_n(input.text, "a"), trim(input.text, " a")]',
    '[crypto.sha256(input.text), crypto.md5(input.text), crypto.hmac.sha512(input.text, "key"), crypto.sha1("")]',
    "[base64url.encode_no_pad(input.text), hex.encode(input.text), urlquery.encode(input.text), count(input.text)]",
    '[net.cidr_contains("10.0.0.0/9", input.ip), net.cidr_intersects(input.ip, "10.1.0.0/16")]',
    '[time.date([when, "Asia/Tokyo"]), time.format([time.add_date(when, 0, 1, 0), "UTC", "Jan 2 06"])]',
    '[units.parse_bytes(input.size), units.parse(input.size), semver.compare(input.version, "1.10.0")]',
    "input.customer.country in data.lists.blocked",
]
COMMON = """
import input.customer as aliased
helper(object_, name) := object_[name]
tier := input.customer.tier
when := time.parse_rfc3339_ns(input.at)
"""
DATA = {"lists/data.json": {"blocked": ["KP", "IR"]}}


def random_record(rng):
    def text():
        return "".join(
            rng.choices(['"', "\\", "\n", "é", "٣", "😀", " ", ",", "a", "b", "7", "\x7f"], k=rng.randrange(6))
        )

    customer = {
        "email": f"{rng.choice(['ada', 'b.c'])}@{rng.choice(['example.org', 'test.com'])}",
        "tier": rng.choice(["gold", None, 3, {"since": 2020}]),
        "country": rng.choice(["KP", "SE"]),
    }
    items = [{"sku": text(), "price": rng.randrange(4000) / 4, "quantity": rng.randrange(4)} for _ in range(3)]
    record = {
        "id": rng.choice([rng.randrange(100), 2**53 + 1, 2**62]),
        "customer": rng.choice([customer, customer, customer, "anonymous", [customer]]),
        "items": items[: rng.randrange(4)],
        "total": rng.choice([rng.randrange(10_000) / 100, 10.0, 19.99]),
        "text": text(),
        "pointer": rng.choice(["id", "text", "absent"]),
        "ip": f"10.{rng.randrange(256)}.0.{rng.randrange(256)}" + rng.choice(["", "/32"]),
        "at": f"20{rng.randrange(10, 40)}-0{rng.randrange(1, 4)}-28T23:30:00.5{rng.choice(['Z', '-05:00'])}",
        "size": rng.choice(["10KB", "1.5Mi", "3", "lots"]),
        "version": rng.choice(["1.9.0", "1.10.0-rc.1", "2.0.0", "one"]),
    }
    return {name: value for name, value in record.items() if rng.random() > 0.08}


def differences(tmp_path, path, source, inputs, files=None):
    oracle = opa.write_folder(tmp_path / "oracle", {"policy.rego": f"package kafka\n{source}", **(files or {})})
    expected = rego_builtins.answers(oracle, inputs)
    location = Location(path)
    compiled = compile_bundle(location, read(location, path)).bundle
    answers = compiled.ask("kafka/answer", [json.dumps(each).encode() for each in inputs])
    actual = ([] if answer is None else [json.loads(answer)] for answer in answers)
    assert any(expected), f"no input gives an answer to compare: {source}"
    return [each for each in zip(inputs, actual, expected, strict=True) if each[1] != each[2]]


@pytest.mark.parametrize("expression", EXPRESSIONS, ids=range(len(EXPRESSIONS)))
def test_an_answer_about_a_record_is_opas(tmp_path, bundle, expression):
    rng = random.Random(expression)
    records, source = [random_record(rng) for _ in range(80)], f"{COMMON}\nanswer := {expression}"
    assert differences(tmp_path, bundle(source, "answer", files=DATA), source, records, DATA) == []


BODIES = """
not startswith(input.a, "x")
not input.a == 1
not input.a != 1
not input.a in {1, "x"}
not count(input.a) == 1
not input.a + 1 == 2
not is_one(input.a)
not input.a.b
not {1}[input.a]
not [input.a] == [1]
not input.a == input.b
not is_number(a)
not input.a[input.b]
not input.a in input.b
not count([1 | some x in input.a; not is_one(x.b)]) > input.b
not is_one(a) with input.a as input.b
every k, v in input.a { k == 0; v }
some x in input.a; not x.b
input.a[k]; k == "b"
[x, y] := input.a; x != y
x := input.a in [1]; x == false
input.a < input.b
"b", input.b in input.a
{k: v | some k, v in input.a} == {}
-1 * input.a < input.b - 1
""".strip().splitlines()


def test_absent_fields_and_wrong_types_count_as_in_opa(tmp_path, bundle):
    values = [None, 1, 0, "x", "", True, False, [1], [1, 2], [], {"b": 1}, {}, [False], [{"b": 2}], {"b": False}, ...]
    pairs = itertools.product(values, repeat=2)
    inputs = [{name: each for name, each in zip("ab", pair, strict=True) if each is not ...} for pair in pairs]
    rules = "".join(f"holds contains {number} if {{\n{body}\n}}\n" for number, body in enumerate(BODIES))
    source = f"a := input.a\nis_one(x) := x == 1\nanswer := sort(holds)\n{rules}"
    assert differences(tmp_path, bundle(source, "answer"), source, inputs) == []


# OPA has quirks on nonsense here, such as a null in a set or a layout that is none.
QUIRKY = {
    "min",
    "regex.template_match",
    "object.subset",
    "net.cidr_merge",
    "net.cidr_contains_matches",
    "graph.reachable_paths",
    "time.format",
    "base64url.decode",
}
# No random arguments suit these. The compliance cases cover them.
NEVER_DEFINED = {"io.jwt.decode"}


def test_every_built_in_answers_as_opas_or_is_refused(tmp_path):
    found, compared = {}, 0
    for name, kinds in rego_builtins.declared().items():
        source = rego_builtins.source(name, len(kinds))
        folder = opa.write_folder(tmp_path / "ours", {"policy.rego": f"package kafka\n{source}"})
        try:
            compile_bundle(Location(folder), read(Location(folder), folder)).bundle.ask("kafka/answer", [])
        except CompileError:
            continue
        if name not in QUIRKY | NEVER_DEFINED:
            found[name] = differences(tmp_path, folder, source, rego_builtins.calls(name, kinds, 400))[:3]
            compared += 1
    assert {name: each for name, each in found.items() if each} == {}
    assert compared > 120


def test_numbers_documents_and_schemas_are_read_as_opa_reads_them(tmp_path, bundle):
    schema = '{"required": ["id"], "properties": {"n": {"minimum": 1}, "s": {"type": ["null", "string"]}}}'
    source = f"""answer := [
        [x | x := to_number(input.t) + 0],
        [x | x := uuid.parse(input.t)],
        [x | x := yaml.unmarshal(input.y)],
        [x | x := json.match_schema(input.d, {schema})],
        [x | x := sprintf("%f", [1e2])],
    ]"""
    numbers = ["09", "00.50", " 1", "1__0", "inf", "x123e4567-e89b-42d3-a456-426614174000y"]
    inputs = [{"t": each} for each in numbers] + [{"y": "a: 1\n---\nb: 2\n"}]
    inputs += [{"d": each} for each in ({}, {"id": 1}, '{"id": 1, "n": 0}', {"id": 1, "s": 1.5})]
    assert differences(tmp_path, bundle(source, "answer"), source, inputs) == []
