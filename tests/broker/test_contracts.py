import orjson

from tests.support.contracts import condition, domain, on_fields
from tests.support.registry import frame
from tests.support.resources import policy, route

RULE = "enforce_schema_rules"
SCHEMA = {"properties": {"total": {"type": "integer"}, "email": {"type": "string", "confluent:tags": ["PII"]}}}
POSITIVE, EMAIL = condition("positive", "message.total > 0"), on_fields("email", "value.isEmail()", tags=["PII"])


def test_a_worker_blocks_by_each_records_own_schema_and_counts_each_condition(site, kafka, registry, cli):
    older = registry.add(f"{site.raw}-value", SCHEMA, "JSON", ruleSet=domain(POSITIVE))
    rules = domain(POSITIVE, EMAIL, condition("query", "a", "JSONATA"))
    newer = registry.add(f"{site.raw}-value", SCHEMA, "JSON", ruleSet=rules)
    (site.folder / "own.json").write_bytes(orjson.dumps({"schema": SCHEMA, "schemaType": "JSON", "ruleSet": rules}))
    site.configure(
        route("r", site.raw, site.clean),
        policy("p", [RULE], site.clean, "block", "report"),
        route("watch", site.raw),
        route("file", site.raw, valueSchema="own.json"),
        policy("ids", ["enforce_schema_id"], site.raw),
    )
    kafka.create(site.raw)
    sent = [
        (older, 1, "SECRET"),
        (older, 0, "a@b.org"),
        (newer, 2, "a@b.org"),
        (newer, 0, "SECRET"),
        (newer, 3, "SECRET"),
    ]
    values = [frame(schema_id, orjson.dumps({"total": total, "email": email})) for schema_id, total, email in sent]
    for value in values:
        kafka.send(site.raw, value)
    worker = site.start("--schema-registry", registry.url)
    kafka.wait_for(site.quarantine, 3)
    # A later batch, of which the log has nothing more to say.
    kafka.send(site.raw, values[2])
    assert [each.value()[5:] for each in kafka.wait_for(site.clean, 3)] == [values[at][5:] for at in (0, 2, 2)]
    expected = {RULE: 3, f"{RULE}/positive": 2, f"{RULE}/email": 2}
    for name, number in expected.items():
        assert worker.metric("rule_violations_total", route="r", policy="p", rule=name) == number
    counted = [count["policies"]["p"]["rules"] for count in site.counts("r")]
    assert {name: sum(each.get(name, 0) for each in counted) for name in expected} == expected
    assert [(event["offset"], event["rules"][1:]) for event in site.events()] == [
        (1, [f"{RULE}/positive"]),
        (3, [f"{RULE}/positive", f"{RULE}/email"]),
        (4, [f"{RULE}/email"]),
    ]
    start = f'schema {newer} of the values of "{site.raw}": the schema\'s'
    unused = f'route "watch", {start} conditions "positive", "email" are not enforced: no policy here lists the rule'
    worker.logs(unused)
    assert worker.log.count(unused) == 1
    assert worker.log.count(f'route "r", {start} rule "query" is not enforced: it has the type JSONATA') == 1
    assert f'route "r", {start} conditions' not in worker.log
    assert worker.log.count('route "file", valueSchema: the schema\'s rule "query" is not enforced') == 1
    assert "SECRET" not in worker.log + str(site.events())

    places = ["-b", kafka.broker.address, "--schema-registry", registry.url]
    _, tried, _ = cli("backtest", "-f", site.file, *places, "-o", "json")
    found = orjson.loads(tried)["policies"]["p"]["rules"]
    assert {name: each["failed"] for name, each in found.items()} == expected
    assert [sample["offset"] for sample in found[f"{RULE}/email"]["samples"]] == [3, 4]
