"""OPA bundles: reading, verifying and compiling them, and following their changes."""

from tidegate.policies.bundles.location import Location
from tidegate.policies.bundles.watcher import BundleWatcher, Use, Version

__all__ = ["BundleWatcher", "Location", "Use", "Version"]
