"""A cluster that the first release wrote opens whole. Its data and secrets are in ../shared/released."""

import os

import orjson
import pytest

from tests.conftest import hashed
from tests.support.kafka import Kafka, WorkerProcess, eventually, values
from tests.support.released import FORWARDED, released_broker, released_secrets
from tests.support.server import ServerProcess, ok, signed_in
from tidegate import Decryptor, KeyErased, MasterKey
from tidegate.audit import AuditLog
from tidegate.gdpr.erasure import Erasures
from tidegate.kafka import Cluster, KafkaSettings
from tidegate.quarantine import Quarantine


@pytest.fixture(scope="module")
def kafka(shared, tmp_path_factory):
    with released_broker(shared, tmp_path_factory.mktemp("released")) as broker:
        yield Kafka(broker)


@pytest.fixture(autouse=True)
def secrets(shared, monkeypatch, hash_key):
    found = released_secrets(shared)
    for name, value in found.items():
        monkeypatch.setenv(name, value)
    return found


@pytest.fixture
def cluster(kafka):
    return Cluster(KafkaSettings.from_options(kafka.broker.address))


def test_its_keys_requests_quarantine_and_audit_log_open(kafka, cluster, cli, shared):
    decryptor, emails = Decryptor(cluster), {each["customerId"]: each["email"] for each in values(kafka.read("people"))}
    originals = {each["customerId"]: each["email"] for each in values(kafka.read("raw.people"))}
    with pytest.raises(KeyErased):
        decryptor.decrypt(emails.pop(7))
    assert {number: decryptor.decrypt(text) for number, text in emails.items()}.items() <= originals.items()
    assert len(emails) >= len(FORWARDED) - 1

    erasures = Erasures(cluster, MasterKey.from_environment())
    assert [request.state for request in erasures.requests()] == ["pending"]
    assert [hold.reason for hold in erasures.holds()] == ["a test hold"]
    assert [entry.state for entry in Quarantine(cluster).entries()] == ["blocked"] * 10
    verification = AuditLog(cluster).verify()
    assert (verification.problems, verification.entries > 5) == ([], True)
    assert cli("validate", "-f", shared / "released/files/policies.yaml")[0] == 0


def test_its_server_has_the_resources_accounts_and_figures(kafka, secrets, tmp_path):
    with ServerProcess(kafka, tmp_path, token=secrets["TIDEGATE_ADMIN_TOKEN"]) as server:
        names = {each["metadata"]["name"] for each in ok(server.admin.get("/api/v1/resources"))}
        assert names == {"positive-total", "people-checks", "people-pii", "people", "many-bad"}
        assert ok(signed_in(server, "ada", secrets["ADA_PASSWORD"]).get("/api/v1/me"))["groups"] == {"crm": ["people"]}
        totals = ok(server.admin.get("/api/v1/figures/policies"))["people-checks"]
        assert (totals["evaluated"], totals["violations"]) == (100, 10)
    assert "Traceback" not in server.log


def test_its_route_goes_on_without_a_repeat_and_keeps_the_erased_person_out(kafka, tmp_path):
    people = [{"customerId": number, "email": "new@example.org", "phone": "1", "total": 1} for number in (7, 101)]
    kafka.send("raw.people", *[(person, {"key": orjson.dumps(person["customerId"])}) for person in people])
    for _ in range(2):
        worker = WorkerProcess(["--follow", "--until-end", "-b", kafka.broker.address], tmp_path / "worker.log")
        assert worker.exit_code() == 0, worker.log
    eventually(lambda: len(kafka.read("people")) > len(FORWARDED))
    phones = [(each["customerId"], each["phone"]) for each in values(kafka.read("people"))]
    assert sorted(number for number, _ in phones) == [*FORWARDED, 101]
    assert (101, hashed("1", os.environ["TIDEGATE_HASH_KEY"])) in phones


def test_its_request_goes_on_and_its_hold_holds(kafka, cluster, cli, shared):
    def gdpr(*arguments):
        code, output, errors = cli(
            "gdpr", *arguments, "-f", shared / "released/files/topology.yaml", "-b", kafka.broker.address
        )
        assert code == 0, errors
        return orjson.loads(output) if "json" in arguments else output

    [status] = gdpr("status", "-o", "json")
    assert (status["state"], status["carried_out"], bool(status["done"])) == ("pending", True, True)
    assert "history:people" in {step["id"] for step in status["steps"] if step["pending"]}
    person = ["--subject", "customerId=8"]
    gdpr("hold", *person, "--reason", "a second hold")
    second, first = gdpr("requests", *person, "-o", "json")["holds"]
    assert "a test hold" in gdpr("release", second["id"])
    assert gdpr("erase", *person, "-o", "json")["hold"] == first
    gdpr("release", *person)
    assert gdpr("requests", "-o", "json")["holds"] == []
