"""Personal fields along flows: one step, then chains, cycles and stores."""

from types import SimpleNamespace

import pytest

from tests.support.resources import mask, masking, route
from tests.support.topology import CUSTOMER, connector, elastic, held, processor, topic, traced
from tidegate.gdpr.lineage import PersonalField
from tidegate.gdpr.lineage.connectors import LiveConnector
from tidegate.gdpr.lineage.flow import Column, Flow
from tidegate.gdpr.lineage.propagation import along
from tidegate.policies import paths

RAW = topic("raw", valueSchema=CUSTOMER)


@pytest.mark.parametrize(
    ("path", "source", "kind", "without", "expected"),
    [
        ("a.id", "a", "copy", [], ["out.id: identifier t"]),
        ("a.id", "b", "copy", [], []),
        ("a.id", "$", "copy", ["a"], []),
        ("a.id", "$", "copy", ["id"], ["out.a.id: identifier t"]),
        ("a", "a.piece", "copy", [], ["out: derived from t"]),
        ("m.*", "m.key", "copy", [], ["out: identifier t"]),
        ("m.*", "m", "copy", ["key"], ["out.*: identifier t"]),
        ("m.key", "m.*", "copy", [], ["out: identifier t"]),
        ("..id", "id", "copy", [], ["out: identifier t", "out..id: identifier t"]),
        ("a.id", "a", "derived", [], ["out: derived from t"]),
        ("a.id", "a.id", "equated", [], ["out: identifier t"]),
        ("a.id", "a", "equated", [], []),
    ],
)
def test_one_step(path, source, kind, without, expected):
    ends = Column("topic:in", path=paths.parse(source)), Column("topic:to", path=("out",))
    flow = Flow(*ends, kind, frozenset(map(paths.parse, without)))
    carried = along(flow, PersonalField("topic:in", "value", paths.parse(path), "t", identifies=True))
    assert [f"{each.label}: {each.meaning}" for each, _ in carried] == expected


def test_a_chain_through_sql_a_route_and_a_sink(tmp_path):
    lineage = traced(
        tmp_path,
        elastic("search", "clean"),
        processor("second", "INSERT INTO third SELECT cid AS who, UPPER(email) AS loud FROM second"),
        route("r", "third", "clean"),
        masking("m", "clean", mask("who", "hash")),
        processor("first", "INSERT INTO second SELECT id AS cid, email FROM raw"),
        processor("count", "INSERT INTO totals SELECT COUNT(*) AS n FROM clean"),
        RAW,
    )
    assert held(lineage, "clean") == ["loud: derived from PII", "who: customerId, hashed"]
    [store] = lineage.as_json()["stores"]
    assert (store["name"], [each["path"] for each in store["fields"]]) == ("clean", ["loud", "who"])
    assert (lineage.unresolved, held(lineage, "totals")) == ([], [])


def test_ksql_matches_a_declared_identifier_in_any_case(tmp_path):
    sql = "CREATE STREAM out WITH (KAFKA_TOPIC='out') AS SELECT customerid AS cid FROM raw EMIT CHANGES;"
    lineage = traced(tmp_path, topic("raw", identifiers={"customerId": "c"}), processor("p", sql, "ksql"))
    assert held(lineage, "out") == ["CID: identifier c"]


def test_a_cycle_that_hashes_on_every_turn_ends(tmp_path):
    back = processor("back", "INSERT INTO raw SELECT * FROM clean")
    lineage = traced(tmp_path, RAW, route("r", "raw", "clean"), masking("m", "clean", mask("id", "hash")), back)
    assert {len(each.hashes) for each in lineage.topics["raw"].fields} == {0, 1, 2, 3, 4}
    assert "hashed more than 4 times" in lineage.reasons("topic:clean")[0]
    assert lineage.topics["raw"].possibly_personal


@pytest.mark.parametrize(
    ("selected", "reason"),
    [("_value AS a", "nest deeper than 32"), ("_value AS a, _value AS b", "more than 5,000 personal fields")],
)
def test_a_cycle_that_nests_on_every_turn_ends(tmp_path, selected, reason):
    nest = processor("nest", f"INSERT INTO t SELECT STREAM {selected} FROM t", "lenses")
    lineage = traced(tmp_path, topic("t", identifiers={"id": "c"}), nest)
    assert "a.a.id: identifier c" in held(lineage, "t")
    assert reason in lineage.reasons("topic:t")[0]
    assert lineage.topics["t"].possibly_personal


def test_topics_that_only_feed_each_other_are_unread(tmp_path):
    there, back = processor("p", "INSERT INTO b SELECT x FROM a"), processor("q", "INSERT INTO a SELECT x FROM b")
    assert [each.node for each in traced(tmp_path, there, back).unresolved] == ["topic:a", "topic:b"]


def test_all_that_follows_something_unresolved_is_possibly_personal(tmp_path):
    lineage = traced(
        tmp_path,
        topic("raw", identifiers={}),
        processor("odd", "INSERT INTO middle SELECT ??? FROM raw"),
        processor("plain", "INSERT INTO last_one SELECT x FROM middle"),
        elastic("search", "last_one"),
        elastic("harmless", "raw"),
    )
    found = lineage.as_json()
    assert [each["node"] for each in found["unresolved"]] == ["processor:odd"]
    assert found["possiblyPersonal"] == ["store:search/last_one", "topic:last_one", "topic:middle"]
    assert [(each["connector"], each["possiblyPersonal"]) for each in found["stores"]] == [("search", True)]


def test_a_source_table_holds_what_its_topic_does(tmp_path):
    config = {"connector.class": "io.confluent.connect.jdbc.JdbcSourceConnector", "topic.prefix": "db."}
    source = connector("from-db", config | {"table.whitelist": "people,logs,products"})
    found = traced(
        tmp_path, source, topic("db.people", valueSchema=CUSTOMER), topic("db.products", identifiers={})
    ).as_json()
    tables = {
        each["name"]: ([field["path"] for field in each["fields"]], each["possiblyPersonal"])
        for each in found["sources"]
    }
    assert tables == {"people": (["email", "id"], False), "logs": ([], True)}
    assert (found["stores"], [each["node"] for each in found["unresolved"]]) == ([], ["topic:db.logs"])


def test_a_join_marks_the_other_input_without_writing_it(tmp_path):
    join = processor("join", "INSERT INTO joined SELECT e.battery FROM events e JOIN raw c ON e.owner = c.id")
    lineage = traced(tmp_path, RAW, topic("events", identifiers={}), join)
    assert held(lineage, "events") == ["owner: identifier customerId"]
    assert "events" not in lineage.downstream("raw")
    assert (held(lineage, "joined"), lineage.unresolved) == ([], [])


def test_what_connect_runs_wins_over_a_file_which_adds_its_purposes(tmp_path):
    def running(address, topics):
        config = elastic("x", topics)["spec"]["config"]
        return SimpleNamespace(address=address, connectors=lambda: [LiveConnector("Search", config)])

    described = connector("search", elastic("x", "old")["spec"]["config"] | {"name": "Search"}, purposes="Support")
    other = topic("other", identifiers={"id": "c"})
    lineage = traced(
        tmp_path, RAW, other, described, connect=[running("http://a", "raw"), running("http://b", "other")]
    )
    assert [(each.connector, each.name) for each in lineage.stores] == [
        ("Search", "raw"),
        ("Search at http://b", "other"),
    ]
    assert lineage.processing["connector:Search"].purposes == ["Support"]


def test_only_a_binary_schema_gives_its_fields_an_order(tmp_path):
    table = "CREATE TABLE o (x STRING, y STRING, z STRING) WITH ('connector' = 'kafka', 'topic' = 'o')"
    by_position = processor("p", f"{table}; INSERT INTO o SELECT * FROM raw")
    assert held(traced(tmp_path, RAW, by_position), "o") == ["x: identifier customerId", "y: PII"]
    unordered = topic("raw", valueSchema={"properties": {"id": {"gdpr": "c"}, "email": {}, "country": {}}})
    assert traced(tmp_path, unordered, by_position).reasons("processor:p")
