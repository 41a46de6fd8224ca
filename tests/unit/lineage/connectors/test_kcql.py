import random
import string

import pytest

from tidegate.gdpr.lineage.connectors.config import Config, UnreadableConfig
from tidegate.gdpr.lineage.connectors.kcql import KcqlStatement, read_kcql


def parse(text):
    return read_kcql(Config({"kcql": text}), "kcql")


def generated(rng):
    """A statement's text, and what it means."""

    def name():
        return "f" + "".join(rng.choices(string.ascii_letters + string.digits + "_", k=rng.randint(4, 7)))

    def keyword(word):
        return rng.choice([word, word.lower()])

    def topic():
        odd = rng.choice(["a b", "/x/+/#", "a;b", "from", "a,(b)"])
        plain = rng.choice([name(), f"{name()}.{name()}-1", f"{name()}:{name()}/x"])
        return rng.choice([(plain, plain), (f"`{odd}`", odd), (f"'{odd}'", odd)])

    (target_text, target), (source_text, source) = topic(), topic()
    words = [keyword(rng.choice(["INSERT", "UPSERT"])), keyword("INTO"), target_text, keyword("SELECT")]
    fields, clauses = [], {}
    for number in range(rng.randint(1, 5)):
        path = tuple(rng.choice([name(), name(), "a.b c"]) for _ in range(rng.randint(0, 3)))
        path += ("*",) if not path or rng.random() < 0.1 else ()
        alias = name() if path[-1] != "*" and rng.random() < 0.4 else None
        words += [","] * (number > 0) + [".".join(f"`{step}`" if " " in step else step for step in path)]
        words += [keyword("AS"), alias] if alias else []
        fields.append((path, alias))
    words += [keyword("FROM"), source_text]
    for clause in rng.sample(["IGNORE", "PK", "AUTOCREATE", "TTL", "WITHKEY", "PROPERTIES"], rng.randint(0, 4)):
        a, b = name(), name()
        written, clauses[clause] = {
            "AUTOCREATE": ([], []),
            "TTL": (["=", "5"], ["5"]),
            "WITHKEY": (["(", a, ",", "ttl", ")"], [a, "ttl"]),
            "PROPERTIES": (["(", f"'{a}'", "=", "'x; y'", ")"], [f"'{a}'", "'x; y'"]),
        }.get(clause, ([a, ",", b], [a, b]))
        words += [keyword(clause), *written]
    text = ""
    for word in words:
        touches = word in ",()=" or text[-1:] in ",()="
        text += rng.choice([" ", "\r\n\t", "" if touches else "  "]) + word
    return text, KcqlStatement(target, source, fields, clauses)


def test_generated_statements_read_as_they_were_meant():
    rng = random.Random(8)
    for _ in range(500):
        texts, meant = zip(*(generated(rng) for _ in range(rng.randint(1, 3))), strict=True)
        assert parse(";".join(texts) + rng.choice(["", ";", ";\n"])) == list(meant), texts


def test_damaged_statements_are_read_or_refused_without_being_quoted():
    rng, refusals = random.Random(9), set()
    for _ in range(3000):
        text, _ = generated(rng)
        at = rng.randrange(len(text))
        text = (
            text[:at] + rng.choice(["", "`", "'", "(", ")", ",", ".", "=", ";", "\0"]) + text[at + rng.randint(0, 9) :]
        )
        try:
            for statement in parse(text):
                assert all(path for path, _ in statement.fields)
                assert isinstance(statement.properties, dict)
        except UnreadableConfig as cause:
            refusals.add(str(cause))
    assert 5 < len(refusals) < 30


@pytest.mark.parametrize(
    ("text", "lacks"),
    [
        ("SELECT * FROM a", "1 lacks INSERT or UPSERT"),
        ("INSERT INTO t SELECT * FROM a; INSERT INTO u SELECT x y FROM b", "2 lacks FROM"),
        ("INSERT INTO t SELECT concat(a, b) FROM a", r"1 lacks \)"),
        ("INSERT INTO t SELECT * FROM a WHERE x", "1 lacks a known clause"),
    ],
)
def test_a_refusal_names_the_statement_and_what_it_lacks(text, lacks):
    with pytest.raises(UnreadableConfig, match=f"statement {lacks}"):
        parse(text)
