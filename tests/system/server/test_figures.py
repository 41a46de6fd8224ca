"""The figures and alerts of a real server that is killed."""

from confluent_kafka import OFFSET_END, TopicPartition

from tests.support.counts import alert
from tests.support.kafka import eventually, values
from tests.support.receivers import WebhookReceiver
from tests.support.resources import cel, policy, route
from tests.support.server import ok
from tidegate.storage.topics import COUNTS, FIGURES


def test_workers_go_on_without_the_server_and_it_comes_back_with_the_same_counts(kafka, server, site):
    name = site.group
    records = [{"n": number} for number in range(50)]

    def figures():
        return ok(server.admin.get(f"/api/v1/policies/{name}/figures?span=7d"))

    def numbers():
        found = figures()
        charted = sum(bucket["violations"] for bucket in found["series"]["buckets"])
        return found["totals"]["evaluated"], found["totals"]["violations"], found["totals"]["rules"], charted

    def deliveries():
        return [each["delivery"] for each in ok(server.admin.get(f"/api/v1/alerts/{name}/status"))["notifications"]]

    kafka.create(site.raw)
    with WebhookReceiver() as hook:
        told = alert(name, name, {"type": "Webhook", "url": hook.url}, withinInSeconds=3600)
        server.apply(
            cel("odd", "value.n % 2 == 1"),
            policy(name, ["odd"], site.raw, "report"),
            route("copy", site.raw, site.clean, quarantine=site.quarantine),
            told | {"metadata": {"name": name, "user": "admin"}},
        )
        worker = site.follow()
        kafka.send(site.raw, *records[:20])
        eventually(lambda: numbers() == (20, 10, {"odd": 10}, 10) and deliveries() == ["delivered"], 90)
        eventually(lambda: not figures()["freshness"]["stale"])

        server.kill()
        try:
            kafka.send(site.raw, *records[20:])
            assert values(kafka.wait_for(site.clean, 50)) == records
        finally:
            server.start()
        eventually(lambda: numbers() == (50, 25, {"odd": 25}, 25))
        worker.stop()
        eventually(lambda: "no worker" in str(figures()["freshness"]["reason"]))

        key = f'["policy","{name}",""]'.encode()
        eventually(
            lambda: any(
                each.key() == key and b'"evaluated":50' in each.value() for each in kafka.read(FIGURES.default_name)
            )
        )
        server.kill()
        try:
            server.index.unlink()
            end = TopicPartition(COUNTS.default_name, 0, OFFSET_END)
            kafka.admin.delete_records([end])[end].result()
        finally:
            server.start()
        assert (site.counts(), numbers()) == ([], (50, 25, {"odd": 25}, 25))
        eventually(lambda: len(ok(server.admin.get(f"/api/v1/policies/{name}/violations"))["violations"]) == 25)
        eventually(lambda: ok(server.admin.get(f"/api/v1/alerts/{name}/status"))["violations"] == 25)
        assert (deliveries(), hook.states) == (["delivered"], ["firing"])
        assert "secret-path" not in server.log
