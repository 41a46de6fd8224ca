"""Framing, tags and the registry client, against the double."""

import base64
import ssl
import uuid

import orjson
import pytest
import trustme

from tests.conftest import ROOT, hashed
from tests.support.broker import free_ports
from tests.support.encodings import read_avro, record, write_avro
from tests.support.registry import RegistryDouble, frame
from tests.support.resources import cel, json_schema, mask, masking, policy, route, write
from tidegate import Record, RegistrySettings, RegistryUnavailable

REDACT_ALL = masking("m", "t", mask("$", "redact"))
ADA, STARS = b"\x06ada", b"\x08****"
PII = {"confluent:tags": ["PII"]}


def tagged(tag, **options):
    return masking("m", "t", {"tag": tag, "with": "redact", **options})


def guid_header(number, part="value"):
    return (f"__{part}_schema_id", b"\x01" + uuid.UUID(int=number).bytes)


def test_each_schema_is_fetched_once_and_only_when_needed(registry, enforcer):
    schema_id, engine = registry.add("t-value", '"string"'), enforcer(REDACT_ALL, schema_registry=registry.url)
    records = [
        Record("t", frame(schema_id, ADA), key=frame(99, ADA)),
        Record("t", b'"ada"'),
        Record("u", frame(98, ADA)),
    ] * 3
    for _ in range(2):
        assert [each.value for each in engine.evaluate(records)[:2]] == [frame(schema_id, STARS), b'"****"']
    assert registry.requests == [("GET", "schemas/ids/1")]


def test_a_header_wins_over_a_prefix_and_survives_header_masks(registry, enforcer):
    registry.add("t-key", '"string"')
    registry.add("t-value", record("R", empty="string", number="int", a="int", b="int", c="int", text="string"))
    masks = [mask("text", "redact"), mask("$", "redact", "key"), mask("*", "remove", "headers")]
    headers = [guid_header(2), guid_header(1, "key")]
    engine = enforcer(masking("m", "t", *masks), schema_registry=registry.url)
    [verdict] = engine.evaluate([Record("t", b"\0\0\0\0\x01" + ADA, ADA, [*headers, ("other", b"")])])
    assert (verdict.value, verdict.key, verdict.headers) == (b"\0\0\0\0\x01" + STARS, STARS, headers)


@pytest.mark.parametrize(
    ("value", "headers", "reason"),
    [
        (frame(7, ADA), [], "does not know its schema id"),
        (frame(2**32 - 1, ADA), [], "does not know its schema id"),
        (ADA, [guid_header(7)], "does not know its schema GUID"),
        (ADA, [("__value_schema_id", b"\x01short")], "header is malformed"),
        (frame(1, ADA), [], "its schema cannot be read"),
    ],
    ids=range(5),
)
@pytest.mark.parametrize("has_guids", [True, False])
def test_a_record_with_no_usable_schema_is_undecodable(registry, enforcer, value, headers, reason, has_guids):
    registry.add("t-value", '"nonsense"')
    registry.has_guids = has_guids
    engine = enforcer(policy("p", ["enforce_schema_id"], "t", "block"), schema_registry=registry.url)
    assert reason in engine.evaluate([Record("t", value, headers=headers)])[0].reasons[0]
    asked = len(registry.requests)
    assert engine.evaluate([Record("t", value, headers=headers)])[0].outcome == "block"
    assert len(registry.requests) == asked


def test_framing_with_no_registry_and_no_framing_under_format_registry(registry, enforcer):
    assert "no schema registry is set" in enforcer(REDACT_ALL).evaluate([Record("t", frame(1, ADA))])[0].reasons[0]
    engine = enforcer(REDACT_ALL, schema_registry=registry.url, format="registry")
    assert "it has no schema id" in engine.evaluate([Record("t", b"{}")])[0].reasons[0]


@pytest.mark.parametrize(
    "trouble", [{"failure": 500}, {"failure": 404}, {"failure": 429}, {"authorization": "x"}, {"delay": 6}], ids=str
)
def test_trouble_is_never_a_verdict(registry, enforcer, trouble):
    records = [Record("t", frame(registry.add("t-value", '"string"'), ADA)), Record("t", ADA, headers=[guid_header(1)])]
    engine = enforcer(REDACT_ALL, schema_registry=registry.url)
    vars(registry).update(trouble)
    for each in records[: 1 if "delay" in trouble else 2]:
        with pytest.raises(RegistryUnavailable):
            engine.evaluate([each])
    vars(registry).update(failure=None, authorization=None, delay=0)
    assert [verdict.outcome for verdict in engine.evaluate(records)] == ["forward"] * 2


def test_authentication_failover_and_a_private_ca(enforcer, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    with RegistryDouble(tls) as registry:
        value = frame(registry.add("t-value", '"string"'), ADA)
        basic = "Basic " + base64.b64encode(b"me:hunter2").decode()
        with_password = registry.url.replace("//", "//me:hunter2@")
        for authorization, settings in [
            (basic, RegistrySettings(with_password, ca_file=ca)),
            (basic, RegistrySettings(f"https://127.0.0.1:{free_ports(1)[0]},{registry.url}", "me:hunter2", ca_file=ca)),
            ("Bearer t", RegistrySettings(registry.url, token="t", ca_file=ca)),
        ]:
            registry.authorization = authorization
            assert enforcer(REDACT_ALL, schema_registry=settings).evaluate([Record("t", value)])[0].outcome == "forward"
        with pytest.raises(RegistryUnavailable, match="CERTIFICATE_VERIFY_FAILED") as raised:
            enforcer(REDACT_ALL, schema_registry=with_password).evaluate([Record("t", value)])
        assert "hunter2" not in str(raised.value)


def test_avro_tags_follow_references_second_uses_and_new_versions(registry, enforcer):
    person = record("a.Person", name=("string", PII), id=("string", {"gdpr": "customerId"}), city="string")
    registry.add("person", person)
    references = [{"name": "a.Person", "subject": "person", "version": 1}]
    pair = record("Pair", one="a.Person", many={"type": "array", "items": ["null", "a.Person"]})
    inlined = record("Pair", one=person, many=pair["fields"][1]["type"])
    payload = write_avro(inlined, {"one": (ada := dict.fromkeys(["name", "id", "city"], "x")), "many": [ada]})
    first = registry.add("t-value", pair, references=references)
    second = registry.add("t-value", pair, references=references, metadata={"tags": {"**.city": ["PII"]}})
    for tag, fields in [("PII", [["name"], ["name", "city"]]), ("gdpr", [["id"], ["id"]])]:
        verdicts = enforcer(tagged(tag), schema_registry=registry.url).evaluate(
            Record("t", frame(each, payload)) for each in (first, second)
        )
        for verdict, names in zip(verdicts, fields, strict=True):
            masked = ada | dict.fromkeys(names, "****")
            assert read_avro(inlined, verdict.value[5:]) == {"one": masked, "many": [masked]}


def test_protobuf_tags(registry, enforcer):
    text = """syntax = "proto3"; package p; import "confluent/meta.proto"; import "confluent/type/decimal.proto";
    message M {
      string a = 1 [(confluent.field_meta).tags = "PII"];
      string b = 2 [(confluent.field_meta) = {params: [{key: "gdpr", value: "id"}]}];
      string c = 3;
      confluent.type.Decimal d = 4;
    }"""
    prefix = frame(registry.add("t-value", text, "PROTOBUF", metadata={"tags": {"p.M.c": ["PII"]}}), b"\0")

    def message(*fields):
        return prefix + b"".join(
            bytes([number << 3 | 2, len(each)]) + each
            for number, each in enumerate([*fields, b"\x0a\x01\x6e\x18\x02"], 1)
        )

    for tag, expected in [("PII", message(b"****", b"x", b"****")), ("gdpr", message(b"x", b"****", b"x"))]:
        engine = enforcer(
            tagged(tag), cel("r", "value.d == 1.1"), policy("p", ["r"], "t"), schema_registry=registry.url
        )
        [verdict] = engine.evaluate([Record("t", message(b"x", b"x", b"x"))])
        assert (verdict.reasons, verdict.value) == ([], expected)


def test_json_schema_tags_under_refs_branches_arrays_and_maps(registry, enforcer):
    registry.add("person", {"properties": {"name": PII, "friend": {"$ref": "#"}}}, "JSON")
    schema = {
        "allOf": [{"$ref": "#/definitions/my%20base"}],
        "definitions": {"my base": {"properties": {"a": PII}}},
        "properties": {"list": {"items": {"$ref": "person.json"}}, "map": {"additionalProperties": {"oneOf": [PII]}}},
    }
    references = [{"name": "person.json", "subject": "person", "version": 1}]
    schema_id = registry.add(
        "t-value", schema, "JSON", references=references, metadata={"tags": {"$.list.age": ["PII"]}}
    )
    value = b'{"a":1,"b":1.10,"list":[{"name":1,"age":1,"friend":{"name":1,"age":2}}],"map":{"k":1}}'
    [verdict] = enforcer(tagged("PII"), schema_registry=registry.url).evaluate([Record("t", frame(schema_id, value))])
    assert verdict.value == frame(
        schema_id, b'{"a":0,"b":1.10,"list":[{"name":0,"age":0,"friend":{"name":0,"age":2}}],"map":{"k":0}}'
    )


@pytest.mark.parametrize("tags", [["pii"], [" PII "], "PII"], ids=str)
def test_a_tag_matches_however_it_is_written(registry, enforcer, tags):
    schema_id = registry.add("t-value", record("R", name=("string", {"confluent:tags": tags})))
    [verdict] = enforcer(tagged("PII"), schema_registry=registry.url).evaluate([Record("t", frame(schema_id, ADA))])
    assert verdict.value == frame(schema_id, STARS)


def test_a_tag_mask_blocks_a_record_that_has_no_schema(enforcer):
    [verdict] = enforcer(tagged("PII")).evaluate([Record("t", b'{"name":"ada"}')])
    assert (verdict.outcome, verdict.value) == ("block", None)
    assert "no schema to say which fields have the tag" in verdict.reasons[0]


def test_framed_json_must_still_fit_its_schema(registry, enforcer):
    value = frame(registry.add("t-value", {"properties": {"id": {"type": "integer"}}}, "JSON"), b'{"id":42}')
    engine = enforcer(masking("m", "t", mask("id", "hash")), schema_registry=registry.url)
    assert "value.id is not of type integer" in engine.evaluate([Record("t", value)])[0].reasons[0]


def test_hashes_are_equal_across_formats(registry, enforcer):
    avro = frame(registry.add("a", record("R", id="long")), b"\x54")
    proto = frame(registry.add("p", 'syntax = "proto3"; message R { int64 id = 1; }', "PROTOBUF"), b"\0\x08\x2a")
    engine = enforcer(masking("m", "t", mask("id", "hash", **{"as": "long"})), schema_registry=registry.url)
    from_avro, from_proto, from_json = (
        each.value for each in engine.evaluate(Record("t", each) for each in (avro, proto, b'{"id":"42"}'))
    )
    expected = {"id": int(hashed("42")[:16], 16) >> 1}
    assert read_avro(record("R", id="long"), from_avro[5:]) == orjson.loads(from_json) == expected
    assert sum((byte & 127) << 7 * at for at, byte in enumerate(from_proto[7:])) == expected["id"]


@pytest.mark.parametrize(
    ("kind", "schema", "field"),
    [
        ("AVRO", record("R", id="int", items={"type": "array", "items": record("I", sku="string")}), "R.id (int)"),
        (
            "PROTOBUF",
            'syntax = "proto3"; message R { int32 id = 1; repeated I items = 2; } message I { string sku = 1; }',
            "R.id (int32)",
        ),
        (
            "JSON",
            {
                "properties": {
                    "id": {"type": "integer"},
                    "items": {"items": {"properties": {"sku": {"type": "string"}}}},
                }
            },
            "id (integer)",
        ),
    ],
    ids=["Avro", "Protobuf", "JSON"],
)
def test_validate_warns_of_what_the_latest_schema_lacks_or_cannot_hold(registry, cli, tmp_path, kind, schema, field):
    registry.add("raw-value", record("Old", total="int", email="string"))
    registry.add("raw-value", schema, kind)
    masks = [mask("items.sku", "hash"), mask("..sku", "partial"), mask("email", "redact"), mask("id", "hash")]
    rules = [cel("c", "value.id > value.total.net"), json_schema("s", {"required": ["items", "name"]})]
    file = write(
        tmp_path / "p.yaml", route("r", "raw", "t"), masking("m", "t", *masks), *rules, policy("p", ["c", "s"], "t")
    )
    code, output, _ = cli("validate", "-f", file, "--schema-registry", registry.url, "-o", "json")
    assert code == 0
    assert orjson.loads(output)["warnings"] == [
        'raw-value: policy "p", rule "c": the schema has no value.total',
        'raw-value: policy "p", rule "s": the schema has no value.name',
        'raw-value: policy "m", mask "email" on the value: the schema has no such field',
        f'raw-value: policy "m", mask "id" on the value: {field} cannot hold the result of hash',
    ]


def test_check_writes_each_line_with_a_schema(registry, cli, tmp_path):
    schema = record("Order", email="string", card=["null", "string"], total="double")
    registry.add("orders-value", schema)
    (tmp_path / "o.avsc").write_bytes(b"\xef\xbb\xbf" + orjson.dumps(schema))
    (tmp_path / "o.proto").write_bytes(
        b'syntax = "proto3";\r\nmessage O { string email = 1; string card = 2; double total = 3; }'
    )
    check = ["check", "-f", ROOT / "examples/quickstart", "--topic", "orders"]
    for options in (
        ["--schema", tmp_path / "o.avsc"],
        ["--schema", tmp_path / "o.proto"],
        ["--schema-registry", registry.url],
    ):
        result = cli(*check, *options, stdin=b'{"email":"ada@example.org","card":"123456","total":2}')
        assert result[:2] == (0, '{"email":"a****@example.org","card":"**3456","total":2.0}\n')
    code, _, errors = cli(*check, "--schema", tmp_path / "o.avsc", stdin=b'\n{"email":1,"total":2}')
    assert (code, errors) == (
        2,
        "error: stdin:2: the value cannot be written with the schema: it does not fit Order.email (string)\n",
    )
