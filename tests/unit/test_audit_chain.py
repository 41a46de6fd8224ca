import random

import orjson
import pytest

from tidegate import MasterKey
from tidegate.audit import AuditEntry, Event
from tidegate.audit.chain import Signatures, _digest, verify

MASTER = MasterKey(b"m" * 32)


def chain(length, last=None, actor="ada", master=None, topic_id="topic"):
    entries = []
    for number in range(length):
        event = Event(actor, "update", "Route/a", {"n": number}, {"n": 1.5, "é": [None]})
        last = AuditEntry.following(last, event, master, topic_id)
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


def signed(entries, head=None):
    return verify(enumerate(each.encode() for each in entries), head, Signatures(MASTER, "topic"))


def hashed_again(entries):
    """What someone can do who has the topic, and not the key."""
    previous = ""
    for entry in entries:
        fields = {name: value for name, value in entry if name != "hash"} | {"previous": previous}
        yield AuditEntry(**fields, hash=(previous := _digest(fields)))


def test_signatures_hold_after_unsigned_entries_and_do_not_disturb_a_check_without_the_key():
    entries = chain(2)
    entries += chain(3, entries[-1], master=MASTER)
    result = signed(entries)
    assert (result.problems, result.signed, problems(entries)) == ([], 3, [])
    assert result.caveats[0].startswith("signing began with entry 3")
    for at in range(5):
        altered = [each.model_copy(update={"actor": "eve"}) if each is entries[at] else each for each in entries]
        assert problems(hashed_again(altered)) == []
        assert "rewritten: the signature does not match" in signed(hashed_again(altered)).problems[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "not signed"),
        ({"master": MasterKey(b"x" * 32)}, "signed with another master key"),
        ({"master": MASTER, "topic_id": "another"}, "copied from another topic"),
    ],
)
def test_entries_that_nothing_vouches_for_are_a_problem_until_a_known_head_does(options, cause):
    entries = chain(1, master=MASTER)
    entries += chain(2, entries[-1], **options)
    entries += chain(1, entries[-1], master=MASTER)
    [problem] = signed(entries).problems
    assert problem.startswith(f"entries 2 to 3 are {cause}")
    assert [len(signed(entries, each.hash).problems) for each in entries] == [1, 1, 0, 0]
