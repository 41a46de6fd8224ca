"""The checker of `make chaos` sees each kind of damage."""

import orjson
import pytest

from chaos import workload
from chaos.checker import COUNTS, MARK, VIOLATIONS, Checker
from chaos.traffic import Sent
from chaos.workload import DESTINATION, JSON, QUARANTINE


def record(number, value=None, headers=None):
    source = [("tidegate.source.partition", b"0"), ("tidegate.source.offset", b"0")]
    usual = source if number == 0 else [MARK] if number == 10 else []
    value = value or workload.masked_value(number, JSON, 0)
    return DESTINATION if number else QUARANTINE, 0, b"%d" % number, value, usual if headers is None else headers


def count(**changes):
    policies = {
        "must": {"evaluated": 12, "violations": 1, "eventsOmitted": 0},
        "should": {"evaluated": 11, "violations": 1, "eventsOmitted": 1},
    }
    masks = [{"path": path, "masked": 12} for path in ("email", "note")]
    totals = {"records": 12, "forwarded": 11, "blocked": 1, "dropped": 0, "policies": policies, "masks": masks}
    return COUNTS, 0, None, orjson.dumps({"partition": 0, "firstOffset": 0, "lastOffset": 11} | totals | changes), []


EVENT = (VIOLATIONS, 0, None, orjson.dumps({"partition": 0, "offset": 0, "policy": "must"}), [])
SOUND = {number: record(number) for number in range(12)} | {"count": count(), "event": EVENT}


@pytest.mark.parametrize(
    ("damage", "kinds"),
    [
        ({}, set()),
        ({5: None}, {"lost"}),
        ({"again": record(5)}, {"repeated"}),
        ({4: record(5), 5: record(4)}, {"reordered"}),
        ({5: record(5, workload.raw_value(5, JSON))}, {"unmasked", "wrong value"}),
        ({5: record(5, workload.masked_value(5, JSON, 1))}, {"wrong value"}),
        ({10: record(10, headers=[])}, {"wrong headers"}),
        ({0: (DESTINATION, *record(0)[1:])}, {"misplaced"}),
        ({"extra": record(12)}, {"never sent"}),
        ({"count": count(forwarded=10, blocked=2)}, {"miscounted"}),
        ({"count": None}, {"miscounted", "wrong events"}),
        ({"again": count()}, {"miscounted", "wrong events"}),
        ({"again": EVENT}, {"wrong events"}),
    ],
)
def test_the_checker_sees_damage(damage, kinds):
    sent = Sent()
    for _ in range(12):
        sent.add(0, JSON)
    checker = Checker(sent, [0])
    for each in filter(None, (SOUND | damage).values()):
        checker.take(*each)
    assert set(checker.finish().counts) == kinds
