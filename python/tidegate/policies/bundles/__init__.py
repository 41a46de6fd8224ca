"""OPA bundles: reading, verifying and compiling them, and following their changes."""

from tidegate.policies.bundles.feed import Feed, Use, Version
from tidegate.policies.bundles.location import Location

__all__ = ["Feed", "Location", "Use", "Version"]
