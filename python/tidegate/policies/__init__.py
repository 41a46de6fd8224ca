"""Policy files: reading, validating and compiling them, and working out what applies where."""

from tidegate.policies.loader import Paths, load
from tidegate.policies.policy_set import PolicySet, Selection

__all__ = ["Paths", "PolicySet", "Selection", "load"]
