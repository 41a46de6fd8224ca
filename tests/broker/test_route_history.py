"""What a route remembers, and what it does after accidents to its topics and offsets."""

import getpass

import orjson
import pytest
from confluent_kafka import Consumer, TopicPartition

from tests.conftest import hashed
from tests.support.entries import entered
from tests.support.kafka import eventually, values
from tests.support.resources import cel, mask, masking, policy, route
from tests.support.store import cluster_of
from tidegate.storage.topics import POSITIONS, ROUTES

GUARANTEES = pytest.mark.parametrize("guarantee", ["exactly-once", "at-least-once"])


def copying(site, destination=None, **spec):
    return route("r", site.raw, destination or site.clean, passthrough=True, **spec)


def history(site, name="r"):
    return orjson.loads(site.command("route", "history", name, "-o", "json"))


def rebuild(site, *options, name="r", exit_code=0):
    return site.command("route", "rebuild", name, "-f", site.file, *options, exit_code=exit_code)


def chain(site, *more, **spec):
    middle = site.topic("middle")
    return route("first", site.raw, middle, passthrough=True, **spec), route("second", middle, site.clean), *more


@pytest.mark.parametrize("partitioning", ["source", "key"])
def test_a_chain_masks_what_was_written_before_the_mask_and_nothing_twice(site, kafka, cli, partitioning):
    middle, person = site.topic("middle"), {"id": "7", "name": "Ada"}
    kafka.create(site.raw, 2)

    def run_first(*masks):
        pii = [masking("pii", [middle, site.clean], *masks)] if masks else []
        site.configure(chain(site, partitioning=partitioning)[0], *pii)
        kafka.send(site.raw, (person, {"partition": 0}), (person, {"partition": 1}), key=b"k")
        site.run()
        return pii

    run_first()
    run_first(mask("id", "hash"))
    run_first()
    pii = run_first(mask("id", "hash"), mask("name", "hash"))
    kafka.wait_for(middle, 8)
    site.configure(*chain(site, *pii, partitioning=partitioning))
    report = orjson.loads(
        cli("backtest", "-f", site.file, "--topic", site.clean, "-o", "json", "-b", kafka.broker.address)[1]
    )
    assert [each["masked"] for each in report["routes"][0]["masks"]] == [4, 6]
    assert 'applies "pii" itself' in site.run().log
    assert values(kafka.wait_for(site.clean, 8)) == [{"id": hashed("7"), "name": hashed("Ada")}] * 8
    for partition in (0, 1):
        own = [each for each in site.counts("second") if each["partition"] == partition]
        offsets = [offset for each in own for offset in range(each["firstOffset"], each["lastOffset"] + 1)]
        assert len(offsets) == len(set(offsets))


def test_a_chain_follows_masks_that_come_and_go_while_it_runs(site, kafka):
    middle = site.topic("middle")
    kafka.send(kafka.create(middle), {"id": "foreign"}, {"id": "bad"})
    kafka.create(site.raw)
    rules = cel("good", 'value.id != "bad"'), policy("p", ["good"], middle, "block")
    site.configure(*chain(site, *rules, masking("pii", middle, mask("id", "hash"))))
    worker = site.start().ready()
    kafka.send(site.raw, {"id": "a", "s": "x"})
    kafka.wait_for(site.clean, 2)
    site.configure(*chain(site, *rules, masking("pii", middle, mask("id", "hash"), mask("s", "hash"))))
    worker.logs('changed MaskingPolicy "pii" (+hash on value:s)')
    eventually(lambda: len(history(site, "second")) == 3)
    kafka.send(site.raw, {"id": "b", "s": "x"})
    assert values(kafka.wait_for(site.clean, 3)) == [
        {"id": hashed("foreign")},
        {"id": hashed("a"), "s": "x"},
        {"id": hashed("b"), "s": hashed("x")},
    ]
    kafka.wait_for(site.quarantine, 1)


def test_a_source_that_is_made_again_under_a_frozen_worker_pauses_its_route(site, kafka):
    site.configure(copying(site))
    kafka.send(kafka.create(site.raw), *range(100))
    worker = site.start()
    kafka.wait_for(site.clean, 100)
    with worker.frozen():
        kafka.send(kafka.recreate(site.raw), *range(100, 1100))
    worker.not_ready("the source was deleted and made again")
    eventually(lambda: worker.get("/readyz?for=rollout")[0] == 200)
    eventually(lambda: "tidegate_lag_records{" not in worker.get("/metrics")[1])
    worker.stop()
    assert "the source was deleted and made again" in site.run(exit_code=1).log
    kafka.wait_for(site.clean, 100)
    site.run("--accept-data-loss")
    site.run()
    assert values(kafka.wait_for(site.clean, 1100)) == list(range(1100))
    assert history(site)[-1]["changes"] == ["the source was made again"]


@GUARANTEES
def test_a_route_whose_offsets_are_deleted_goes_on_from_its_position(site, kafka, guarantee):
    site.configure(copying(site, start="latest"))
    kafka.send(kafka.create(site.raw, 2), 0, (0, {"partition": 1}))
    site.run("--guarantee", guarantee)
    kafka.send(site.raw, 1, 2)
    site.run("--guarantee", guarantee)
    kafka.delete_group(f"{site.group}.r")
    kafka.send(site.raw, 3, (4, {"partition": 1}))
    assert "goes on from its recorded position, 3" in site.run("--guarantee", guarantee).log
    assert values(kafka.wait_for(site.clean, 4)) == [1, 2, 3, 4]
    assert [[each["first"], each["end"]] for each in history(site)[-1]["offsets"]] == [[1, 4], [1, 2]]


def test_a_commit_whose_offsets_the_broker_lost_is_not_repeated(site, kafka):
    """The earlier offset is put back with its metadata, as a broker that was killed in a commit can leave it."""
    site.configure(copying(site))
    kafka.send(kafka.create(site.raw), 0, 1)
    site.run()
    with Consumer(kafka.config | {"group.id": f"{site.group}.r"}) as consumer:
        earlier = consumer.committed([TopicPartition(site.raw, 0)], 20)
        kafka.send(site.raw, 2, 3)
        site.run()
        eventually(lambda: consumer.committed([TopicPartition(site.raw, 0)], 20)[0].offset == 4)
        consumer.commit(offsets=earlier, asynchronous=False)
    assert "offset is behind, so it goes on from its recorded position, 4" in site.run().log
    kafka.send(site.raw, 4)
    assert "offset is behind" not in site.run().log
    assert values(kafka.wait_for(site.clean, 5)) == [0, 1, 2, 3, 4]


def test_with_neither_offsets_nor_a_position_it_pauses(site, kafka):
    site.configure(copying(site))
    kafka.send(kafka.create(site.raw), 1)
    site.run()
    kafka.delete_group(f"{site.group}.r")
    kafka.delete(POSITIONS.default_name)
    assert "has lost its offset and its recorded position" in site.run(exit_code=1).log
    kafka.wait_for(site.clean, 1)
    site.run("--accept-data-loss")
    kafka.wait_for(site.clean, 2)


def test_a_route_from_before_the_history_whose_offsets_are_gone_pauses(site, kafka):
    site.configure(copying(site))
    kafka.send(kafka.create(site.raw), 1)
    kafka.send(kafka.create(site.clean), 1)
    ROUTES.ensure(cluster := cluster_of(kafka))
    cluster.write_table(ROUTES.default_name, {f"{site.group}/r".encode(): b'{"version":1}'})
    assert "offsets are gone, and it has no recorded position" in site.run(exit_code=1).log
    assert "its masks are unknown" in rebuild(site, "--yes", exit_code=2)
    rebuild(site, "--yes", "--unmask")
    assert [(each.offset(), each.value()) for each in kafka.wait_for(site.clean, 1)] == [(1, b"1")]


def test_offsets_that_an_operator_sets_are_obeyed_and_recorded(site, kafka):
    site.configure(copying(site))
    kafka.send(kafka.create(site.raw), 0, 1)
    site.run()
    kafka.send(site.raw, 2, 3)
    for offset in (3, 1):
        cluster_of(kafka).seed(f"{site.group}.r", {(site.raw, 0): offset})
        site.run()
    assert values(kafka.wait_for(site.clean, 6)) == [0, 1, 3, 1, 2, 3]
    stretches = [(each["policies"], *each["offsets"][0].values()) for each in history(site)[1:]]
    assert stretches == [([], 0, 0, 2), (None, 0, 2, 3), ([], 0, 3, 4), ([], 0, 1, 4)]


@pytest.mark.parametrize("accident", ["renamed", "deleted", "made again"])
def test_a_destination_that_lacks_the_history_pauses_the_route_until_a_rebuild(site, kafka, accident):
    site.configure(copying(site))
    kafka.send(kafka.create(site.raw), 1)
    worker, destination = site.start(), site.clean
    kafka.wait_for(site.clean, 1)
    with worker.frozen():
        if accident == "renamed":
            site.configure(copying(site, destination := site.topic("other")))
        else:
            kafka.delete(site.clean) if accident == "deleted" else kafka.recreate(site.clean)
            kafka.send(site.raw, 2)
    worker.not_ready("lacks the earlier records; run `tidegate route rebuild r`")
    if accident == "renamed":
        kafka.send(site.raw, 2)
    assert kafka.read(destination) == []
    rebuild(site, "--yes")
    kafka.send(site.raw, 3)
    assert values(kafka.wait_for(destination, 3, 60)) == [1, 2, 3]
    worker.ready()


def test_the_loss_of_a_destination_can_be_accepted(site, kafka):
    site.configure(copying(site))
    kafka.send(kafka.create(site.raw), 1)
    site.run()
    kafka.delete(site.clean)
    kafka.send(site.raw, 2)
    site.run("--accept-data-loss")
    site.run()
    assert values(kafka.wait_for(site.clean, 1)) == [2]


@pytest.mark.parametrize("cleanup", ["delete", "compact"])
def test_a_rebuild_purges_a_leak_and_the_history_tells_of_it(site, kafka, cleanup):
    site.configure(copying(site))
    kafka.send(kafka.create(site.raw, config={"cleanup.policy": cleanup}), {"s": "secret"}, key=b"a")
    site.run()
    site.configure(copying(site), masking("pii", site.clean, mask("s", "redact")))
    kafka.send(site.raw, {"s": "secret"}, key=b"b")
    site.run()
    told = site.command("route", "history", "r")
    assert 'added MaskingPolicy "pii" (+redact on value:s)' in told
    assert ["offsets 0 to 0" in told, "offsets 1 to 1" in told] == [True, True]

    assert "Nothing was changed" in rebuild(site)
    assert values(kafka.wait_for(site.clean, 2)) == [{"s": "secret"}, {"s": "****"}]
    for _ in range(2):
        assert 'Rebuilt the route "r"' in rebuild(site, "--yes")
        assert values(kafka.wait_for(site.clean, 2)) == [{"s": "****"}] * 2
    assert values(kafka.read(site.clean, "read_uncommitted")) == [{"s": "****"}] * 2
    assert kafka.settings(site.clean)["cleanup.policy"] == cleanup
    site.run()
    kafka.wait_for(site.clean, 2)
    events = [each["event"] for each in history(site)]
    assert events == ["started", "policies", "policies", *["emptying", "rebuilt", "policies"] * 2]


def test_a_rebuild_refuses_to_lose_records_or_masks_unasked(site, kafka, monkeypatch):
    pii = masking("pii", site.clean, mask("s", "hash"))
    site.configure(copying(site), pii)
    kafka.send(kafka.create(site.raw), {"s": "a"}, {"s": "b"})
    site.run()
    site.configure(copying(site))
    assert "pass --unmask" in rebuild(site, "--yes", exit_code=2)
    site.configure(copying(site), pii, route("other", site.topic("more"), site.clean))
    kafka.create(site.topic("more"))
    assert 'the route "other" writes' in rebuild(site, "--yes", exit_code=1)
    site.configure(copying(site), pii)
    with monkeypatch.context() as patch:
        patch.setenv("TIDEGATE_HASH_KEY", "another")
        assert "the hash key is not the one" in rebuild(site, "--yes", exit_code=2)
    [deletion] = kafka.admin.delete_records([TopicPartition(site.raw, 0, 1)]).values()
    deletion.result()
    assert "no longer reaches back as far" in rebuild(site, "--yes", exit_code=1)
    assert "has no history" in site.command("route", "history", "absent", exit_code=2)
    kafka.wait_for(site.clean, 2)
    rebuild(site, "--yes", "--accept-data-loss")
    assert values(kafka.wait_for(site.clean, 1)) == [{"s": hashed("b")}]


def test_a_rebuild_pauses_the_next_route_of_a_chain_until_its_own(site, kafka):
    site.configure(*chain(site, masking("pii", site.topic("middle"), mask("$", "hash"))))
    kafka.send(kafka.create(site.raw), "a")
    site.run()
    assert "It pauses until you rebuild it too" in rebuild(site, "--yes", name="first")
    assert "its source was rebuilt" in site.run(exit_code=1).log
    assert "a second time" not in rebuild(site, "--yes", name="second")
    site.run()
    assert values(kafka.wait_for(site.clean, 1)) == [hashed("a")]
    site.configure(*chain(site, masking("pii", site.topic("middle"), mask("$", "hash")))[1:])
    assert "would be hashed a second time" in rebuild(site, name="second")


def test_a_rebuild_leaves_no_leak_unmentioned_and_publishes_nothing_that_was_blocked(site, kafka):
    prefix, left = route("r", site.topic("raw.*"), site.topic("clean.*"), passthrough=True), site.topic("clean.b")
    blocking = cel("text", 'value != "bad"'), policy("p", ["text"], site.topic("raw.*"), "block")
    site.configure(prefix, *blocking)
    for name in ("raw.a", "raw.b"):
        kafka.send(kafka.create(site.topic(name)), "secret", "bad")
    site.run()
    site.configure(prefix)
    assert '"p" (block), which these policies lack' in rebuild(site, "--yes", exit_code=2)
    kafka.delete(site.topic("raw.b"))
    site.configure(route("r", site.topic("raw.*"), site.topic("other.*"), passthrough=True), *blocking)
    assert f'The earlier destination "{left}" is left as it is' in rebuild(site)
    site.configure(prefix, *blocking)
    assert "that the route read was deleted" in rebuild(site, "--yes", exit_code=1)
    rebuild(site, "--yes", "--accept-data-loss")
    assert (values(kafka.wait_for(site.topic("clean.a"), 1)), kafka.read(left)) == (["secret"], [])


def test_a_rebuild_says_so_if_a_live_worker_has_other_policies(site, kafka):
    site.configure(copying(site))
    kafka.send(kafka.create(site.raw, 2), {"s": 1}, ({"s": 1}, {"partition": 1}))
    site.start().ready()
    site.file = site.folder / "newer.yaml"
    site.configure(copying(site), masking("pii", site.clean, mask("s", "redact")))
    assert "runs the route with other policies" in rebuild(site, "--yes", exit_code=1)
    assert values(kafka.wait_for(site.clean, 2)) == [{"s": 1}] * 2


def test_entries_from_before_a_rebuild_are_not_replayed_and_new_ones_are(site, kafka):
    def configure(least):
        site.configure(copying(site), cel("n", f"value >= {least}"), policy("p", ["n"], site.clean, "block"))

    def replay():
        replayed = site.command("quarantine", "replay", "-f", site.file, "-o", "json")
        return [each["result"] for each in orjson.loads(replayed)]

    configure(5)
    kafka.send(kafka.create(site.raw), 1, 2, 9)
    site.run()
    configure(0)
    assert replay() == ["forwarded"] * 2
    # Fewer are blocked this time, and the older entries must not be held against the new count.
    configure(2)
    rebuild(site, "--yes")
    kafka.wait_for(site.quarantine, 3)
    configure(0)
    assert replay() == ["superseded", "superseded", "forwarded"]
    assert values(kafka.wait_for(site.clean, 3)) == [2, 9, 1]


def test_editing_start_is_warned_of_and_takes_effect_in_a_rebuild(site, kafka):
    site.configure(copying(site, start="latest"))
    kafka.send(kafka.create(site.raw), 1)
    site.run()
    kafka.send(site.raw, 2)
    rebuild(site, "--yes")
    assert values(kafka.wait_for(site.clean, 1)) == [2]
    site.configure(copying(site))
    assert "has no effect until `tidegate route rebuild r`" in site.run().log
    rebuild(site, "--yes", "--actor", "ada")
    assert values(kafka.wait_for(site.clean, 2)) == [1, 2]
    details = {"group": site.group, "destinations": [site.clean], "losesData": False, "unmasks": False, "rekey": False}
    assert entered(kafka, "route.rebuild", site.clean)[1:] == [("ada", "Route/r", details)]


def test_a_removed_route_stops_and_can_be_retired(site, kafka):
    pii = masking("pii", site.raw, mask("$", "redact"))
    site.configure(copying(site), pii)
    kafka.send(kafka.create(site.raw), "a")
    worker = site.start()
    kafka.wait_for(site.clean, 1)
    assert "workers still run the route" in site.command("route", "retire", "r", "--yes", exit_code=1)
    site.configure(pii)
    worker.logs('reloaded the policies: removed Route "r"')
    assert "Nothing was changed" in site.command("route", "retire", "r")
    for _ in range(2):
        assert "is retired" in site.command("route", "retire", "r", "--yes")
    details = {"group": site.group, "destinations": [site.clean]}
    assert entered(kafka, "route.retire", site.clean) == [(getpass.getuser(), "Route/r", details)]
    kafka.send(site.raw, "b")
    cluster = cluster_of(kafka)
    assert cluster.committed(f"{site.group}.r") == {}
    assert not [key for key in cluster.read_table(POSITIONS.default_name, 1, "") if key.startswith(site.group.encode())]
    moments = history(site)
    assert (moments[-1]["event"], moments[-2]["offsets"]) == ("retired", [{"partition": 0, "first": 0, "end": 1}])
    kafka.wait_for(site.clean, 1)
    kafka.delete(site.clean)
    eventually(
        lambda: (
            not [key for key in cluster.read_table(ROUTES.default_name, 1, "") if key.startswith(site.group.encode())]
        )
    )
    worker.ready()
