"""One id in several contexts, for each reader, and the framings of other registries."""

import uuid

import orjson
import pytest

from tests.support.encodings import record
from tests.support.registry import frame
from tests.support.resources import mask, masking, policy, route, write
from tests.support.topology import held
from tidegate import Enforcer, Record
from tidegate._native import Batch, Finder
from tidegate.gdpr.lineage import Sources, trace
from tidegate.gdpr.scan import scan_records
from tidegate.policies import load
from tidegate.registry import Registry, StaticSchemas, schemas_of

PII = {"confluent:tags": ["PII"]}
A_IS_PERSONAL, B_IS_PERSONAL = record("R", a=("string", PII), b="string"), record("R", a="string", b=("string", PII))
CLEAR, A_MASKED, B_MASKED = b"\x02x\x02y", b"\x08****\x02y", b"\x02x\x08****"
BY_TAG = masking("m", ["one", "two"], {"tag": "PII", "with": "redact"}, {"tag": "PII", "with": "redact", "in": "key"})


def test_each_topic_and_part_of_a_batch_gets_its_own_contexts_schema(registry, enforcer):
    subjects = {"one-value": A_IS_PERSONAL, ":.team:two-value": B_IS_PERSONAL, ":.team:one-key": B_IS_PERSONAL}
    assert {registry.add(*each) for each in subjects.items()} == {1}
    engine, value = enforcer(BY_TAG, schema_registry=registry.url), frame(1, CLEAR)
    records = [Record("one", value, value), Record("two", value)] * 10
    for _ in range(2):
        found = [(each.value[5:], each.key and each.key[5:]) for each in engine.evaluate(records)]
        assert found == [(A_MASKED, B_MASKED), (B_MASKED, None)] * 10
    assert len(registry.requests) == 3


@pytest.mark.parametrize("framing", ["id", "id from an older registry", "guid"])
def test_a_reference_takes_its_parents_context(registry, enforcer, framing):
    registry.terse = "older" in framing
    for context, topic, inner in [("", "one", A_IS_PERSONAL), (":.team:", "two", B_IS_PERSONAL)]:
        registry.add(f"{context}inner", inner)
        registry.add(
            f"{context}middle", record("M", r="R"), references=[{"name": "R", "subject": "inner", "version": 1}]
        )
        references = [{"name": "M", "subject": "middle", "version": 1}]
        schema_id = registry.add(f"{context}{topic}-value", record("Outer", m="M"), references=references)
    header = [("__value_schema_id", b"\1" + uuid.UUID(registry.get("one-value")["guid"]).bytes)]
    value, headers = (CLEAR, header) if framing == "guid" else (frame(schema_id, CLEAR), [])
    one, two = enforcer(BY_TAG, schema_registry=registry.url).evaluate(
        Record(topic, value, headers=headers) for topic in ("one", "two")
    )
    assert (one.value.endswith(A_MASKED), two.value.endswith(B_MASKED)) == (True, True)


def test_a_url_names_the_context_of_subjects_that_are_not_named_after_topics(registry, enforcer):
    registry.add("R", A_IS_PERSONAL)
    registry.add(":.team:R", B_IS_PERSONAL)
    registry.add(":.alpha:one-value", A_IS_PERSONAL)
    engine = enforcer(BY_TAG, schema_registry=f"{registry.url}/contexts/.team")
    assert engine.evaluate([Record("one", frame(1, CLEAR))])[0].value[5:] == B_MASKED


def test_topics_that_share_a_schema_share_its_compiled_form(registry):
    registry.add("one-value", A_IS_PERSONAL)
    one, two = (schemas_of(source, topic, "value") for source in [Registry(registry.url)] for topic in ("one", "two"))
    assert one.schema("1") is two.schema("1")


def test_a_source_that_knows_no_subjects_is_asked_by_id_alone(registry, tmp_path):
    registry.add("s", B_IS_PERSONAL)
    policies, schemas = load(write(tmp_path / "p.yaml", BY_TAG)), StaticSchemas({7: Registry(registry.url).schema("1")})
    assert Enforcer(policies, schemas=schemas).evaluate([Record("one", frame(7, CLEAR))])[0].value[5:] == B_MASKED


@pytest.fixture
def crossed(registry):
    """The id 1 means another schema to the topic `two` than in the default context."""
    registry.add("one-value", record("R", wrong="string"))
    registry.add(":.team:two-value", record("R", contact="string", b=("string", PII)))
    return Registry(registry.url)


ADA = frame(1, b"\x1eada@example.org\x02y")
HELD = [("tidegate.route", b"r"), ("tidegate.source.topic", b"two")]


@pytest.mark.parametrize(("topic", "headers"), [("two", []), ("quarantine", HELD)])
def test_the_scan_and_the_search_read_by_the_sources_context(crossed, topic, headers):
    records = [Record(topic, ADA, headers=headers)]
    assert "contact" in repr(scan_records(topic, records, schemas=crossed).findings)
    shape = {"headers": [(name, value.decode()) for name, value in headers], "formats": [("auto", "auto")]}
    shape |= {"places": [("value", "b", "subject")], "everywhere": False}
    finder = Finder(orjson.dumps({"texts": ["y"], "shapes": [shape], "copies": False}), [(None, None)], [])
    found = finder.find(Batch.of(records), lambda *place: schemas_of(crossed, *place[:2]).schema(place[2]))
    assert len(orjson.loads(found)["found"]) == 1


def test_lineage_and_validate_find_a_subject_in_any_context(registry, crossed, tmp_path, cli):
    file = write(tmp_path / "p.yaml", route("r", "two", "out"), masking("m", "out", mask("wrong", "redact")))
    assert held(trace(Sources([file], registry=crossed)), "two") == ["b: PII"]
    _, _, errors = cli("validate", "-f", file, "--schema-registry", registry.url)
    assert 'two-value: policy "m", mask "wrong" on the value: the schema has no such field' in errors


GLUE = b"\3\0" + uuid.UUID(int=2**127).bytes


@pytest.mark.parametrize(
    ("value", "headers", "name"),
    [
        (GLUE + CLEAR, [], "AWS Glue"),
        (b"\3\5" + GLUE[2:] + b"x\x9c", [], "AWS Glue"),
        (b"\0" + (12).to_bytes(8) + CLEAR, [], "Apicurio"),
        (CLEAR, [("apicurio.value.globalId", (12).to_bytes(8))], "Apicurio"),
        (CLEAR, [("apicurio.key.globalId", (12).to_bytes(8))], None),
        (GLUE[:10], [], None),
        (bytes(12), [], None),
    ],
    ids=range(7),
)
@pytest.mark.parametrize("has_registry", [True, False])
def test_another_registrys_framing_is_named(registry, enforcer, value, headers, name, has_registry):
    url = registry.url if has_registry else None
    records = [Record("t", value, headers=headers), Record("t", b"{}", headers=headers)]
    for resource in (masking("m", "t", mask("a", "redact")), policy("p", ["enforce_schema_id"], "t", "block")):
        [reason] = enforcer(resource, schema_registry=url).evaluate(records)[0].reasons
        assert f"it has {name}" in reason if name else "framing" not in reason
    assert enforcer(masking("m", "t", mask("a", "redact"))).evaluate(records)[1].outcome == "forward"
    scanned = repr(scan_records("t", records[:1], schemas=url and Registry(url)))
    assert f"it has {name}" in scanned if name else "framing" not in scanned
