"""The master key's first module, which programs may still import."""

from tidegate.keychain.master import VARIABLE, MasterKey

__all__ = ["VARIABLE", "MasterKey"]
