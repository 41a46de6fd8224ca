"""One server with something on every page, for the tests that go through all pages, forms and routes."""

import re

import pytest
from fastapi.routing import iter_route_contexts

from tests.conftest import HASH_KEY
from tests.support.browser import sign_in_as_admin, visit
from tests.support.kafka import WorkerProcess, eventually
from tests.support.receivers import WebhookReceiver
from tests.support.resources import cel, mask, masking, policy, route, write
from tests.support.server import ServerProcess, alert, ok, owned
from tests.support.topology import connector, topic

KEYS = {"TIDEGATE_MASTER_KEY": "5a" * 32, "TIDEGATE_HASH_KEY": HASH_KEY}
# With no place at which a browser would break it.
LONG = "customer_orders_with_shipping_addresses_from_the_european_warehouses_" * 2 + "v2"
SOURCE, COPY = f"raw.{LONG}", f"copy.{LONG}"


def routes_of(app, method):
    return {each.path for each in iter_route_contexts(app.routes) if method in (each.methods or ())}


def finished(world, response):
    path = f"/api/v1/privacy/jobs/{ok(response)['id']}"
    job = eventually(lambda: (job := ok(world.admin.get(path)))["state"] != "running" and job, 120)
    assert job["state"] == "done", job["error"]
    return job


def planned(world, person):
    return finished(world, world.admin.post("/api/v1/privacy/plans", json={"subject": f"customerId={person}"}))["id"]


@pytest.fixture(scope="package")
def kafka(kafka):
    with kafka.emptied():
        yield kafka


@pytest.fixture(scope="package")
def world(kafka, tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    topics = [
        topic(name, identifiers={"id": "customerId"}, personal={"email": "contact"}) for name in ("people", SOURCE)
    ]
    for name in ("people", SOURCE):
        kafka.create(name)
        records = ({"id": f"p-{n}", "email": "ann@example.org", "n": n, LONG: "ann@example.org"} for n in range(-3, 9))
        kafka.send(name, *records)
    sink = connector(LONG, {"connector.class": "FileStreamSink", "topics": "people", "file": f"/{LONG}"})
    options = ["--topology", write(folder / "topology.yaml", *topics, sink), "--alert-host", "127.0.0.1"]
    with WebhookReceiver() as hook, ServerProcess(kafka, folder, *options, env=KEYS | {"TMPDIR": str(folder)}) as world:
        world.hook, world.folder = hook, folder
        world.team(LONG, [SOURCE, "people"])
        world.apply(
            route(LONG, SOURCE, COPY),
            route("people", "people", "people.copy"),
            masking(LONG, COPY, mask("email", "hash"), mask(f"not_{LONG}", "redact")),
            owned(cel(LONG, f"value.n > 0 && has(value.{LONG})", displayName=LONG.upper(), description=LONG), LONG),
            owned(policy(LONG, [LONG], [SOURCE, "people"], "report", "block"), LONG),
            policy("counts", ["enforce_avro"], [SOURCE, f"absent.{LONG}"]),
            owned(alert(LONG, LONG, hook.url, withinInSeconds=3600), LONG),
        )
        worker = WorkerProcess(["--follow", "-b", kafka.broker.address], folder / "worker.log", env=world.env)
        try:
            eventually(lambda: len(ok(world.admin.get("/api/v1/quarantine"))) == 8 and hook.requests)
            world.entry = ok(world.admin.get("/api/v1/quarantine"))[0]["id"]
            confirmation = {"plan": planned(world, "p-8"), "confirm": "ERASE"}
            erased = finished(world, world.admin.post("/api/v1/privacy/erasures", json=confirmation))
            world.request = erased["result"]["request"]
            yield world
        finally:
            worker.kill()
    assert not re.search("Traceback|failed with", world.log), world.log


@pytest.fixture
def admin(browser, world):
    with visit(browser, world.url) as page:
        yield sign_in_as_admin(page, world)
