import pytest


@pytest.fixture
def kafka():
    pytest.fail("unit tests start no JVM; put this one in tests/broker")
