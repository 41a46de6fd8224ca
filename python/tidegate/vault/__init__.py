"""People's encryption keys, and the list of those who were erased."""

from tidegate.keychain import MasterKey
from tidegate.storage import topics
from tidegate.vault.decryptor import Decryptor
from tidegate.vault.erasures import IdentifierPlace
from tidegate.vault.guard import Guard
from tidegate.vault.vault import Vault

ERASURES, KEYS = topics.ERASURES.default_name, topics.KEYS.default_name
# Its first name, which programs may still use.
Place = IdentifierPlace

__all__ = ["ERASURES", "KEYS", "Decryptor", "Guard", "IdentifierPlace", "MasterKey", "Place", "Vault"]
