import random
import uuid

import orjson
import pytest
import yaml

from tests.support.encodings import compile_proto, record, write_avro
from tests.support.registry import frame
from tests.support.resources import resource
from tidegate import Enforcer, Record
from tidegate.gdpr.lineage import Sources, trace
from tidegate.gdpr.scan import masking_policies, render, scan_records
from tidegate.registry import Registry

CARD, IBAN, EMAIL = "4111111111111111", "DE89370400440532013000", "zelda@example.org"


def records(*values):
    return [each if isinstance(each, Record) else Record("t", orjson.dumps(each)) for each in values]


def found(*values, **options):
    scan = scan_records("t", records(*values), **options)
    return {
        each.path if each.part == "value" else f"{each.part}:{each.path}": ", ".join(each.kinds)
        for each in scan.findings
    }


@pytest.fixture
def masked(tmp_path):
    """The records after the policy that their own scan printed, which must not show the secrets either."""

    def run(values, secrets, registry=None, **options):
        scan = scan_records("t", records(*values), schemas=registry and Registry(registry.url))
        (tmp_path / "found.yaml").write_text(text := render([scan]))
        assert list(yaml.safe_load_all(text)) == masking_policies([scan])
        enforcer = Enforcer.from_path(tmp_path / "found.yaml", registry and registry.url, **options)
        verdicts = enforcer.evaluate(records(*values))
        assert {verdict.outcome for verdict in verdicts} == {"forward"}
        everything = repr([scan, text, [(each.key, each.value, each.headers) for each in verdicts]])
        assert [secret for secret in secrets if secret in everything] == []
        return verdicts

    return run


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (EMAIL, "email"),
        ("Write to Zoë <zoë@bücher.de>.", "email"),
        ("+44 20 7946 0958", "phone"),
        ("+4915112345678", "phone"),
        ("call (415) 555-0134 today", "phone"),
        ("030 1234 5678", "phone"),
        ("/login?user=ann%40example.org", "email"),
        ("536-22-1234", "national id"),
        ("5018 0000 0009", "card"),
        ("203.0.113.9", "ip address"),
        ("from 10.0.0.7:443", "ip address"),
        ("2001:db8::8a2e:370:7334", "ip address"),
        (CARD, "card"),
        (int(CARD), "card"),
        ("paid with 3782 822463 10005", "card"),
        ("5555-5555-5555-4444", "card"),
        (IBAN, "bank account"),
        ("to BE68 5390 0754 7034 EUR 12", "bank account"),
        ('{"firstName": "Zelda"}', "name"),
    ],
)
def test_a_value_by_its_form(value, kind):
    assert found({"x": value}) == {"x": kind}


@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [
        ("customerEmailAddress", None, "email"),
        ("MOBILE_NO", "07700900123", "phone"),
        ("HOMEPHONE", "12345", "phone"),
        ("CUSTFIRSTNAME", "Zelda", "name"),
        ("phones", ["030 1234567"], "phone"),
        ("First Name", "Zelda", "name"),
        ("dateOfBirth", 7305, "birth date"),
        ("shipping-address", {"line1": "1 High St", "town": "Ely"}, "address"),
        ("clientIP", "1.2.3.4", "ip address"),
        ("ssn", "078-05-1120", "national id"),
    ],
)
def test_a_field_by_its_name(name, value, kind):
    assert list(found({name: value}).values()) == [kind]


def test_a_bare_name_counts_only_in_a_person():
    value = {"product": {"name": "Lamp"}, "customer": {"name": "Zelda"}, "to": {"name": "Zed", "email": EMAIL}}
    assert found(value) == {"customer.name": "name", "to.name": "name", "to.email": "email"}


@pytest.mark.parametrize("count", [1, 3, 500])
def test_no_false_alarms(count):
    rng = random.Random(count)

    def event():
        return {
            "at": [rng.randrange(17 * 10**digits, 18 * 10**digits) for digits in (8, 11, 14, 17)],
            "stamp": f"2026{rng.randrange(10**9, 10**10)}",
            "when": "2026-03-01T12:30:45.123+01:00",
            "orderNumber": str(rng.randrange(4 * 10**15, 5 * 10**15)),
            "invoice": f"{rng.randint(200, 999)}-{rng.randint(100, 999)}-{rng.randint(1000, 9999)}",
            "trace": [str(uuid.UUID(int=rng.getrandbits(128))), f"de{rng.getrandbits(120):030d}"[:32]],
            "appVersion": f"10.{rng.randint(31, 99)}.0.1",
            "lib": "1.2.3.4",
            "browser": "Mozilla/5.0 Chrome/120.0.0.0 Safari/537.36",
            "amount": f"+{rng.random() * 90:.9f}",
            "links": ["logo@2x.png", "git@example.org:a/b.git", "amqp://svc:pw@mq.example.org", "lodash@4.17.21"],
            "listen": ["127.0.0.1", "0.0.0.0", "std::bad::cafe", "12:30:45"],
            "address": "db.internal:5432",
            "email_verified": True,
            "mobile": False,
            "email": "a****@example.org",
            "phone": "f" * 64,
            "zip": "gzip",
            "hostname": "web-1",
            "description": "A ship",
        }

    assert found(*(event() for _ in range(count))) == {}


def test_numbers_that_pass_luhn_by_chance_are_no_cards():
    rng = random.Random(1)
    assert found(*({"x": rng.randrange(4 * 10**15, 5 * 10**15)} for _ in range(200))) == {}


def test_one_address_in_much_free_text_is_found():
    [finding] = scan_records("t", records(*[{"note": "fine"}] * 99, {"note": f"ask {EMAIL}"})).findings
    assert (finding.path, finding.by, finding.matches, finding.sampled) == ("note", "values", 1, 100)


def test_the_policy_masks_values_keys_and_headers_and_nothing_else(masked):
    value = {"n": 1.5, "cards": [[{"number": int(CARD)}]], "a.b": IBAN, "address": {"street": "Elm Row", "no": 7}}
    headers = [("trace.user", EMAIL), ("x-forwarded-for", "203.0.113.9"), ("via", "web"), ("via", EMAIL), ("n", "1")]
    sent = Record("t", orjson.dumps(value), EMAIL, headers)
    [verdict] = masked([sent], [CARD, IBAN, "zelda", "203.0", "Elm Row"])
    assert (orjson.loads(verdict.value)["n"], verdict.headers[-1]) == (1.5, ("n", b"1"))


@pytest.mark.parametrize(
    "values",
    [
        [{"seen": {EMAIL: 3}}],
        [{EMAIL: {"n": 1}}],
        [{"scores": {"zelda": {"email": "z@example.org"}}}],
        [{"owners": {"zelda": EMAIL}}] * 10,
        [{"teams": {"zelda": {"mail": "a@example.org"}, "link": {"mail": "b@example.org"}}}] * 10,
        [{"rows": [{name: {"iban": IBAN}}]} for name in ("zelda", "link", "ganon", "impa")],
        [{name: "a@example.org"} for name in ("zelda", "link", "ganon", "impa")],
        [{"by": {"zelda-40412": {"phone": "0301234567"}}}] * 10,
        [{"by": {"Zelda Hyrule": "203.0.113.9"}}] * 10,
        [Record("t", b"{}", headers=[(EMAIL, b"1")])],
    ],
)
def test_keys_that_are_data_are_never_printed(values, masked):
    assert "zelda" not in repr(scan_records("t", records(*values))).lower()
    masked(values, ["example.org", IBAN, "0301234567", "203.0"])


def test_nested_fields_keep_their_names():
    values = [{"ticket": {"reporter": f"u{n}@example.org", "level": n}} for n in range(5)]
    assert found(*values, {"ticket": {"level": 1, "watcher": EMAIL}}) == {
        "ticket.reporter": "email",
        "ticket.watcher": "email",
    }


def test_plain_text_values(masked):
    sent = [Record("t", f"login by {EMAIL}")]
    assert "format: string" in render([scan_records("t", sent)])
    masked(sent, ["zelda"], format="string")


def test_avro_with_a_map_and_an_annotation(registry, masked):
    strings = {"type": "map", "values": "string"}
    schema = record(
        "P", id=("string", {"gdpr": "customerId"}), inner=record("I", odd="string"), extra=strings, age="int"
    )
    value = {"id": "ann@example.org", "inner": {"odd": IBAN}, "extra": {"zelda": "+4915112345678"}, "age": 3}
    schema_id = registry.add("t-value", schema)
    guid = [("__value_schema_id", b"\1" + uuid.UUID(int=schema_id).bytes)]
    for sent in (
        Record("t", frame(schema_id, write_avro(schema, value))),
        Record("t", write_avro(schema, value), None, guid),
    ):
        scan = scan_records("t", [sent], schemas=Registry(registry.url))
        assert [each.path for each in scan.findings] == ["inner.odd", "extra.*"]
        assert ([each.path for each in scan.annotated], scan.unread) == (["id"], {})
        masked([sent], [IBAN, "+4915"], registry)


def test_protobuf_and_framed_json(registry, masked):
    text = 'syntax = "proto3"; message P { string contact = 1; int64 n = 2; }'
    message = compile_proto(text)("P")(contact=EMAIL, n=4).SerializeToString()
    sent = [Record("t", frame(registry.add("p", text, "PROTOBUF"), b"\0" + message))]
    sent += [Record("t", frame(registry.add("j", {"type": "object"}, "JSON"), orjson.dumps({"to": IBAN})))]
    masked(sent, ["zelda", IBAN], registry)


def test_what_lineage_knows_is_not_reported_again():
    topic = resource("Topic", "t", identifiers={"customerId": "customerId"}, personal={"..email": "PII", "a": "PII"})
    value = {"customerId": 1, "userId": 2, "to": {"email": EMAIL}, "a": {"iban": IBAN}, "b": IBAN}
    scan = scan_records("t", records(value), lineage=trace(Sources(stored=[topic])))
    paths = [[each.path for each in group] for group in (scan.findings, scan.identifiers, scan.annotated)]
    assert paths == [["b"], ["userId"], ["customerId", "to.email", "a.iban"]]


def test_it_says_what_it_could_not_read():
    sent = [
        Record("t", frame(7, EMAIL.encode())),
        Record("t", b"\xff\x01"),
        Record("t", None, bytes(8), [("h", b"\xff")]),
    ]
    scan = scan_records("t", [*sent, Record("t", "[" * 200 + "]" * 200)])
    assert scan.unread == {
        "value: it has a schema id, and no schema registry was given": 1,
        "value: it is binary, with no schema id": 1,
        "key: 8 bytes that start with zero could be a Java long or a framed key; set keyFormat": 1,
        "headers: a value is binary": 1,
        "value: it nests deeper than 64": 1,
    }
    assert render([scan]).count("NOT READ") == 5


def test_debezium_events(testdata, masked):
    """Reads ../shared/testdata. Even a lone insert gets masks for `before`."""
    for file in testdata.glob("debezium/*/*.json"):
        sent, prefix = Record("t", file.read_bytes()), "payload." if "envelope" in file.name else ""
        columns = ["first_name", "last_name", "email"] if "customers" in file.name else []
        expected = {f"{prefix}{row}.{name}" for row in ("before", "after") for name in columns}
        # This one also holds the statement that made the row.
        expected |= {"payload.source.query"} if prefix and columns else set()
        assert found(sent).keys() == expected, file
        if columns:
            masked([sent], ["acme.com", "noanswer.org", "Sally", "Kretchmar"])


def test_an_emptied_map_and_a_connectors_name_are_not_personal():
    source = {"connector": "oracle", "name": "pg", "user_name": "****"}
    assert found(*[{"byStreet": {}, "source": source}] * 3) == {}
