"""Counts that wait are joined without changing what they say."""

import random

import orjson
import pytest

from tests.support.resources import cel, mask, masking, policy, write
from tidegate import Record
from tidegate._native import Batch, BatchEvaluator
from tidegate.policies import load
from tidegate.worker.quiet_counts import QuietCounts

AT = ("t", 0)


@pytest.fixture
def count(tmp_path):
    """The evaluator's own count of some records, each an offset and a value."""
    resources = [cel("positive", "value.n > 0"), policy("p", ["positive"], "t", "mark")]
    policies = load(write(tmp_path / "p.yaml", *resources, masking("m", "t", mask("s", "redact"))))
    evaluator, plans = BatchEvaluator(0), {"t": policies.plan(policies.targeting("t"))}

    def count(*records):
        evaluator.submit(Batch.of([Record("t", value, offset=offset) for offset, value in records]), plans)
        evaluator.deliver(lambda *_: None, lambda: None, 0)
        return orjson.loads(evaluator.drain())[0]

    return count


@pytest.fixture
def quiet(count):
    """It has spent its allowance."""
    quiet = QuietCounts(may_wait=True)
    quiet.to_write(count((0, b'{"n":0}')) * 500)
    return quiet


@pytest.mark.parametrize("seed", range(5))
def test_joined_counts_equal_one_count_of_the_same_records(count, quiet, seed):
    rng = random.Random(seed)
    offsets = sorted(rng.sample(range(60), 40))
    records = [(offset, rng.choice([b'{"n":1}', b'{"n":1,"s":"x"}', None])) for offset in offsets]
    for record in records:
        assert quiet.to_write(count(record)) == []
    # A violation is not kept waiting.
    records.append((61, b'{"n":0}'))
    assert quiet.to_write(count(records[-1])) == count(*records)
    assert quiet.note(AT) == ""


def test_the_next_owner_of_a_partition_writes_what_waited(count, quiet):
    quiet.to_write(count((3, b'{"n":1}')))
    heir = QuietCounts(may_wait=True)
    heir.adopt(AT, quiet.note(AT))
    assert heir.to_write([]) == count((3, b'{"n":1}'))
    assert heir.to_write([]) == []


def test_an_abort_takes_back_what_was_joined_or_written(count, quiet):
    quiet.to_write(count((3, b'{"n":1}')))
    quiet.commit()
    quiet.to_write(count((4, b'{"n":0}')))
    quiet.discard()
    quiet.hurry()
    assert quiet.to_write([]) == count((3, b'{"n":1}'))


def test_counts_do_not_wait_on_a_busy_route_or_without_transactions(count, quiet):
    one = count((3, b'{"n":1}'))
    quiet.earn(10**6)
    assert quiet.to_write(one) == one
    assert QuietCounts(may_wait=False).to_write(one * 500) == one * 500
