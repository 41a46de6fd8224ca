"""Personal fields through our own routes and their masks."""

import random

import orjson
import pytest

from tests.conftest import hashed
from tests.support.resources import mask, masking, rego, route
from tests.support.topology import CUSTOMER, field, held, record, topic, traced
from tidegate import Record
from tidegate.errors import PolicyError, UsageError
from tidegate.policies import paths
from tidegate.registry import Registry

CLEAR = ["email: PII", "id: identifier customerId"]
RAW = topic("raw", valueSchema=CUSTOMER)
ROUTE = route("r", "raw", "clean", quarantine="blocked")


def by_tag(tag, method):
    return {"tag": tag, "with": method}


@pytest.mark.parametrize(
    ("masks", "expected"),
    [
        ([mask("country", "redact")], CLEAR),
        ([mask("id", "hash"), mask("email", "remove")], ["id: customerId, hashed"]),
        (
            [mask("id", "partial", keepLast=2), mask("..email", "email")],
            ["email: PII, partial", "id: customerId, partial"],
        ),
        ([mask("$", "hash"), mask("id", "nullify")], ["email: PII, hashed"]),
        ([mask("*", "constant", value="x")], []),
        ([mask("id", "redact", "key"), mask("id.deeper", "redact"), mask("id[*]", "redact")], CLEAR),
        ([by_tag("pii", "redact")], ["id: identifier customerId"]),
        ([by_tag("gdpr", "hash"), by_tag("customerId", "redact")], ["email: PII", "id: customerId, hashed"]),
    ],
)
def test_masks_hold_for_the_destination_and_the_quarantine(tmp_path, masks, expected):
    lineage = traced(tmp_path, RAW, ROUTE, masking("m", "clean", *masks))
    assert held(lineage, "raw") == CLEAR
    assert held(lineage, "clean") == held(lineage, "blocked") == expected
    assert lineage.unresolved == []


def test_a_paused_route_copies_and_a_watching_one_does_not(tmp_path):
    lineage = traced(tmp_path, RAW, route("paused", "r*", "copy.*"), route("watch", "raw", quarantine="unused"))
    assert held(lineage, "copy.aw") == CLEAR
    assert list(lineage.topics) == ["copy.aw", "raw", "tidegate.quarantine"]


def test_a_chain_of_hashes_gives_the_text_to_search_for(tmp_path, monkeypatch):
    (tmp_path / "other.key").write_text("another key\n")
    first, second = mask("id", "hash"), mask("id", "hash", keyFile="other.key", **{"as": "long"})
    resources = [RAW, ROUTE, route("s", "clean", "far"), masking("m", "clean", first), masking("n", "far", second)]
    monkeypatch.delenv("TIDEGATE_HASH_KEY")
    lineage = traced(tmp_path, *resources)
    [once], [twice] = ([each for each in lineage.topics[name].fields if each.searchable] for name in ("clean", "far"))
    with pytest.raises(UsageError, match="TIDEGATE_HASH_KEY is not set"):
        once.texts("42")
    monkeypatch.setenv("TIDEGATE_HASH_KEY", "k")
    assert hashed("42", "k") in once.texts("42")
    assert str(int(hashed(hashed("42", "k"), "another key")[:16], 16) >> 1) in twice.texts("42")
    assert lineage.downstream("raw") == {"clean", "far", "blocked", "tidegate.quarantine"}


def test_a_destinations_copy_of_the_schema_does_not_undo_the_masks(tmp_path, registry):
    untagged = record("Customer", field("id", gdpr="customerId"), field("email"))
    for subject in ("raw-value", "clean-value"):
        registry.add(subject, CUSTOMER)
    resources = [ROUTE, masking("m", "raw", mask("id", "hash"), by_tag("PII", "redact"))]
    assert held(traced(tmp_path, *resources, registry=Registry(registry.url)), "clean") == ["id: customerId, hashed"]
    # Records of this version keep their email, since a tag mask goes by each record's own schema.
    registry.add("raw-value", untagged)
    assert "email: PII" in held(traced(tmp_path, *resources, registry=Registry(registry.url)), "clean")


def test_a_quarantine_keeps_its_sources_apart(tmp_path):
    sources = [topic("in.a", identifiers={"id": "customerId"}), topic("in.b", identifiers={"id": "driverId"})]
    quarantine = traced(tmp_path, *sources, route("r", "in.*", "out.*", format="json")).topics["tidegate.quarantine"]
    assert [(each.origin, each.tag) for each in quarantine.fields] == [
        (("r", "in.a"), "customerId"),
        (("r", "in.b"), "driverId"),
    ]
    assert [(each.origin[1], each.format) for each in quarantine.encodings] == [("in.a", "json"), ("in.b", "json")]


def test_what_is_unread_stays_so_unless_all_of_it_is_removed(tmp_path):
    some = traced(tmp_path, ROUTE, masking("m", "raw", mask("email", "remove"), by_tag("PII", "redact")))
    assert some.as_json()["possiblyPersonal"] == ["topic:blocked", "topic:clean", "topic:raw"]
    assert [each.node for each in some.unresolved] == ["topic:raw"]
    everything = masking("m", "raw", *(mask("$", "remove", part) for part in ("value", "key", "headers")))
    assert traced(tmp_path, ROUTE, everything).as_json()["possiblyPersonal"] == ["topic:raw"]


def test_encrypted_fields_and_their_keyspaces(tmp_path):
    masks = [mask(path, "encrypt", subject="id") for path in ("..email", "country")]
    lineage = traced(tmp_path, RAW, ROUTE, masking("m", "raw", *masks))
    assert held(lineage, "clean") == [
        "country: personal, encrypted",
        "email: PII, encrypted",
        "id: identifier customerId",
    ]
    assert [(each.name, [subject.tag for subject in each.subjects]) for each in lineage.keyspaces] == [
        ("id", ["customerId"])
    ]
    lineage = traced(
        tmp_path, RAW, ROUTE, masking("m", "raw", mask("email", "encrypt", subject="country", keyspace="k"))
    )
    assert {each.keyspace for each in lineage.topics["clean"].fields} == {"", "k"}
    assert lineage.reasons("route:r") == ['the subject "country" of an encrypt mask is no identifier of "raw"']


def test_an_encrypt_masks_subject_may_be_in_the_key(tmp_path):
    keyed = topic("raw", identifiers={"id": "orderId"}, keyIdentifiers={"id": "customerId"})
    lineage = traced(
        tmp_path, keyed, ROUTE, masking("m", "raw", mask("email", "encrypt", subject="id", subjectIn="key"))
    )
    assert [subject.tag for subject in lineage.keyspaces[0].subjects] == ["customerId"]


def test_only_the_rego_masks_that_can_be_known_count(tmp_path):
    (tmp_path / "p.rego").write_text("""package p
fixed := {"email": "x"}
listed := [{"path": "id", "with": "hash"}]
decision := {"masks": [{"path": "email", "with": "remove"}]}""")

    def through(bundle="p.rego", **entrypoints):
        return held(traced(tmp_path, RAW, ROUTE, rego("p", "raw", bundlePath=bundle, **entrypoints)), "clean")

    assert through(maskingEntrypoint="p/fixed") == ["id: identifier customerId"]
    assert through(maskingEntrypoint="p/listed") == ["email: PII", "id: customerId, hashed"]
    assert through("absent.rego", maskingEntrypoint="p/fixed") == CLEAR
    assert {*CLEAR, "id: customerId, hashed"} <= set(through(decisionEntrypoint="p/decision"))


def test_stored_routes_join_the_files(tmp_path):
    stored = [ROUTE, masking("m", "raw", mask("id", "hash")), masking("n", "raw", mask("email", "remove"))]
    assert held(traced(tmp_path, RAW, ROUTE, stored=stored), "clean") == ["id: customerId, hashed"]


def test_a_bad_mask_path_is_refused(tmp_path):
    with pytest.raises(PolicyError, match='MaskingPolicy "m": expected a name'):
        traced(tmp_path, RAW, ROUTE, masking("m", "raw", mask("a.", "hash")))


def _tree(generator, depth=0):
    """A JSON Schema whose leaves are all identifiers, a function that makes a record of it, and each leaf's text."""
    kind = (
        generator.choice(["leaf", "leaf", "object", "objects", "leaves"])
        if 0 < depth < 3
        else "leaf"
        if depth
        else "object"
    )
    if kind.startswith("lea"):
        tag = f"t{generator.getrandbits(40)}"
        schema, value = {"type": "string", "gdpr": tag}, tag
    else:
        members = {name: _tree(generator, depth + 1) for name in generator.sample("abc", 2)}
        schema = {"type": "object", "properties": {name: each[0] for name, each in members.items()}}
        value = {name: each[1] for name, each in members.items()}
    return ({"type": "array", "items": schema}, [value, value]) if kind.endswith("s") else (schema, value)


def test_lineage_predicts_what_the_engine_leaves(tmp_path, enforcer):
    generator, seen = random.Random(8), set()
    for _ in range(150):
        schema, value = _tree(generator)
        steps = [".a", ".b", ".c", "..a", "..b", "[*]", ".*", "[0]"]
        texts = ["$" + "".join(generator.choices(steps, k=generator.randint(1, 3))) for _ in range(3)]
        policy = masking("m", "raw", *(mask(text, generator.choice(["hash", "redact", "nullify"])) for text in texts))
        [verdict] = enforcer(policy).evaluate([Record("raw", orjson.dumps(value))])
        lineage = traced(tmp_path, topic("raw", valueSchema=schema), ROUTE, policy)
        predicted = {(each.tag, each.form) for each in lineage.topics["clean"].fields}
        forms = {"clear": str, "hashed": hashed}
        tags = [each.tag for each in lineage.topics["raw"].fields]
        found = {(tag, form) for tag in tags for form, text in forms.items() if text(tag) in verdict.value.decode()}
        assert found <= predicted if "[0]" in "".join(texts) else found == predicted, (value, policy)
        seen |= {form for _, form in found}
    assert seen == {"clear", "hashed"}


def test_a_path_reads_back_as_it_was_spelled():
    generator = random.Random(8)
    for _ in range(2000):
        names = ["".join(generator.choices("ab.'\"\\[] $,é", k=generator.randint(0, 3))) for _ in range(3)]
        steps = tuple(generator.choices([*names, "*"], k=generator.randint(0, 4)))
        steps = ("**", *steps) if steps and generator.random() < 0.2 else steps
        assert paths.parse(paths.spell(steps)) == steps


@pytest.mark.parametrize(
    ("masks", "keep", "expected"),
    [
        ([], ["id", "country"], ["id: identifier customerId"]),
        ([], ["*"], CLEAR),
        ([mask("id", "token")], [], ["id: customerId, hashed"]),
        ([mask("email", "truncate", length=2)], [], ["email: PII, partial"]),
        ([mask("email", "remove", when="value.id > 0")], [], ["email: PII"]),
        ([mask("email", "scrub")], [], ["email: PII, partial"]),
    ],
)
@pytest.mark.parametrize("row", ["", "after."])
def test_keep_and_when_hold_in_a_record_and_in_a_change_event(tmp_path, masks, keep, expected, row):
    schema = record("Event", field("after", CUSTOMER)) if row else CUSTOMER
    policy = masking("m", "clean", *masks, keep=keep, **({"envelope": "debezium"} if row else {}))
    lineage = traced(tmp_path, topic("raw", valueSchema=schema), ROUTE, policy)
    assert held(lineage, "clean") == held(lineage, "blocked") == [row + each for each in expected]


def test_a_search_looks_for_what_the_mask_wrote(tmp_path, enforcer):
    policy = masking("m", "clean", mask("id", "token", normalize=["trim"]))
    [verdict] = enforcer(policy).evaluate([Record("clean", '{"id": 42}')])
    [token] = (each for each in traced(tmp_path, RAW, ROUTE, policy).topics["clean"].fields if each.searchable)
    assert token.texts("42") == {str(orjson.loads(verdict.value)["id"])}
