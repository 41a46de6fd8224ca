"""SCRAM over TLS, mutual TLS and OAUTHBEARER, with the least ACLs. docs/running.md lists the same ones."""

import threading
from contextlib import ExitStack, contextmanager

import pytest
import trustme

from tests.support.broker import PASSWORD
from tests.support.kafka import Kafka, eventually, values
from tests.support.resources import cel, mask, masking, policy, route
from tests.support.secure import SecureBroker, token_endpoint
from tests.support.site import Site
from tidegate.kafka import KafkaSettings
from tidegate.worker import Worker, WorkerOptions

COUNTS, ROUTES, VIOLATIONS = (f"_tidegate.{name}.v1" for name in ("counts", "routes", "violations"))

# Each with what the worker must say when just that one is missing.
LEAST_ACLS = {
    ("group", "{group}.", "read"): "lacks Read on the route's consumer group",
    ("transactional_id", "{group}.", "write"): "lacks Write on the route's transactional id",
    ("topic", "{raw}", "read"): '"{raw}" does not exist, or this user may not describe it',
    ("topic", "{clean}", "write"): '"{clean}" is missing or this user lacks Write on it',
    ("topic", "{clean}", "describe_configs"): '"{clean}": this user lacks the DescribeConfigs permission',
    ("topic", "{quarantine}", "write"): '"{quarantine}" is missing or this user lacks Write on it',
    ("topic", "{quarantine}", "describe_configs"): '"{quarantine}": this user lacks the DescribeConfigs permission',
    ("topic", COUNTS, "write"): f'"{COUNTS}": this user lacks the Create permission on that topic, or it exists',
    ("topic", VIOLATIONS, "write"): f'"{VIOLATIONS}": this user lacks the Create permission on that topic, or it',
    ("topic", ROUTES, "read"): f'cannot read "{ROUTES}": this user lacks Read on that topic',
    ("topic", ROUTES, "write"): f'cannot write to "{ROUTES}": this user lacks Write on that topic',
}


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    with SecureBroker(tmp_path_factory.mktemp("secure")) as broker:
        kafka = Kafka(broker)
        for topic in (COUNTS, VIOLATIONS, ROUTES):
            kafka.create(topic)
        yield kafka


def prepare(site, acls=LEAST_ACLS):
    """The user is named like the group. Of the two records one is blocked and reported, so every topic is written."""
    site.configure(
        route("r", site.raw, site.clean),
        cel("positive", "value.n > 0"),
        policy("p", ["positive"], site.raw, "block", "report"),
        masking("pii", site.raw, mask("s", "redact")),
    )
    for topic in (site.raw, site.clean, site.quarantine):
        site.kafka.create(topic)
    site.kafka.send(site.raw, {"n": 1, "s": "secret"}, {"n": 0, "s": "secret"})
    for acl in acls:
        grant(site, *acl)


def grant(site, kind, name, operation):
    pattern = "literal" if kind == "topic" else "prefixed"
    site.kafka.grant(site.group, kind, name.format_map(vars(site)), operation, pattern=pattern)


def as_options(site, settings):
    file = site.folder / "kafka.properties"
    file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return ["-b", settings["bootstrap.servers"], "--kafka-config", file, "--verbose"]


def check_a_whole_run(site, settings):
    prepare(site)
    worker = site.run(*as_options(site, settings))
    assert values(site.kafka.wait_for(site.clean, 1)) == [{"n": 1, "s": "****"}]
    assert values(site.kafka.wait_for(site.quarantine, 1)) == [{"n": 0, "s": "****"}]
    eventually(lambda: (site.total("records"), len(site.events())) == (2, 1))
    assert "lacks" not in worker.log
    assert PASSWORD not in worker.log


@contextmanager
def running(site, settings):
    """In this process, since a dozen run at once."""
    worker = Worker(site.file, KafkaSettings(settings), WorkerOptions(group=site.group, worker_id="w"))
    thread = threading.Thread(target=worker.run)
    thread.start()
    try:
        yield worker
    finally:
        worker.stop()
        thread.join()


def says(worker, words):
    try:
        eventually(lambda: any(words in problem for problem in worker.status.problems()))
    except AssertionError:
        pytest.fail(f"{words!r} is not in {worker.status.problems()}")


@pytest.mark.parametrize("login", ["scram", "mutual_tls"])
def test_the_least_acls_are_enough(site, kafka, login):
    check_a_whole_run(site, getattr(kafka.broker, login)(site.group))


def test_oauthbearer_with_client_credentials(site, kafka):
    with token_endpoint() as url:
        check_a_whole_run(site, kafka.broker.oauth(site.group, url))


@pytest.mark.parametrize("login", ["scram", "mutual_tls"])
def test_without_any_one_of_them_nothing_is_committed_and_the_worker_says_why(kafka, tmp_path_factory, login):
    sites = {acl: Site(kafka, tmp_path_factory.mktemp("acl")) for acl in LEAST_ACLS}
    with ExitStack() as stack:
        workers = {}
        for missing, site in sites.items():
            prepare(site, LEAST_ACLS.keys() - {missing})
            workers[missing] = stack.enter_context(running(site, getattr(kafka.broker, login)(site.group)))
        for worker in workers.values():
            stack.callback(worker.stop)
        for missing, site in sites.items():
            says(workers[missing], LEAST_ACLS[missing].format_map(vars(site)))
        for missing, site in sites.items():
            assert kafka.read(site.clean) == [], missing
            grant(site, *missing)
        for site in sites.values():
            kafka.wait_for(site.clean, 1)


def test_a_refused_login_or_certificate_is_reported(site, kafka):
    prepare(site)
    broker, stranger = kafka.broker, trustme.CA()
    stranger.cert_pem.write_to_path(site.folder / "stranger.pem")
    with token_endpoint() as url, ExitStack() as stack:
        refused = {
            "invalid credentials": broker.scram(site.group) | {"sasl.password": "hunter2"},
            "certificate verify failed": broker.scram(site.group) | {"ssl.ca.location": f"{site.folder}/stranger.pem"},
            "alert": broker.mutual_tls(site.group, stranger),
            "token": broker.oauth(site.group, url) | {"sasl.oauthbearer.client.secret": "hunter2"},
        }
        workers = {words: stack.enter_context(running(site, settings)) for words, settings in refused.items()}
        for worker in workers.values():
            stack.callback(worker.stop)
        for words, worker in workers.items():
            says(worker, words)
            assert "hunter2" not in str(worker.status.problems())
    assert kafka.read(site.clean, "read_uncommitted") == []
