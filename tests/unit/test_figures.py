"""The index's arithmetic, without Kafka."""

import itertools
import random

import pytest

from tests.support.counts import count, event, now
from tidegate.errors import UsageError
from tidegate.server.figures import Figures, history, runs, tally
from tidegate.server.figures.records import Count, ViolationEvent
from tidegate.server.figures.rollups import DAY, HOUR, MINUTE, SECOND


class Offline(Figures):
    """Takes counts from the test."""

    def __init__(self, path):
        super().__init__(None, path, dict)
        self.index, self.ends = self._index, {}
        self.tally = tally.Tally(self.index, lambda topic, _: self.ends.get(topic))

    def add(self, *counts):
        with self.index.transaction():
            self.tally.add(map(Count.model_validate, counts))

    def report(self, *events):
        with self.index.transaction():
            history.add(self.index, map(ViolationEvent.model_validate, events), "id", {})
            history.trim(self.index, "p")

    def numbers(self):
        totals = self.total("p")
        return totals.evaluated, totals.violations, totals.rules


@pytest.fixture
def figures(tmp_path):
    figures = Offline(tmp_path / "index.db")
    yield figures
    figures.stop()


def test_a_policy_keeps_only_so_many_names_of_schemas_conditions(figures):
    figures.add(count("p", [0], {f"contract/c{number}": [0] for number in range(1100)}))
    figures.add(count("p", [1], {"contract/c0": [1], "contract/new": [1], "own": [1]}))
    rules = figures.numbers()[2]
    assert (len(rules), rules["contract/c0"], rules["own"]) == (1001, 2, 1)


def edges(offsets):
    return [edge for edge in range(max(offsets, default=0) + 2) if (edge in offsets) != (edge - 1 in offsets)]


def some(chance, offsets, share):
    return {offset for offset in offsets if chance.random() < share}


@pytest.mark.parametrize("seed", range(5))
def test_runs_behave_as_sets(seed):
    chance = random.Random(seed)
    for _ in range(100):
        known, held = set(), []
        for _ in range(6):
            more = some(chance, range(chance.randrange(60), chance.randrange(80)), chance.random())
            assert runs.common(held, edges(more)) == edges(known & more)
            assert runs.without(held, edges(more)) == edges(known - more)
            assert runs.add(held, edges(more)) == edges(more - known)
            known |= more
            assert (held, runs.size(held)) == (edges(known), len(known))


@pytest.mark.parametrize("seed", range(5))
def test_a_shrunk_set_is_small_and_loses_no_offset(seed):
    offsets = some(random.Random(seed), [*range(300), *range(900, 1200)], 0.5)
    held = edges(offsets)
    runs.shrink(held, 16)
    assert len(held) <= 32
    assert runs.without(edges(offsets), held) == []
    assert runs.common(held, [300, 900]) == []
    assert held[-16:] == edges(offsets)[-16:]


def reading(chance, route, offsets, rules):
    """One route's counts, cut at random."""
    offsets, counts = sorted(offsets), []
    while offsets:
        cut = chance.randint(1, 120)
        taken, offsets = set(offsets[:cut]), offsets[cut:]
        counts.append(count("p", taken, {rule: failed & taken for rule, failed in rules.items()}, route=route))
    return counts


@pytest.mark.parametrize("seed", range(25))
def test_routes_in_any_order_count_each_record_once(figures, seed):
    chance = random.Random(seed)
    log = some(chance, range(1500), chance.choice([1, 0.9]))
    rules = {rule: some(chance, log, chance.random() / 2) for rule in "abc"}
    # Each starts and ends where it likes, and another policy may block some records first.
    read = [
        some(chance, log & set(range(chance.randrange(700), chance.randrange(800, 1600))), chance.choice([1, 0.8]))
        for _ in range(3)
    ]
    queues = [reading(chance, f"r{number}", offsets, rules) for number, offsets in enumerate(read)]
    while queues := [queue for queue in queues if queue]:
        figures.add(chance.choice(queues).pop(0))
    seen = set().union(*read)
    expected = {rule: len(failed & seen) for rule, failed in rules.items() if failed & seen}
    assert figures.numbers() == (len(seen), len(seen & set().union(*rules.values())), expected)
    assert [route.records for route in figures.routes()] == list(map(len, read))


def test_a_late_route_reads_a_long_history_in_bounded_space(figures):
    chance = random.Random(1)
    log = {offset for offset in range(40_000) if offset % 5}
    rules = {"a": some(chance, log, 0.2), "b": some(chance, log, 0.1)}
    figures.add(*reading(chance, "from-the-middle", log - set(range(15_000)), rules))
    figures.add(*reading(chance, "from-the-start", log, rules))
    figures.add(*reading(chance, "again", log, rules))
    assert figures.numbers() == (len(log), len(rules["a"] | rules["b"]), {r: len(each) for r, each in rules.items()})
    seen = figures.index.get(("seen", "p", "t/0"))
    assert len(seen["evaluated"]) + len(seen["violated"]) <= 2 * (tally.EVALUATED_RUNS + tally.VIOLATED_RUNS)


def test_a_record_that_any_route_finds_wrong_is_one_violation(figures):
    figures.add(count("p", range(10), {"a": {1}}), count("p", range(10), {"a": {1, 2}}, group="other"))
    assert figures.numbers() == (10, 2, {"a": 2})


def test_counts_without_their_rules_offsets_are_shared_out(figures):
    second = count("p", range(20), {"a": {1, 2, 11, 12}, "b": {2, 12}}, route="second")
    del second["policies"]["p"]["ruleOffsets"]
    figures.add(count("p", range(10), {"a": {1, 2}, "b": {2}}), second)
    assert figures.numbers() == (20, 4, {"a": 4, "b": 2})


@pytest.mark.parametrize(("end", "evaluated"), [(100, 100), (None, 100), (30, 130)])
def test_offsets_count_again_only_if_the_topic_is_new(figures, end, evaluated):
    figures.ends["t"] = end
    figures.add(count("p", range(100)), count("p", range(30)), count("p", range(20), route="second"))
    assert figures.total("p").evaluated == evaluated


def test_each_chart_has_what_falls_in_its_span(figures):
    ages = [0, 20 * MINUTE, 45 * MINUTE, 10 * HOUR, 6 * DAY, 7 * DAY + 15 * MINUTE, 30 * DAY, -DAY]
    figures.add(*(count("p", [n * 2, n * 2 + 1], {"a": {n * 2}}, time=now() - age) for n, age in enumerate(ages)))
    for span, bars, length, violations in [
        ("30m", 30, HOUR / 2, 3),
        ("1h", 60, HOUR, 4),
        ("1d", 48, DAY, 5),
        ("7d", 84, 7 * DAY, 6),
    ]:
        series = figures.series("p", span)
        assert (len(series.buckets), series.width * bars) == (bars, length)
        assert {b.start - a.start for a, b in itertools.pairwise(series.buckets)} == {series.width}
        assert sum(bucket.violations for bucket in series.buckets) == violations
        assert sum(bucket.evaluated for bucket in series.buckets) == 2 * violations
    assert figures.total("p").violations == len(ages)
    with pytest.raises(UsageError, match="30m, 1h, 1d, 7d"):
        figures.series("p", "1y")


def test_rollups_stop_growing_and_forget_nothing_recent(figures):
    start = now() - 20 * DAY
    figures.add(*(count("p", [n], time=start + n * 15 * MINUTE) for n in range(20 * 96 + 1)))
    assert figures.index.select("SELECT count(*) FROM entries WHERE kind = 'quarters'") == [(674,)]
    assert {bucket.evaluated for bucket in figures.series("p", "7d").buckets[:-2]} == {8}


def test_a_window_finds_a_burst_that_has_already_passed(figures):
    ages = [200, 121, 120, 119, 60, 0]
    figures.add(*(count("p", [n], {"a": {n}}, time=now() - age * SECOND) for n, age in enumerate(ages)))
    for length, ago, expected in [(30, 0, (1, 1)), (30, 250, (6, 3)), (3600, 0, (6, 6)), (604_800, 0, (6, 6))]:
        window = "p", length * SECOND, now() - ago * SECOND
        assert (figures.recent_violations(*window), figures.most_violations(*window)) == expected


def test_history_pages_and_is_bounded(figures, monkeypatch):
    monkeypatch.setattr(history, "KEPT_EVENTS", 5)
    figures.report(*(event("p", offset) for offset in range(8)), event("p", 9, time=now() - 9 * DAY), event("q", 1))
    first = figures.history("p", limit=2)
    second = figures.history("p", limit=2, before=first.next)
    assert [[each.offset for each in page.violations] for page in (first, second)] == [[7, 6], [5, 4]]
    assert second.next is None
    assert figures.history("p' OR 1 --", before=10**30).violations == []


def test_a_record_is_in_the_history_once_and_as_blocked_if_it_was(figures):
    figures.report(event("p", 1, route="watch", blocked=True, watchOnly=True), event("p", 1, route="open"))
    assert [each.route for each in figures.history("p").violations] == ["watch"]
    figures.report(event("p", 1, route="guard", blocked=True), event("p", 1, route="late"))
    assert [(each.route, each.blocked, each.watch_only) for each in figures.history("p").violations] == [
        ("guard", True, False)
    ]


def test_a_file_that_is_no_index_is_kept(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    Offline(tmp_path / "notes.txt").stop()
    assert [file.read_text() for file in tmp_path.glob("*.old")] == ["mine"]
    with pytest.raises(UsageError, match=r"cannot use .* as the index"):
        Offline(tmp_path)


def test_records_that_are_left_out_count_once_for_each_route(figures):
    part = count("p", {0, 1}, records=6, tombstones=1, lastOffset=5, route="a")
    figures.add(part, part | {"group": "another"}, part | {"route": "b"})
    assert figures.total("p").left_out == {"a": 3, "b": 3}


def test_an_earlier_releases_mask_counts_stay_until_their_policy_is_made_again(figures):
    masks = [{"policy": "m", "path": "a", "in": "value", "with": "redact", "masked": 1, "unmatched": 0, "failed": 0}]

    def masked_after(created, time):
        with figures.index.transaction():
            figures.tally.note_created(created)
        figures.add(count("p", {0}, masks=masks, time=time))
        return [each.masked for each in figures.masks("m")]

    first, second = {f"{tally.MASKS}m": 1000}, {f"{tally.MASKS}m": 3000}
    assert [masked_after({}, 2000), masked_after(first, 2000)] == [[1], [2]]
    # The times of creation outlive a restart.
    figures.tally = tally.Tally(figures.index, lambda *_: None)
    assert [masked_after(second, 2000), masked_after(second, 4000)] == [[], [1]]
