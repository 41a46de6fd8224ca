"""A backtest predicts the worker's counts, and writes nothing."""

import random
from collections import Counter

import orjson
import pytest

from tests.support.kafka import eventually
from tests.support.resources import cel, mask, masking, policy, rego, route
from tests.support.store import StoreWriter, cluster_of
from tidegate.backtest import backtest
from tidegate.errors import UsageError
from tidegate.policies import load
from tidegate.registry import Registry

OUTCOMES = ("records", "forwarded", "blocked", "dropped", "tombstones")
RULES = [cel("positive", "value.n > 0"), cel("small", "value.n < 90"), cel("even", "value.n % 2 == 0")]


def figures(entries, source):
    """The same flat sums, of the worker's counts or of a backtest's routes."""
    sums = Counter()
    for entry in entries:
        at = (entry["route"], entry[source])
        sums.update({(*at, name): entry[name] for name in OUTCOMES})
        for name, each in entry["policies"].items():
            sums.update({(*at, name, field): each[field] for field in ("evaluated", "violations")})
            rules = {rule: told if source == "topic" else told["failed"] for rule, told in each["rules"].items()}
            sums.update({(*at, name, "rule", rule): failed for rule, failed in rules.items()})
        for each in entry["masks"]:
            sums.update({(*at, each["path"], field): each[field] for field in ("masked", "unmatched", "failed")})
    return +sums


def test_it_predicts_the_counts_that_the_worker_then_gives(site, kafka, cli):
    middle, last, table, text = map(site.topic, ["middle", "last", "table", "text"])
    (site.folder / "f.rego").write_text("package f\nimport rego.v1\ndrop if input.n == 7\n")
    site.configure(
        *RULES,
        cel("was-masked", 'value.s == "****"'),
        cel("short", "size(value) < 3"),
        route("first", site.raw, middle),
        route("second", middle, last),
        route("compacting", site.raw, table),
        route("watching", text, format="string"),
        policy("a-marks", ["even", "small"], site.raw, "mark"),
        policy("b-blocks", ["positive", "small"], middle, "block"),
        policy("downstream", ["was-masked", "even"], last, "block"),
        policy("words", ["short"], text, "block"),
        masking("pii", middle, mask("s", "redact"), mask("mispelt", "redact")),
        rego("filter", middle, bundlePath="f.rego", filteringEntrypoint="f/drop"),
    )
    kafka.create(site.raw, 3)
    kafka.create(table, 3, {"cleanup.policy": "compact", "max.message.bytes": "2000"})
    kafka.send(kafka.create(text), b"ab", b"abcd")
    chance = random.Random(7)
    odd = [None, b"{", {"n": 2}, {"n": 2, "s": "x" * 3000}]
    records = [chance.choice(odd) if n % 20 == 0 else {"n": chance.randrange(100), "s": "x"} for n in range(6000)]
    kafka.send(
        site.raw, *((each, {"partition": n % 3, "key": b"k" if n % 7 else None}) for n, each in enumerate(records))
    )
    kafka.send_raw(site.raw, b'{"n":2}', [(b"\xff", b"")])

    before = set(kafka.admin.list_topics(timeout=20).topics)
    code, output, _ = cli("backtest", "-f", site.file, "-b", kafka.broker.address, "-o", "json")
    assert code == 0
    assert set(kafka.admin.list_topics(timeout=20).topics) - before <= {"__consumer_offsets"}
    assert not kafka.read(table, "read_uncommitted")
    assert not cluster_of(kafka).committed("tidegate.")

    predicted = orjson.loads(output)
    expected = figures(predicted["routes"], "source")
    site.run()
    eventually(lambda: site.total("records") >= sum(each["records"] for each in predicted["routes"]))
    assert figures(site.counts(), "topic") == expected
    assert all(expected["first", site.raw, name] for name in OUTCOMES)
    assert expected["compacting", site.raw, "blocked"] > 800
    assert expected["second", middle, "blocked"] > 2000
    assert expected["watching", text, "blocked"] == 1

    first = next(each for each in predicted["routes"] if each["route"] == "first")
    assert {each["path"]: each["neverMatched"] for each in first["masks"]} == {"s": False, "mispelt": True}
    # On "first" the blocked records escape it, but "compacting" gives it all.
    assert predicted["policies"]["a-marks"]["evaluated"] == expected["compacting", site.raw, "a-marks", "evaluated"]
    again = backtest(load(site.file), cluster_of(kafka), topics=[middle])
    assert [each.simulated for each in again.routes] == [False]
    assert figures(again.to_json()["routes"], "source") == {at: n for at, n in expected.items() if at[0] == "second"}


def test_a_policy_with_no_route(site, kafka, cli):
    site.configure(*RULES, policy("p", ["positive", "even"], site.raw), masking("m", site.raw, mask("emial", "redact")))
    kafka.send(kafka.create(site.raw), *({"n": 0 if n in (3, 2500) else 2} for n in range(4000)))
    code, output, _ = cli("backtest", "-f", site.file, "-b", kafka.broker.address, "--topic", site.raw)
    assert code == 0
    assert [line.split() for line in output.splitlines()[3:6]] == [
        ["RULE", "SHARE", "FAILS", "SAMPLES", "(PARTITION:OFFSET)"],
        ["positive", "<0.1%", "2", "0:3", "0:2500"],
        ["even", "0.0%", "0"],
    ]
    assert "mask m, emial in the value: NEVER MATCHED" in output

    told = []
    result = backtest(load(site.file), cluster_of(kafka), policy="p", last=2000, progress=lambda *at: told.append(at))
    assert (result.policies["p"].evaluated, result.policies["p"].share) == (2000, 1 / 2000)
    assert result.policies["p"].rules["positive"].samples == [(site.raw, 0, 2500)]
    assert told == sorted(told)
    assert told[-1] == (2000, 2000)
    for asked, message in [({"topics": [site.clean]}, "no policy targets"), ({"policy": "q"}, "there is no policy")]:
        with pytest.raises(UsageError, match=message):
            backtest(load(site.file), cluster_of(kafka), **asked)


def test_schemas_are_read_and_none_is_registered(site, kafka, registry):
    schema = {"type": "record", "name": "R", "fields": [{"name": "n", "type": "int"}]}
    frame = b"\0" + registry.add("s", schema).to_bytes(4)
    kafka.send(kafka.create(site.raw), frame + b"\x00", frame + b"\x02", frame + b"\x04")
    site.configure(*RULES, route("r", site.raw, site.clean), policy("p", ["positive"], site.clean, "block"))
    schemas = Registry(registry.url)
    [result] = backtest(load(site.file), cluster_of(kafka), schemas=schemas).routes
    assert (result.forwarded, result.blocked) == (2, 1)
    assert schemas.subjects() == ["s"]


def test_a_file_stands_in_for_its_stored_form_and_what_cannot_run_is_a_failure(site, kafka, cli):
    kafka.send(kafka.create(site.raw), {"n": 1}, {"n": 2})
    site.configure(policy("p", ["even"], site.raw, "block"))
    with StoreWriter(kafka) as store:
        store.put(*RULES, route("r", site.raw, site.clean), policy("p", ["positive"], site.raw))
        store.put(route("idle", site.topic("absent"), passthrough=True))
        code, output, error = cli("backtest", "--stored", "-f", site.file, "-b", kafka.broker.address)
    assert "2 records: would forward 1, block 1, drop 0" in output
    assert (code, 'route "idle": the source topic' in error) == (1, True)
