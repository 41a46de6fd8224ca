"""Which pairs run, for given routes and topics."""

import pytest

from tests.support.resources import mask, masking, route, write
from tidegate.policies import load
from tidegate.policies.routing import resolve


@pytest.fixture
def routing(tmp_path):
    return lambda topics, *resources: resolve(load(write(tmp_path / "p.yaml", *resources)), topics)


def copies(*pairs):
    return [route(f"r{at}", *pair, passthrough=True) for at, pair in enumerate(pairs)]


def running(result):
    return [(pair.source, pair.destination) for pair in result.sources]


def pii(name, topics):
    return masking(name, topics, mask("a", "redact"))


def test_a_policy_applies_by_source_or_destination(routing):
    result = routing(
        {"raw.a", "raw.b"}, route("r", "raw.*", "*.v2"), pii("in", "raw.a"), pii("out", "a.v2"), pii("all", "*")
    )
    assert [(pair.destination, pair.selection.names) for pair in result.sources] == [
        ("a.v2", ["all", "in", "out"]),
        ("b.v2", ["all"]),
    ]


def test_a_source_that_lacks_a_required_policy_is_paused(routing):
    result = routing({"raw.a", "raw.b"}, route("r", "raw.*", "*", requires=["pii"]), pii("pii", "a"), pii("other", "b"))
    assert running(result) == [("raw.a", "a")]
    assert result.paused == ['route "r" (raw.b -> b) is paused: it requires "pii", which targets neither topic']


def test_a_policy_is_left_to_the_earlier_route_only_if_that_route_really_writes_the_topic(routing):
    resources = [route("first", "raw.*", "*"), route("second", "b", "c", requires=["pii"]), pii("pii", "b")]
    assert [pair.selection.names for pair in routing({"raw.b"}, *resources).sources] == [["pii"], []]
    assert [pair.selection.names for pair in routing({"b"}, *resources).sources] == [["pii"]]


@pytest.mark.parametrize(
    ("topics", "pairs", "runs", "why"),
    [
        ({"a"}, [("a", "b"), ("b", "c"), ("c", "a")], [("a", "b"), ("b", "c")], "closes a cycle"),
        ({"a"}, [("a", "a")], [], "matches the route's own source"),
        ({"raw.a", "raw.raw.b"}, [("raw.*", "*")], [("raw.a", "a")], "matches the route's own source"),
        ({"raw._a"}, [("raw.*", "*")], [], "starts with _"),
        ({"raw.tidegate.quarantine"}, [("raw.*", "*")], [], "is a quarantine"),
        ({"raw."}, [("raw.*", "*")], [], "not a legal topic name"),
        ({"tidegate.quarantine"}, [("tidegate.quarantine", "x")], [], "the route's own quarantine"),
        ({"a1"}, [("a*", "b*x"), ("b*", "a*")], [("a1", "b1x")], "without end"),
    ],
)
def test_loops_are_skipped_and_stay_so_once_their_topics_exist(routing, topics, pairs, runs, why):
    result = routing(topics, *copies(*pairs))
    assert running(result) == runs
    assert why in result.skipped[0]
    assert running(routing(topics | {destination for _, destination in runs}, *copies(*pairs))) == runs


def test_a_prefix_never_matches_a_quarantine_or_an_internal_topic(routing):
    topics = {"a", "held", "tidegate.quarantine", "_tidegate.counts.v1", "__consumer_offsets"}
    assert running(routing(topics, route("watch", "*", passthrough=True, quarantine="held"))) == [("a", None)]
