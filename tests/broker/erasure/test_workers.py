"""Silence is not absence: of a worker, or of a topic that comes later."""

import orjson
import pytest

from tests.broker.erasure.conftest import pending
from tests.support.entries import entered
from tests.support.kafka import values
from tests.support.resources import route
from tests.support.topology import field, record, topic
from tidegate.backtest import backtest
from tidegate.policies import load
from tidegate.storage import topics


def test_a_worker_that_sends_no_heartbeat_holds_the_request_open(office, kafka, monkeypatch):
    raw, group = office.topic("raw"), f"g{office.number}"
    office.declare(
        route("r", raw, kafka.create(f"raw{office.number}.out"), quarantine=f"{raw}.blocked", passthrough=True)
    )
    office.run()
    for name in (
        raw,
        *(each.default_name for each in (topics.COUNTS, topics.VIOLATIONS, topics.ROUTES, topics.POSITIONS)),
    ):
        kafka.grant("writer", "topic", name, "all")
    for kind in ("group", "transactional_id"):
        kafka.grant("writer", kind, group, "all")
    with monkeypatch.context() as changed:
        changed.delenv("TIDEGATE_MASTER_KEY")
        blind = office.start_worker("--worker-id", "blind", *kafka.login("writer")).ready()
    seeing = office.start_worker("-X", "client.id=ours").ready()
    office.erase()
    steps = pending(office.status())
    assert (steps.keys(), "tidegate-blind;" in steps[f"workers:{group}.r"].text) == ({f"workers:{group}.r"}, True)
    blind.stop()
    assert (office.status().state, seeing.process.poll()) == ("complete", None)


@pytest.mark.parametrize(
    "declared",
    [
        {"identifiers": {"who": "CustomerID"}},
        {"valueSchema": record("R", field("who", gdpr="customerId")), "format": "json"},
    ],
)
def test_a_topic_that_the_workers_files_declare_later_is_covered(office, kafka, declared):
    office.topic("first")
    office.erase()
    assert office.status().state == "complete"
    later = office.topic("later", {"who": office.id}, {"who": 7}, **declared)
    office.declare(route("r", later, f"{later}.out", passthrough=True))
    office.run()
    assert values(kafka.read(f"{later}.out")) == [{"who": 7}]


def test_status_covers_a_topic_that_only_lineage_knows(office, kafka, cli):
    office.topic("first")
    office.erase()
    assert office.status().state == "complete"
    later = office.topic("later", {"who": office.id}, {"who": 7}, identifiers={"who": "customerId"})
    person = ["--subject", f"customerId={office.id}"]
    assert [later in cli(*office.command("status", *person))[2] for _ in range(2)] == [True, False]
    assert [details for _, _, details in entered(kafka, "gdpr.cover", later)] == [{"topics": [later]}]
    office.withdraw("Topic")
    office.declare(route("r", later, f"{later}.out", passthrough=True))
    office.run()
    assert values(kafka.read(f"{later}.out")) == [{"who": 7}]


def test_a_topic_that_cannot_be_read_pauses_its_route_once_somebody_is_erased(office, kafka):
    office.topic("first")
    office.erase()
    later = kafka.create(f"later{office.number}")
    office.declare(topic(later, identifiers=["who"]), route("r", later, f"{later}.out", passthrough=True))
    office.start_worker().not_ready("the identifiers of this Topic cannot be read")


def test_a_backtest_drops_erased_people_or_says_that_it_cannot(office, cli, kafka, monkeypatch):
    raw = office.topic("raw", {"id": office.id}, {"id": 7})
    office.declare(route("r", raw, f"{raw}.out", passthrough=True))
    office.erase()
    result = backtest(load([office.file]), office.cluster)
    assert (result.routes[0].forwarded, result.routes[0].dropped, result.warnings) == (1, 1, [])
    monkeypatch.delenv("TIDEGATE_MASTER_KEY")
    code, output, errors = cli("backtest", "-f", office.file, "-b", kafka.broker.address, "-o", "json")
    assert (code, orjson.loads(output)["routes"][0]["forwarded"], "a worker would drop" in errors) == (0, 2, True)
