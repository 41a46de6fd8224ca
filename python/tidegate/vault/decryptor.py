"""Reading what the `encrypt` mask wrote."""

import math
import time
from typing import AnyStr

from tidegate.errors import KeyErased, TidegateError
from tidegate.kafka import Cluster, KafkaSettings
from tidegate.vault.keys import Keys
from tidegate.vault.master import MasterKey

_FRESH_SECONDS = 2


class Decryptor:
    """It holds every person's key in memory, and hears of an erasure within two seconds. Threads may share one."""

    def __init__(self, kafka: KafkaSettings | Cluster, master: MasterKey | None = None) -> None:
        cluster = kafka if isinstance(kafka, Cluster) else Cluster(kafka)
        self._keys = Keys(cluster, master or MasterKey.from_environment())
        self._read_at = -math.inf

    def decrypt(self, value: AnyStr) -> AnyStr:
        """Raises KeyErased; ValueError for what the mask did not write; TidegateError if the key cannot be had."""
        if isinstance(value, str):
            return self._decrypt(value.encode()).decode()
        return self._decrypt(value)

    def _decrypt(self, text: bytes) -> bytes:
        for unknown in (False, True):
            if unknown or time.monotonic() - self._read_at > _FRESH_SECONDS:
                self._keys.refresh()
                self._read_at = time.monotonic()
            try:
                return self._keys.ring.decrypt(text)
            except PermissionError:
                raise KeyErased("the person was erased, and their key destroyed") from None
            except KeyError:
                continue
        raise TidegateError("this cluster has no key for the value")
