import pytest

from tidegate.errors import UsageError
from tidegate.kafka import KafkaSettings
from tidegate.storage import topics
from tidegate.topic_names import installations, internal_among, internal_names, ordinary


def test_every_internal_topic_is_known_by_its_name():
    declared = {each.default_name for each in vars(topics).values() if isinstance(each, topics.InternalTopic)}
    assert internal_names("_tidegate.") == declared


def test_another_installations_topics_are_no_users():
    names = {*internal_names("team-a."), "team-a.orders", "page.counts.v1", "_schemas", "__consumer_offsets"}
    assert installations(names) == {"team-a."}
    assert ordinary(names) == ["page.counts.v1", "team-a.orders"]


def test_its_own_topics_are_known_before_all_are_there():
    assert internal_among(["tg.audit.v1", "orders"], "tg.") == {"tg.audit.v1"}


@pytest.mark.parametrize("prefix", ["", "a b", "a/b", "x" * 201])
def test_a_prefix_that_makes_no_topic_name_is_refused(prefix):
    with pytest.raises(UsageError, match="--topic-prefix has 1 to 200"):
        KafkaSettings({}, topic_prefix=prefix)
