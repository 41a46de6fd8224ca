import random
import uuid

import orjson
import pytest

from tests.conftest import HASH_KEY, hashed
from tests.support.resources import mask, masking
from tidegate import PolicyError, Record


@pytest.fixture
def masked(enforcer):
    def apply(value, *masks, key=None, headers=None, **formats):
        [verdict] = enforcer(masking("m", "t", *masks), **formats).evaluate([Record("t", value, key, headers)])
        return verdict

    return apply


def as_long(text):
    return int(hashed(text)[:16], 16) >> 1


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("a.b", '{"a":{"b":1,"c":1},"b":1}', '{"a":{"b":0,"c":1},"b":1}'),
        ("$.a", '{"a":1}', '{"a":0}'),
        ("$", '{"a":[1,{"b":true}],"c":null}', '{"a":[0,{"b":false}],"c":null}'),
        ("$id", '{"$id":1,"id":1}', '{"$id":0,"id":1}'),
        ("a[*].b", '{"a":[{"b":1},{"c":1},{"b":1}]}', '{"a":[{"b":0},{"c":1},{"b":0}]}'),
        ("a.b", '{"a":[{"b":1},[[{"b":1}]]]}', '{"a":[{"b":0},[[{"b":0}]]]}'),
        ("b", '[{"b":1},{"b":1}]', '[{"b":0},{"b":0}]'),
        ("a[1]", '{"a":[1,1,1]}', '{"a":[1,0,1]}'),
        ("a[1]", '{"a":[[1],[1]]}', '{"a":[[1],[0]]}'),
        ("a[3]", '{"a":[1],"b":[1,1]}', '{"a":[1],"b":[1,1]}'),
        ("a.*", '{"a":{"x":1,"y":1},"b":1}', '{"a":{"x":0,"y":0},"b":1}'),
        ("a.*.b", '{"a":{"x":{"b":1,"c":1},"y":{"b":1}}}', '{"a":{"x":{"b":0,"c":1},"y":{"b":0}}}'),
        ("['a.b'].c", '{"a.b":{"c":1},"a":{"b":{"c":1}}}', '{"a.b":{"c":0},"a":{"b":{"c":1}}}'),
        ("..b", '{"b":1,"a":[{"x":{"b":1}}],"c":1}', '{"b":0,"a":[{"x":{"b":0}}],"c":1}'),
        ("a..b", '{"b":1,"a":{"x":{"b":{"b":1}}}}', '{"b":1,"a":{"x":{"b":{"b":0}}}}'),
        ("..a.b", '{"a":{"a":{"b":1},"b":1,"c":1}}', '{"a":{"a":{"b":0},"b":0,"c":1}}'),
        ("é", r'{"\u00e9":1,"é":1}', r'{"\u00e9":0,"é":0}'),
        ("a.b", '{"a":{"b":1},"a":{"b":1}}', '{"a":{"b":0},"a":{"b":0}}'),
    ],
)
def test_paths(masked, path, before, after):
    assert masked(before, mask(path, "redact")).value.decode() == after


@pytest.mark.parametrize(
    ("method", "options", "before", "after"),
    [
        ("constant", {"value": {"x": ['"']}}, {"a": 1}, {"x": ['"']}),
        ("constant", {"value": "x"}, None, None),
        ("nullify", {}, [1, 2], None),
        ("redact", {}, ["a", 1.5, True, None, {}], ["****", 0, False, None, {}]),
        ("partial", {"keepLast": 4}, "4111111111111111", "************1111"),
        ("partial", {"keepLast": 4}, 4111111111111111, "************1111"),
        ("partial", {"keepFirst": 1, "keepLast": 1}, '"é😀\n', '"**\n'),
        ("partial", {"keepFirst": 2, "keepLast": 2}, "abcd", "****"),
        ("partial", {}, "abc", "***"),
        ("email", {}, "élodie@example.org", "é****@example.org"),
        ("email", {}, ["ada", "@x.org", "a@", "a@x.org, b@y.org", "a@x.org 555 0100", 7], ["****"] * 6),
        ("hash", {}, {"a": "é", "b": [True]}, {"a": hashed("é"), "b": [hashed("true")]}),
        ("hash", {}, [42, 42.0, "42"], [hashed("42")] * 3),
        ("hash", {"as": "long"}, [42, "ada"], [as_long("42"), as_long("ada")]),
    ],
)
def test_methods(masked, method, options, before, after):
    assert orjson.loads(masked(orjson.dumps({"f": before}), mask("f", method, **options)).value) == {"f": after}


def test_numbers_hash_by_their_exact_value(masked):
    verdict = masked(rb'[1.10, 4.2e1, 123456789012345678901234567890, "\u0034\u0032"]', mask("$", "hash"))
    assert orjson.loads(verdict.value) == [
        hashed(text) for text in ("1.1", "42", "123456789012345678901234567890", "42")
    ]


def test_untouched_bytes_are_identical(masked):
    before = b' {"z" : 1.10,\r\n\t"big":9007199254740993, "s":"\\u00e9\\/", "e":1E+400, "x" : "secret" , "n":-0.0 } '
    assert masked(before, mask("x", "redact")).value == before.replace(b"secret", b"****")
    assert masked(before, mask("absent", "redact")).value is before


def test_the_strongest_mask_wins_a_field_and_ties_go_by_policy_name(enforcer):
    order = ["remove", "nullify", "constant", "redact", "hash", "email", "partial"]
    results = [{}, {"f": None}, {"f": "c"}, {"f": "****"}, {"f": hashed("a@b.c")}, {"f": "a****@b.c"}, {"f": "*****"}]
    record = Record("t", b'{"f":"a@b.c"}')
    for first, result in enumerate(results):
        masks = [mask("f", method, **({"value": "c"} if method == "constant" else {})) for method in order[first:]]
        assert orjson.loads(enforcer(masking("m", "t", *reversed(masks))).evaluate([record])[0].value) == result
    tied = [masking(name, "t", mask("f", "constant", value=name)) for name in ("b", "a", "c")]
    assert enforcer(*tied).evaluate([record])[0].value == b'{"f":"a"}'


def test_masks_inside_one_another(masked):
    value = b'{"p":{"a":"x","b":"y"}}'
    assert masked(value, mask("p", "partial"), mask("p.a", "remove")).value == b'{"p":{"b":"*"}}'
    assert masked(value, mask("p", "redact"), mask("p.a", "partial")).value == b'{"p":{"a":"****","b":"****"}}'
    assert masked(value, mask("p", "constant", value=1), mask("p.a", "remove")).value == b'{"p":1}'


def test_removal_leaves_valid_json_on_seeded_documents(enforcer):
    rng = random.Random(1)

    def document(depth):
        kind = rng.randrange(4 if depth < 4 else 2)
        if kind < 2:
            return rng.choice([1, "s", None])
        names = rng.sample("abcd", rng.randrange(5))
        return [document(depth + 1) for _ in names] if kind == 2 else {name: document(depth + 1) for name in names}

    def expected(data, under=None):
        if isinstance(data, list):
            return [expected(each) for at, each in enumerate(data) if each is None or under != "c" or at > 1]
        if isinstance(data, dict):
            return {name: expected(each, name) for name, each in data.items() if each is None or name not in "ab"}
        return data

    documents = [{"d": document(0)} for _ in range(3000)]
    engine = enforcer(masking("m", "t", *(mask(path, "remove") for path in ("..a", "..b", "..c[0]", "..c[1]"))))
    records = [Record("t", orjson.dumps(each, option=rng.choice([0, orjson.OPT_INDENT_2]))) for each in documents]
    assert [orjson.loads(verdict.value) for verdict in engine.evaluate(records)] == list(map(expected, documents))


ID = uuid.UUID("a6cecc1b-78e5-4061-b311-d8a3c2ce6f44")


@pytest.mark.parametrize(
    ("key_format", "key", "key_mask", "after"),
    [
        ("auto", b"42", mask("$", "hash", "key"), hashed("42").encode()),
        ("auto", b' {"id": 42}', mask("id", "redact", "key"), b' {"id": 0}'),
        ("auto", b"{ada}", mask("$", "partial", "key", keepLast=1), b"****}"),
        ("auto", None, mask("$", "hash", "key"), None),
        ("auto", b"ada", mask("$", "nullify", "key"), None),
        ("json", b'"ada"', mask("$", "redact", "key"), b'"****"'),
        ("bytes", b"\xff\xfe", mask("$", "redact", "key"), b""),
        ("bytes", b"\xff\xfe", mask("$", "partial", "key", keepLast=1), b"*\xfe"),
        ("int", (7).to_bytes(4), mask("$", "constant", "key", value=-1), b"\xff" * 4),
        ("long", (42).to_bytes(8), mask("$", "hash", "key", **{"as": "long"}), as_long("42").to_bytes(8)),
        ("uuid", ID.bytes, mask("$", "hash", "key"), bytes.fromhex(hashed(str(ID))[:32])),
        ("uuid", str(ID).encode(), mask("$", "redact", "key"), str(uuid.UUID(int=0)).encode()),
    ],
)
def test_keys(masked, key_format, key, key_mask, after):
    verdict = masked(b"not read", key_mask, key=key, key_format=key_format)
    assert (verdict.outcome, verdict.key) == ("forward", after)


@pytest.mark.parametrize(
    ("key_format", "key", "reason"),
    [
        ("auto", (42).to_bytes(8), "set keyFormat"),
        ("auto", b"\xff\xfe", "keyFormat"),
        ("auto", b'{"a":' * 300 + b"1" + b"}" * 300, "nests deeper than the limit of 256"),
        ("long", b"42", "a long has 8 bytes"),
        ("long", (42).to_bytes(8), "$ (long) cannot hold the result of hash"),
    ],
    ids=range(5),
)
def test_a_key_that_cannot_be_masked_blocks_and_is_left_out(masked, key_format, key, reason):
    verdict = masked(b"{}", mask("$", "hash", "key"), key=key, key_format=key_format)
    assert (verdict.outcome, verdict.key, verdict.value) == ("block", None, b"{}")
    assert reason in verdict.reasons[0]


def test_a_key_is_decoded_only_when_needed(masked):
    assert masked(b"{}", mask("a", "redact"), key=(42).to_bytes(8)).outcome == "forward"


def test_headers(masked):
    headers = [("x-user", b"ada"), ("gone", b"1"), ("a.b", b"2"), ("x-user", None), ("x-user", b"42"), ("raw", b"\xff")]
    masks = [("x-user", "hash"), ("gone", "remove"), ("['a.b']", "nullify"), ("raw", "redact")]
    assert masked(b"{}", *(mask(*each, "headers") for each in masks), headers=headers).headers == [
        ("x-user", hashed("ada").encode()),
        ("a.b", None),
        ("x-user", None),
        ("x-user", hashed("42").encode()),
        ("raw", b""),
    ]
    assert masked(b"{}", mask("$", "redact", "headers"), headers=headers[:2]).headers == [
        ("x-user", b"****"),
        ("gone", b"****"),
    ]
    verdict = masked(b"{}", mask("absent", "redact", "headers", required=True), headers=headers)
    assert (verdict.outcome, verdict.headers) == ("block", [])


def test_the_hash_key_comes_from_a_variable_or_a_file(masked, tmp_path, monkeypatch):
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbf" + HASH_KEY.encode() + b"\r\n")
    monkeypatch.setenv("OTHER", "other")
    verdict = masked(b"[1,1]", mask("[0]", "hash", keyFile="key"), mask("[1]", "hash", keyEnv="OTHER"))
    assert orjson.loads(verdict.value) == [hashed("1"), hashed("1", "other")]


@pytest.mark.parametrize("source", [{}, {"keyEnv": "UNSET"}, {"keyFile": "absent"}, {"keyFile": "blank"}], ids=str)
def test_no_hash_key_is_a_load_error(masked, tmp_path, monkeypatch, source):
    monkeypatch.setenv("TIDEGATE_HASH_KEY", "")
    (tmp_path / "blank").write_text("\n")
    with pytest.raises(PolicyError, match="a hash mask needs a key"):
        masked(b"1", mask("$", "hash", **source))


def test_change_events_are_masked_before_and_after(enforcer, testdata):
    """Reads Debezium's events from the outside test data."""
    columns = ["email", "first_name", "name", "item", "customerid", "varchar_c"]
    masks = [mask(f"..{side}.{column}", "hash") for side in ("before", "after") for column in columns]
    files = sorted((testdata / "debezium").glob("*/*.json"))
    verdicts = enforcer(masking("m", "t", *masks)).evaluate(Record("t", file.read_bytes()) for file in files)
    sides = []
    for file, verdict in zip(files, verdicts, strict=True):
        event = orjson.loads(file.read_bytes())
        for side in ("before", "after"):
            if row := event.get("payload", event)[side]:
                row |= {column: hashed(str(row[column])) for column in columns if column in row}
                sides.append(side)
        assert orjson.loads(verdict.value) == event, file.name
    assert (len(files), sides.count("before"), sides.count("after")) == (11, 4, 10)
