import orjson
import pytest

from tests.support.resources import masking
from tidegate import Record


@pytest.fixture
def judged(enforcer, registry):
    """The verdict on one value under one policy. A value is bytes or JSON data."""

    def judge(value, *masks, key=None, **spec):
        loaded = enforcer(masking("m", "t", *masks, **spec), schema_registry=registry.url)
        [verdict] = loaded.evaluate([Record("t", value if isinstance(value, bytes) else orjson.dumps(value), key)])
        return verdict

    return judge


@pytest.fixture
def forwarded(judged):
    def forward(value, *masks, **spec):
        verdict = judged(value, *masks, **spec)
        assert (verdict.outcome, verdict.reasons) == ("forward", [])
        return verdict.value if isinstance(value, bytes) else orjson.loads(verdict.value)

    return forward


@pytest.fixture
def blocked(judged):
    def block(value, *masks, **spec):
        verdict = judged(value, *masks, **spec)
        assert verdict.outcome == "block"
        return " ".join(verdict.reasons)

    return block
