"""The work of the `keys` commands."""

from tidegate.keys.readers import grant, revoke
from tidegate.keys.rotation import rotate
from tidegate.keys.setup import set_up
from tidegate.keys.status import KeyStatus, key_status

__all__ = ["KeyStatus", "grant", "key_status", "revoke", "rotate", "set_up"]
