"""Each document of cases/*.yaml is a connector, and all that lineage must say of it.

`stores` gives each store's personal fields and what a tombstone does. `a<b` is the field b of topics.yaml under the
name a, `a~b` is derived from it, and `?` is possibly personal. `writes` gives the topics of each table of a source.
`topics` adds topics, each with its personal paths. `live` is what Connect's API says of the connector besides its
settings. `says` is in the note of every sink, and `group` is their consumer group.
"""

from pathlib import Path
from types import SimpleNamespace

import orjson
import pytest
import yaml

from tests.support.resources import resource
from tidegate.gdpr.lineage import Sources, trace
from tidegate.gdpr.lineage.connectors import LiveConnector, read_connector
from tidegate.gdpr.lineage.connectors.classes import SINKS, SOURCES

FOLDER = Path(__file__).parent
SECRET = "hunter2-secret"
FILE_SINK = {"connector.class": "FileStreamSink", "topics": "customers", "file": "out"}


def cases():
    for file in sorted(FOLDER.glob("cases/*.yaml")):
        head, *rest = yaml.safe_load_all(file.read_text())
        assert head["checked"], file
        for case in rest:
            yield pytest.param(case | {"config": head["config"] | case["config"]}, id=f"{file.stem}: {case['case']}")


def traced(config, topics=None, live=None):
    stored = [
        resource("Topic", name, identifiers={path: path for path in paths}) for name, paths in (topics or {}).items()
    ]
    if live is None:
        return trace(Sources([FOLDER / "topics.yaml"], stored=[*stored, resource("Connector", "c", config=config)]))
    connect = SimpleNamespace(connectors=lambda: [LiveConnector("c", config, **live)])
    return trace(Sources([FOLDER / "topics.yaml"], stored=stored, connect=[connect]))


def fields(lineage, node):
    found = {"?"} if lineage.possibly(node) else set()
    for field in lineage.known(node):
        name = field.path if field.part == "value" else f"{field.part}:{field.path}"
        found.add(name if name == field.tag and field.identifies else f"{name}{'~<'[field.identifies]}{field.tag}")
    return found


def on_tombstone(store):
    flags = {"deletes": store.deletes, "may delete": store.may_delete, "stops": store.stops_on_tombstone}
    return " and ".join(name for name, is_set in flags.items() if is_set) or "keeps"


@pytest.mark.parametrize("case", list(cases()))
def test_case(case):
    secrets = {"connection.password": SECRET, "connection.url": f"jdbc:x://u:{SECRET}@db"}
    lineage = traced(case["config"] | secrets, case.get("topics"), case.get("live"))
    sinks = [store for store in lineage.stores if store.role == "sink"]
    assert {store.name: (on_tombstone(store), fields(lineage, store.node)) for store in sinks} == {
        name: (tombstone, set(personal)) for name, (tombstone, *personal) in case.get("stores", {}).items()
    }
    assert all(case.get("says", "") in store.note for store in sinks), sinks
    assert all(store.group == case.get("group", "connect-c") for store in sinks), sinks
    sources = {store.name: list(store.topics) for store in lineage.stores if store.role == "source"}
    assert sources == case.get("writes", {})
    for node, personal in case.get("holds", {}).items():
        assert fields(lineage, node) == set(personal)
    reasons = lineage.reasons("connector:c")
    assert len(reasons) == len(case.get("unresolved", [])), reasons
    assert all(any(words in reason for reason in reasons) for words in case.get("unresolved", [])), reasons
    assert SECRET not in orjson.dumps(lineage.as_json()).decode()


def test_every_reader_has_a_case():
    readers = {name: reader for name, (_, reader) in (SINKS | SOURCES).items()}
    covered = {readers.get(each.values[0]["config"].get("connector.class")) for each in cases()}
    assert set(readers.values()) <= covered


@pytest.mark.parametrize(
    "odd", [f"${{file:/keys:{SECRET}}}", f"({SECRET}", {"a": [SECRET]}, None, 7, True, "x" * 200_000]
)
def test_no_setting_makes_it_raise_or_is_quoted_in_a_reason(odd):
    for each in cases():
        config = each.values[0]["config"]
        for name in config:
            reading = read_connector("c", config | {name: odd}, ["customers", "db.public.users"], lambda _: None)
            # A predicate's or transform's alias is part of the names of its settings.
            assert name.endswith(("transforms", ".predicate")) or SECRET not in " ".join(reading.unresolved), name


def test_a_layout_that_only_the_schema_shows_does_not_hide_the_table():
    config = {"connector.class": "io.debezium.connector.mysql.MySqlConnector", "topic.prefix": "db"}
    schema = {"type": "object", "properties": {"body": {"type": "string", "gdpr": "email"}}}
    stored = [resource("Topic", "db.crm.people", valueSchema=schema), resource("Connector", "c", config=config)]
    assert fields(trace(Sources(stored=stored)), "store:c/crm.people") == {"$~email"}


def test_a_chain_past_the_limit_is_unresolved():
    reading = read_connector("c", FILE_SINK | {"transforms": [f"t{n}" for n in range(101)]}, [], lambda _: None)
    assert reading.unresolved == ['"transforms" is past the limit of 100']
    assert "unknown" in {flow.kind for flow in reading.flows}


def test_predicates_that_depend_on_the_record_do_not_multiply():
    config = FILE_SINK | {"transforms": [f"t{n}" for n in range(60)], "predicates.p.type": "x.HasHeaderKey"}
    for number in range(60):
        step = {"type": "org.apache.kafka.connect.transforms.MaskField$Value", "fields": f"f{number}", "predicate": "p"}
        config |= {f"transforms.t{number}.{name}": value for name, value in step.items()}
    lineage = traced(config)
    assert fields(lineage, "store:c/out") == {"id", "email", "address.city"}


def test_active_topics_say_where_a_routed_source_writes():
    config = {"connector.class": "io.debezium.connector.mysql.MySqlConnector", "topic.prefix": "db", "transforms": "r"}
    config |= {"transforms.r.type": "org.apache.kafka.connect.transforms.RegexRouter"}
    config |= {"transforms.r.regex": r"db\.\w+\.(.*)", "transforms.r.replacement": "$1"}
    reading = read_connector("c", config, ["users", "other"], lambda _: None, active_topics=["users"])
    assert ([store.topics for store in reading.stores], reading.unresolved) == ([("users",)], [])
