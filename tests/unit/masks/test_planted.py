"""Under keep, no unlisted marker gets out. tests/broker/test_leaks.py follows them through a worker."""

import random

import pytest

from tests.support.planted import FORMATS, Planted, random_policy, random_shape, shows


@pytest.mark.parametrize("format", FORMATS)
def test_exactly_the_listed_markers_pass(judged, registry, format):
    forwarded = 0
    for seed in range(80):
        rng = random.Random(seed)
        planted = Planted(random_shape(rng), rng)
        value, (spec, masks, listed) = planted.encode(format, registry), random_policy(planted, rng)
        assert all(shows(number, value) for _, number in planted.markers)
        verdict = judged(value, *masks, **spec)
        shown = {number for _, number in planted.markers if shows(number, verdict.value or b"")}
        assert not any(shows(number, str(verdict.reasons).encode()) for _, number in planted.markers)
        assert shown == listed if verdict.outcome == "forward" else shown <= listed, (seed, spec, masks, planted.data)
        forwarded += verdict.outcome == "forward"
    assert forwarded >= 30
