"""Under keep, no unlisted marker gets out. tests/broker/test_leaks.py follows them through a worker."""

import random

import pytest

from tests.support.planted import FORMATS, Planted, random_policy, random_shape, shows
from tests.support.resources import mask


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


@pytest.mark.parametrize("format", FORMATS[:3])
def test_the_direct_way_gives_what_the_whole_walk_gives(judged, registry, format):
    """A `when` sends a record on the whole walk."""
    changed = 0
    for seed in range(60):
        rng = random.Random(seed)
        planted = Planted(random_shape(rng), rng)
        value, masks = planted.encode(format, registry), []
        for steps, _ in rng.choices(planted.markers, k=3):
            path = rng.choice(["", ".."]) + ".".join(steps[rng.randrange(2) : rng.randint(1, 3)] or "a")
            masks.append(mask(path, rng.choice(["redact", "token", "remove", "nullify"]), required=rng.random() < 0.1))
        direct, walked = judged(value, *masks), judged(value, *(each | {"when": "true"} for each in masks))
        assert (direct.outcome, direct.value, direct.reasons) == (walked.outcome, walked.value, walked.reasons), seed
        changed += direct.value not in (value, None)
    assert changed > 30
