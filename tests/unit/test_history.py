"""What the history vouches for, held against a simulation of routes that write one topic."""

import random

import pytest

from tidegate.routes.applied import AppliedMask, AppliedPolicy
from tidegate.routes.events import Period
from tidegate.routes.history import RouteHistory, _stretches

PARTITIONS = range(3)


def masks(names):
    listed = tuple(AppliedMask(field=f"value:{name}", method="hash", digest=name) for name in sorted(names))
    return (AppliedPolicy(kind="MaskingPolicy", name="p", digest="", masks=listed),) if names else ()


@pytest.mark.parametrize("seed", range(40))
def test_it_never_vouches_for_a_mask_that_a_record_missed_and_is_exact_for_a_lone_writer(seed):
    choose, lone = random.Random(seed), seed % 2
    routes = [RouteHistory("g", name) for name in ("a" if lone else "ab")]
    written, writers = {number: [] for number in PARTITIONS}, {}
    for order in range(200):
        route, number = choose.choice(routes), choose.choice(PARTITIONS)
        if (route.name, number) not in writers or choose.random() < 0.2:
            names, by_key = writers[route.name, number] = (
                frozenset(choose.sample("xyz", choose.randrange(4))),
                not lone and choose.random() < 0.5,
            )
            ends = {each: len(records) for each, records in written.items()}
            source = {"run": "r", "source": "s", "source_id": "s", "starts": {number: 0}, "order": order}
            route.add(
                Period(**source, destination_id="d", destination_offsets=ends, by_key=by_key, policies=masks(names))
            )
        names, by_key = writers[route.name, number]
        written[choose.choice(PARTITIONS) if by_key else number].append(names)
    for number, records in written.items():
        stretches = _stretches(routes, "d", number)
        for offset, names in enumerate(records):
            vouched = [done for first, done in stretches if first <= offset][-1]
            assert vouched == names if lone else vouched <= names
