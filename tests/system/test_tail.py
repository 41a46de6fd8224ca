"""`tidegate tail`."""

import subprocess
import sys

import orjson
import pytest

from tests.support.encodings import record, write_avro
from tests.support.registry import frame
from tests.support.resources import cel, mask, masking, policy, route
from tests.support.store import cluster_of
from tidegate import Vault
from tidegate.vault import Place

MASTER_KEY = "the master key of the tail's tests"


@pytest.fixture
def tail(site, kafka, cli):
    return lambda *options: cli("tail", "--route", "r", "-f", site.file, "-b", kafka.broker.address, *options)


def lines(output):
    return [orjson.loads(line) for line in output.splitlines()]


def test_it_shows_what_readers_would_get_and_writes_nothing(site, kafka, tail, monkeypatch):
    monkeypatch.setenv("TIDEGATE_MASTER_KEY", MASTER_KEY)
    site.configure(
        route("r", site.raw, site.clean),
        masking("m", site.clean, mask("email", "email"), mask("card", "encrypt", subject="id")),
        cel("positive", "value.total > 0"),
        cel("small", "value.total < 5"),
        policy("blocks", ["positive"], site.raw, "block"),
        policy("counts", ["small"], site.raw),
    )
    kafka.send(
        kafka.create(site.raw),
        (b'{\n"total": 1.10, "email": "ann@example.org"}', {"key": b"\x1b[2J", "headers": {"h": b"\xff"}}),
        {"total": 0, "note": "SECRET"},
        {"total": 9, "id": 1, "card": "SECRET"},
        (None, {"key": b"k"}),
    )

    def everything():
        groups = kafka.admin.list_consumer_groups().result().valid
        return cluster_of(kafka).topics().keys(), {each.group_id for each in groups}

    topics, groups = everything()
    code, output, _ = tail("--last", 9)
    assert (code, "SECRET" in output) == (0, False)
    assert output.splitlines()[:8] == [
        f"{site.raw} 0:0 forward",
        "  key: \\x1b[2J",
        "  header h: /w== (base64)",
        '  value: {"total":1.10,"email":"a****@example.org"}',
        f"{site.raw} 0:1 block",
        '  because policy "blocks", rule "positive": the expression is false',
        f"{site.raw} 0:2 forward",
        "  violates counts: small",
    ]
    assert output.endswith("  key: k\n  value: (tombstone)\n")
    output = tail("--last", 9, "-o", "json")[1]
    assert '"value":{"total":1.10,' in output
    assert [("value" in each, each["outcome"]) for each in lines(output)[:2]] == [(True, "forward"), (False, "block")]
    topics_after, groups_after = everything()
    assert (topics_after, groups_after - groups) == (topics, set())


def test_last_counts_records_across_partitions_and_transactions(site, kafka, tail, registry):
    schema = record("Person", n="int", email="string")
    schema_id = registry.add("person", schema)
    site.configure(
        route("r", site.raw, site.clean, keyFormat="long"), masking("m", site.clean, mask("email", "redact"))
    )
    kafka.create(site.raw, 3)
    producer = kafka.producer({"transactional.id": site.group})
    producer.init_transactions(60)
    for n, partition in enumerate([0, 1, 1, 0, 1, 1]):
        producer.begin_transaction()
        value = frame(schema_id, write_avro(schema, {"n": n, "email": "SECRET"}))
        producer.produce(site.raw, value, n.to_bytes(8), partition, timestamp=1_800_000_000_000 - 10**11 + n)
        producer.commit_transaction(30)
    kafka.wait_for(site.raw, 6)
    shown = lines(tail("--last", 4, "-o", "json", "--schema-registry", registry.url)[1])
    assert [(each["key"], each["value"]) for each in shown] == [(n, {"n": n, "email": "****"}) for n in range(2, 6)]


def test_it_blocks_what_the_destination_would_refuse_and_refuses_a_paused_route(site, kafka, tail, cli):
    kafka.send(kafka.create(site.raw), {"a": 1})
    kafka.create(site.clean, config={"cleanup.policy": "compact"})
    site.configure(route("r", site.raw, site.clean, passthrough=True))
    assert "block\n  because the record has no key" in tail("--last", 1)[1]
    site.configure(route("r", site.raw, passthrough=True))
    assert tail("--last", 1)[1] == f"{site.raw} 0:0 forward\n"
    site.configure(route("r", site.raw, site.clean))
    code, output, errors = tail("--last", 1)
    assert (code, output, "it meets no policy" in errors) == (1, "", True)
    code, _, errors = tail("--route", "other")
    assert (code, 'there is no route "other"' in errors) == (2, True)


def test_it_follows_new_records_and_shows_nothing_of_a_person_once_erased(site, kafka, tail, monkeypatch):
    monkeypatch.setenv("TIDEGATE_MASTER_KEY", MASTER_KEY)
    site.configure(route("r", site.raw, site.clean, passthrough=True))
    command = [sys.executable, "-m", "tidegate", "tail", "--route", "r", "-f", site.file, "-o", "json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with kafka.emptied():
        kafka.send(kafka.create(site.raw), {"id": 42, "note": "SECRET"})
        with subprocess.Popen([*command, "-b", kafka.broker.address], **pipes) as following:

            def echo(value):
                kafka.send(site.raw, value)
                return orjson.loads(following.stdout.readline())

            try:
                assert b"Waiting for new records" in following.stderr.readline()
                assert echo({"id": 42})["value"] == {"id": 42}
                Vault(cluster_of(kafka).settings).suppress("request", "scope", ["42"], [Place(site.raw, "value", "id")])
                while (shown := echo({"id": 42}))["outcome"] != "drop":
                    pass
                assert "value" not in shown
            finally:
                following.kill()
        code, output, _ = tail("--last", 100_000)
        assert (code, output.splitlines()[0], "SECRET" in output) == (0, f"{site.raw} 0:0 drop", False)
        monkeypatch.delenv("TIDEGATE_MASTER_KEY")
        code, output, errors = tail("--last", 9)
        assert (code, output, "TIDEGATE_MASTER_KEY" in errors) == (1, "", True)
