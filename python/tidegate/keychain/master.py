"""The secret that keys the digests which stand for people, signs the audit log, and first wraps people's keys."""

import hmac
from typing import Self

from tidegate.errors import TidegateError, UsageError
from tidegate.kafka import Cluster
from tidegate.keychain import kms, sealing
from tidegate.textfile import secret_from

VARIABLE = "TIDEGATE_MASTER_KEY"
_LEAST_BYTES = 32
_HINT = "make one with: openssl rand -hex 32"


class MasterKey:
    def __init__(self, secret: bytes) -> None:
        if len(secret) < _LEAST_BYTES:
            raise UsageError(f"the master key needs at least {_LEAST_BYTES} bytes; {_HINT}")
        self.secret = secret
        self.digest_key, self.wrapping_key, self._sealing_key, self._signing_key, fingerprint = (
            hmac.digest(secret, f"tidegate {purpose}".encode(), "sha256")
            for purpose in ("digest", "wrap", "seal", "sign", "fingerprint")
        )
        self.fingerprint = fingerprint[:8].hex()

    @classmethod
    def in_variables(cls) -> Self | None:
        return None if (secret := secret_from(VARIABLE)) is None else cls(secret)

    @classmethod
    def if_configured(cls, cluster: Cluster | None = None) -> Self | None:
        """From its variable, or else from the cluster's keychain if there is a KMS key. Raises KeysUnavailable."""
        from tidegate.keychain.keychain import Keychain

        if (master := cls.in_variables()) or not kms.configured_kms():
            return master
        if not cluster:
            raise UsageError(f"with {kms.VARIABLE}, the master key is in Kafka, so pass the Cluster to read it from")
        return cls(Keychain(cluster).require().open().master)

    @classmethod
    def from_environment(cls, cluster: Cluster | None = None) -> Self:
        if (master := cls.if_configured(cluster)) is None:
            hint = f"give it what the workers have, or if there is no key yet, {_HINT}"
            raise UsageError(f"neither {VARIABLE} nor {VARIABLE}_FILE is set, nor {kms.VARIABLE}; {hint}")
        return master

    def digest(self, scope: str, text: str) -> str:
        """Stands for a text, which cannot be told from it without this key."""
        return hmac.digest(self.digest_key, f"{scope}\0{text}".encode(), "sha256")[:16].hex()

    def sign(self, data: bytes) -> str:
        return hmac.digest(self._signing_key, data, "sha256").hex()

    def seal(self, plain: bytes) -> str:
        return sealing.seal(self._sealing_key, plain)

    def open(self, sealed: str) -> bytes:
        if (plain := sealing.unseal(self._sealing_key, sealed)) is None:
            raise TidegateError("it was sealed with another master key, or has been altered")
        return plain
