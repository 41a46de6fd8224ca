"""What Tidegate keeps in Kafka: its own topics, and the latest value of each of their keys."""

from tidegate.storage.owned import OwnedTopic
from tidegate.storage.table import Table, TopicLost, encode, versioned
from tidegate.storage.topics import InternalTopic, UnfitTopic

__all__ = ["InternalTopic", "OwnedTopic", "Table", "TopicLost", "UnfitTopic", "encode", "versioned"]
