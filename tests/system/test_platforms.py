"""What docs/platforms.md says was run: short-lived tokens, Java's files, and a broker that restricts topics."""

import logging
import os
import random
import re
import subprocess
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from tests.support.broker import PASSWORD
from tests.support.kafka import Kafka, eventually, reasons, values
from tests.support.managed import USER, Issuer, ManagedBroker
from tests.support.receivers import WebhookReceiver
from tests.support.resources import cel, mask, masking, policy, route
from tests.support.secure import Identity, token_endpoint
from tests.support.server import ServerProcess, alert, owned
from tests.support.site import Site
from tidegate.kafka import Cluster, ClusterError, KafkaSettings
from tidegate.kafka.failures import TopicRefused, Unsupported, client_log
from tidegate.kafka.scanner import Scanner
from tidegate.kafka.writer import Writer
from tidegate.storage import topics
from tidegate.supervised import Supervised

TOKEN_SECONDS = 8
CAP = 8 << 20
MODULES = "org.apache.kafka.common.security"


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    with ManagedBroker(tmp_path_factory.mktemp("managed")) as broker:
        yield Kafka(broker)


def by_token(kafka, issuer):
    broker = kafka.broker
    trust = f"ssl.ca.location={broker.authority_file}"
    return ["-b", broker.sasl_tls_address, "-X", trust, "--kafka-token-command", issuer.command]


def checked(site, source):
    return route("r", source, site.clean), cel("positive", "value.n > 0"), policy("p", ["positive"], source, "block")


class Installation:
    """Two workers with records flowing, a server, and three clients that nobody polls. All log in by token."""

    def __init__(self, kafka, folder, stack):
        site = self.site = Site(kafka, folder)
        self.issuer = Issuer(folder / "issuer", TOKEN_SECONDS)
        login = by_token(kafka, self.issuer)
        kafka.create(site.raw, 2)
        site.configure(route("r", site.raw, site.clean), masking("pii", site.raw, mask("s", "redact")))
        self.pool = site.start(*login, "--workers", 2, "--follow")
        stack.callback(self.pool.kill)
        self.hook = stack.enter_context(WebhookReceiver())
        self.server = stack.enter_context(ServerProcess(kafka, folder, *login, "--alert-host", "127.0.0.1"))
        team = self.server.team("team", [site.raw])
        self.server.apply(*checked(site, site.raw)[1:], owned(alert("a", "p", self.hook.url), team.group))
        self.pool.ready()

        settings = KafkaSettings.from_options(login[1], [login[3], "debug=security"], token_command=self.issuer.command)
        self.started, self.idle = time.monotonic(), kafka.create(site.topic("idle"))
        self.cluster, self.writer = Cluster(settings), stack.enter_context(Writer(settings, self.idle, self.idle))
        self.scanner = stack.enter_context(Scanner(settings))
        self.scanner.follow({(self.idle, 0): 0})
        self.cluster.topics()

        self.sent, self.producer = 0, kafka.producer()
        self.feeder = stack.enter_context(Supervised("feeder", self._send, 0.05))

    def _send(self):
        self.sent += 1
        self.producer.produce(self.site.raw, b'{"n": %d, "s": "secret"}' % self.sent, partition=self.sent % 2)


@pytest.fixture(scope="module", autouse=True)
def installation(kafka, tmp_path_factory):
    """It ages while the other tests run, and the last one examines it."""
    with ExitStack() as stack:
        yield Installation(kafka, tmp_path_factory.mktemp("installation"), stack)


def test_a_worker_says_why_it_has_no_token_and_goes_on_when_it_gets_one(site, kafka, tmp_path):
    issuer = Issuer(tmp_path / "issuer", 4)
    site.configure(route("r", site.raw, site.clean, passthrough=True))
    kafka.send(kafka.create(site.raw), 1)
    issuer.down.touch()
    worker = site.start(*by_token(kafka, issuer))
    for count in (1, 2):
        worker.not_ready("exited with status 1")
        issuer.down.unlink()
        kafka.wait_for(site.clean, count)
        if count == 1:
            issuer.down.touch()
            time.sleep(4)
            kafka.send(site.raw, 2)
    assert values(kafka.read(site.clean)) == [1, 2]
    assert "hunter2" not in worker.log


def test_each_form_of_a_java_file_logs_in(kafka, tmp_path):
    broker, me = kafka.broker, Identity(kafka.broker.authority, USER)
    broker.scram(USER)
    (tmp_path / "me.p12").write_bytes(me.pkcs12("st0re"))
    (tmp_path / "me.pem").write_text(me.key_pem("k3y") + me.chain_pem)
    store = ["-keystore", tmp_path / "trust.jks", "-storepass", "changeit"]
    subprocess.run(["keytool", "-importcert", "-noprompt", "-file", broker.authority_file, *store], check=True)

    def inline(pem):
        return pem.strip().replace("\n", " \\\n    ")

    pkcs12_trust = f"ssl.truststore.location={tmp_path}/trust.jks\nssl.truststore.password=changeit\n"
    pem_trust = f"ssl.truststore.type=PEM\nssl.truststore.location={broker.authority_file}\n"
    mutual = f"bootstrap.servers={broker.mutual_tls_address}\nsecurity.protocol=SSL\n"
    sasl = f"bootstrap.servers={broker.sasl_tls_address}\nsecurity.protocol=SASL_SSL\n"
    visible = kafka.create("only-for-those-who-may")
    kafka.grant("reader", "topic", visible, "describe")
    with token_endpoint() as url:
        files = [
            f"{mutual}{pkcs12_trust}ssl.keystore.type=PKCS12\nssl.keystore.location={tmp_path}/me.p12\n"
            "ssl.keystore.password=st0re\nssl.key.password=st0re",
            f"{mutual}{pem_trust}ssl.keystore.type=PEM\nssl.keystore.location={tmp_path}/me.pem\nssl.key.password=k3y",
            f"{mutual}ssl.truststore.certificates={inline(broker.authority_file.read_text())}\n"
            f"ssl.keystore.key={inline(me.key_pem())}\nssl.keystore.certificate.chain={inline(me.chain_pem)}",
            f"{sasl}{pkcs12_trust}sasl.mechanism=SCRAM-SHA-512\nsasl.jaas.config={MODULES}.scram.ScramLoginModule "
            f'required \\\n  username="{USER}" \\\n  password="{PASSWORD}";',
            f"bootstrap.servers={broker.sasl_address}\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n"
            f"sasl.jaas.config={MODULES}.plain.PlainLoginModule required username='reader' password='{PASSWORD}';",
            f"{sasl}{pem_trust}sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url={url}\n"
            f"sasl.login.callback.handler.class={MODULES}.oauthbearer.OAuthBearerLoginCallbackHandler\n"
            f"sasl.jaas.config={MODULES}.oauthbearer.OAuthBearerLoginModule required "
            f"clientId='{USER}' clientSecret='{PASSWORD}' extension_logicalCluster='lkc-1';",
        ]
        for text in files:
            (file := tmp_path / "client.properties").write_text(text)
            assert visible in Cluster(KafkaSettings.from_options(file=file)).topics(), text


def test_a_route_runs_from_a_handed_out_file_within_the_brokers_limits(site, kafka):
    kafka.broker.scram(USER)
    (file := site.folder / "client.properties").write_text(
        f"security.protocol: SASL_SSL\nsasl.mechanism: SCRAM-SHA-512\nsasl.jaas.config={MODULES}.scram.ScramLoginModule"
        f" required username='{USER}' password='{PASSWORD}';\nssl.truststore.location={kafka.broker.authority_file}\n"
        "client.dns.lookup=use_all_dns_ips\nacks=all\ngroup.id=sample\nauto.offset.reset=earliest\n"
        "enable.auto.commit=true\nvalue.serializer=org.apache.kafka.common.serialization.StringSerializer\n"
    )
    own = {"max.message.bytes": 2 * CAP, "segment.bytes": 20 << 20, "retention.ms": -1, "min.insync.replicas": 1}
    source = kafka.create(site.topic("exempt"), config=own)
    site.configure(*checked(site, source))
    large = {"n": 1, "s": random.Random(1).randbytes(CAP // 2 + 1000).hex()}
    kafka.send(source, {"n": 1}, large, large | {"n": 0}, {"n": 2})
    options = ["--kafka-config", file, "-X", "compression.type=none"]
    log = site.run("-b", kafka.broker.sasl_tls_address, *options).log

    assert values(kafka.wait_for(site.clean, 2)) == [{"n": 1}, {"n": 2}]
    for offset, stub in enumerate(kafka.wait_for(site.quarantine, 2), 1):
        assert (stub.value(), dict(stub.headers())["tidegate.source.offset"]) == (None, b"%d" % offset)
        assert "the value is left out, being too large" in reasons(stub)
    made = kafka.settings(site.clean)
    assert (made["max.message.bytes"], made["retention.ms"], made["segment.bytes"]) == (str(CAP), "-1", str(1 << 30))
    assert kafka.settings(site.quarantine)["max.message.bytes"] == str(CAP)
    assert log.count(f'"{site.clean}", segment.bytes is left out, since the broker refuses {20 << 20}: old') == 1
    assert log.count(f'"{site.quarantine}", max.message.bytes is {CAP}, since the broker refuses') == 1
    assert log.count("group.id, auto.offset.reset, enable.auto.commit, value.serializer\n") == 1


def test_an_internal_topic_gives_up_only_what_tunes_it(kafka, caplog):
    cluster = Cluster(KafkaSettings({"bootstrap.servers": kafka.broker.address}, topic_prefix="strict."))
    for topic in (topics.KEYS, topics.KEYS, topics.WORKERS):
        topic.ensure(cluster)
    keys, workers = kafka.settings("strict.keys.v1"), kafka.settings("strict.workers.v1")
    assert (keys["cleanup.policy"], keys["segment.ms"]) == ("compact", topics.KEYS.config["segment.ms"])
    assert (workers["message.timestamp.type"], workers["retention.ms"]) == ("LogAppendTime", "600000")
    assert caplog.text.count("when what an erasure destroyed leaves its disks") == 1
    with pytest.raises(TopicRefused, match=r"Retention must have a limit.*not create it without .*retention\.ms=-1"):
        topics.AUDIT.ensure(cluster)
    assert not kafka.partitions("strict.audit.v1")

    # What a rebuild does to a compacted destination.
    for value in ("compact,delete", "compact"):
        cluster.configure("strict.keys.v1", "cleanup.policy", value)
    with pytest.raises(ClusterError, match=r"is not allowed for segment\.bytes"):
        cluster.configure("strict.keys.v1", "segment.bytes", str(8 << 20))


def test_without_describe_configs_a_route_runs_unless_it_needs_to_know(site, kafka):
    address, merged, absent = kafka.broker.limited_address, site.topic("merged"), site.topic("absent")
    with pytest.raises(Unsupported, match="DescribeConfigs"):
        topics.ERASURES.ensure(Cluster(KafkaSettings({"bootstrap.servers": address}, topic_prefix="limited.")))
    for topic in (site.raw, site.clean, merged):
        kafka.create(topic)
    kafka.send(site.raw, {"n": 1}, {"n": 0}, key=b'{"id": 1}')
    site.configure(
        *checked(site, site.raw),
        route("keys", site.raw, merged),
        masking("pii", merged, mask("id", "redact", part="key")),
        route("new", site.raw, absent),
    )
    worker = site.start("-b", address, "--topic-prefix", "unseen.")
    assert values(kafka.wait_for(site.clean, 1)) == [{"n": 1}]
    kafka.wait_for(site.quarantine, 1)
    worker.not_ready("the destination may be compacted")
    worker.not_ready(f'create "{absent}" yourself')
    assert (kafka.read(merged), kafka.partitions(absent)) == ([], 0)
    assert worker.log.count(f'the settings of "{site.clean}" are unknown') == 1
    assert "the broker has no DescribeConfigs; it needs cleanup.policy=compact" in worker.log


def test_workers_the_server_and_idle_clients_outlive_their_tokens_and_an_alert_fires(kafka, installation, caplog):
    it, site = installation, installation.site
    time.sleep(max(0, it.started + 3 * TOKEN_SECONDS - time.monotonic()))
    it.feeder.stop()
    assert it.producer.flush(30) == 0

    # A client's log waits until the client is polled, and so tells all that happened meanwhile.
    with caplog.at_level(logging.DEBUG, client_log.name), pytest.MonkeyPatch.context() as patch:
        patch.setattr(client_log, "propagate", True)
        assert it.idle in it.cluster.topics()
        it.writer.produce(it.idle, b"late")
        it.writer.commit()
        eventually(lambda: len(it.scanner.read()))
    logins = Counter(
        re.findall(r"\[(tidegate#\S+)\] .* (\S+): SASL OAUTHBEARER authentication successful", caplog.text)
    )
    assert len({client for (client, _), count in logins.items() if count >= 3}) == 3
    assert [each.message for each in caplog.records if each.levelno >= logging.ERROR] == []

    forwarded = sorted(values(kafka.wait_for(site.clean, it.sent)), key=lambda each: each["n"])
    assert forwarded == [{"n": n + 1, "s": "****"} for n in range(it.sent)]
    kafka.send(site.raw, {"n": 0})
    assert eventually(lambda: it.hook.states) == ["firing"]
    assert 'on the topic "_tidegate.alerts.v1", segment.bytes is left out' in it.server.log
    it.pool.stop()

    logs, tokens = it.pool.log + it.server.log, it.issuer.tokens()
    assert not re.search("[Aa]uthentication|try again|Traceback", logs), logs
    assert not any(token in logs for each in tokens.values() for token in each)
    # The server, the two workers and this test, whose three clients shared each token for half of its life.
    assert len([each for each in tokens.values() if len(each) >= 4]) == 4
    assert len(tokens[os.getpid()]) <= (time.monotonic() - it.started) / (TOKEN_SECONDS / 2) + 2
