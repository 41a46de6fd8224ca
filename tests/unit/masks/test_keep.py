"""keep and otherwise, Debezium's envelope, and Connect's JSON."""

import base64

import orjson
import pytest

from tests.conftest import hashed
from tests.support.debezium import PLACEHOLDER, change, column, connect, connect_change
from tests.support.encodings import read_avro, record, write_avro
from tests.support.registry import frame
from tests.support.resources import mask, masking
from tidegate import Record

ORDER = {"id": 1, "new": "x", "items": [{"sku": "a", "price": 2}], "home": {"city": "c", "zip": "z"}}
KEEP = ["id", "items[*].sku", "home"]
DEBEZIUM = {"envelope": "debezium"}
SALARY = column("salary", "bytes", name="org.apache.kafka.connect.data.Decimal", parameters={"scale": "2"})


@pytest.mark.parametrize(
    ("otherwise", "new", "price"),
    [("redact", {"new": "****"}, {"price": 0}), ("nullify", {"new": None}, {"price": None}), ("remove", {}, {})],
)
def test_what_is_not_listed_gets_otherwise(forwarded, otherwise, new, price):
    assert forwarded(ORDER, mask("home.zip", "hash"), keep=KEEP, otherwise=otherwise) == {
        "id": 1,
        **new,
        "items": [{"sku": "a", **price}],
        "home": {"city": "c", "zip": hashed("z")},
    }


def test_block_names_the_field_and_the_quarantine_gets_it_redacted(judged):
    verdict = judged({"id": 1, "new": "SECRET"}, keep=["id"], otherwise="block")
    assert (verdict.outcome, verdict.value) == ("block", b'{"id":1,"new":"****"}')
    assert verdict.reasons == ['policy "m", mask "keep" on the value: new is not listed']


def test_each_policy_must_let_a_leaf_pass(enforcer):
    loaded = enforcer(masking("m", "t", keep=["a", "b"]), masking("n", "t", keep=["b", "c"]))
    assert loaded.evaluate([Record("t", '{"a":1,"b":1,"c":1}')])[0].value == b'{"a":0,"b":1,"c":0}'


def test_scrubbing_everything_lists_nothing(forwarded):
    value = {"note": "ask a@b.org", "name": "Ann"}
    assert forwarded(value, mask("$", "scrub"), keep=["note"]) == {"note": "ask [email]", "name": "****"}


def test_keep_goes_into_a_string_only_where_it_lists_something(forwarded):
    value = {"prefs": '{"theme":"dark","phone":"1"}', "other": '{"name":1}'}
    assert forwarded(value, keep=["prefs.theme"]) == {"prefs": '{"theme":"dark","phone":"****"}', "other": "****"}


def test_an_unlisted_entry_whose_name_is_personal_goes(forwarded):
    assert forwarded({"seen": {"ann@example.org": 1, "web": 1}}, keep=[]) == {"seen": {"web": 0}}


def test_a_required_avro_field_takes_its_holder_with_it_or_blocks(forwarded, blocked, registry):
    schema = record("R", id="int", home=["null", record("Home", street="string")])
    value = frame(registry.add("s", schema), write_avro(schema, {"id": 1, "home": {"street": "x"}}))
    assert read_avro(schema, forwarded(value, keep=["id"], otherwise="nullify")[5:]) == {"id": 1, "home": None}
    assert "cannot hold" in blocked(value, keep=["home"], otherwise="nullify")


def test_paths_start_at_the_row_and_the_events_own_fields_pass(forwarded):
    event = change({"id": 1, "email": "a", "name": "n"}, {"id": 1, "email": "b", "name": "n"})
    before, after = ({"id": 1, "email": hashed(each), "name": "****"} for each in "ab")
    assert forwarded(event, mask("email", "hash"), keep=["id"], **DEBEZIUM) == change(before, after)


def test_the_statement_that_made_a_change_is_redacted(forwarded):
    event = change(None, {"id": 1}, query="INSERT INTO t VALUES ('SECRET')")
    assert forwarded(event, keep=["id"], **DEBEZIUM)["source"]["query"] == "****"


@pytest.mark.parametrize("value", [{"id": 1}, {"op": "c"}, [1], "text"])
def test_what_is_no_event_blocks(blocked, value):
    assert "no Debezium change event" in blocked(value, mask("id", "redact"), **DEBEZIUM)


def test_mongodbs_strings_and_update_descriptions(forwarded):
    def event(email, city, object_id):
        after = orjson.dumps({"_id": {"$oid": object_id}, "email": email}).decode()
        changes = orjson.dumps({"email": email, "home.city": city, "home.land": "DE"}).decode()
        return change(None, after) | {
            "op": "u",
            "updateDescription": {"removedFields": ["x"], "updatedFields": changes},
        }

    result = forwarded(event("a", "c", "1" * 24), mask("email", "hash"), keep=["home.land"], **DEBEZIUM)
    assert result == event(hashed("a"), "****", "0" * 24)


def test_row_is_after_or_on_a_delete_before(forwarded):
    german, other = {"c": "DE", "zip": "50667"}, {"c": "US", "zip": "94107"}
    cut = mask("zip", "truncate", length=2, when='row.c == "DE"')
    assert forwarded(change(german, other), cut, **DEBEZIUM) == change(german, other)
    assert forwarded(change(german, None), cut, **DEBEZIUM) == change(german | {"zip": "50"}, None)


def test_the_placeholder_of_an_unchanged_column_passes(forwarded):
    event = change({"id": 1}, {"id": 1, "bio": PLACEHOLDER, "new": PLACEHOLDER})
    assert forwarded(event, mask("bio", "hash"), keep=["id"], **DEBEZIUM) == event


@pytest.mark.parametrize("path", ["..name", "payload.name", "name", "$"])
def test_connects_schema_is_never_touched(forwarded, path):
    columns = [column("name", "string", name="a.Name")]
    assert forwarded(connect(columns, {"name": "Ann"}), mask(path, "redact")) == connect(columns, {"name": "****"})


@pytest.mark.parametrize(
    "misfit",
    [mask("id", "hash"), mask("id", "hash", **{"as": "long"}), mask("id", "remove"), mask("salary", "partial")],
)
def test_a_result_that_its_connect_type_cannot_hold_blocks(blocked, misfit):
    value = connect([column("id", "int32", optional=False), SALARY], {"id": 7, "salary": "BwmY"})
    assert "cannot hold the result" in blocked(value, misfit)


def test_decimals_stay_decimals(forwarded):
    parts = [column("scale", "int32", optional=False), column("value", "bytes", optional=False)]
    columns = [SALARY, column("rate", "struct", name="io.debezium.data.VariableScaleDecimal", fields=parts)]
    event = connect_change(columns, None, {"salary": "BwmY", "rate": {"scale": 2, "value": "BwmY"}})
    zero, rounded = (base64.b64encode(each).decode() for each in (b"\0", (400_000).to_bytes(3)))
    row = forwarded(event, keep=[], **DEBEZIUM)["payload"]["after"]
    assert row == {"salary": zero, "rate": {"scale": 0, "value": zero}}
    row = forwarded(event, mask("*", "truncate", step=1000), **DEBEZIUM)["payload"]["after"]
    assert row == {"salary": rounded, "rate": {"scale": 2, "value": rounded}}


def test_a_removed_fields_name_can_be_personal(forwarded):
    def event(name):
        update = {"removedFields": ["age", name], "truncatedArrays": [{"field": name, "size": 1}]}
        return {"op": "u", "updateDescription": update}

    assert forwarded(event("contacts.ann@example.org"), keep=[], **DEBEZIUM) == event("****")


def test_mongodbs_own_types_stay_valid(forwarded, blocked):
    row = {
        "a": {"$oid": "5f1d7f3e9b1e8a3d4c2b1a09"},
        "b": {"$numberLong": "1001"},
        "c": {"$binary": "YQ==", "$type": "04"},
    }
    event = change(None, orjson.dumps(row).decode())
    after = orjson.loads(forwarded(event, mask("a", "token"), mask("b", "token"), keep=[], **DEBEZIUM)["after"])
    assert len(bytes.fromhex(after["a"]["$oid"])) == 12
    assert after["a"] != row["a"]
    assert [int(after["b"]["$numberLong"])] == forwarded([1001], mask("$", "token"))
    assert after["c"] == {"$binary": "", "$type": "00"}
    key = {"id": orjson.dumps(row["a"]).decode()}
    assert "end the path with .*" in blocked(key, mask("id", "token"))
    assert orjson.loads(forwarded(key, mask("id.*", "token"))["id"]) == after["a"]
