"""What heartbeats say of each route, and `tidegate status`."""

import threading

import orjson

from tests.support.broker import free_ports
from tests.support.kafka import eventually
from tests.support.resources import cel, mask, masking, policy, route
from tests.support.store import cluster_of
from tidegate.presence import live_workers, route_states
from tidegate.worker import Worker, WorkerOptions, runner


def heard(site, condition):
    """The group's heartbeats and its routes' states by name, once the states meet the condition."""
    cluster = cluster_of(site.kafka)

    def matching():
        workers = [each for each in live_workers(cluster) if each.group == site.group]
        states = {each.name: each for each in route_states(workers)}
        return states and condition(workers[0], states) and (workers[0], states)

    return eventually(matching)


def status(site, exit_code=0):
    routes = orjson.loads(site.command("status", "-o", "json", exit_code=exit_code))["routes"]
    return {each["name"]: each for each in routes}


def test_a_heartbeat_gives_each_problem_to_its_route(site, kafka):
    for name in ("raw", "in.a", "in.b"):
        kafka.create(site.topic(name))
    kafka.send(site.raw, {"id": 1, "more": {"note": "write to ann@example.com"}, "extra": 1})
    kafka.send(site.topic("in.b"), 1, 2, 3)
    site.configure(
        route("well", site.raw, site.clean),
        route("half", site.topic("in.*"), site.topic("out.*")),
        route("missing", site.topic("absent"), site.topic("never")),
        route("unmatched", site.topic("none.*"), site.topic("nothing.*")),
        masking("kept", site.clean, keep=["id", "more"]),
        masking("a", site.topic("out.a"), mask("email", "redact")),
    )
    site.start()
    worker, states = heard(site, lambda _, states: states["well"].lag == 0 and states["well"].unlisted)
    well, half = states["well"], states["half"]
    assert (well.state, well.problems, worker.own_problems, worker.load_problems) == ("running", [], [], [])
    assert [(each.path, each.kind) for each in well.unlisted] == [("extra", None)]
    assert (half.state, half.sources, half.lag) == ("paused", [site.topic("in.a")], None)
    for name, cause in [("half", "meets no policy"), ("missing", "does not exist"), ("unmatched", "no topic")]:
        [problem] = states[name].problems
        assert (states[name].state, states[name].lag, cause in problem) == ("paused", None, True)

    routes = status(site, exit_code=1)
    assert {name: (each["state"], each["lag"]) for name, each in routes.items()} == {
        "well": ("running", 0),
        "half": ("paused", 3),
        "missing": ("paused", None),
        "unmatched": ("paused", None),
    }
    assert routes["well"]["leaks"] == [{"part": "value", "path": "more.note", "kind": "email", "records": 1}]

    site.file.write_text("kind: Nonsense")
    worker, states = heard(site, lambda worker, _: worker.load_problems)
    assert (states["well"].state, worker.own_problems) == ("running", [])
    text = site.command("status", exit_code=1)
    for words in ["suspected leak (email): more.note", "not listed by keep: extra", "did not load: unknown kind"]:
        assert words in text
    assert "ann@" not in text


def test_a_route_with_no_live_worker_is_stopped_and_has_its_real_lag(site, kafka):
    assert "No route has run in the group" in site.command("status")
    site.configure(route("r", kafka.create(site.raw, 2), site.clean, passthrough=True))
    kafka.send(site.raw, 1)
    worker = site.start()
    heard(site, lambda _, states: states["r"].lag == 0)
    kafka.wait_for(site.clean, 1)
    assert len(status(site)["r"]["workers"]) == 1
    worker.stop()
    kafka.send(site.raw, 2, (3, {"partition": 1}))

    def summary():
        stopped = status(site, exit_code=1)["r"]
        return stopped["state"], stopped["lag"], stopped["rate"], stopped["destination"]

    assert summary() == ("stopped", 2, None, site.clean)
    kafka.delete_group(f"{site.group}.r")
    assert summary() == ("stopped", 2, None, site.clean)
    kafka.recreate(site.raw, 2)
    assert summary() == ("stopped", None, None, site.clean)
    site.command("route", "retire", "r", "--yes")
    assert status(site) == {}


def test_a_stalled_route_exits_1(site, kafka, monkeypatch):
    monkeypatch.setattr(runner, "_STALL_SECONDS", 3)
    site.configure(route("r", kafka.create(site.raw), site.clean, passthrough=True))
    producer = kafka.producer({"transactional.id": site.group})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(site.raw, b"1")
    producer.flush()
    worker = Worker(site.file, cluster_of(kafka), WorkerOptions(site.group))
    (thread := threading.Thread(target=worker.run)).start()
    try:
        heard(site, lambda _, states: states["r"].state == "stalled")
        stalled = status(site, exit_code=1)["r"]
        assert (stalled["lag"], "still open on the source" in stalled["problems"][0]) == (1, True)
    finally:
        producer.abort_transaction(30)
        worker.stop()
        thread.join()


def test_status_says_that_kafka_is_down(cli):
    code, output, errors = cli("status", "-o", "json", "-b", f"127.0.0.1:{free_ports(1)[0]}")
    assert (code, output, errors.startswith("error: cannot reach Kafka at 127.0.0.1:")) == (1, "", True)


def test_a_route_that_blocks_every_record_says_why_and_what_to_try(site, kafka):
    rule = cel("positive", "value.total > 0")
    site.configure(route("r", site.raw, site.clean), rule, policy("checks", ["positive"], site.raw, "block"))
    kafka.send(kafka.create(site.raw), {"sum": "SECRET"}, {"sum": "SECRET"})
    account = 'route "r" has blocked every record so far. The latest reason: policy "checks", rule "positive": '
    for options in [(), ("--workers", 2)]:
        log = site.run(*options).log
        assert f"r: block 2\n  {account}" in log
        assert (log.count(account), "What to try: correct the rule" in log, "SECRET" in log) == (2, True, False)
        kafka.send(site.raw, {"sum": "SECRET"}, {"sum": "SECRET"})
    site.start()
    heard(site, lambda _, states: states["r"].blocking)
    assert account in site.command("status")
    kafka.send(site.raw, {"total": 1})
    heard(site, lambda _, states: not states["r"].blocking)
