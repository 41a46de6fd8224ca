import hmac
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.broker import Broker
from tests.support.kafka import Kafka
from tests.support.registry import RegistryDouble
from tests.support.resources import write
from tests.support.site import Site
from tidegate import Enforcer
from tidegate.policies import hash_keys

ROOT = Path(__file__).parents[1]
HASH_KEY = "a key for the tests"
MARKS = "conduktor.dataquality.violations"


def hashed(text, key=HASH_KEY):
    return hmac.new(key.encode(), text.encode(), "sha256").hexdigest()


@pytest.fixture(autouse=True)
def hash_key(monkeypatch):
    monkeypatch.setenv("TIDEGATE_HASH_KEY", HASH_KEY)
    yield
    hash_keys.use_stored(dict)


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """One broker for all the tests of a process."""
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield Kafka(broker)


@pytest.fixture(scope="session")
def other_kafka(tmp_path_factory):
    """A second cluster, for routes to write to."""
    with Broker(tmp_path_factory.mktemp("other-kafka"), "384m") as broker:
        yield Kafka(broker)


@pytest.fixture
def site(kafka, tmp_path):
    site = Site(kafka, tmp_path)
    yield site
    for worker in site.workers:
        worker.kill()
        print(worker.log)
        assert "Traceback" not in worker.log


@pytest.fixture(scope="session")
def shared():
    """Public test data and the record of each release, which are not part of this repository."""
    if not (folder := ROOT.parent / "shared").exists():
        pytest.skip("reads outside test data from ../shared, which is absent")
    return folder


@pytest.fixture
def testdata(shared):
    return shared / "testdata"


@pytest.fixture
def enforcer(tmp_path):
    return lambda *resources, **options: Enforcer.from_path(write(tmp_path / "policy.yaml", *resources), **options)


@pytest.fixture
def registry():
    with RegistryDouble() as double:
        yield double


@pytest.fixture
def cli():
    def run(*arguments, stdin=b""):
        done = subprocess.run(
            [sys.executable, "-m", "tidegate", *map(str, arguments)], input=stdin, capture_output=True, timeout=60
        )
        return done.returncode, done.stdout.decode(), done.stderr.decode()

    return run
