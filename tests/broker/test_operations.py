"""Reloads, probes, signals, permissions and plain messages."""

import signal

from tests.support.broker import Broker, free_ports
from tests.support.kafka import Kafka, eventually, values
from tests.support.resources import cel, mask, masking, policy, route, write
from tests.support.site import Site


def constant(site, text):
    return [
        route("r", site.raw, site.clean, requires=["pii"]),
        masking("pii", site.raw, mask("s", "constant", value=text)),
    ]


def test_a_reload_takes_effect_and_a_bad_edit_keeps_the_last_good_policies(site, kafka):
    site.configure(*constant(site, "one"))
    kafka.create(site.raw)
    worker = site.start().ready()
    sent = 0

    def next_result():
        nonlocal sent
        kafka.send(site.raw, {"s": "secret"})
        sent += 1
        return values(kafka.wait_for(site.clean, sent))[-1]["s"]

    assert next_result() == "one"
    site.configure(*constant(site, "two"))
    eventually(lambda: next_result() == "two")

    bad_edits = [
        lambda: site.file.write_text("kind: [Route"),
        lambda: site.configure(constant(site, "")[0]),
        lambda: site.configure(*constant(site, "three"), cel("bad", "sise(value)")),
        site.file.unlink,
    ]
    for failures, edit in enumerate(bad_edits, 1):
        edit()
        eventually(lambda: worker.metric("policy_loads_total", result="failed") == failures)  # noqa: B023
        assert next_result() == "two"
    assert (worker.metric("policy_load_ok"), worker.get("/readyz")[0]) == (0, 200)
    assert 'did you mean "size"?' in worker.log

    site.configure(*constant(site, "four"))
    eventually(lambda: next_result() == "four")
    assert worker.metric("policy_load_ok") == 1
    assert "secret" not in [record["s"] for record in values(kafka.read(site.clean))]


def test_a_swapped_symlink_reloads_and_an_emptied_file_does_not(site, kafka):
    """Kubernetes mounts each file as a link through ..data, and swaps that link."""
    site.file = site.folder / "mounted"
    for version in ("one", "two"):
        (site.file / f"..{version}").mkdir(parents=True)
        write(site.file / f"..{version}" / "route.yaml", route("r", site.raw, site.clean, passthrough=True))
        write(site.file / f"..{version}" / "mask.yaml", constant(site, version)[1])
    (site.file / "..data").symlink_to("..one")
    for name in ("route.yaml", "mask.yaml"):
        (site.file / name).symlink_to(f"..data/{name}")
    kafka.create(site.raw)
    worker = site.start().ready()
    (site.file / "..next").symlink_to("..two")
    (site.file / "..next").replace(site.file / "..data")
    worker.logs("reloaded the policies")
    (site.file / "mask.yaml").write_text("")
    worker.logs("the file is now empty")
    kafka.send(site.raw, {"s": "secret"})
    assert values(kafka.wait_for(site.clean, 1)) == [{"s": "two"}]


def test_metrics_and_probes(site, kafka):
    site.configure(*constant(site, "x"), cel("short", "size(value.s) < 3"), policy("p", ["short"], site.raw, "block"))
    kafka.send(kafka.create(site.raw), {"s": "a"}, {"s": "long"}, {"s": "b"})
    worker = site.start().ready()
    eventually(lambda: worker.metric("records_total", route="r") == 3)
    assert worker.metric("records_total", outcome="block") == 1
    assert worker.metric("policy_evaluated_total", policy="p") == 3
    assert worker.metric("rule_violations_total", policy="p", rule="short") == 1
    assert worker.metric("mask_records_total", path="s", result="masked") == 3
    eventually(lambda: 'tidegate_lag_records{route="r"} 0.0' in worker.get("/metrics")[1])
    assert [worker.get(path)[0] for path in ("/healthz", "/readyz", "/other")] == [200, 200, 404]


def test_sigterm_commits_the_open_batch_and_exits_0(site, kafka):
    site.configure(*constant(site, "x"))
    kafka.send(kafka.create(site.raw), *[{"s": number} for number in range(100)])
    worker = site.start("--commit-interval", "60s")
    eventually(lambda: len(kafka.read(site.clean, "read_uncommitted")) == 100)
    assert kafka.read(site.clean) == []
    worker.stop()
    kafka.wait_for(site.clean, 100)
    site.run()
    assert len(kafka.read(site.clean, "read_uncommitted")) == 100


def test_a_wrong_address_is_reported(site):
    site.configure(*constant(site, "x"))
    [port] = free_ports(1)
    service = site.start("-b", f"127.0.0.1:{port}")
    assert "Connection refused" in site.run("-b", f"127.0.0.1:{port}", exit_code=1).log
    service.logs(f"cannot reach Kafka at 127.0.0.1:{port}")
    assert [service.get(path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
    service.stop()


def test_a_wrong_password_is_reported_and_not_shown(site, kafka):
    site.configure(*constant(site, "x"))
    worker = site.start(*kafka.login("reader", "wrong-hunter2"), "--verbose")
    eventually(lambda: "Invalid username or password" in worker.get("/readyz")[1])
    assert "Invalid username or password" in worker.log
    assert "hunter2" not in worker.log


def test_a_missing_source_is_reported_and_picked_up_when_it_appears(site, kafka):
    site.configure(*constant(site, "x"))
    message = f'the source topic "{site.raw}" does not exist'
    assert message in site.run(exit_code=1).log
    worker = site.start()
    worker.logs(message)
    kafka.send(kafka.create(site.raw), {"s": 1})
    assert values(kafka.wait_for(site.clean, 1)) == [{"s": "x"}]
    worker.ready()


def grant_basics(site, user):
    site.kafka.grant(user, "group", f"{site.group}.", "read")
    site.kafka.grant(user, "transactional_id", f"{site.group}.", "write")
    site.kafka.grant(user, "topic", "_tidegate.", "create", "read", "write")
    site.kafka.grant(user, "topic", site.raw, "read", "describe_configs")
    site.kafka.grant(user, "topic", site.quarantine, "create", "write", "describe_configs")


def test_a_missing_permission_is_named(site, kafka):
    site.configure(*constant(site, "x"))
    kafka.send(kafka.create(site.raw), {"s": 1})
    grant_basics(site, "reader")
    worker = site.start(*kafka.login("reader"))
    worker.logs(f'cannot create "{site.clean}": this user lacks the Create permission')
    kafka.grant("reader", "topic", site.clean, "create", "write", "describe_configs")
    assert values(kafka.wait_for(site.clean, 1)) == [{"s": "x"}]


def test_a_stalled_route_does_not_stop_another(site, kafka):
    locked = kafka.create(site.topic("locked"))
    site.configure(*constant(site, "x"), route("stalled", site.raw, locked))
    kafka.send(kafka.create(site.raw), {"s": 1})
    grant_basics(site, "writer")
    kafka.grant("writer", "topic", site.clean, "create", "write", "describe_configs")
    kafka.grant("writer", "topic", locked, "describe", "describe_configs")
    worker = site.start(*kafka.login("writer"))
    eventually(lambda: "Write on a topic that the route writes" in worker.get("/readyz")[1])
    kafka.send(site.raw, {"s": 2})
    kafka.wait_for(site.clean, 2)
    kafka.grant("writer", "topic", locked, "write")
    kafka.wait_for(locked, 2)
    worker.ready()


def test_partitions_wait_for_a_destination_that_cannot_be_grown(site, kafka):
    site.configure(route("r", site.raw, site.clean, passthrough=True))
    kafka.create(site.raw, 2)
    kafka.create(site.clean, 1)
    kafka.send(site.raw, 0, (1, {"partition": 1}))
    grant_basics(site, "fixed")
    kafka.grant("fixed", "topic", site.clean, "write", "describe_configs")
    worker = site.start(*kafka.login("fixed"))
    worker.logs("the partitions from 1 on wait until the destination has 2 too")
    assert "lacks the Alter permission" in worker.log
    assert values(kafka.wait_for(site.clean, 1)) == [0]
    kafka.grow(site.clean, 2)
    assert values(kafka.wait_for(site.clean, 2)) == [0, 1]


def test_the_worker_waits_out_a_new_cluster_a_hung_one_and_a_crashed_one(tmp_path):
    """A hung broker leaves the commit's result unknown, which only a new producer can settle."""
    with Broker(tmp_path) as broker:
        kafka = Kafka(broker)
        site = Site(kafka, tmp_path)
        site.configure(route("r", site.raw, site.clean, passthrough=True))
        kafka.send(kafka.create(site.raw), *range(100))
        # With this strategy, the crash makes librdkafka's send_offsets_to_transaction hang past its timeout.
        worker = site.start("--commit-interval", "3s", "-X", "producer.metadata.recovery.strategy=rebootstrap")
        try:
            eventually(lambda: len(kafka.read(site.clean, "read_uncommitted")) == 100)
            broker.process.send_signal(signal.SIGSTOP)
            worker.logs("cannot reach Kafka")
            worker.logs('route "r" will try again')
            assert worker.get("/readyz")[0] == 503
            broker.process.send_signal(signal.SIGCONT)
            kafka.send(site.raw, *range(100, 200))
            kafka.wait_for(site.clean, 200, 90)
            broker.kill()
            broker.start()
            kafka.send(site.raw, *range(200, 300))
            assert values(kafka.wait_for(site.clean, 300, 90)) == list(range(300))
            assert kafka.read(site.quarantine) == []
            worker.ready().stop()
        finally:
            worker.kill()
            print(worker.log)
