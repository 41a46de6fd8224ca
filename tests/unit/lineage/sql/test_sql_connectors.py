"""ksqlDB's CREATE and DROP CONNECTOR."""

import pytest

from tests.unit.lineage.sql.test_sql_cases import follow
from tests.unit.lineage.sql.test_sql_limits import read
from tidegate.gdpr.lineage.sql import SqlSource, read_sql

ELASTIC = "'connector.class'='io.confluent.connect.elasticsearch.ElasticsearchSinkConnector'"


@pytest.mark.parametrize(("written", "name"), [("to_Es", "TO_ES"), ("`to-Es`", "to-Es"), ('"a""b"', 'a"b')])
def test_names_and_literals_are_as_connect_gets_them(written, name):
    settings = """'a.B'='it''s', "c.D"=TRUE, `e`=-1, f=1.5, 'g'=NULL, 'name'='other'"""
    reading = read("ksql", f"create source connector if not exists {written} with ({settings})")
    assert not reading.unresolved
    assert reading.connectors == {name: {"a.B": "it's", "c.D": "true", "e": "-1", "F": "1.5", "g": "", "name": name}}


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE SINK CONNECTOR c WITH ('password'=hunter2)",
        "CREATE SINK CONNECTOR c WITH ('password'=\"hunter2\")",
        "CREATE SINK CONNECTOR c WITH ('a'='b, 'url'='db;password=hunter2;c')",
        "CREATE SINK CONNECTOR c WITH ('topics'='a', 'topics'='b')",
        "CREATE SINK CONNECTOR $${name} WITH ('topics'='a')",
        "CREATE SINK CONNECTOR 'c' WITH ('topics'='a')",
    ],
)
def test_an_unreadable_sink_may_hold_any_topic(sql, tmp_path):
    found = follow(tmp_path, [("ksql", sql)]).as_json()
    assert "processor:p0" in {each["node"] for each in found["unresolved"]}
    assert any(store["possiblyPersonal"] and "customers" in store["topics"] for store in found["stores"])
    assert "hunter2" not in str(found).lower()


@pytest.mark.parametrize("before", ["DROP CONNECTOR c", "SET 'a'='b'", "SHOW CONNECTORS", "SET 'a'='b;"])
def test_a_missing_semicolon_or_quote_hides_no_connector(before):
    reading = read("ksql", f"CREATE TYPE t AS INT; {before} CREATE SINK CONNECTOR c WITH ('url'='a;b=hunter2;c')")
    assert reading.unresolved or "C" in reading.connectors
    assert "hunter2" not in str(reading.unresolved).lower()


def test_one_name_with_other_settings_keeps_both():
    processors = [
        SqlSource(name, "ksql", f"CREATE SINK CONNECTOR c WITH ('topics'='{topic}')")
        for name, topic in (("old", "a"), ("copy", "b"), ("new", "b"))
    ]
    readings = read_sql(processors, [], lambda topic: None)
    topics = {name: each["topics"] for reading in readings.values() for name, each in reading.connectors.items()}
    assert topics == {"C at line 1 of old": "a", "C": "b"}
    assert [name for name, reading in readings.items() if reading.unresolved] == ["old"]


@pytest.mark.parametrize(("setting", "nodes"), [("connection.password", []), ("key.ignore", ["connector:C"])])
def test_a_variable_is_unresolved_only_where_it_matters(setting, nodes, tmp_path):
    sql = f"DEFINE v = 'hunter2'; CREATE SINK CONNECTOR c WITH ({ELASTIC}, 'topics'='clicks', '{setting}'='$${{v}}')"
    assert [each.node for each in follow(tmp_path, [("ksql", sql)]).unresolved] == nodes


def test_the_key_of_a_jdbc_source_becomes_its_transforms():
    sql = (
        "CREATE SOURCE CONNECTOR c WITH ('connector.class'='io.confluent.connect.jdbc.JdbcSourceConnector', 'key'='id')"
    )
    settings = read("ksql", sql).connectors["C"]
    kinds = [settings[f"transforms.{name}.type"].rpartition(".")[2] for name in settings["transforms"].split(",")]
    assert kinds == ["ValueToKey", "ExtractField$Key"]
    assert "key" not in settings
