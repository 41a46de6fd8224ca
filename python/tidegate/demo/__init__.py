"""The real worker on an embedded broker, with sample traffic and policies."""

from tidegate.demo.pipeline import Demo, Example

__all__ = ["Demo", "Example"]
