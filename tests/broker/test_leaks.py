"""Nothing that keep does not list gets out of a worker, and the worker says what it has seen."""

import random

import orjson

from tests.support.debezium import column, connect, connect_change
from tests.support.kafka import eventually, values
from tests.support.planted import FORMATS, Planted, random_policy, random_shape, shows
from tests.support.resources import cel, mask, masking, policy, route


def test_a_debezium_stream_gains_a_column_while_the_worker_runs(site, kafka):
    columns = [column("id", "int32", optional=False), column("notes", "string")]
    masks = mask("id", "token"), mask("id", "token", "key")
    site.configure(
        route("r", site.raw, site.clean), masking("m", site.clean, *masks, keep=["notes.*"], envelope="debezium")
    )
    kafka.create(site.raw, config={"cleanup.policy": "compact"})
    worker = site.start().ready()

    def send(columns, **row):
        key = orjson.dumps(connect(columns[:1], {"id": row["id"]}))
        kafka.send(site.raw, (connect_change(columns, None, row), {"key": key}))

    send(columns, id=1, notes=None)
    kafka.wait_for(site.clean, 1)
    assert "does not list" not in worker.log
    for number in (2, 3):
        send([*columns, column("tax_id", "string")], id=number, notes='{"a": "+44 7700 900123"}', tax_id="SECRET")
    messages = kafka.wait_for(site.clean, 3)
    rows = [event["payload"]["after"] for event in values(messages)]
    assert [row.get("tax_id") for row in rows] == [None, "****", "****"]
    assert [orjson.loads(each.key())["payload"]["id"] for each in messages] == [row["id"] for row in rows] != [1, 2, 3]
    eventually(lambda: worker.metric("suspected_leaks_total", route="r", path="notes.a", kind="phone") == 2)
    assert worker.metric("unlisted_fields_total", route="r", path="tax_id") == 1
    assert [worker.log.count(each) for each in ('field "tax_id"', '"notes.a"', "SECRET", "7700")] == [1, 1, 0, 0]


def test_backtest_lists_leaks_and_unlisted_fields(site, kafka, cli):
    site.configure(route("r", site.raw, site.clean), masking("m", site.clean, keep=["a"]))
    kafka.send(kafka.create(site.raw), *[{"a": {"to": "ann@example.org"}, "new": 1}] * 3, {"a": 1})
    backtest = "backtest", "-f", site.file, "-b", kafka.broker.address
    [result] = orjson.loads(cli(*backtest, "-o", "json")[1])["routes"]
    assert result["suspectedLeaks"] == [{"part": "value", "path": "a.to", "kind": "email", "records": 3}]
    assert result["unlistedFields"] == [{"part": "value", "path": "new", "kind": None, "records": 3}]
    assert "SUSPECTED LEAK (email): a.to in the value" in cli(*backtest)[1]


def test_no_unlisted_marker_reaches_a_topic_a_reason_a_log_or_a_metric(site, kafka, registry):
    resources, unlisted, rng = [route("r", site.topic("raw.*"), site.topic("clean.*"))], set(), random.Random(14)
    resources += [cel("never", "value.a.b == value.c"), policy("p", ["never"], site.topic("clean.*"), "report", "mark")]
    for number in range(12):
        shape = random_shape(rng)
        records = [Planted(shape, rng) for _ in FORMATS]
        spec, masks, listed = random_policy(records[0], rng)
        passing = {steps for steps, marker in records[0].markers if marker in listed}
        unlisted |= {marker for each in records for steps, marker in each.markers if steps not in passing}
        resources.append(masking(f"m{number}", site.topic(f"clean.{number}"), *masks, **spec))
        encoded = (each.encode(format, registry) for each, format in zip(records, FORMATS, strict=True))
        kafka.send(kafka.create(site.topic(f"raw.{number}")), *encoded)
    site.configure(*resources)
    worker = site.start("--schema-registry", registry.url).ready()
    eventually(lambda: site.total("records") == 48)
    topics = [site.quarantine, *(site.topic(f"clean.{number}") for number in range(12))]
    messages = [each for topic in topics for each in kafka.read(topic)]
    said = repr(
        [[each.headers() for each in messages], site.events(), site.counts(), worker.log, worker.get("/metrics")]
    )
    everything = b"".join(each.value() or b"" for each in messages) + said.encode()
    assert (len(messages), site.total("blocked") > 0, "unlisted_fields_total{" in said) == (48, True, True)
    assert len(unlisted) > 100
    assert [marker for marker in unlisted if shows(marker, everything)] == []
