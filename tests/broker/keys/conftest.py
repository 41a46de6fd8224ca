"""Each test has an installation of its own, under its own topic prefix, and its own key in one real Vault."""

from dataclasses import replace

import orjson
import pytest

from tests.support.kafka import values
from tests.support.kms import VaultServer
from tests.support.resources import mask, masking, write
from tidegate import Decryptor, Enforcer, Record, Vault
from tidegate.kafka import Cluster, KafkaSettings
from tidegate.keys import key_status, rotate, rotation, set_up

MASTER_KEY = "the master key of the keychain's tests"
MASKS = [
    mask("email", "encrypt", subject="id", keyspace="customers"),
    mask("agent", "encrypt", subject="id", keyspace="staff"),
    mask("card", "encrypt", keyspace="cards"),
]


@pytest.fixture(scope="package")
def hashivault(tmp_path_factory):
    with VaultServer(tmp_path_factory.mktemp("vault")) as server:
        yield server


def person(number):
    return {"id": number, "email": f"{number}@example.org", "agent": f"agent {number}", "card": f"4111 {number}"}


class Bank:
    def __init__(self, site, hashivault, monkeypatch, cli):
        self.kafka, self.prefix = site.kafka, site.topic("own.")
        self.cluster = Cluster(replace(KafkaSettings.from_options(self.kafka.broker.address), topic_prefix=self.prefix))
        self.keys_topic, self.keychain_topic = f"{self.prefix}keys.v1", f"{self.prefix}keychain.v1"
        self._hashivault, self._monkeypatch, self._cli = hashivault, monkeypatch, cli
        self._policy = write(site.folder / "library.yaml", masking("m", "t", *MASKS))
        self.set(TIDEGATE_TOPIC_PREFIX=self.prefix, TIDEGATE_MASTER_KEY=MASTER_KEY)

    def set(self, **variables):
        for name, value in variables.items():
            self._monkeypatch.setenv(name, value) if value else self._monkeypatch.delenv(name, raising=False)

    def name_a_kms_key(self):
        self.set(**(variables := self._hashivault.new_key()))
        return variables["TIDEGATE_KMS_KEY"]

    def drop_variables(self):
        self.set(TIDEGATE_MASTER_KEY=None, TIDEGATE_HASH_KEY=None)

    def move_under_kms(self):
        self.name_a_kms_key()
        set_up(self.cluster, actor="ops")
        self.drop_variables()

    def command(self, *arguments, exit_code=0):
        code, output, errors = self._cli(*arguments, "-b", self.kafka.broker.address)
        assert (code, "Traceback" in errors) == (exit_code, False), output + errors
        return output, errors

    def enforcer(self):
        return Enforcer.from_path(self._policy, vault=Vault(self.cluster))

    def encrypt(self, numbers, enforcer=None):
        records = [Record("t", orjson.dumps(person(number))) for number in numbers]
        return [orjson.loads(each.value) for each in (enforcer or self.enforcer()).evaluate(records)]

    def assert_readable(self, sealed, fields=("email", "agent", "card"), decryptor=None):
        decryptor = decryptor or Decryptor(self.cluster)
        found = [[decryptor.decrypt(each[field]) for field in fields] for each in sealed]
        assert found
        assert found == [[person(each["id"])[field] for field in fields] for each in sealed]

    def rotate(self, **options):
        return rotate(self.cluster, actor="ops", **options)

    def in_force(self):
        return {each.generation: each.keyspaces for each in key_status(self.cluster).wrapping_keys if each.keyspaces}

    def latest(self, topic):
        messages = self.kafka.read(topic)
        entries = {each.key().decode(): value for each, value in zip(messages, values(messages), strict=True)}
        return {key: value for key, value in entries.items() if value}


@pytest.fixture
def bank(site, hashivault, monkeypatch, cli):
    monkeypatch.setattr(rotation, "_NOTICE_SECONDS", 0)
    bank = Bank(site, hashivault, monkeypatch, cli)
    yield bank
    for worker in site.workers:
        worker.kill()
    site.kafka.delete(*(name for name in bank.cluster.topics() if name.startswith(bank.prefix)))
