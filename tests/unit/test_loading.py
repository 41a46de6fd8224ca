"""Policy files as people write and save them."""

import random

import orjson
import pytest
import yaml

from tests.conftest import ROOT
from tests.support.resources import cel, json_schema, mask, masking, policy, resource, write
from tidegate import Enforcer, PolicyError, Record
from tidegate.policies import load
from tidegate.policies.documents import read_documents

QUICKSTART = (ROOT / "examples/quickstart/policy.yaml").read_text()


@pytest.fixture
def file(tmp_path):
    def save(content, name="policy.yaml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def failure(path):
    with pytest.raises(PolicyError) as raised:
        load(path)
    return raised.value


def test_an_error_points_at_its_place(file):
    path = file(QUICKSTART.replace("value.total > 0", "'sise(value.items) > 0'"))
    assert str(failure(path)) == (
        'error: DataQualityRule "positive-total": unknown function "sise"\n'
        f"  --> {path}:13:35\n"
        "13 | spec: {type: Cel, celExpression: 'sise(value.items) > 0'}\n"
        '   |                                   ^^^^ did you mean "size"?'
    )


@pytest.mark.parametrize(
    ("old", "new", "line", "token", "words"),
    [
        ("block:", "blok:", 21, "blok", 'did you mean "block"?'),
        ("block: {enabled", "block: {enable", 21, "enable", 'did you mean "enabled"?'),
        ("block: {enabled: true}", "block: true", 21, "true", "{enabled: true}"),
        ("  actions:", "actions:", 21, "actions", 'unknown field "actions"'),
        ("{name: orders}", "{name: orders, grop: x}", 25, "grop", 'did you mean "group"?'),
        ("{name: orders}", "{name: Orders}", 25, "Orders", "lower-case"),
        ("source: raw.orders", "account: 1, source: raw.orders", 26, "account", "unknown field"),
        ("kind: Route", "kind: Rout", 24, "Rout", 'did you mean "Route"?'),
        ("with: email", "with: emial", 7, "emial", 'did you mean "email"?'),
        ("with: email", "with: email, keepLast: 1", 7, "keepLast", 'does not go with "with: email"'),
        ("path: card", "path: 'card[x]'", 8, "[", "expected [*], [0] or ['name']"),
        ("path: card", "path: card*", 8, "c", "must be written"),
        ("path: card", "path: a.b, in: headers", 8, "a.b", "['a.b']"),
        ("[positive-total]", "[positive-totl]", 19, "positive-totl", 'did you mean "positive-total"?'),
        ("[positive-total]", "[]", 19, "[]", "needs at least one entry"),
        ("[order-pii]", "[order-pi]", 26, "order-pi", "there is no such policy"),
        ("destination: orders", "destination: other", 26, "order-pii", "targets neither"),
        ("destination: orders", "destination: ''", 26, "destination", "not a topic name"),
        ("source: raw.orders", "source: '*.orders'", 26, "'*.orders'", "a * may only come last"),
        ("value.total > 0", "total > 0", 13, "total", "a field of the record is value.total"),
        ("value.total > 0", "value.total = 0", 13, "=", 'compare with "=="'),
        ("value.total > 0", 'value.a.matches("(")', 13, '"("', "invalid regular expression: unclosed group"),
        ("value.total > 0", 'value.a.matches("\\d")', 13, "\\", "raw string"),
        ("value.total > 0", 'timestamp("2026-01-01") < timestamp', 13, '"2026-01-01"', "invalid timestamp"),
        ("value.total > 0", "value.a.size(1)", 13, "size", "does not take 1 argument"),
        (
            "{type: Cel, celExpression: value.total > 0}",
            "\n  type: Cel\n  celExpression: |\n    size('é') > 0 &&\n    siz('é')",
            17,
            "siz",
            "size",
        ),
        ("0}\n---\n", "0}\n", 14, "a", "a line of --- separates resources"),
        ("  rules:", "\trules:", 19, "\t", "invalid YAML"),
        ("raw.orders", '"${UNSET_SOURCE}"', 26, '"', "UNSET_SOURCE is not set"),
    ],
)
def test_mistakes_are_named_with_their_place(file, old, new, line, token, words):
    assert old in QUICKSTART
    [problem] = failure(file(QUICKSTART.replace(old, new))).problems
    place = problem.place
    assert (place.line, place.text[place.column - 1 :][: place.width]) == (line, token)
    assert words in problem.render()


def test_every_faulty_rule_is_reported_at_once(tmp_path):
    rules = [
        cel("a", "1 +"),
        json_schema("b", {"type": "strng"}),
        json_schema("c", "{"),
        json_schema("d", {"pattern": "("}),
    ]
    assert len(failure(write(tmp_path / "p.yaml", *rules)).problems) == 4


def test_a_name_is_defined_once(tmp_path):
    for name in ("a.yaml", "b.yaml"):
        write(tmp_path / name, cel("r", "true"))
    assert f"first at {tmp_path / 'a.yaml'}:1" in str(failure(tmp_path))
    assert load([tmp_path / "a.yaml", tmp_path / "a.yaml"]).checks == {}


@pytest.mark.parametrize(
    "save",
    [
        lambda text: ("\ufeff" + text, "p.yaml"),
        lambda text: (text.replace("\n", "\r\n"), "p.YML"),
        lambda text: ("\n\n---\n# nothing\n---\n" + text.replace("\n", "  \n\n") + "---\n", "p.yaml"),
        lambda text: (
            b"\xef\xbb\xbf"
            + orjson.dumps(list(yaml.safe_load_all(text)), option=orjson.OPT_INDENT_2).replace(b"  ", b"\t"),
            "p.json",
        ),
    ],
    ids=["BOM", "CRLF", "blank lines", "JSON with tabs"],
)
def test_files_as_users_save_them(file, save):
    [verdict] = Enforcer.from_path(file(*save(QUICKSTART)).parent).evaluate(
        [Record("orders", b'{"card":"123456","total":0}')]
    )
    assert (verdict.outcome, verdict.value) == ("block", b'{"card":"**3456","total":0}')


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (QUICKSTART.encode("utf-16"), "not UTF-8"),
        (b"a: 1\nb: caf\xe9", "policy.yaml:2:7"),
        (b"a: \0", "control character"),
        (b"", "no resources were found"),
        (b"- 1", "a resource needs"),
        (b"#" * (4 * 1024 * 1024 + 1), "larger than the limit of 4 MiB"),
        (b"[" * 100_000, "nesting depth|nests deeper than the limit of 100"),
        (b"a: &a [*a]", 'there is no anchor "a"'),
        (b"a: !!python/object:os.system x", "unknown YAML tag"),
        (
            b"a0: &a0 [1]\n" + b"".join(b"a%d: &a%d [%s]\n" % (n + 1, n + 1, b"*a%d," % n * 9) for n in range(12)),
            "aliases expanded",
        ),
        (b"a0: &a0 [1]\n" + b"".join(b"a%d: &a%d [*a%d]\n" % (n + 1, n + 1, n) for n in range(200)), "nests deeper"),
    ],
    ids=range(11),
)
def test_unreadable_files_are_refused(file, content, words):
    with pytest.raises(PolicyError, match=words):
        load(file(content))


def test_a_missing_file_is_named(tmp_path):
    assert f"No such file or directory\n  --> {tmp_path / 'absent'}" in str(failure(tmp_path / "absent"))


def test_yaml_is_version_1_2(file):
    [document] = read_documents(
        file("[NO, on, 2026-01-01, 1:30, 010, 0x1f, 1e3, ~, !!str 1, {<<: {a: 1, b: 1}, b: 2, 3: x}]")
    )
    assert document.data == ["NO", "on", "2026-01-01", "1:30", 10, 31, 1000.0, None, "1", {"a": 1, "b": 2, "3": "x"}]


def test_seeded_json_reads_as_orjson_reads_it(file):
    rng = random.Random(2)
    pieces = [
        "a",
        "é",
        "😀",
        r"\ud83d\ude00",
        r"\\",
        r"\\ud83d",
        r"\"",
        r"\/",
        r"\n",
        "#",
        ": ",
        "\x7f",
        "\x85",
        "\u2028",
        "<<",
        "\ufffe",
    ]

    def text(depth):
        kind = rng.randrange(5 if depth < 3 else 3)
        if kind == 0:
            return rng.choice(["true", "null", "-0.5", "1E3", "12"])
        if kind < 3:
            return '"' + "".join(rng.choices(pieces, k=rng.randrange(4))) + '"'
        parts = [text(depth + 1) for _ in range(rng.randrange(4))]
        if kind == 3:
            return f"[{','.join(parts)}]"
        colon = rng.choice([":", " : ", ":\n\t"])
        return "{" + ",".join(f'"k{at}"{colon}{part}' for at, part in enumerate(parts)) + "}"

    content = f"[{','.join(text(0) for _ in range(500))}]"
    assert read_documents(file(content, "data.json"))[0].data == orjson.loads(content)


def test_variables_fill_values_and_cannot_add_structure(file, monkeypatch):
    monkeypatch.setenv("TEXT", "x\nblock: {enabled: false}")
    monkeypatch.setenv("EMPTY", "")
    [document] = read_documents(file('a: ${TEXT}\nb: ${EMPTY:-4}\nc: "${UNSET:-4}"\nd: $${TEXT} ^a$\n# ${UNSET}'))
    assert document.data == {"a": "x\nblock: {enabled: false}", "b": 4, "c": "4", "d": "${TEXT} ^a$"}


def test_a_bare_boolean_is_an_expression(file):
    enforcer = Enforcer.from_path(file(QUICKSTART.replace("value.total > 0", "false")))
    assert enforcer.evaluate([Record("orders", b"{}")])[0].outcome == "block"


def test_a_conduktor_export_loads_unchanged(tmp_path):
    rule, checks = cel("r", "false", displayName="R", description=None, schema=None), policy("p", ["r"], "t", "block")
    stamps = {
        "createdAt": "2026-01-01T00:00:00Z",
        "updatedAt": "2026-01-01T00:00:00Z",
        "createdBy": "a",
        "updatedBy": "b",
    }
    rule["metadata"] |= stamps | {"attachedPolicies": ["p"], "labels": {"team": "orders"}}
    checks["metadata"] |= stamps | {"group": "orders-team", "status": "Ready", "nameForDisplay": "P"}
    alert = resource("Alert", "Too many", type="DataQualityPolicyAlert", policyName="p") | {"apiVersion": "v3"}
    enforcer = Enforcer.from_path(write(tmp_path / "export.yaml", rule, checks, alert))
    assert enforcer.evaluate([Record("t", b"{}")])[0].violations == {"p": ["r"]}


@pytest.mark.parametrize("options", [{"subjectIn": "key"}, {"subject": None}])
def test_an_encrypt_mask_with_half_a_subject_is_refused(tmp_path, options):
    [problem] = failure(write(tmp_path / "p.yaml", masking("m", "t", mask("a", "encrypt", **options)))).problems
    assert '"subject" is missing or empty' in problem.message


@pytest.mark.parametrize(("options", "warnings"), [({}, 1), ({"keyspace": "cards"}, 0), ({"subject": "id"}, 0)])
def test_an_encrypt_mask_that_may_have_forgotten_its_subject_is_warned_of(tmp_path, options, warnings):
    policies = load(write(tmp_path / "p.yaml", masking("m", "t", mask("a", "encrypt", **options))))
    assert ["everyone shares one key" in each.message for each in policies.warnings()] == [True] * warnings
