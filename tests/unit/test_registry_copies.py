"""What a route registers for its destination, and the ids that its records then carry."""

import uuid

import orjson
import pytest

from tests.support.encodings import record
from tests.support.registry import RegistryDouble, frame
from tests.support.resources import cel, mask, masking, policy, route, write
from tidegate import Record, RegistrySettings, RegistryUnavailable
from tidegate._native import Batch, BatchEvaluator
from tidegate.policies import load
from tidegate.policies.routing import resolve
from tidegate.registry import Registry
from tidegate.routes.plans import route_plans
from tidegate.routes.schema_lookup import SchemaLookup

NAME, OTHER, ADA, STARS = record("R", name="string"), record("Other", name="string"), b"\x06ada", b"\x08****"
REDACT = masking("m", "raw", mask("name", "redact"))
NO_BOB = cel("no-bob", 'value.name != "bob"')


@pytest.fixture
def other():
    with RegistryDouble(first_id=101) as double:
        yield double


@pytest.fixture
def routed(registry, tmp_path):
    """Makes a function from records to what a worker would write: each a topic, a value, a key and headers."""

    def start(*resources, to=None, path="", **spec):
        policies = load(write(tmp_path / "p.yaml", route("r", "raw", "clean", passthrough=True, **spec), *resources))
        outputs = {"route": "r", "quarantine": "held", "quarantine_partitions": 1, "partition_by_key": False}
        outputs |= {"max_bytes": 999, "quarantine_max_bytes": 999, "compacted": False, "tombstone_on_drop": True}
        sources = resolve(policies, ["raw"]).sources
        plans = {
            each.source: route_plans(policies, each, outputs | {"destination": each.destination}) for each in sources
        }
        subjects = {each.source: each.destination for each in sources if each.route.spec.register_schemas}
        settings = RegistrySettings(registry.url + path, destination=to and RegistrySettings(to.url))
        lookup, evaluator = SchemaLookup(Registry(settings), "r"), BatchEvaluator(0)

        def run(*records):
            batch, written = (
                Batch.of([Record("raw", each) if isinstance(each, bytes) else each for each in records]),
                [],
            )
            lookup.resolve(batch, plans, subjects, lambda: None)
            evaluator.submit(batch, plans)
            evaluator.deliver(lambda *given: written.append((*given[:3], given[-1] or [])), lambda: None, 0)
            return written

        return run

    return start


def reason(written):
    assert written[0] == "held"
    return orjson.loads(dict(written[3])["tidegate.reasons"])[0]


def header(part, schema_id, rest=b""):
    return f"__{part}_schema_id", b"\1" + uuid.UUID(int=schema_id).bytes + rest


def test_every_forwarded_record_gets_the_new_ids_and_a_blocked_one_keeps_its_own(registry, other, routed):
    value, key = registry.add("raw-value", NAME), registry.add("raw-key", '"string"')
    checks = [NO_BOB, cel("no-eve", 'value.name != "eve"'), policy("b", ["no-bob"], "raw", "block")]
    run = routed(REDACT, *checks, policy("k", ["no-eve"], "raw", "mark"), to=other)
    names = [frame(value, ADA), frame(value, b"\x06eve"), None, frame(value, b"\x06bob")]
    for _ in range(2):
        plain, marked, tombstone, blocked = run(*(Record("raw", each, frame(key, ADA)) for each in names))
        assert plain == ("clean", frame(101, STARS), frame(102, ADA), [])
        assert (marked[:3], len(marked[3])) == (plain[:3], 1)
        assert tombstone == ("clean", None, frame(102, ADA), [])
        assert blocked[:3] == ("held", frame(value, STARS), frame(key, ADA))
    assert (other.subjects, len(other.requests)) == ({"clean-value": [101], "clean-key": [102]}, 6)
    assert "clean-value" not in registry.subjects


def test_a_header_keeps_its_kind_and_its_message_indexes(registry, other, routed):
    registry.add("raw-value", 'syntax = "proto3"; message A {} message B {}', "PROTOBUF")
    numbered, second = ("__value_schema_id", frame(1, b"\2\2")), b"\2\2"
    records = [[header("value", 1, second), ("h", b"1")], [numbered], [header("value", 9), numbered]]
    written = routed(to=other)(*(Record("raw", frame(1, b""), headers=each) for each in records))
    renumbered = ("__value_schema_id", frame(101, second))
    assert [each[3] for each in written] == [
        [header("value", 101, second), ("h", b"1")],
        [renumbered],
        [renumbered] * 2,
    ]
    assert {each[1] for each in written} == {frame(1, b"")}
    other.has_guids = False
    assert routed(to=other)(Record("raw", b"", headers=records[0]))[0][3] == [renumbered, ("h", b"1")]


@pytest.mark.parametrize("terse", [False, True])
def test_references_come_first_with_the_versions_that_they_have_there(registry, other, routed, terse):
    def uses(name, subject, version=1):
        return {"name": name, "subject": subject, "version": version}

    other.terse = terse
    other.add("name", NAME | {"doc": "older"})
    registry.add("name", NAME)
    registry.add("pair", record("Pair", one="R"), references=[uses("R", "name")])
    outer = registry.add(
        "raw-value", record("O", a="Pair", b="R"), references=[uses("Pair", "pair"), uses("R", "name")]
    )
    assert routed(to=other)(frame(outer, ADA * 2))[0][1] == frame(104, ADA * 2)
    assert other.get("pair")["references"] == [uses("R", "name", 2)]
    assert other.get("clean-value")["references"] == [uses("Pair", "pair"), uses("R", "name", 2)]


def test_the_route_waits_while_the_other_registry_is_down_or_refuses(registry, other, routed):
    run, value = routed(to=other), frame(registry.add("raw-value", NAME), ADA)
    other.failure, other.retry_after = 503, "0"
    with pytest.raises(RegistryUnavailable, match=f"the destination's schema registry at {other.url} is unavailable"):
        run(value)
    other.failure, other.read_only = None, True
    with pytest.raises(RegistryUnavailable, match='no id for schema 1 under "clean-value": 409 Schema is incompatible'):
        run(value)
    other.read_only = False
    assert run(value)[0][1] == frame(101, ADA)


@pytest.mark.parametrize("answer", [{}, {"id": "7"}, {"id": -1}, {"id": 2**31}], ids=str)
def test_an_answer_without_a_usable_id_forwards_nothing(registry, other, routed, answer):
    other.answer = lambda *_: (200, answer)
    with pytest.raises(RegistryUnavailable, match="it gave no id"):
        routed(to=other)(frame(registry.add("raw-value", NAME), ADA))


def test_without_registering_it_only_looks_up(registry, other, routed):
    run, value = routed(to=other, registerSchemas=False), frame(registry.add("raw-value", NAME), ADA)
    with pytest.raises(RegistryUnavailable, match="the route has registerSchemas: false"):
        run(value)
    assert other.subjects == {}
    other.add("clean-value", OTHER)
    other.add("clean-value", NAME)
    assert run(value)[0][1] == frame(102, ADA)


def test_the_schema_of_a_blocked_record_stays_out_of_the_other_registry(registry, other, routed):
    good, bad = registry.add("raw-value", NAME), registry.add("secret-value", OTHER)
    run = routed(NO_BOB, policy("p", ["no-bob"], "raw", "block"), to=other)
    assert [each[0] for each in run(frame(bad, b"\x06bob"), frame(good, ADA))] == ["held", "clean"]
    assert other.subjects == {"clean-value": [101]}
    assert run(frame(bad, b"\x06bob"), frame(bad, ADA))[1][1] == frame(102, ADA)


@pytest.mark.parametrize(
    ("sent", "spec", "cause"),
    [
        (
            Record("raw", frame(9, ADA)),
            {},
            "the value has no schema id for the destination: the registry does not know",
        ),
        (Record("raw", None, frame(9, ADA)), {}, "the key has no schema id for the destination: the registry does not"),
        (Record("raw", b"{}", frame(1, b"\4ab")), {}, "set keyFormat"),
        (Record("raw", ADA, headers=[("__value_schema_id", b"\7")]), {}, "header is malformed"),
        (Record("raw", ADA, headers=[header("value", 1)]), {"format": "bytes"}, "which its format does not read"),
        (Record("raw", b"\0" + (1).to_bytes(8) + ADA), {}, "Apicurio"),
    ],
    ids=range(6),
)
def test_an_id_that_cannot_be_copied_blocks_even_where_no_policy_reads_it(registry, other, routed, sent, spec, cause):
    registry.add("raw-key", '"string"')
    assert cause in reason(routed(to=other, **spec)(sent)[0])
    assert routed(**spec)(sent)[0][:3] == ("clean", sent.value, sent.key)


def test_what_has_no_id_passes_and_so_does_a_schema_that_only_tidegate_cannot_read(registry, other, routed):
    run, long = routed(to=other, keyFormat="long"), (2**24).to_bytes(8)
    assert run(Record("raw", b"{}", long)) == [("clean", b"{}", long, [])]
    assert run(frame(registry.add("raw-value", '"nonsense"'), ADA))[0][1] == frame(101, ADA)


def test_the_next_route_of_a_chain_reads_with_the_other_registry(registry, other, routed):
    registry.add("raw-value", NAME)
    run = routed(route("next", "clean", "last"), masking("m", "last", mask("name", "redact")), to=other)
    [(topic, value, *_)] = run(frame(1, ADA))
    assert run(Record(topic, value))[0][:2] == ("last", frame(101, STARS))
    assert other.subjects["last-value"] == [101]


@pytest.fixture
def in_context(registry):
    """The id 2 means another schema in the default context."""
    registry.add("a", '"int"')
    registry.add("a", '"long"')
    registry.add(":.team:name", NAME)
    references = [{"name": "R", "subject": "name", "version": 1}]
    return frame(registry.add(":.team:raw-value", record("O", r="R"), references=references), ADA)


def test_on_one_registry_the_id_that_comes_back_is_written(registry, routed, in_context):
    written, unclear = routed()(in_context, Record("raw", None, frame(1, b"\4ab")))
    assert (written[1], registry.subjects["clean-value"]) == (frame(3, ADA), [3])
    assert registry.get("clean-value")["references"][0]["subject"] == ":.team:name"
    assert "set keyFormat" in reason(unclear)


def test_within_the_context_of_the_url_ids_stay(registry, routed, in_context):
    assert routed(path="/contexts/.team")(in_context)[0][1] == in_context
    assert registry.subjects[":.team:clean-value"] == [2]


@pytest.mark.parametrize("spec", [{}, {"registerSchemas": False}], ids=str)
def test_on_one_registry_a_route_waits_only_if_the_id_would_change_its_meaning(registry, routed, in_context, spec):
    run, registry.read_only = routed(REDACT, **spec), True
    assert run(frame(1, b"\2"))[0][:2] == ("clean", frame(1, b"\2"))
    with pytest.raises(RegistryUnavailable, match='no id for schema 2 under "clean-value"'):
        run(in_context)


def test_a_source_that_knows_no_subjects_still_registers(registry, tmp_path):
    class Own:
        cached = schema = staticmethod(Registry(registry.url).schema)

        def register(self, schema_id, subject):
            registered.append((schema_id, subject))

    registered, policies = [], load(write(tmp_path / "p.yaml", route("r", "raw", "clean", passthrough=True)))
    outputs = {"route": "r", "destination": "clean", "quarantine": "held", "quarantine_partitions": 1}
    outputs |= dict.fromkeys(["compacted", "tombstone_on_drop", "partition_by_key"], False)
    plan = route_plans(
        policies, resolve(policies, ["raw"]).sources[0], outputs | {"max_bytes": 9, "quarantine_max_bytes": 9}
    )
    batch = Batch.of([Record("raw", frame(registry.add("s", NAME), ADA))])
    SchemaLookup(Own(), "r").resolve(batch, {"raw": plan}, {"raw": "clean"}, lambda: None)
    assert registered == [("1", "clean-value")]


def rule(name, kind, type, mode="WRITE", **more):
    return {"name": name, "kind": kind, "type": type, "mode": mode, **more}


CONDITIONS = [
    rule("named", "CONDITION", "CEL", expr="message.name != ''"),
    rule("short", "CONDITION", "CEL_FIELD", expr="size(value) < 9"),
]
ENCRYPT = rule("seal", "TRANSFORM", "ENCRYPT", "WRITEREAD", tags=["PII"], params={"encrypt.kek.name": "k"})
MIGRATIONS = [rule("up", "TRANSFORM", "JSONATA", "UPGRADE", expr="$")]
ENFORCE = policy("p", ["enforce_schema_rules"], "raw", "block")


@pytest.mark.parametrize(
    ("resources", "kept"),
    [
        ([], []),
        ([ENFORCE], CONDITIONS),
        ([ENFORCE, masking("m", "raw", mask("$", "hash", "key"))], CONDITIONS),
        ([ENFORCE, REDACT], []),
        ([policy("p", ["enforce_schema_rules"], "raw", "mark")], []),
    ],
    ids=["unchecked", "enforced", "only the key is masked", "masked", "only marked"],
)
@pytest.mark.parametrize("second", [True, False])
def test_conditions_are_copied_only_where_they_hold(registry, other, routed, resources, kept, second):
    unchecked = [
        rule(f"r{number}", "CONDITION", "CEL", expr="false") | each
        for number, each in enumerate(
            [{"mode": "READ"}, {"disabled": True}, {"onFailure": "NONE"}, {"type": "JSONATA"}]
        )
    ]
    rules, metadata = (
        {"domainRules": CONDITIONS + unchecked, "migrationRules": MIGRATIONS},
        {"tags": {"R.name": ["PII"]}},
    )
    framed = frame(registry.add("raw-value", NAME, ruleSet=rules, metadata=metadata), ADA)
    [(_, value, key, _)] = routed(*resources, to=other if second else None)(Record("raw", framed, framed))
    of_value, of_key = ((other if second else registry).get(f"clean-{part}") for part in ("value", "key"))
    assert (of_value["ruleSet"].get("domainRules", []), of_key["ruleSet"]) == (kept, {"migrationRules": MIGRATIONS})
    assert (of_value["ruleSet"]["migrationRules"], of_value["metadata"]) == (MIGRATIONS, metadata)
    assert (value[:5], key[:5]) == (frame(of_value["id"], b""), frame(of_key["id"], b""))


def test_a_copy_inherits_nothing_from_the_subjects_latest_version(registry, other, routed):
    other.add("clean-value", OTHER, ruleSet={"domainRules": CONDITIONS}, metadata={"properties": {"owner": "x"}})
    value = frame(registry.add("raw-value", NAME), ADA)
    assert [routed(to=other)(value)[0][1] for _ in range(2)] == [frame(102, ADA)] * 2
    assert other.get("clean-value").keys().isdisjoint(["ruleSet", "metadata"])


def test_no_secret_reaches_the_other_registry(registry, other, routed):
    properties = {"owner": "crm", "pin": "hunter2", "client.secret": "hunter2", "confluent:version": "3"}
    sealed = ENCRYPT | {"params": ENCRYPT["params"] | {"secret": "hunter2", "token.id": "hunter2", "pin": "hunter2"}}
    metadata, rules = {"properties": properties, "sensitive": ["pin"]}, {"domainRules": [*CONDITIONS, sealed]}
    registry.add("name", NAME, metadata=metadata, ruleSet=rules)
    references = [{"name": "R", "subject": "name", "version": 1}]
    schema_id = registry.add("raw-value", record("O", r="R"), metadata=metadata, ruleSet=rules, references=references)
    routed(to=other)(frame(schema_id, ADA))
    for copy in map(other.get, ("name", "clean-value")):
        assert (copy["metadata"], copy["ruleSet"]) == ({"properties": {"owner": "crm"}}, {"domainRules": [ENCRYPT]})
