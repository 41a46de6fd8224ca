"""The real worker on an embedded broker, with sample traffic and policies."""

from tidegate.demo.pipeline import Demo, Sample

__all__ = ["Demo", "Sample"]
