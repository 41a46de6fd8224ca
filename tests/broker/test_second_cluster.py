"""Routes whose destination is on another cluster."""

import signal

import orjson
import pytest
from confluent_kafka import Consumer, TopicPartition

from tests.conftest import HASH_KEY, hashed
from tests.support.broker import free_ports
from tests.support.kafka import eventually, values
from tests.support.resources import cel, mask, masking, policy, route

POSITIONS = "_tidegate.positions.v1"
QUICK_FAILOVER = ["-X", "consumer.session.timeout.ms=2000", "-X", "consumer.heartbeat.interval.ms=300"]


class Pair:
    """A route that hashes, and blocks every tenth record, from the usual cluster to the other."""

    def __init__(self, site, other):
        self.site, self.other, self.sent = site, other, 0
        self.there = ["--destination-bootstrap-servers", other.broker.address]
        self.destination = site.clean
        site.kafka.create(site.raw)
        self.configure()

    def configure(self, rule="value.n % 10 != 0", *more):
        site = self.site
        site.configure(
            route("r", site.raw, self.destination),
            cel("rule", rule),
            policy("must", ["rule"], site.raw, "block", "report"),
            masking("pii", site.raw, mask("email", "hash")),
            *more,
        )

    def send(self, count):
        first, self.sent = self.sent, self.sent + count
        self.site.kafka.send(self.site.raw, *({"n": n, "email": f"u{n}@example.org"} for n in range(first, self.sent)))

    def run(self, *options, exit_code=0):
        return self.site.run(*self.there, *options, exit_code=exit_code)

    def interrupted(self, moment, by, *options):
        program = ["-m", "tests.support.interrupted", moment, by]
        worker = self.site.start(*self.there, *QUICK_FAILOVER, *options, program=program)
        worker.logs("interrupted")
        return worker

    def replay(self, *options):
        arguments = ["quarantine", "replay", "-f", self.site.file]
        return self.site.command(*arguments, "-o", "json", *options, exit_code=0 if options else 1)

    def copied(self):
        found = values(self.other.read(self.destination))
        assert all(each["email"] == hashed(f"u{each['n']}@example.org") for each in found)
        return [each["n"] for each in found]

    def blocked(self):
        return [
            int(dict(each.headers())["tidegate.source.offset"]) for each in self.site.kafka.read(self.site.quarantine)
        ]

    def check(self):
        """Every record is in one of the two topics, once and in order, and was counted and reported once."""
        numbers = range(self.sent)
        eventually(lambda: self.sent - 1 in self.copied())
        assert self.copied() == [n for n in numbers if n % 10]
        assert self.blocked() == [n for n in numbers if not n % 10]
        eventually(lambda: self.site.total("records") >= self.sent)
        assert (self.site.total("records"), self.site.total("blocked")) == (self.sent, len(self.blocked()))
        assert [event["offset"] for event in self.site.events()] == self.blocked()


@pytest.fixture
def pair(site, other_kafka):
    return Pair(site, other_kafka)


def group_offset(site, offset=None):
    with Consumer(site.kafka.config | {"group.id": f"{site.group}.r"}) as consumer:
        if offset is not None:
            consumer.commit(offsets=[TopicPartition(site.raw, 0, offset)], asynchronous=False)
        return consumer.committed([TopicPartition(site.raw, 0)], 20)[0].offset


def test_a_topic_is_copied_under_its_own_name_and_nothing_else_leaves_the_cluster(pair, site, other_kafka, cli):
    pair.destination, before = site.raw, other_kafka.admin.list_topics(timeout=20).topics.keys()
    pair.configure("value.n % 10 != 0", masking("fixed", site.raw, mask("country", "constant", value="Atlantis")))
    assert "pass --destination-bootstrap-servers" in cli("validate", "-f", site.file)[2]
    assert cli("validate", "-f", site.file, "--strict", *pair.there)[0] == 0
    for _ in range(2):
        pair.send(55)
        pair.run()
    pair.check()
    assert group_offset(site) == 110
    assert "pass --destination-bootstrap-servers" in site.run("--accept-data-loss", exit_code=1).log
    assert len(site.kafka.read(site.raw)) == 110

    there = other_kafka.admin.list_topics(timeout=20).topics
    assert there.keys() - before <= {
        site.raw,
        POSITIONS,
        "_tidegate.routes.v1",
        "__consumer_offsets",
        "__transaction_state",
    }
    everything = other_kafka.read([site.raw, POSITIONS, "_tidegate.routes.v1"], "read_uncommitted")
    stored = b"".join(message.value() or b"" for message in everything)
    at_home = values(each for each in site.kafka.read("_tidegate.routes.v1") if site.group.encode() in each.key())
    fingerprints = [key for each in at_home for key in each.get("hashKeys", {}).values()]
    assert fingerprints
    assert not [secret for secret in ("example.org", "Atlantis", HASH_KEY, *fingerprints) if secret.encode() in stored]

    # Either cluster tells the route's history.
    place = f"{site.raw} -> {site.raw} at {other_kafka.broker.address}"
    there = cli("route", "history", "r", "-b", other_kafka.broker.address, "--group", site.group)[1]
    for history in (site.command("route", "history", "r"), there):
        assert place in history
        assert "partition 0: offsets 0 to 109" in history
    assert place in site.command("status", exit_code=1)
    assert "No route has run" in cli("status", "-b", other_kafka.broker.address, "--group", site.group)[1]
    # The commands that only read need no way to the other cluster.
    address = ["-f", site.file, "-b", site.kafka.broker.address]
    assert hashed("u109@example.org") in cli("tail", "--route", "r", "--last", 1, *address)[1]
    assert orjson.loads(cli("backtest", *address, "-o", "json")[1])["routes"][0]["blocked"] == 11


@pytest.mark.parametrize("moment", ["before", "between", "after"])
def test_a_worker_that_dies_in_a_commit_loses_and_repeats_nothing(pair, site, moment):
    pair.send(45)
    assert pair.interrupted(moment, "SIGKILL", "--worker-id", "w").exit_code() == -signal.SIGKILL
    pair.send(50)
    worker = pair.run("--worker-id", "w")
    assert ("offsets 0 to 44 did not arrive" in worker.log) == (moment == "between")
    pair.check()


@pytest.mark.parametrize("moment", ["before", "between"])
def test_a_worker_that_wakes_after_losing_its_partition_cannot_write_it(pair, site, moment):
    pair.send(45)
    timeouts = [
        "-X",
        "producer.transaction.timeout.ms=5000",
        "--destination-kafka-option",
        "transaction.timeout.ms=7000",
    ]
    zombie = pair.interrupted(moment, "SIGSTOP", "--worker-id", "zombie", *timeouts)
    pair.send(50)
    successor = site.start(*pair.there, "--worker-id", "successor")
    pair.check()
    zombie.process.send_signal(signal.SIGCONT)
    zombie.logs("will try again")
    successor.stop()
    pair.send(20)
    pair.check()


def test_a_successor_waits_for_a_commit_that_the_source_has_allowed(pair, site):
    pair.send(45)
    slow = pair.interrupted("between", "SIGSTOP", "--worker-id", "slow")
    site.start(*pair.there, "--worker-id", "successor")
    marks = len([each for each in pair.other.read(POSITIONS, "read_uncommitted") if each.key() == b"+mark"])
    eventually(lambda: sum(each.key() == b"+mark" for each in pair.other.read(POSITIONS, "read_uncommitted")) > marks)
    slow.process.send_signal(signal.SIGCONT)
    pair.send(50)
    pair.check()
    assert not any("did not arrive" in worker.log for worker in site.workers)


def test_records_that_are_sent_again_under_new_policies_are_each_in_one_place_and_can_be_replayed(pair, site):
    pair.send(30)
    pair.interrupted("between", "SIGKILL", "--worker-id", "w").exit_code()
    pair.configure("value.n != 7")
    pair.run("--worker-id", "w")
    assert pair.blocked() == [0, 10, 20, 7]
    assert pair.copied() == [n for n in range(30) if n not in pair.blocked()]
    assert (site.total("records"), site.total("blocked")) == (30, 4)

    pair.configure("true")
    assert pair.other.broker.address in pair.replay()
    assert [each["result"] for each in orjson.loads(pair.replay(*pair.there))] == ["forwarded"] * 4
    assert sorted(pair.copied()) == list(range(30))
    assert not site.kafka.partitions(site.clean)
    # As if the replay had died before it told the source's cluster.
    told = [each for each in site.kafka.read("_tidegate.replays.v1") if site.group.encode() in each.key()]
    assert len(told) == 4
    site.kafka.send("_tidegate.replays.v1", *((None, {"key": each.key()}) for each in told))
    assert [each["result"] for each in orjson.loads(pair.replay(*pair.there))] == ["already"] * 4
    assert len(pair.copied()) == 30


def test_a_record_that_the_other_cluster_refuses_is_quarantined_once(pair, site):
    pair.other.create(site.clean, config={"max.message.bytes": "20000"})
    pair.send(25)
    site.kafka.send(
        site.raw, {"n": -1, "email": "u-1@example.org", "filler": hashed("").join(map(hashed, map(str, range(2000))))}
    )
    pair.run("--destination-kafka-option", "compression.type=zstd")
    assert pair.blocked() == [0, 10, 20, 25]
    assert len(pair.copied()) == 22
    assert site.total("records") == 26


def test_the_groups_offsets_can_be_lost_or_set_back(pair, site):
    pair.send(25)
    pair.run()
    site.kafka.delete_group(f"{site.group}.r")
    pair.send(20)
    assert "goes on from its recorded position, 25" in pair.run().log
    pair.check()
    group_offset(site, 38)
    pair.run()
    assert pair.copied()[-7:] == [44, 38, 39, 41, 42, 43, 44]
    assert pair.blocked()[-2:] == [40, 40]


def test_a_route_pauses_rather_than_write_to_a_cluster_that_lacks_its_past(pair, site):
    pair.send(25)
    own = ["--destination-bootstrap-servers", site.kafka.broker.address]
    assert "the destination cluster is the source's own" in site.run(*own, exit_code=1).log
    pair.run()
    pair.send(10)
    assert f"it writes to the cluster at {pair.other.broker.address}" in site.run(exit_code=1).log
    assert not site.kafka.partitions(site.clean)
    pair.other.delete(POSITIONS)
    assert f'"{POSITIONS}" was deleted on the destination cluster' in pair.run(exit_code=1).log
    pair.run("--accept-data-loss")
    pair.check()


def test_a_leak_is_purged_on_the_other_cluster_and_only_with_its_settings(pair, site, cli):
    site.configure(route("r", site.raw, site.clean, passthrough=True))
    pair.send(25)
    pair.run()
    pair.configure()
    rebuild = ["route", "rebuild", "r", "-f", site.file, "--yes"]
    assert "nothing there is purged" in site.command(*rebuild, exit_code=1)
    assert b"example.org" in pair.other.read(site.clean)[0].value()
    assert f"{site.clean} at {pair.other.broker.address}" in site.command(*rebuild, *pair.there)
    assert pair.copied() == [n for n in range(25) if n % 10]

    assert "is not told" in site.command("route", "retire", "r")
    site.command("route", "retire", "r", "--yes", *pair.there)
    latest = {each.key(): each.value() for each in pair.other.read(POSITIONS) if site.group.encode() in each.key()}
    assert list(latest.values()) == [None]
    assert "retired" in cli("route", "history", "r", "-b", pair.other.broker.address, "--group", site.group)[1]


def test_the_other_clusters_own_installation_neither_sends_the_copy_back_nor_empties_it(pair, site, cli):
    pair.send(5)
    pair.run()
    theirs = ["-f", site.file, "-b", pair.other.broker.address, "--group", site.group]
    site.configure(route("back", site.clean, site.raw, passthrough=True))
    code, _, log = cli("run", *theirs, "--until-end", "--destination-bootstrap-servers", site.kafka.broker.address)
    assert (code, 'the route "r" of the other cluster copies the other way' in log) == (1, True)
    assert len(site.kafka.read(site.raw)) == 5
    site.configure(route("own", pair.other.create(site.topic("own")), site.clean, passthrough=True))
    assert cli("run", *theirs, "--until-end")[0] == 0
    assert 'the route "r" of another installation writes' in cli("route", "rebuild", "own", *theirs, "--yes")[2]


def test_routes_that_only_watch_go_on_while_the_other_cluster_is_away(pair, site):
    pair.configure("true", route("watch", site.raw))
    pair.send(5)
    away = f"127.0.0.1:{free_ports(1)[0]}"
    worker = site.start("--destination-bootstrap-servers", away)
    worker.not_ready(f"cannot reach Kafka at {away}")
    eventually(lambda: site.total("records", "watch") == 5)
    assert not site.counts("r")


def test_a_worker_needs_only_the_documented_permissions_on_the_other_cluster(pair, site):
    other = pair.other
    other.grant("writer", "topic", site.clean, "create", "write", "describe_configs")
    for topic in (POSITIONS, "_tidegate.routes.v1"):
        other.grant("writer", "topic", topic, "create", "read", "write", "describe_configs")
    login = other.login("writer")
    there = ["--destination-bootstrap-servers", login[1]]
    there += [word for setting in login[3::2] for word in ("--destination-kafka-option", setting)]
    pair.send(25)
    worker = site.start(*there)
    worker.not_ready(f"cannot write to the cluster at {login[1]}")
    assert f'the transactional id "{site.group}.r/' in worker.log
    other.grant("writer", "transactional_id", f"{site.group}.", "write")
    pair.check()


def test_at_least_once_needs_no_transaction_on_either_cluster(pair, site):
    for _ in range(2):
        pair.send(25)
        pair.run("--guarantee", "at-least-once")
    pair.check()
    assert pair.other.read(site.clean)[-1].offset() == 44


def test_a_mask_that_names_the_other_cluster_is_not_left_out_in_silence(pair, site):
    theirs = masking("theirs", site.clean, mask("name", "redact"))
    theirs["spec"]["targets"][0]["cluster"] = "analytics"
    pair.configure("true", theirs)
    assert 'the policy "theirs" is not applied' in pair.run("--cluster", "production").log
