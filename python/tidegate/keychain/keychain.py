"""A process's copy of the keychain topic."""

import functools
import os
from collections.abc import Mapping
from contextlib import suppress

from tidegate._native import Record
from tidegate.kafka import Cluster, ClusterError
from tidegate.kafka.failures import Denied
from tidegate.keychain.kms import KeysUnavailable
from tidegate.keychain.master import MasterKey
from tidegate.keychain.records import BY_MASTER_KEY, SECRETS_KEY, Grant, Sealed
from tidegate.policies import hash_keys
from tidegate.storage import Table
from tidegate.storage.topics import KEYCHAIN


def decode(record: Record) -> Sealed | Grant:
    return (Sealed if record.key == SECRETS_KEY.encode() else Grant).model_validate_json(record.value or b"")


class Keychain(Table[Sealed | Grant]):
    """Reading it calls no KMS. Only `Sealed.open` does."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster, KEYCHAIN, decode)

    def read(self) -> Sealed | None:
        """None if there is no keychain. An installation that has only variables needs no permission on the topic."""
        try:
            # One request where nothing has changed, since it is asked after every save of new keys.
            is_absent = not self.id and not self.behind and not self._cluster.describe([self.name]).get(self.name)
            if not is_absent and not self._is_unchanged():
                self.refresh(settled=True)
        except Denied:
            if self.id or os.environ.get(hash_keys.KMS_VARIABLE):
                raise
            self.behind = False
        return found if isinstance(found := self.whole().get(SECRETS_KEY), Sealed) else None

    def _is_unchanged(self) -> bool:
        # Only a refresh says that the topic was deleted.
        with suppress(ClusterError):
            return self.is_current()
        return False

    def require(self) -> Sealed:
        if not (sealed := self.read()):
            raise KeysUnavailable(
                f'"{self.name}" holds no secrets; run `tidegate keys init`, or restore it if it was lost'
            )
        return sealed

    def grants(self) -> dict[str, Grant]:
        """As of the last read, by their records' keys."""
        return {key: each for key, each in self.entries.items() if isinstance(each, Grant)}


def provide_hash_keys(cluster: Cluster) -> None:
    """Has the policies that this process loads from now on use the cluster's stored hash keys, if there is a KMS key.

    They are read when the first is needed. Like a variable, they then stay as they are.
    """

    @functools.cache
    def stored() -> Mapping[str, bytes]:
        keychain = Keychain(cluster)
        sealed = keychain.read() if MasterKey.in_variables() else keychain.require()
        return sealed.open().hash_keys if sealed and sealed.wrapped_by != BY_MASTER_KEY else {}

    if os.environ.get(hash_keys.KMS_VARIABLE):
        hash_keys.use_stored(stored)
