import hmac
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.registry import RegistryDouble
from tests.support.resources import write
from tidegate import Enforcer

ROOT = Path(__file__).parents[1]
HASH_KEY = "a key for the tests"
MARKS = "conduktor.dataquality.violations"


def hashed(text, key=HASH_KEY):
    return hmac.new(key.encode(), text.encode(), "sha256").hexdigest()


@pytest.fixture(autouse=True)
def hash_key(monkeypatch):
    monkeypatch.setenv("TIDEGATE_HASH_KEY", HASH_KEY)


@pytest.fixture
def testdata():
    """Public test data, which is not part of this repository."""
    shared = ROOT.parent / "shared"
    if not shared.exists():
        pytest.skip("reads outside test data from ../shared/testdata, which is absent")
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
