"""The wrapping keys that a process can get: all of them with the master key, or one keyspace's with a reader's key."""

import logging
import math
import time

from tidegate._native import Wrapping
from tidegate.errors import UsageError
from tidegate.kafka import Cluster, ClusterError
from tidegate.keychain import Keychain, KeysUnavailable, MasterKey
from tidegate.keychain.master import VARIABLE
from tidegate.keychain.records import Stage, grant_key
from tidegate.keychain.sealing import KEY_BYTES, new_key, unseal

log = logging.getLogger("tidegate")

READER_VARIABLE = "TIDEGATE_READER_KEY"
_KMS_RETRY_SECONDS = 5


class UnusableKeys(ClusterError):
    """No retry will mend it, until something else has changed."""


class AllKeyspaces:
    def __init__(self, cluster: Cluster, master: MasterKey) -> None:
        self.keychain, self.digest_key, self._master = Keychain(cluster), master.digest_key, master
        self._keys = {0: master.wrapping_key}
        self._retry_at = -math.inf
        # Why it lacks the newest wrapping key.
        self.problem: str | None = None

    def stage(self) -> Stage:
        """As Kafka has it now. No KMS is called."""
        if (sealed := self.keychain.read()) and sealed.master != self._master.fingerprint:
            raise UnusableKeys(f'"{self.keychain.name}" holds another master key; check {VARIABLE}, or unset it')
        stage = sealed.stage if sealed else Stage()
        if stage.generation < max(self._keys):
            raise UnusableKeys(f'"{self.keychain.name}" has gone back to an earlier wrapping key; restore the topic')
        return stage

    def wrapping(self, *, encrypts: bool) -> Wrapping:
        """Asks the KMS for a new wrapping key, and does without it if that fails."""
        stage = self.stage()
        if stage.generation not in self._keys and time.monotonic() > self._retry_at:
            try:
                self._keys, self.problem = self._keys | self.keychain.require().open(self._master).wrapping_keys, None
            except KeysUnavailable as error:
                earlier, self.problem = self.problem, f"wrapping key {stage.generation} is not at hand: {error}"
                self._retry_at = time.monotonic() + _KMS_RETRY_SECONDS
                if self.problem != earlier:
                    log.warning("%s", self.problem)
        keys = {generation: key for generation, key in self._keys.items() if generation >= stage.oldest}
        return Wrapping(self.digest_key, keys, oldest=stage.oldest, oldest_end=stage.closed_at if encrypts else None)


class OneKeyspace:
    def __init__(self, cluster: Cluster, reader_key: str) -> None:
        try:
            self._key = bytes.fromhex(reader_key)
        except ValueError:
            self._key = b""
        if len(self._key) != KEY_BYTES:
            raise UsageError(f"a reader's key is the {2 * KEY_BYTES} hex digits that `tidegate keys grant` prints")
        # A reader cannot tell whose a key is.
        self.keychain, self.digest_key = Keychain(cluster), new_key()
        self.problem: str | None = None

    def stage(self) -> Stage:
        return sealed.stage if (sealed := self.keychain.read()) else Stage()

    def wrapping(self, *, encrypts: bool) -> Wrapping:
        self.keychain.refresh(settled=True)
        if not (grant := self.keychain.grants().get(grant_key(self._key))):
            raise UnusableKeys(f'"{self.keychain.name}" has no reader with this key; it may have been revoked')
        opened = {generation: unseal(self._key, each, grant.keyspace) for generation, each in grant.keys.items()}
        if not (keys := {generation: key for generation, key in opened.items() if key}):
            raise UnusableKeys(f'the record of this reader in "{self.keychain.name}" has been altered')
        self.problem = f'it is not among the keys of the keyspace "{grant.keyspace}", the only one that this reader has'
        return Wrapping(self.digest_key, keys, keyspace=grant.keyspace, oldest=min(keys))
