import random

import pytest

from tidegate.kafka.failures import ReplicasRefused, TopicRefused
from tidegate.kafka.negotiation import NewTopic, concessions, negotiate


@pytest.mark.parametrize("seed", range(30))
def test_exactly_what_is_refused_is_given_up(seed):
    draw = random.Random(seed)
    refused, cap = set(draw.sample("abcde", draw.randrange(6))), draw.randrange(500_000, 12_000_000)
    config = dict.fromkeys(["needed", *"abcde"], "1") | {"max.message.bytes": "10000000"}
    wanted = NewTopic(3, 2, config, dict.fromkeys(config.keys() - {"needed"}, "a cost"))

    def refusal(topic):
        too_large = int(topic.config.get("max.message.bytes", 0)) > cap
        return TopicRefused("no") if too_large or refused & topic.config.keys() else None

    expected = dict.fromkeys({"needed", *"abcde"} - refused, "1")
    if cap >= 1_000_000:
        expected["max.message.bytes"] = str(min(cap, 10_000_000))
    allowed = negotiate(wanted, refusal)
    assert (allowed.partitions, allowed.replicas, allowed.config) == (3, 2, expected)
    assert len(concessions(wanted, allowed)) == len(refused) + (cap < 10_000_000)


@pytest.mark.parametrize(
    ("kind", "wanted", "dictated", "words"),
    [
        (TopicRefused, -1, 3, "refuses its default as the replication factor, and takes 3"),
        (ReplicasRefused, 1, 3, "refuses 1 as the replication factor, and takes 3"),
        (TopicRefused, 4, -1, "refuses 4 as the replication factor, and takes its default"),
    ],
)
def test_the_platform_dictates_replication(kind, wanted, dictated, words):
    allowed = negotiate(NewTopic(1, wanted), lambda topic: None if topic.replicas == dictated else kind("no"))
    assert allowed.replicas == dictated
    assert concessions(NewTopic(1, wanted), allowed) == [f"the broker {words}"]


def test_a_broker_that_is_down_does_not_lower_replication():
    with pytest.raises(ReplicasRefused, match="only 2 are up"):
        negotiate(NewTopic(1, 3), lambda topic: ReplicasRefused("only 2 are up") if topic.replicas > 2 else None)
