"""Kafka itself: client settings, administration, the one reader and the one writer."""

from tidegate.kafka.cluster import Cluster, NewTopic, Topic
from tidegate.kafka.failures import ClusterError
from tidegate.kafka.settings import KafkaSettings, Partition

__all__ = ["Cluster", "ClusterError", "KafkaSettings", "NewTopic", "Partition", "Topic"]
