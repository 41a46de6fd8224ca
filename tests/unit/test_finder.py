"""The native finder, on records that need no broker."""

import io
import random

import fastavro
import orjson
import pytest
from confluent_kafka import Message

from tests.support.registry import frame
from tidegate._native import Batch, Finder, Schema

ID = [("value", "id", "subject")]


def message(value, key=None, headers=None, offset=0):
    value = value if isinstance(value, bytes | None) else orjson.dumps(value)
    return Message(topic="t", partition=0, offset=offset, key=key, value=value, headers=headers)


def shape(places=ID, *, everywhere=False, headers=(), formats=(("auto", "auto"),), **more):
    return {"headers": headers, "formats": formats, "places": places, "everywhere": everywhere, **more}


def search(messages, *shapes, texts=("42",), keys=(), lookup=None):
    shapes = shapes or [shape()]
    spec = orjson.dumps({"texts": texts, "shapes": shapes, "copies": True})
    finder = Finder(spec, [(None, None) for each in shapes for _ in each["formats"]], list(keys))
    return orjson.loads(finder.find(Batch(messages), lookup))


def kinds(*arguments, **options):
    return [each["kind"] for each in search(*arguments, **options)["found"]]


def copy(record, places, **more):
    [found] = search([record], shape(places, **more))["found"]
    return orjson.loads(found["copy"]["json"]), found


def compiled(kind, text):
    return Schema(orjson.dumps({"kind": kind, "text": text, "references": [], "tags": {}}))


@pytest.mark.parametrize("literal", ["42", '"42"', "42.0", "4.2e1", r'"\u0034\u0032"', "[7, 42]", '7, "id": 42'])
def test_the_number_and_the_string_match(literal):
    assert kinds([message(b'{"id": %s}' % literal.encode())]) == ["certain"]


@pytest.mark.parametrize("literal", ["420", '"420"', '"042"', "-42", "42.5", '" 42"', "null", '7, "total": 42'])
def test_nothing_else_does(literal):
    assert search([message(b'{"id": %s}' % literal.encode())]) == {
        "found": [],
        "undecodable": 0,
        "first_undecodable": None,
        "undecodable_ends": {},
    }


def test_long_identifiers_that_round_to_one_double_stay_apart():
    records = [message({"id": 2**53 + step}, offset=step) for step in range(3)]
    assert [each["offset"] for each in search(records, texts=[str(2**53 + 1)])["found"]] == [1]


@pytest.mark.parametrize(
    ("record", "place", "key_format"),
    [
        (message(None, b"42"), ("key", "$"), "auto"),
        (message(None, b'"42"'), ("key", "$"), "auto"),
        (message(None, (42).to_bytes(8)), ("key", "$"), "long"),
        (message({}, b'{"id": 42}'), ("key", "id"), "auto"),
        (message({}, headers=[("who", b"42"), ("who", b"7")]), ("headers", "who"), "auto"),
        (message({"schema": {}, "payload": {"id": 42}}), ("value", "id"), "auto"),
    ],
)
def test_keys_headers_and_envelopes(record, place, key_format):
    assert kinds([record], shape([(*place, "subject")], formats=[("auto", key_format)])) == ["certain"]


def test_avro_and_protobuf():
    avro = {"type": "record", "name": "R", "fields": [{"name": "id", "type": ["null", "long"]}]}
    schemas = {
        "1": compiled("AVRO", orjson.dumps(avro).decode()),
        "2": compiled("PROTOBUF", 'syntax = "proto3"; message R { string id = 1; }'),
    }

    def as_avro(number):
        fastavro.schemaless_writer(output := io.BytesIO(), avro, {"id": number})
        return frame(1, output.getvalue())

    values = [as_avro(42), as_avro(420), frame(2, b"\0\x0a\x0242"), frame(2, b"\0\x0a\x03420")]
    found = search([message(value) for value in values], lookup=lambda _topic, _part, schema_id: schemas[schema_id])[
        "found"
    ]
    assert [orjson.loads(each["copy"]["json"])["value"] for each in found] == [{"id": 42}, {"id": "42"}]


def test_undecodable_records_are_counted_without_their_contents():
    result = search([message({"id": 7}), message(b"secret", offset=5), message(frame(9, b"x"), offset=6)])
    assert (result["undecodable"], result["first_undecodable"][:2]) == (2, [0, 5])
    assert "secret" not in str(result)


def test_a_later_format_reads_what_the_first_cannot():
    both = shape([("value", "$", "subject")], formats=[("json", "auto"), ("string", "auto")])
    result = search([message(b"ann")], both, texts=["ann"])
    assert (len(result["found"]), result["undecodable"]) == (1, 0)


def test_a_match_in_an_unknown_field_is_uncertain_and_has_no_copy():
    records = [
        message({"id": 42}),
        message({"a": [{"b": 42}]}),
        message({}, headers=[("tidegate.source.offset", b"42")]),
    ]
    found = search(records, shape(everywhere=True))["found"]
    assert [(each["kind"], bool(each["copy"])) for each in found] == [("certain", True), ("uncertain", False)]


def test_keys_match_by_their_exact_bytes():
    records = [message({"id": 7}, b"k1"), message(None, b"k1"), message({"id": 7}, b"k10"), message({"id": 42}, b"k1")]
    found = search(records, keys=[b"k1"])["found"]
    assert [(each["kind"], each["tombstone"]) for each in found] == [("key", False), ("key", True), ("certain", False)]


def test_headers_choose_the_shape():
    records = [message({"id": 42}, headers=[("from", source)]) for source in (b"customers", b"orders", b"elsewhere")]
    result = search(records, shape(headers=[("from", "customers")]), shape([], headers=[("from", "orders")]))
    assert (len(result["found"]), result["undecodable"]) == (1, 1)


def test_a_copy_rounds_no_number():
    [found] = search([message(b'{"id":42,"n":123456789012345678901234567890,"price":0.10000000000000000001}')])["found"]
    assert '"n":123456789012345678901234567890,"price":0.10000000000000000001' in found["copy"]["json"]


def test_other_people_are_withheld_with_their_personal_fields():
    places = [("value", "..id", "subject"), ("value", "..email", "personal"), ("value", "driver", "foreign")]
    value = {
        "from": {"id": 42, "email": "own"},
        "to": {"id": 7, "email": "theirs"},
        "email": "whose",
        "driver": 9,
        "sum": 7,
    }
    shown, found = copy(message(value, b"42:7", [("for", b"7"), ("via", b"web")]), places)
    hidden = "[withheld]"
    assert shown == {
        "key": hidden,
        "value": value | {"to": {"id": hidden, "email": hidden}, "email": hidden, "driver": hidden},
        "headers": {"for": hidden, "via": "web"},
    }
    assert found["shared"]


@pytest.mark.parametrize(
    ("key", "declared", "shared"), [(b"42", True, False), (b"42", False, True), (b"7", True, True)]
)
def test_the_key_says_whose_record_it_is_but_not_whose_its_fields_are(key, declared, shared):
    places = [("value", "ids", "subject"), ("value", "email", "personal"), *[("key", "$", "subject")] * declared]
    shown, found = copy(message({"ids": [42, 7], "email": "a@b"}, key), places)
    assert (shown["value"], found["shared"]) == ({"ids": [42, "[withheld]"], "email": "[withheld]"}, shared)
    assert (0, "7") in map(tuple, found["others"])


@pytest.mark.parametrize(
    ("payer", "payee", "shown"),
    [
        (42, 7, {"payerIban"}),
        (7, 42, {"payeeIban"}),
        (42, 42, {"payerIban", "payeeIban", "note"}),
        (42, None, {"payerIban"}),
    ],
)
def test_a_field_goes_to_the_person_whose_it_is_declared_to_be(payer, payee, shown):
    names, people = ["payerIban", "payeeIban", "note"], ["payer", "payee", "payer", "payee", None]
    places = [
        ("value", "payer", "subject"),
        ("value", "payee", "subject"),
        *(("value", each, "personal") for each in names),
    ]
    value = copy(message({"payer": payer, "payee": payee} | dict.fromkeys(names, "x")), places, people=people)[0][
        "value"
    ]
    assert {name for name in names if value[name] == "x"} == shown


def test_in_an_array_of_people_each_object_is_its_own_persons():
    places = [("value", "to.id", "subject"), ("value", "to.name", "personal")]
    shown, _ = copy(message({"to": [{"id": 7, "name": "b"}, {"id": 42, "name": "a"}]}), places, people=["to", "to"])
    assert [each["name"] for each in shown["value"]["to"]] == ["[withheld]", "a"]


@pytest.mark.parametrize(("other", "shown"), [("A", 0), ("B", 2)])
def test_a_key_says_whose_a_field_is_only_where_each_person_has_their_own(other, shown):
    places = [("value", "ids", "subject"), ("value", "a", "encrypted"), ("value", "b", "encrypted")]
    _, found = copy(message({"ids": [42, 7], "a": "tg1:" + "A" * 70, "b": "tg1:" + other * 70}), places)
    assert len(found["copy"]["encrypted"]) == shown


def test_offsets_choose_the_shape_and_an_ambiguous_match_is_uncertain():
    shapes = [
        shape(offsets=[(0, 1, 2)]),
        shape([], offsets=[(0, 2, 3), (1, 0, 9)]),
        shape([("value", "id", "ambiguous")]),
    ]
    found = search([message({"id": 42}, offset=offset) for offset in range(3)], *shapes)["found"]
    assert [(each["offset"], each["kind"]) for each in found] == [(0, "uncertain"), (1, "certain")]


def test_an_envelopes_schema_names_nobody():
    key = b'{"schema": {"type": "int32", "optional": false}, "payload": 42}'
    shown, found = copy(message({"email": "a@b"}, key), [("key", "$", "subject"), ("value", "email", "personal")])
    assert (shown["value"], found["shared"]) == ({"email": "a@b"}, False)


def test_a_row_under_an_identifier_of_another_kind_is_someone_elses():
    places = [*ID, ("key", "$", "foreign"), ("value", "phone", "personal")]
    shown, found = copy(message({"id": 42, "phone": "the driver's"}, b"9"), places)
    assert (shown["value"]["phone"], found["shared"]) == ("[withheld]", True)


def test_random_records_match_as_python_says_and_leak_nobody():
    rng = random.Random(8)
    people = [42, "42", 420, 1742, "x42y"]

    def tree(depth):
        if depth == 0:
            return rng.choice([1.5, None, True, 'q"\\\n é', 42, []])
        members = {name: tree(rng.randrange(depth)) for name in rng.sample(["a", 'b"', "é"], rng.randrange(3))}
        members |= {"id": rng.choice(people)} if rng.random() < 0.5 else {}
        return [members, tree(depth - 1)] if rng.random() < 0.3 else members

    def expected(data, ids):
        if isinstance(data, list):
            return [expected(each, ids) for each in data]
        if not isinstance(data, dict):
            return data
        ids += [str(data["id"])] if "id" in data else []
        others = {"id": "[withheld]"} if str(data.get("id", 42)) != "42" else {}
        return {name: expected(each, ids) for name, each in data.items()} | others

    values, wanted = [tree(4) for _ in range(500)], {}
    for offset, value in enumerate(values):
        if (shown := expected(value, ids := [])) and "42" in ids:
            wanted[offset] = shown
    records = [message(value, offset=offset) for offset, value in enumerate(values)]
    found = search(records, shape([("value", "..id", "subject")]))["found"]
    assert len(wanted) > 50
    assert {each["offset"]: orjson.loads(each["copy"]["json"])["value"] for each in found} == wanted
