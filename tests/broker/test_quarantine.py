"""Listing, showing and replaying blocked records."""

import time
from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest
from confluent_kafka import TopicPartition

from tests.conftest import hashed
from tests.support.entries import entered
from tests.support.kafka import eventually, values
from tests.support.resources import cel, mask, masking, policy, rego, route
from tests.support.store import cluster_of
from tidegate.errors import UsageError
from tidegate.policies import load
from tidegate.quarantine import REPLAYS, EntryId, Filter, NoSuchEntry, Quarantine, originals, replay
from tidegate.registry import Registry


def configure(site, least, *more, **spec):
    site.configure(
        route("r", site.raw, site.clean, **spec),
        cel("enough", f"value.n >= {least}"),
        policy("p", ["enough"], site.clean, "block"),
        *more,
    )


def quarantine_of(site):
    return Quarantine(cluster_of(site.kafka), [site.quarantine])


def results(site, wanted=None, **options):
    options = {"group": site.group} | options
    return [each.result for each in replay(load(site.file), quarantine_of(site), wanted or Filter(), **options)]


def forge(site, offset, route="r", value=b"{}", **fields):
    told = {"route": route, "source.topic": site.raw, "source.partition": "0", "source.offset": str(offset)}
    headers = [(f"tidegate.{name}", text) for name, text in told.items()] + [("tidegate.reasons", '["\\u001b[2J"]')]
    site.kafka.send(site.quarantine, value, headers=headers, **fields)


def test_list_show_and_replay_from_the_command_line(site, kafka, cli):
    others = [
        masking("pii", site.clean, mask("s", "hash")),
        route("other", site.raw, site.topic("o"), passthrough=True),
    ]
    configure(site, 5, *others)
    kafka.create(site.raw, 2)
    fields = {"partition": 1, "key": b"k", "timestamp": int(time.time()) * 1000, "headers": [("via", b"web")]}
    kafka.send(site.raw, *({"n": n, "s": "secret"} for n in (9, 3, 0)), **fields)
    site.run()
    kafka.wait_for(site.quarantine, 2)

    def run(*arguments):
        code, output, error = cli("quarantine", *arguments, "-f", site.file, "-b", kafka.broker.address)
        assert code == 0, error
        return orjson.loads(output) if "json" in arguments else output

    first, second = run("list", "-o", "json")
    assert (first["route"], first["topic"], first["partition"], first["offset"]) == ("r", site.raw, 1, 1)
    assert (first["policies"], first["state"]) == (["p"], "waiting")
    shown = run("show", first["id"])
    assert hashed("secret") in shown
    assert "via: web" in shown

    configure(site, 3, *others)
    replaying = ["replay", "--group", site.group, "--actor", "ada", "-o", "json"]
    assert [each["result"] for each in run(*replaying)] == ["forwarded", "blocked"]
    assert [each["result"] for each in run(*replaying)] == ["already", "blocked"]
    assert [line.split()[4] for line in run("list", "--limit", 5).splitlines()] == ["blocked", "forwarded"]
    replayed = kafka.wait_for(site.clean, 2)[1]
    assert values([replayed]) == [{"n": 3, "s": hashed("secret")}]
    assert (replayed.partition(), replayed.key(), replayed.timestamp()[1]) == (1, b"k", fields["timestamp"])
    assert replayed.headers() == [("tidegate.replayed", f"{site.raw}:1:1".encode()), ("via", b"web")]

    configure(site, 0, *others)
    assert [each["result"] for each in run(*replaying, second["id"])] == ["forwarded"]
    assert [each["result"] for each in run(*replaying)] == ["already", "already"]
    assert entered(kafka, "quarantine.replay", site.quarantine) == [
        ("ada", "Quarantine", {"group": site.group, "routes": {"r": len(ids)}, "ids": ids})
        for ids in ([first["id"], second["id"]], [second["id"]], [second["id"]])
    ]
    kafka.wait_for(site.clean, 3)
    assert (len(kafka.read(site.quarantine)), len(kafka.read(site.topic("o")))) == (2, 3)


def test_replays_at_once_and_after_a_crash_repeat_no_record(site, kafka):
    configure(site, 10_000)
    kafka.send(kafka.create(site.raw), *({"n": n} for n in range(3500)))
    site.run()
    kafka.wait_for(site.quarantine, 3500)
    configure(site, 0)

    def crash(done, _total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        results(site, progress=crash)
    done = len(eventually(lambda: kafka.read(site.clean)))
    assert done < 3500
    # What a killed replay leaves behind: a record and its state, in a transaction that is still open.
    killed = kafka.producer({"transactional.id": f"{site.group}.r/+replay"})
    killed.list_topics(REPLAYS, timeout=20)
    killed.init_transactions(60)
    killed.begin_transaction()
    killed.produce(site.clean, b'{"n":3499}')
    killed.produce(REPLAYS, b'{"version":1,"state":"forwarded"}', f"r/{site.raw}/0/3499/{site.group}")
    assert killed.flush(20) == 0

    with ThreadPoolExecutor() as pool:
        told = list(pool.map(lambda _: results(site), range(3)))
    assert all(set(each) <= {"forwarded", "already"} for each in told)
    assert sorted(each["n"] for each in values(kafka.wait_for(site.clean, 3500))) == list(range(3500))

    newest = quarantine_of(site).newest(Filter(allows=lambda entry: entry.offset % 1000 == 0), limit=3)
    assert [(each.offset, each.state) for each in newest] == [(n, "forwarded") for n in (3000, 2000, 1000)]
    for wanted in (Filter(route="x"), Filter(policy="x"), Filter(topic="x")):
        assert list(quarantine_of(site).entries(wanted)) == []


def test_expired_and_superseded_originals(site, kafka, monkeypatch):
    configure(site, 5)
    kafka.create(site.raw)
    kafka.create(site.clean, config={"cleanup.policy": "compact"})
    history = [(b"gone", 0), (b"a", 1), (b"b", 2), (b"c", 3), (b"a", 9)]
    kafka.send(site.raw, *(({"n": n}, {"key": key}) for key, n in history))
    site.run()
    kafka.wait_for(site.quarantine, 4)
    for future in kafka.admin.delete_records([TopicPartition(site.raw, 0, 1)]).values():
        future.result()
    read = originals.Originals.read

    def read_while_a_key_is_updated(self, offsets):
        kafka.send(site.raw, {"n": 9}, key=b"c")
        return read(self, offsets)

    monkeypatch.setattr(originals.Originals, "read", read_while_a_key_is_updated)
    configure(site, 0)
    assert results(site) == ["expired", "superseded", "forwarded", "superseded"]
    assert values(kafka.wait_for(site.clean, 2)) == [{"n": 9}, {"n": 2}]


def test_a_forged_entry_repeats_no_record(site, kafka, cli):
    configure(site, 5)
    kafka.send(kafka.create(site.raw), {"n": 9}, {"n": 0}, {"n": 9})
    site.run("--commit-interval", "1s")
    kafka.send(site.raw, {"n": 9})
    site.run()
    kafka.send(site.raw, {"n": 9})
    for offset in (0, 1, 3, 4):
        forge(site, offset)
    forge(site, 1, route="unknown")
    kafka.send(site.quarantine, b"no headers")
    kafka.send_raw(site.quarantine, b"{}", [(b"\xff", b"")])
    configure(site, 0)

    assert set(results(site, group="another")) == {"refused"}
    assert results(site, [EntryId(site.quarantine, 0, 6)]) == ["refused"]
    assert results(site) == ["forwarded", "refused", "already", "refused", "refused"]
    # With a time of its own choosing, too.
    forge(site, 2, timestamp=int(time.time() - 3600) * 1000)
    assert results(site, [EntryId(site.quarantine, 0, 9)]) == ["refused"]
    assert [each["n"] for each in values(kafka.wait_for(site.clean, 4))] == [9, 9, 9, 0]

    code, output, error = cli("quarantine", "list", "--quarantine", site.quarantine, "-b", kafka.broker.address)
    assert (code, "\\x1b[2J" in output, "2 of the quarantine's records" in error) == (0, True, True)
    for offset in (1, 7, 8, 99):
        with pytest.raises(NoSuchEntry):
            quarantine_of(site).show(EntryId(site.quarantine, 0, offset))


def test_without_counts_the_workers_offset_decides_and_schemas_and_filters_apply(site, kafka, registry):
    (site.folder / "f.rego").write_text("package f\nimport rego.v1\ndrop if input.n == 1\n")
    configure(site, 0, rego("f", site.clean, bundlePath="f.rego", filteringEntrypoint="f/drop"))
    schema = {"type": "record", "name": "R", "fields": [{"name": "n", "type": "int"}]}
    frame = b"\0" + registry.add("s", schema).to_bytes(4)
    kafka.send(kafka.create(site.raw), frame + b"\x00", frame + b"\x02", frame + b"\x04")
    kafka.create(site.quarantine)
    for offset in range(3):
        forge(site, offset, value=frame + b"\x00")
    cluster, schemas = cluster_of(kafka), Registry(registry.url)
    cluster.seed(f"{site.group}.r", {(site.raw, 0): 2})
    assert results(site, schemas=schemas) == ["forwarded", "dropped", "refused"]
    assert results(site, schemas=schemas) == ["already", "already", "refused"]
    assert [message.value() for message in kafka.wait_for(site.clean, 1)] == [frame + b"\x00"]
    assert f"{site.clean}-value" in schemas.subjects()
    contents = quarantine_of(site).show(EntryId(site.quarantine, 0, 0))
    assert (contents.to_json(schemas)["value"], contents.to_json()["valueEncoding"]) == ('{"n":0}', "base64")


def test_a_record_that_the_broker_refuses_holds_up_no_other(site, kafka):
    configure(site, 5)
    kafka.create(site.raw)
    kafka.create(site.clean, config={"message.timestamp.before.max.ms": "600000"})
    kafka.send(site.raw, {"n": 0}, ({"n": 1}, {"timestamp": int(time.time() - 3600) * 1000}), {"n": 2})
    site.run()
    kafka.wait_for(site.quarantine, 3)
    configure(site, 0)
    assert results(site) == ["forwarded", "blocked", "forwarded"]
    assert values(kafka.wait_for(site.clean, 2)) == [{"n": 0}, {"n": 2}]


def test_a_replay_with_no_live_worker_needs_the_routes_masks_and_hash_key(site, kafka, monkeypatch):
    pii = masking("pii", site.clean, mask("s", "hash"))
    configure(site, 5, pii)
    kafka.send(kafka.create(site.raw), {"n": 0, "s": "secret"})
    site.run()
    kafka.wait_for(site.quarantine, 1)
    site.file = site.folder / "another.yaml"
    configure(site, 0)
    with pytest.raises(UsageError, match=r'last ran with "pii" \(hash on value:s\), which these policies lack'):
        results(site)
    for weaker in (mask("other", "hash"), mask("s", "partial", keepLast=5)):
        configure(site, 0, masking("pii", site.clean, weaker))
        with pytest.raises(UsageError, match="which these policies lack"):
            results(site)
    configure(site, 0, pii)
    monkeypatch.setenv("TIDEGATE_HASH_KEY", "another key")
    with pytest.raises(UsageError, match="the hash key is not the one"):
        results(site)
    assert kafka.read(site.clean, "read_uncommitted") == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", "12"], "TOPIC:PARTITION:OFFSET"),
        (["list", "--since", "yesterday"], "--since takes a time"),
        (["replay"], "give the policies with -f"),
        (["replay", "q:0:1", "--route", "r"], "either ids or filters"),
    ],
)
def test_bad_usage(kafka, cli, arguments, message):
    code, _, error = cli("quarantine", *arguments, "-b", kafka.broker.address)
    assert (code, message in error) == (2, True)
