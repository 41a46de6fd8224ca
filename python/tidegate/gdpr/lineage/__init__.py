"""Personal data, followed field by field."""

from tidegate.gdpr.lineage.graph import Lineage
from tidegate.gdpr.lineage.hashes import Hash
from tidegate.gdpr.lineage.model import Encoding, Keyspace, PersonalField, TopicInfo, Unresolved
from tidegate.gdpr.lineage.sources import Sources
from tidegate.gdpr.lineage.tracing import trace

__all__ = ["Encoding", "Hash", "Keyspace", "Lineage", "PersonalField", "Sources", "TopicInfo", "Unresolved", "trace"]
