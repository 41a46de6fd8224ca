"""Broken, huge and hostile SQL: it is read or reported, and never passes for clean."""

import random
import re

import pytest

from tests.unit.lineage.sql.test_sql_cases import CASES, follow, scripts
from tidegate.gdpr.lineage.sql import SqlSource, read_sql
from tidegate.gdpr.lineage.sql.statements import MAX_CHARACTERS

PIECE = re.compile(r"\s+|\w+|'[^']*'|.", re.DOTALL)
NOISE = [*"()[],;.*'\"`-=<>\\\0é", "/*", "--", "->", ":=", "=>", " ", "\n", "1h", "${x}"]
NOISE += [f" {word} " for word in ("SELECT", "FROM", "AS", "JOIN", "ON", "UNION", "WITH", "CAST", "_key", "NOT")]
FIELDS = {"value": [("id",), ("email",), ("home", "street")]}


def read(dialect, sql):
    return read_sql([SqlSource("p", dialect, sql)], ["people"], lambda topic: FIELDS if topic == "people" else None)[
        "p"
    ]


def mutated(sql, generator, noise=NOISE):
    pieces = PIECE.findall(sql)
    for _ in range(generator.randint(1, 3)):
        at, other = generator.randrange(len(pieces)), generator.randrange(len(pieces))
        pieces[at : at + 1] = generator.choice(
            [[""], [pieces[at]] * 2, [pieces[other]], [generator.choice(noise)], [pieces[at], generator.choice(noise)]]
        )
    return "".join(pieces[: generator.randint(1, len(pieces))] if generator.random() < 0.2 else pieces)


def assert_covered(reading):
    """What could not be read has a reason, and each unknown flow's reason is given."""
    assert reading.unresolved or not any(flow.kind == "unknown" for flow in reading.flows)
    assert all(reason.isprintable() and "hunter2" not in reason.lower() for reason in reading.unresolved)


@pytest.mark.parametrize("seed", range(4))
def test_mutated_cases_are_read_or_reported(seed):
    generator = random.Random(seed)
    for dialect, case in list(CASES.values()) * 4:
        processors = [
            SqlSource(f"p{at}", own, mutated(sql, generator)) for at, (own, sql) in enumerate(scripts(dialect, case))
        ]
        for reading in read_sql(processors, ["customers"], lambda topic: None).values():
            assert_covered(reading)


@pytest.mark.parametrize(
    ("dialect", "before", "after"),
    [
        (
            "lenses",
            "SET a.b=true; INSERT INTO out STORE VALUE AS JSON",
            "AS p LEFT JOIN x ON p.id = x.y WITHIN 1h WHERE id > 1;",
        ),
        (
            "ksql",
            "CREATE STREAM s WITH (KAFKA_TOPIC='out') AS",
            "p WINDOW TUMBLING (SIZE 1 HOUR) WHERE id > 1 GROUP BY id EMIT CHANGES;",
        ),
        ("flink", "SET 'a' = 'b'; INSERT INTO out", "p, UNNEST(home) AS t (s) WHERE id IN (1, 2) ORDER BY id LIMIT 5;"),
    ],
)
def test_no_damage_around_a_selected_field_loses_it_silently(dialect, before, after):
    generator = random.Random(7)
    # A comment would rightly hide the field.
    noise = [each for each in NOISE if each not in ("--", "-")]
    resolved = 0
    for _ in range(700):
        damage = generator.randrange(3)
        head = mutated(before, generator, noise) if damage == 0 else before
        others = mutated("id + 1 AS n, CAST(home AS STRING) AS h", generator, noise) if damage == 1 else "id AS n"
        tail = mutated(after, generator, noise) if damage == 2 else after
        sql = f"{head} SELECT email AS mail, {others} FROM people {tail}"
        reading = read(dialect, sql)
        assert_covered(reading)
        reached = {
            flow.target.node for flow in reading.flows if flow.kind == "unknown" or flow.source.path == ("email",)
        }
        assert reading.unresolved or reached, sql
        # Whatever still names its target marks it.
        assert damage == 0 or "topic:out" in reached, sql
        resolved += not reading.unresolved
    assert 50 < resolved < 650


def test_no_damage_to_a_connector_loses_it_silently_or_shows_its_password():
    generator = random.Random(11)
    noise = [each for each in NOISE if each not in ("--", "-")]
    settings = """c WITH ('topics'='people', 'password'='hunter2', 'url'='jdbc:x://db;user=a;password=hunter2;b=c',
        'jaas'='Plain required password="hunter2";', 'tasks.max'=1);"""
    unresolved = 0
    for _ in range(1500):
        # With its quotes out of sight, the damage reaches into strings.
        damaged = mutated(settings.replace("'", "~"), generator, noise).replace("~", "'")
        reading = read("ksql", f"CREATE SINK CONNECTOR {damaged}")
        assert_covered(reading)
        [found] = reading.connectors.values()
        assert reading.unresolved or "name" in found, damaged
        unresolved += bool(reading.unresolved)
    assert 100 < unresolved < 1450


@pytest.mark.parametrize("width", range(2, 6))
def test_a_position_is_followed_whatever_the_names(width):
    generator = random.Random(width)
    for _ in range(10):
        written, declared = (generator.sample("ABCDEF", width) for _ in range(2))
        at = generator.randrange(width)
        selected = ", ".join(f"{'email' if own == at else 1} AS {name}" for own, name in enumerate(written))
        columns = ", ".join(f"{name} STRING" for name in declared)
        statements = [
            f"CREATE STREAM w WITH (KAFKA_TOPIC='mid', VALUE_FORMAT='DELIMITED') AS SELECT {selected} FROM people",
            f"CREATE STREAM r ({columns}) WITH (KAFKA_TOPIC='mid', VALUE_FORMAT='DELIMITED')",
            "CREATE STREAM s WITH (VALUE_FORMAT='JSON') AS SELECT * FROM r",
        ]
        reading = read("ksql", ";".join(generator.sample(statements, 3)))
        copies = {flow.source.path: flow.target.path for flow in reading.flows if flow.kind == "copy"}
        assert not reading.unresolved
        assert copies[copies["email",]] == (declared[at],)


@pytest.mark.parametrize("name", [name for name, (_, case) in CASES.items() if isinstance(case["sql"], str)][::9])
def test_a_statement_cut_inside_a_bracket_or_quote_is_unresolved(name):
    dialect, case = CASES[name]
    sql = case["sql"] + " ('"
    for end in range(len(sql) + 1):
        if sql[:end].count("(") > sql[:end].count(")") or sql[:end].count("'") % 2:
            assert read(dialect, sql[:end]).unresolved, sql[:end]


def nested(template, core, depth):
    for _ in range(depth):
        core = template.replace("@", core)
    return core


HUGE = {
    "long": "SELECT email FROM people WHERE id = 1" + " " * MAX_CHARACTERS,
    "statements": "SELECT a FROM out;" + "INSERT INTO out SELECT a FROM out;" * 5000,
    "stars": f"SELECT {'*, ' * 5000} id FROM people",
    "steps": f"SELECT {'a.' * 20000}b FROM unknown",
    "equalities": "SELECT * FROM unknown WHERE " + " AND ".join(f"c{at} = c{at + 1}" for at in range(2000)),
    "brackets": f"SELECT {nested('(@)', 'email', 5000)} FROM people",
    "negations": f"SELECT {'NOT ' * 20000} email FROM people",
    "comments": "SELECT email FROM people " + "/* " * 60000,
    "bare joins": "SELECT email FROM people " + "JOIN people " * 60,
    "joins": "SELECT p.email FROM people p " + "JOIN people ON TRUE " * 2000,
    "subqueries": nested("SELECT id FROM people WHERE email = (@)", "SELECT id FROM people", 22),
    "doubling rows": nested("SELECT *, * FROM (@)", "SELECT * FROM people", 22),
    "doubling structs": nested("SELECT ROW(id, id) AS id FROM (@)", "SELECT id FROM people", 22),
    "endless equality": "SELECT a FROM unknown WHERE a = a.b AND a = a.c",
    "types": f"SELECT CAST(email AS {nested('ARRAY<@>', 'INT', 5000)}) FROM people",
}


@pytest.mark.parametrize("name", HUGE)
def test_what_is_past_a_limit_is_unresolved(name):
    reading = read("flink", f"INSERT INTO out {HUGE[name]}")
    assert len(reading.unresolved) == 1
    assert {(flow.kind, flow.target.node) for flow in reading.flows} == {("unknown", "topic:out")}


@pytest.mark.parametrize(
    "expression",
    [
        " || ".join(["email"] * 3000),
        *(nested(template, "email", 20) for template in ("(@)", "f(@)", "id[@]", "ARRAY[@]", "(SELECT @)", "(1, @)")),
        *(nested(template, "email", 12) for template in ("CAST(@ AS STRING)", "CASE WHEN id IN (@) THEN 1 END")),
        f"(SELECT email FROM {nested('(@)', 'SELECT email FROM people', 20)})",
    ],
    ids=lambda expression: expression[:12],
)
def test_what_is_only_large_is_followed(expression):
    reading = read("flink", f"INSERT INTO out SELECT {expression} AS x FROM people")
    assert not reading.unresolved
    assert ("email",) in {flow.source.path for flow in reading.flows}


def test_a_long_chain_in_reverse_order(tmp_path):
    chain = [f"CREATE STREAM s{at + 1} AS SELECT * FROM s{at}" for at in range(1100)]
    lineage = follow(
        tmp_path, [("ksql", sql) for sql in [*chain[::-1], "CREATE STREAM s0 AS SELECT email FROM customers"]]
    )
    assert {(field.part, field.path) for field in lineage.topics["S1100"].fields} == {("value", "EMAIL"), ("key", "$")}


@pytest.mark.parametrize("dialect", ["lenses", "ksql", "flink"])
def test_sql_as_an_editor_saves_it(dialect):
    sql = "-- it's a copy; of one field\nINSERT INTO out\n\n\tSELECT /* not id; */ email AS mail\nFROM people;\n"
    clean = read(dialect, sql)
    assert ("email",) in {flow.source.path for flow in clean.flows}
    assert read(dialect, "\ufeff" + sql.replace("\n", "\r\n")) == read(dialect, sql.replace(" ", "\xa0")) == clean


@pytest.mark.parametrize(
    "sql", ["", "-- nothing", "SET a = b;", "SELECT email FROM people", "MERGE INTO out USING people"]
)
def test_a_processor_that_writes_nowhere_is_unresolved(sql):
    assert read("flink", sql).unresolved


def test_an_unreadable_statement_leaves_the_others_resolved():
    reading = read("flink", "INSERT INTO a SELECT id FROM people;\nINSERT INTO b SELECT email ? FROM people")
    assert reading.unresolved == ['line 2: unexpected "?"']
    assert {(flow.source.node, flow.target.node, flow.kind) for flow in reading.flows} == {
        ("topic:people", "topic:a", "copy"),
        ("topic:people", "topic:b", "unknown"),
    }
