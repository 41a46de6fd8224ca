"""`tidegate init`: from a sample of a topic to a folder of policies that runs as it is."""

from tidegate.starter.folder import SetUp, set_up, sources_of

__all__ = ["SetUp", "set_up", "sources_of"]
