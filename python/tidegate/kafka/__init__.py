"""Kafka client settings and cluster administration."""

from tidegate.kafka.cluster import Cluster, NewTopic, Partition, Topic
from tidegate.kafka.failures import ClusterError
from tidegate.kafka.settings import KafkaSettings

__all__ = ["Cluster", "ClusterError", "KafkaSettings", "NewTopic", "Partition", "Topic"]
