"""The guides' commands run on real Kafka, and print what the guides show. tests/support/guides.py has the notation."""

import pytest

from tests.support.guides import GUIDES, follow


@pytest.fixture
def guide(kafka, tmp_path):
    """Follows a guide on a cluster that holds only what the test put there, and returns the guide's folder."""
    with kafka.emptied():
        yield lambda name, **events: follow(GUIDES / name, tmp_path, kafka.broker.address, **events)
