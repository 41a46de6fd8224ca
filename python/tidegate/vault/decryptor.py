"""Reading what the `encrypt` mask wrote."""

import math
import os
import time
from typing import AnyStr

from tidegate.errors import KeyErased, TidegateError, UsageError
from tidegate.kafka import Cluster, KafkaSettings
from tidegate.keychain import MasterKey
from tidegate.textfile import secret_from
from tidegate.vault.keys import Keys
from tidegate.vault.wrapping import READER_VARIABLE, AllKeyspaces, OneKeyspace

_FRESH_SECONDS = 2


class Decryptor:
    """It follows the keys topic, and hears of an erasure within two seconds. Threads may share one."""

    def __init__(
        self, kafka: KafkaSettings | Cluster, master: MasterKey | None = None, *, reader_key: str | None = None
    ) -> None:
        """With neither key it takes TIDEGATE_READER_KEY if that is set, and else the master key."""
        if master and reader_key is not None:
            raise UsageError("give a Decryptor the master key or a reader's key, not both")
        cluster = kafka if isinstance(kafka, Cluster) else Cluster(kafka)
        # An empty variable is a mistake, and must not fall back on the key to everything.
        if not master and reader_key is None and os.environ.keys() & {READER_VARIABLE, f"{READER_VARIABLE}_FILE"}:
            reader_key = (secret_from(READER_VARIABLE) or b"").decode(errors="replace")
        self._access = (
            AllKeyspaces(cluster, master or MasterKey.from_environment(cluster))
            if reader_key is None
            else OneKeyspace(cluster, reader_key)
        )
        self._keys = Keys(cluster, self._access)
        self._read_at = -math.inf

    def decrypt(self, value: AnyStr) -> AnyStr:
        """Raises KeyErased; ValueError for what the mask did not write; TidegateError if the key cannot be had."""
        if isinstance(value, str):
            return self._decrypt(value.encode()).decode()
        return self._decrypt(value)

    def _decrypt(self, text: bytes) -> bytes:
        for unknown in (False, True):
            if unknown or time.monotonic() - self._read_at > _FRESH_SECONDS:
                # A rotation's open transaction hides the keys that were saved since it began.
                self._keys.refresh(settled=unknown)
                self._read_at = time.monotonic()
            try:
                return self._keys.ring.decrypt(text)
            except PermissionError:
                raise KeyErased("the person was erased, and their key destroyed") from None
            except KeyError:
                continue
        if problem := self._access.problem:
            raise TidegateError(f"the value's key cannot be had: {problem}")
        raise TidegateError("this cluster has no key for the value")
