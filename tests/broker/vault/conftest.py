import pytest

from tidegate import Decryptor, Vault
from tidegate.kafka import KafkaSettings

MASTER_KEY = "the master key of the vault's tests"


@pytest.fixture(scope="package")
def kafka(kafka):
    with kafka.emptied():
        yield kafka


@pytest.fixture(autouse=True)
def master_key(monkeypatch):
    monkeypatch.setenv("TIDEGATE_MASTER_KEY", MASTER_KEY)


@pytest.fixture
def settings(kafka):
    return KafkaSettings.from_options(kafka.broker.address)


@pytest.fixture
def vault(settings):
    return Vault(settings)


@pytest.fixture
def decryptor(settings):
    return Decryptor(settings)
