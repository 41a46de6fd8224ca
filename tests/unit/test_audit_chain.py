import random

import orjson
import pytest

from tidegate.audit import AuditEntry, Event
from tidegate.audit.chain import verify


def chain(length, last=None, actor="ada"):
    entries = []
    for number in range(length):
        last = AuditEntry.following(last, Event(actor, "update", "Route/a", {"n": number}, {"n": 1.5, "é": [None]}))
        entries.append(last)
    return entries


def problems(entries, head=None):
    return verify(enumerate(each if isinstance(each, bytes) else each.encode() for each in entries), head).problems


@pytest.mark.parametrize(
    ("kept", "found"),
    [
        ([0, 1, 2, 3], []),
        ([1, 2, 3], ["entry 1 is missing"]),
        ([0, 3], ["entries 2 to 3 are missing"]),
        ([0, 1, 1, 2], ["entry 2 is repeated or out of order: it follows entry 2"]),
        ([], ["the log has no entries: nothing was ever recorded, or all of it is missing"]),
    ],
)
def test_gaps_and_repeats(kept, found):
    entries = chain(4)
    assert problems(entries[position] for position in kept) == found


def test_an_entry_that_was_hashed_again_breaks_the_next():
    first, _, third = chain(3)
    assert problems([first, *chain(1, first, "eve"), third]) == [
        "entry 3 does not follow from the one before: either was altered"
    ]


def test_a_log_written_anew_lacks_the_known_head():
    entries = chain(3)
    assert problems(entries, entries[1].hash) == []
    assert "rewritten" in problems(chain(3, actor="eve"), entries[1].hash)[0]


def test_an_added_field_is_an_alteration():
    assert problems([orjson.dumps(dict(chain(1)[0]) | {"note": "x"})]) == [
        "entry 1 was altered: it does not match its hash"
    ]


def test_any_changed_byte_is_found():
    chance, encoded = random.Random(7), [entry.encode() for entry in chain(3)]
    for _ in range(500):
        changed = bytearray(encoded[position := chance.randrange(3)])
        changed[chance.randrange(len(changed))] ^= 1 << chance.randrange(8)
        assert problems([*encoded[:position], bytes(changed), *encoded[position + 1 :]])
