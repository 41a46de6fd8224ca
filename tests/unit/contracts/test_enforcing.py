import orjson
import pytest

from tests.conftest import MARKS
from tests.support.contracts import avro_record, condition, domain, on_fields, tagged
from tests.support.registry import frame
from tests.support.resources import cel, policy, resource, route, write
from tidegate import Record
from tidegate._native import Batch, BatchEvaluator
from tidegate.policies import load
from tidegate.registry import Registry, schema_lookup

RULE = "enforce_schema_rules"
ORDER = avro_record(total="int", email=tagged("string", "PII"))
RULES = domain(
    condition("positive", "message.total > 0", doc="A total is positive"),
    on_fields("email", "value.isEmail()", tags=["PII"]),
)
VERSION = {"subject": "t-value", "schema": orjson.dumps(ORDER).decode(), "metadata": {"tags": {}}, "ruleSet": RULES}


def test_a_reason_names_the_condition_and_the_field_but_no_contents(reasons):
    assert reasons(ORDER, RULES, {"total": 1, "email": "a@b.org"}, {"total": -7, "email": "SECRET"}) == [
        "",
        "/positive: A total is positive (the expression is false); /email: the expression is false, for Order.email",
    ]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([condition("r", "false ; sise(message)")], '/r: its expression cannot be compiled: unknown function "sise"'),
        ([condition("r", "value > 0")], '/r: its expression cannot be compiled: unknown variable "value"'),
        ([condition("r", None)], "/r: its expression cannot be compiled"),
        ([condition("r", "variant(1)", onFailure="NONE", onSuccess="ERROR")], "/r: its expression cannot be compiled"),
        ([condition("r", "message.absent > 0")], "/r: message.absent is missing"),
        ([condition("r", "false", onFailure="DLQ")], "/r: the expression is false"),
        ([condition("r", "decimals.gt(decimal('1e999999999'), 1)")], "/r: decimal('1e999999999') is out of range"),
        ([condition("a\nb" + "c" * 99, "false")], f"/ab{'c' * 62}: the expression is false"),
        ({"domainRules": [{"name": "r", "tags": 7}]}, ": the schema's ruleSet cannot be read: invalid type"),
        ([condition("r", "true")] * 1001, ": the schema's ruleSet cannot be read: it has more than 1000 rules"),
    ],
)
def test_it_fails_closed(reasons, rules, expected):
    assert reasons(ORDER, rules, {"total": 1, "email": ""})[0].startswith(expected)


def test_all_the_fields_of_a_record_share_one_budget(reasons):
    schema = avro_record(numbers={"type": "array", "items": "int"})
    rule = on_fields("r", "message.numbers.all(n, n >= value)")
    small, large = reasons(schema, [rule], {"numbers": [1] * 100}, {"numbers": [1] * 5000})
    assert (small, large) == ("", "/r: the expression ran past its cost budget, for Order.numbers")


def test_a_field_at_the_limit_of_nesting_is_tested(reasons):
    schema = {"properties": {"n": {"type": "integer"}, "a": {"$ref": "#"}}}
    value = b'{"a":' * 255 + b'{"n":0}' + b"}" * 255
    [reason] = reasons(schema, [on_fields("r", "value > 0")], value, kind="JSON")
    assert reason == f"/r: the expression is false, for ${'.a' * 255}.n"


def test_a_record_with_no_known_schema_does_not_hold(registry, enforcer):
    engine = enforcer(policy("p", [RULE], "t", "block"), schema_registry=registry.url)
    values = [b"{}", frame(9, b"{}"), frame(registry.add("t-value", {}, "JSON"), b"{}"), None]
    assert [(each.violations, each.reasons) for each in engine.evaluate([Record("t", it) for it in values])] == [
        ({"p": [RULE]}, [f'policy "p", rule "{RULE}": the value has no schema id']),
        (
            {"p": [RULE]},
            [f'policy "p", rule "{RULE}": the value cannot be decoded: the registry does not know its schema id'],
        ),
        ({}, []),
        ({}, []),
    ]


def test_a_rule_set_that_cannot_be_read_stops_no_other_rule(registry, enforcer):
    engine = enforcer(cel("r", "value.a == 1"), policy("p", ["r"], "t", "block"), schema_registry=registry.url)
    schema_id = registry.add("t-value", {}, "JSON", ruleSet={"domainRules": 7})
    assert engine.evaluate([Record("t", frame(schema_id, b'{"a":1}'))])[0].outcome == "forward"


def test_marks_name_the_rule_and_each_condition(registry, enforcer):
    own = resource("DataQualityRule", "contract", type="EnforceSchemaRules", customErrorMessage="Ask the team")
    engine = enforcer(own, policy("p", ["contract"], "t", "mark"), schema_registry=registry.url)
    schema_id = registry.add("t-value", {}, "JSON", ruleSet=domain(*(condition(name, "false") for name in "aba")))
    [verdict] = engine.evaluate([Record("t", frame(schema_id, b"{}"))])
    assert orjson.loads(dict(verdict.headers)[MARKS]) == {"p": ["contract", "contract/a", "contract/b"]}
    assert verdict.reasons[0] == 'policy "p", rule "contract/a": Ask the team (the expression is false)'


def test_a_files_own_rule_of_that_name_keeps_its_meaning(enforcer):
    engine = enforcer(cel(RULE, "value.a > 0"), policy("p", [RULE], "t", "block"))
    assert [each.outcome for each in engine.evaluate([Record("t", b'{"a":1}'), Record("t", b'{"a":0}')])] == [
        "forward",
        "block",
    ]


def test_only_so_many_conditions_get_a_count_of_their_own(registry, tmp_path):
    rules = domain(*(condition(f"c{number}", "false") for number in range(250)))
    value = frame(registry.add("t-value", {}, "JSON", ruleSet=rules), b"{}")
    policies = load(write(tmp_path / "p.yaml", policy("p", [RULE], "t")))
    plans, evaluator = {"t": policies.plan(policies.targeting("t"))}, BatchEvaluator(0)
    batch = Batch.of([Record("t", value, offset=offset) for offset in range(3)])
    batch.resolve(plans, schema_lookup(Registry(registry.url)))
    evaluator.submit(batch, plans)
    [count], _ = orjson.loads(evaluator.drain())
    own = {f"{RULE}/c{number}": 3 for number in range(200)}
    assert count["policies"]["p"]["rules"] == {RULE: 3, **own, "(other schema rules)": 3}


@pytest.mark.parametrize("source", ["file", "registry"])
def test_check_enforces_the_rules_of_a_file_or_of_the_latest_schema(cli, tmp_path, registry, source):
    registry.add("t-value", ORDER, ruleSet=RULES)
    (tmp_path / "order.json").write_bytes(b"\xef\xbb\xbf" + orjson.dumps(VERSION) + b"\r\n")
    write(tmp_path / "p.yaml", policy("p", [RULE], "t", "block"))
    option = ["--schema", tmp_path / "order.json"] if source == "file" else ["--schema-registry", registry.url]
    lines = b'{"total":1,"email":"a@b.org"}\n{"total":1,"email":"a"}\n'
    code, output, _ = cli("check", "-f", tmp_path, "-t", "t", "-o", "json", *option, stdin=lines)
    assert code == 1
    assert [orjson.loads(line)["violations"] for line in output.splitlines()] == [{}, {"p": [RULE, f"{RULE}/email"]}]


def test_a_policy_test_takes_a_schema_with_rules_and_references(cli, tmp_path):
    (tmp_path / "shop.Order.avsc").write_bytes(orjson.dumps(ORDER | {"namespace": "shop"}))
    version = {"schema": avro_record("Sale", order="shop.Order"), "references": [{"name": "shop.Order"}]}
    version |= {
        "metadata": {"tags": {"**.total": ["MONEY"]}},
        "ruleSet": domain(on_fields("r", "false", tags=["MONEY"])),
    }
    (tmp_path / "sale.json").write_bytes(orjson.dumps(version))
    record = {"topic": "t", "schema": "sale.json", "value": {"order": {"total": 1, "email": ""}}}
    expect = {"outcome": "block", "violations": {"p": [RULE, f"{RULE}/r"]}, "reasons": ["for shop.Order.total"]}
    write(
        tmp_path / "p.yaml",
        policy("p", [RULE], "t", "block"),
        resource("PolicyTest", "a", record=record, expect=expect),
    )
    code, output, errors = cli("test", "-f", tmp_path)
    assert (code, "1 passed" in output) == (0, True), output + errors


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b'{"type": "object"}', 'invalid schema file: "schema": field required'),
        (b"[]", "it holds no object"),
        (b'{"schema":\n}', "s.json:2:1"),
        (b'{"schema": "{}", "schemaType": "XML"}', '"schemaType": input should be'),
    ],
)
def test_a_bad_schema_file_is_named(cli, tmp_path, content, expected):
    (tmp_path / "s.json").write_bytes(content)
    code, _, errors = cli("validate", "-f", write(tmp_path / "p.yaml", route("r", "t", "u", valueSchema="s.json")))
    assert (code, expected in errors, "s.json" in errors) == (2, True, True), errors


@pytest.mark.parametrize(
    "expression",
    [
        "'/a?b#c'.isUriRef() && 'https://example.org'.isUriRef() && !'a b'.isUriRef()",
        "decimals.add(decimal('0.1'), decimal(0.2)) == decimal('0.30') && decimal('1') != '1'",
        "string(decimals.div(2, 3)) == '0.66666666666666666666666666666666666667'",
        "string(decimals.sqrt(2)) == '1.4142135623730950488016887242096980786'",
        "string(decimals.round(decimal('-2.5'))) == '-3' && string(decimals.trunc(decimal('1.5'), 4)) == '1.5'",
        "decimals.sign(-2) == -1 && decimals.greatest(1, 2) == 2 && decimal(b'\\xff\\x06', 2) == -2.5",
        "timestamp(1500, 3) == timestamp('1970-01-01T00:00:01.5Z')",
    ],
)
def test_a_policys_own_rules_have_confluents_functions_too(enforcer, expression):
    engine = enforcer(cel("r", expression), cel("not", f"!({expression})"), policy("p", ["r", "not"], "t"))
    assert engine.evaluate([Record("t", b"{}")])[0].reasons == ['policy "p", rule "not": the expression is false']
