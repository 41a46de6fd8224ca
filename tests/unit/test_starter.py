"""What `init` drafts from a sample: it hides what was planted, blocks nothing, and passes its own test."""

import random
import uuid

import orjson
import pytest

from tests.support.debezium import change, column, connect, connect_change
from tests.support.encodings import compile_proto, record, write_avro
from tests.support.registry import frame
from tidegate import Record
from tidegate._native import evaluate
from tidegate.errors import UsageError
from tidegate.policies import load
from tidegate.policies.routing import resolve
from tidegate.registry import Registry, schema_lookup
from tidegate.routes.plans import route_plans
from tidegate.starter.draft import Draft
from tidegate.starter.drafting import draft_for
from tidegate.testing import run_tests

# Every personal value in these samples holds one of these.
PLANTED = [b"zelda", b"Zelda", b"7700900"]


@pytest.fixture
def drafted(tmp_path):
    def draft(values, keys=(), headers=None, schemas=None, topic="orders", blocked=0, later=()):
        """The draft, and its verdicts on the sample and on `later` values and keys."""

        def encoded(data):
            return data if isinstance(data, bytes | None) else orjson.dumps(data)

        keys = keys or [None] * len(values)
        records = [
            Record(topic, encoded(value), encoded(key), headers) for value, key in zip(values, keys, strict=True)
        ]
        draft = draft_for(Draft("copy", topic, "safe", None), records, schemas)
        records += [Record(topic, encoded(value), encoded(key)) for value, key in later]
        (tmp_path / "p.yaml").write_text(draft.render())
        policies = load(tmp_path / "p.yaml")
        assert [each.diff for each in run_tests(policies)] == [""]
        assert not policies.warnings()
        [source] = resolve(policies, [topic]).sources
        verdicts = evaluate(records, {topic: route_plans(policies, source, None)}, schemas and schema_lookup(schemas))
        assert sum(each.outcome != "forward" for each in verdicts) == blocked
        shown = draft.render() + repr([(each.key, each.value, each.headers) for each in verdicts])
        assert not [each for each in PLANTED if each.decode() in shown]
        return draft, verdicts

    return draft


def fates(draft):
    return {each.path: each.fate for each in draft.values}


def test_only_a_field_with_evidence_is_kept(drafted):
    def order(n):
        return {
            "id": f"o-{n}",
            "customerId": 7700900 + n,
            "total": n * 1.5,
            "colour": ["red", "dark-blue"][n % 2],
            "createdAt": "2026-01-31T12:00:00Z",
            "items": [{"sku": f"A{n}", "count": 2, "giftNote": "For Zelda Quill"}],
            "email": f"zelda{n}@example.org",
            "vorname": ["Zelda", "Zeldan"][n % 2],
            "user": ["zelda", "zeldan"][n % 2],
            "password": "zelda",
            "kontakt": 447700900100 + n,
            "salary": 7700900,
            "prefs": '{"who": "zelda"}',
            "seenBy": None,
            "visits": {f"zelda_{chr(97 + n % 26)}{n}": 1},
            "coupon": None,
        }

    keys, headers = [b"zelda%d" % (n % 5) for n in range(40)], {"who": "zelda"}
    draft, verdicts = drafted([order(n) for n in range(40)], keys, headers)
    kept = [path for path, fate in fates(draft).items() if fate == "keep"]
    assert kept == ["id", "total", "colour", "createdAt", "items[*].sku", "items[*].count"]
    assert (fates(draft)["customerId"], fates(draft)["visits.*"]) == ("token", "remove")
    assert len({each.key for each in verdicts}) == 5


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_change_events_paths_start_at_the_row_and_its_key_still_joins(drafted, wrapped):
    columns = [column("id", "int32", optional=False), column("plan", "string"), column("email", "string")]
    rows = [{"id": 7700900 + n, "plan": "pro", "email": "zelda@example.org"} for n in range(4)]
    events = [connect_change(columns, None, row) if wrapped else change(None, row) for row in rows]
    keys = [connect(columns[:1], {"id": row["id"]}) if wrapped else {"id": row["id"]} for row in rows]
    draft, [first, *_] = drafted([*events, None], [*keys, keys[0]], topic="shop.public.customers")
    assert (draft.is_debezium, fates(draft)) == (True, {"id": "token", "plan": "keep", "email": "redact"})
    key, value = (each.get("payload", each) for each in map(orjson.loads, (first.key, first.value)))
    assert key["id"] == value["after"]["id"]


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (lambda n: b"%d" % n, ({"$": "hash"}, "token")),
        (lambda n: b"%d" % n if n % 2 else b"zelda", ({"$": "hash"}, "token")),
        (lambda n: n.to_bytes(4), ({"$": "token"}, "token")),
        (lambda n: {"id": n}, ({"$": "token"}, "token")),
        (lambda n: {"order": n, "user": "zelda"}, ({"$": "token", "user": "hash"}, "token")),
        (lambda n: {"id": 3 - n}, ({"$": "token"}, "keep")),
    ],
)
def test_no_pseudonym_stands_beside_the_value_that_it_hides(drafted, key, expected):
    events = [change(None, {"id": n, "total": 20}) for n in range(4)]
    draft, _ = drafted([*events, None], [key(n) for n in range(5)])
    assert ({each.path: each.fate for each in draft.keys}, fates(draft)["id"]) == expected


@pytest.mark.parametrize("key", [lambda n: b"%d" % n, lambda n: {"id": n}])
def test_a_key_of_another_shape_is_hidden_too(drafted, key):
    later = [(None, b"zelda.quill"), ({"id": 7}, {"id": 7, "owner": "Zelda Quill"}), ({"id": 8}, b"zelda@example.org")]
    drafted([*({"id": n} for n in range(9)), None], [*map(key, range(9)), b"zelda.quill"])
    _, verdicts = drafted([{"id": n} for n in range(9)], list(map(key, range(9))), later=later)
    assert all(each.key for each in verdicts)


@pytest.mark.parametrize(
    ("topic", "value", "expected"),
    [
        ("logins", {"id": "zelda.quill1"}, {"id": "hash"}),
        ("customer-plans", {"id": 7700900}, {"id": "token"}),
        ("shop.orders-v2", {"id": "o-1", "productId": 7}, {"id": "keep", "productId": "keep"}),
        ("orders", {"actor": {"id": "zelda"}, "to": {"id": 7700900}}, {"actor.id": "hash", "to.id": "token"}),
        ("orders", {"callerId": "07700900", "loyaltyId": "zelda"}, {"callerId": "hash", "loyaltyId": "hash"}),
        (
            "orders",
            {"CALLERID": 5, "buyer": 6, "loyaltyNo": 7},
            dict.fromkeys(["CALLERID", "buyer", "loyaltyNo"], "token"),
        ),
        ("orders", {"items": [{"id": 1}], "paid": 1}, {"items[*].id": "keep", "paid": "keep"}),
        ("orders", {"drop": {"at": [52.33345, 13.32117]}}, {"drop.at[*]": "redact"}),
        ("orders", {"drop": {"x": 13.32117, "weight": 2.5}}, {"drop.x": "redact", "drop.weight": "keep"}),
        ("orders", {"buyer": {"yob": 1984, "shoe": 9}}, {"buyer.yob": "redact", "buyer.shoe": "redact"}),
        ("orders", {"handy": 77009001, "gift": True}, {"handy": "redact", "gift": "keep"}),
        ("pg.patients", {"smokes": True, "visitCount": 2}, {"smokes": "redact", "visitCount": "keep"}),
        ("orders", {"extra": None, "userId": None}, {"extra": "nullify", "userId": "nullify"}),
        ("orders", 7700900, {"$": "redact"}),
        ("orders", [7700900], {"$": "redact"}),
        ("orders", b"Zelda signed in", {"$": "redact"}),
    ],
)
def test_in_doubt_a_field_is_hidden(drafted, topic, value, expected):
    draft, _ = drafted([value] * 3, topic=topic)
    assert fates(draft) == expected


def test_each_kept_field_has_its_reason_and_repeating_is_none(drafted):
    draft, _ = drafted([{"total": 1, "floor": n % 3, "packer": ["zelda", "zeldan"][n % 2]} for n in range(40)])
    lines = ['    - "total"  # an amount, by its name', '    - "floor"  # CHECK: a number of unknown meaning']
    assert [line for line in draft.render().splitlines() if line.startswith('    - "')] == lines


@pytest.mark.parametrize(("records", "people"), [(4, 4), (120, 80), (1000, 12)])
@pytest.mark.parametrize("score", [9, "won", {"points": 9}])
def test_many_rare_names_beside_a_field_are_a_maps_keys(drafted, records, people, score):
    rows = [
        {"game": n, f"zelda_{chr(97 + n % people % 26)}{chr(97 + n % people // 26)}": score} for n in range(records)
    ]
    draft, _ = drafted(rows)
    assert (fates(draft), "To let some pass" in draft.notes[0]) == ({"*": "remove"}, True)
    draft, _ = drafted([{"total": 1, "scores": row} for row in rows])
    assert fates(draft) == {"total": "keep", "scores.*": "remove"}


def test_what_was_empty_in_the_sample_lets_no_later_name_through(drafted):
    names = {"Zelda Quill": 1}
    later = [({"total": 1, "meta": names, "extra": names, "items": [names]}, None)]
    _, verdicts = drafted([{"total": 1, "meta": {}, "extra": None, "items": [{}]}] * 3, later=later)
    assert verdicts[-1].value == b'{"total":1,"meta":{},"extra":null,"items":[{}]}'


def test_a_field_of_several_shapes_is_hidden_in_each(drafted):
    draft, _ = drafted([{"a": 1, "b": "zelda"}, {"a": ["zelda"], "b": {"Zelda Quill": 1}}] * 2)
    assert fates(draft) == {"a": "redact", "b": "remove"}


@pytest.mark.parametrize("count", [1, 5])
def test_what_the_scan_finds_in_an_events_own_fields_is_masked(drafted, count):
    source = {"connector": "oracle", "name": "pg", "user_name": "zelda@example.org", "query": "zelda@example.org"}
    draft, [first, *_] = drafted([change(None, {"plan": "pro"}, **source)] * count, topic="patients")
    assert [each.path for each in draft.events] == ["source.user_name"]
    assert orjson.loads(first.value)["source"] == {"table": "customers", **source, "user_name": "****", "query": "****"}


def test_a_field_that_repeats_an_identifier_is_one(drafted):
    draft, _ = drafted([{"id": 7700900 + n, "userId": 7700900 + n, "total": 1} for n in range(3)])
    assert fates(draft) == {"id": "token", "userId": "token", "total": "keep"}


def test_mongodbs_rows_are_read_from_their_strings(drafted):
    row = orjson.dumps({"_id": {"$oid": "5f" * 12}, "plan": "pro", "email": "zelda@example.org"}).decode()
    draft, _ = drafted([change(None, row)] * 3, [{"id": '{"$oid": "7700900"}'}] * 3)
    assert (fates(draft)["plan"], fates(draft)["email"]) == ("keep", "redact")


def test_real_change_events_are_all_forwarded(drafted, testdata):
    files = list((testdata / "debezium").glob("*/*.json"))
    assert files
    for file in files:
        draft, [verdict, *_] = drafted([file.read_bytes()] * 3)
        assert (draft.is_debezium, "keep" in fates(draft).values(), b"@" in verdict.value) == (True, True, False), file


def test_a_pseudonym_that_its_type_cannot_hold_gives_way(drafted):
    columns = [column("userId", "int16"), column("plan", "string")]
    draft, _ = drafted([connect(columns, {"userId": 7, "plan": "pro"})] * 3)
    assert fates(draft) == {"userId": "redact", "plan": "keep"}


def test_avro_is_read_by_the_registry_and_its_tags_count(drafted, registry):
    schema = record("Order", status="string", level=("int", {"confluent:tags": ["PII"]}), userId="string")
    key = record("Key", id="int", shop="string")
    ids = registry.add("orders-value", schema), registry.add("orders-key", key)
    values = [frame(ids[0], write_avro(schema, {"status": "paid", "level": 3, "userId": "zelda"}))] * 3
    keys = [frame(ids[1], write_avro(key, {"id": n, "shop": "zelda"})) for n in range(3)]
    draft, verdicts = drafted(values, keys, schemas=Registry(registry.url))
    assert fates(draft) == {"status": "keep", "level": "redact", "userId": "hash"}
    assert {each.key[:5] for each in verdicts} == {keys[0][:5]}
    with pytest.raises(UsageError, match="pass --schema-registry"):
        drafted(values, keys)
    with pytest.raises(UsageError, match="does not know its schema id"):
        drafted([frame(99, b"x")], schemas=Registry(registry.url))


def test_protobuf_is_read_by_the_registry(drafted, registry):
    text = 'syntax = "proto3"; message Order { string status = 1; string email = 2; int64 total = 3; }'
    message = compile_proto(text)("Order")(status="paid", email="zelda@example.org", total=5)
    value = frame(registry.add("orders-value", text, "PROTOBUF"), b"\0" + message.SerializeToString())
    draft, _ = drafted([value] * 3, schemas=Registry(registry.url))
    assert fates(draft) == {"status": "keep", "email": "redact", "total": "keep"}


def test_a_field_is_removed_where_a_json_schema_refuses_its_redaction(drafted, registry):
    schema_id = registry.add("orders-value", {"properties": {"email": {"type": "string", "pattern": "@"}}}, "JSON")
    draft, _ = drafted([frame(schema_id, b'{"email":"zelda@example.org"}')] * 3, schemas=Registry(registry.url))
    assert fates(draft) == {"email": "remove"}


@pytest.mark.parametrize(
    ("make", "key_format"),
    [
        (lambda n: n.to_bytes(4), "int"),
        (lambda n: n.to_bytes(8), "long"),
        (lambda n: uuid.UUID(int=n << 100 | 255).bytes, "uuid"),
        (lambda n: b"\xff" * n + b"zelda", "bytes"),
        (lambda n: {"zelda@example.org": n}, "bytes"),
        (lambda n: b"%d" % n, "auto"),
    ],
)
def test_keys_of_any_kind_are_hidden_and_stay_apart(drafted, make, key_format):
    keys = [make(n) for n in range(1, 6)]
    draft, verdicts = drafted([{"total": 1}] * 5, keys)
    assert draft.key_format == key_format
    assert len({each.key for each in verdicts} - {each for each in keys if isinstance(each, bytes)}) == 5


@pytest.mark.parametrize(
    ("values", "format", "note"),
    [
        ([], "auto", "no values"),
        ([b"Zelda Quill signed in"], "string", "are text"),
        ([b"\x08\x01zelda"], "bytes", "are binary"),
        (["zelda", 7700900], "auto", "No field"),
    ],
)
def test_a_topic_with_no_fields_is_hidden_whole_and_says_so(drafted, values, format, note):
    draft, _ = drafted(values)
    assert (draft.format, note in draft.notes[0]) == (format, True)


def test_records_that_it_would_block_are_told_of(drafted):
    draft, _ = drafted([{"total": 1}, {"total": 2}, b"zelda"], blocked=1)
    assert draft.notes[0].startswith("It would block 1 of the 3 sampled records. The latest reason: ")


@pytest.mark.parametrize("seed", range(40))
def test_any_shapes_and_names_give_a_draft_that_holds(drafted, seed):
    chance = random.Random(seed)
    names = [
        "id",
        "status",
        "email",
        "a.b",
        "it's",
        "no",
        "null",
        "${HOME}",
        "é",
        "a b",
        "$ref",
        "userId",
        "before",
        "*",
    ]

    def value(depth):
        leaves = [1, 2.5, True, None, "paid", "zelda@example.org", "Call Zelda", '{"id": "Call Zelda"}', "{x"]
        leaves.append({"zelda@example.org": 1})
        if not depth or chance.random() < 0.4:
            return chance.choice(leaves)
        members = {name: value(depth - 1) for name in chance.sample(names, chance.randrange(5))}
        return chance.choice([members, members, list(members.values())])

    shapes = [{name: value(3) for name in chance.sample(names, 8)} for _ in range(chance.randint(1, 3))]
    drafted(chance.choice([shapes, shapes, [[each] for each in shapes]]) * chance.randint(1, 4))
