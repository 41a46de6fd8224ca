"""Where a process gets its secrets: from variables, or from the keychain, which Kafka keeps under a KMS key."""

from tidegate.keychain.keychain import Keychain, provide_hash_keys
from tidegate.keychain.kms import KeysUnavailable
from tidegate.keychain.master import MasterKey

__all__ = ["Keychain", "KeysUnavailable", "MasterKey", "provide_hash_keys"]
