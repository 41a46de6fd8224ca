"""run --follow, and the heartbeats that tell what each worker has loaded."""

import pytest
from confluent_kafka.admin import AclBinding

from tests.support.kafka import WorkerProcess, eventually, values
from tests.support.resources import cel, mask, masking, policy, route
from tests.support.store import StoreWriter, cluster_of
from tidegate.presence import WORKERS, Roster, live_workers
from tidegate.store import RESOURCES


@pytest.fixture
def store(kafka):
    with StoreWriter(kafka) as store:
        yield store


def follow(site, *options):
    arguments = ["--follow", "-b", site.kafka.broker.address, "--group", site.group, *options]
    site.workers.append(WorkerProcess(arguments, site.folder / f"worker-{len(site.workers)}.log"))
    return site.workers[-1]


def its_route(site):
    return route("r", site.raw, site.clean, quarantine=site.quarantine)


def heard(site, roster, condition, count=1):
    def matching():
        found = [each for each in roster.workers if each.group == site.group and condition(each)]
        return len(found) == count and found

    return eventually(matching)[0]


def test_a_worker_waits_for_an_empty_store_then_follows_each_change(site, kafka, store):
    kafka.create(site.raw)
    kafka.send(site.raw, {"n": 0, "s": "${HOME}"})
    worker = follow(site).ready()
    assert "there is no Route yet" in worker.log

    with Roster(store.cluster) as roster:
        rule = cel("r", 'value.n > 0 && value.s != "${HOME}"')
        revision = store.put(its_route(site), rule, policy("p", ["r"], site.raw, "mark"))
        [first] = kafka.wait_for(site.clean, 1)
        assert first.headers()
        beat = heard(site, roster, lambda each: each.has_loaded("DataQualityPolicy", "p", revision))
        assert (beat.follows, beat.from_files) == (True, [])
        [active] = heard(site, roster, lambda each: each.routes[0].rate > 0).routes
        assert (active.sources, active.destination, active.quarantine) == ([site.raw], site.clean, site.quarantine)
        assert active.policies == ["p"]

        revision = store.put(policy("p", ["r"], site.raw, "block"))
        heard(site, roster, lambda each: each.has_loaded("DataQualityPolicy", "p", revision))
        kafka.send(site.raw, {"n": 1, "s": "${HOME}"})
        kafka.wait_for(site.quarantine, 1)

        bad = store.put(cel("r", "sise(value) > 0"))
        beat = heard(site, roster, lambda each: any("DataQualityRule/r spec.cel" in text for text in each.problems))
        assert not beat.has_loaded("DataQualityPolicy", "p", bad)
        assert worker.metric("policy_load_ok") == 0
        assert "the last good policies stay in force" in worker.log
        kafka.send(site.raw, {"n": 0, "s": ""})
        kafka.wait_for(site.quarantine, 2)

        store.write(dict.fromkeys(store.keys))
        heard(site, roster, lambda each: not each.routes and not each.problems)
    worker.stop()
    assert site.group not in {each.group for each in live_workers(store.cluster)}


def test_files_beside_the_store_forward_nothing_until_it_is_read_whole(site, kafka, store):
    kafka.create(site.raw)
    kafka.send(site.raw, {"s": "secret"})
    site.configure(route("r", site.raw, site.clean, passthrough=True), policy("p", ["stored"], site.raw))
    store.put(cel("stored", "true"))
    store.write({"MaskingPolicy/pii": b'{"version": 2}'})
    worker = site.start("--follow", "--workers", 2)
    worker.logs("nothing is forwarded")
    eventually(lambda: "is not in version 1" in worker.get("/readyz")[1])
    assert kafka.partitions(site.clean) == 0

    revision = store.put(masking("pii", site.raw, mask("s", "redact")))
    assert values(kafka.wait_for(site.clean, 1)) == [{"s": "****"}]
    with Roster(store.cluster) as roster:
        beat = heard(site, roster, lambda each: each.has_loaded("MaskingPolicy", "pii", revision), count=2)
    assert beat.from_files == ["Route/r", "DataQualityPolicy/p"]
    worker.stop()


def test_a_name_in_both_a_file_and_the_store_is_an_error(site, kafka, store):
    site.configure(route("r", site.raw, site.clean))
    store.put(its_route(site))
    log = site.run("--follow", exit_code=2).log
    assert 'Route "r" is defined both in a file and on the server' in log
    assert str(site.file) in log


def test_a_worker_that_may_not_read_the_store_says_so_and_forwards_nothing(site, kafka, store):
    kafka.create(site.raw)
    kafka.send(site.raw, {})
    site.configure(route("r", site.raw, site.clean, passthrough=True))
    for kind in ("topic", "group", "transactional_id"):
        kafka.grant("reader", kind, site.group, "all")
    denials = [AclBinding("topic", name, "literal", "User:reader", "*", "all", "deny") for name in (RESOURCES, WORKERS)]
    for future in kafka.admin.create_acls(denials).values():
        future.result()
    worker = site.start("--follow", *kafka.login("reader"))
    eventually(lambda: f'"{RESOURCES}" does not exist, or this user may not read it' in worker.get("/readyz")[1])
    worker.logs("the console and erasures will not see this worker")
    assert kafka.partitions(site.clean) == 0


def test_a_worker_that_does_not_follow_is_seen_too_and_a_damaged_heartbeat_is_not(site, kafka):
    kafka.create(site.raw)
    site.configure(route("r", site.raw, site.clean))
    site.start("--worker-id", "w")
    with Roster(cluster_of(kafka)) as roster:
        beat = heard(site, roster, lambda each: any("meets no policy" in text for text in each.problems))
    assert (beat.id, beat.follows, beat.revision) == ("w", False, None)
    kafka.send(WORKERS, b"{", key=f"{site.group}/damaged")
    assert [each.id for each in live_workers(cluster_of(kafka)) if each.group == site.group] == ["w"]


def test_run_needs_files_or_follow(cli):
    code, _, error = cli("run")
    assert (code, "--follow" in error) == (2, True)
