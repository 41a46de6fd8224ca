from datetime import datetime

from tests.support.broker import PASSWORD
from tests.support.kafka import eventually
from tests.support.registry import frame
from tests.support.resources import cel, mask, masking, policy, route


def test_every_line_is_json_and_none_holds_a_record_or_a_secret(site, kafka, registry):
    site.configure(
        route("r", site.raw, site.clean),
        cel("number", "int(value.s) > 0"),
        policy("p", ["number"], site.raw, "block", "report"),
        masking("pii", site.raw, mask("s", "hash")),
    )
    kafka.send(kafka.create(site.raw), {"s": "confidential"}, b"{confidential", frame(1, b"confidential"))
    registry.failure = 503
    secrets = ["--schema-registry-auth", f"me:{PASSWORD}", "-X", f"ssl.key.password={PASSWORD}"]
    verbose = ["--verbose", "-X", "consumer.debug=consumer,conf", "-X", "producer.debug=eos,msg"]
    worker = site.start(
        "--log-format", "json", "--worker-id", "w", "--schema-registry", registry.url, *secrets, *verbose
    )
    worker.logs("is unavailable")
    registry.failure, registry.authorization = None, "Basic bWU6Y29ycmVjdC1ob3JzZQ=="
    kafka.wait_for(site.quarantine, 3)
    site.file.write_text("kind: [Route")
    eventually(lambda: any(entry["level"] == "error" and "\n  --> " in entry["message"] for entry in worker.entries()))

    entries = worker.entries()
    assert {entry["logger"] for entry in entries} == {"tidegate", "tidegate.librdkafka"}
    assert {entry["level"] for entry in entries} == {"debug", "info", "warning", "error"}
    assert {(entry["worker"], entry["pid"]) for entry in entries} == {("w", worker.process.pid)}
    assert all(datetime.fromisoformat(entry["time"]).utcoffset().total_seconds() == 0 for entry in entries)
    for hidden in ("confidential", PASSWORD, "a key for the tests"):
        assert hidden not in worker.log
