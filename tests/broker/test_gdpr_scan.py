import orjson

from tests.support.encodings import record, write_avro
from tests.support.kafka import values
from tests.support.registry import frame
from tests.support.resources import route, write

EMAIL, CARD = "zelda@example.org", "4111 1111 1111 1111"


def test_the_printed_policy_validates_and_a_worker_masks_with_it(site, kafka, cli, registry):
    kafka.create(site.raw, 2)
    kafka.send(site.raw, {"n": 1, "note": f"card {CARD}"}, (None, {"key": EMAIL}), partition=1)
    kafka.send(site.raw, *[{"n": 0}] * 200, partition=0)
    kafka.send_raw(site.raw, b'{"n": 2}', headers=[(b"\xff", b"1")])
    schema = record("P", contact="string", phone=("string", {"confluent:tags": ["PII"]}))
    people = kafka.create(site.topic("people"))
    kafka.send(
        people,
        frame(registry.add(f"{people}-value", schema), write_avro(schema, {"contact": EMAIL, "phone": "0301234"})),
    )
    scan = ["gdpr", "scan", "-b", kafka.broker.address, "--topic", site.topic("*"), "--schema-registry", registry.url]
    code, policies, summary = cli(*scan)
    assert code == 0, summary
    assert summary.strip() == f"3 fields to mask in 2 topics; not all could be read of: {site.raw}"
    assert "already annotated: phone" in policies
    assert "NOT READ (1): headers: a name is not UTF-8" in policies
    report = cli(*scan, "-o", "json", "--records", 1)[1]
    assert [each["records"] for each in orjson.loads(report)["topics"]] == [1, 1]
    assert not any(secret in policies + report for secret in ("zelda", "4111"))
    write(site.file, route("raw", site.raw, site.clean, quarantine=site.quarantine))
    site.file.write_text(f"{site.file.read_text()}\n---\n{policies}")
    assert cli("validate", "-f", site.file)[0] == 0
    site.run()
    forwarded = kafka.wait_for(site.clean, 202)[200:]
    assert (values(forwarded), forwarded[1].key()) == ([{"n": 1, "note": "****"}, None], b"****")


def test_a_topic_that_cannot_be_read_is_named_and_fails_the_command(site, kafka, cli):
    for topic in (site.raw, site.clean):
        kafka.send(kafka.create(topic), {"to": EMAIL})
    kafka.grant("reader", "topic", site.group, "describe")
    kafka.grant("reader", "topic", site.raw, "read")
    code, output, errors = cli("gdpr", "scan", *kafka.login("reader"), "--topic", site.topic("*"))
    assert code == 1, errors
    assert f'NOT READ: cannot read "{site.clean}": this user lacks Read' in output
    assert '{path: "to", with: redact}' in output
    code, _, errors = cli("gdpr", "scan", "-b", kafka.broker.address, "--topic", site.topic("missing"))
    assert (code, "no topic matches" in errors) == (2, True)
