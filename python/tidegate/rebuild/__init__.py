"""A route's history as its operator reads it, and the two ways to end a run of it: a rebuild, and retirement."""

from tidegate.rebuild.rebuilding import Rebuild
from tidegate.rebuild.retiring import Retirement
from tidegate.rebuild.timeline import Moment, timeline

__all__ = ["Moment", "Rebuild", "Retirement", "timeline"]
