"""The secret that wraps people's keys, and keys the hashes that stand for them."""

import base64
import hmac
import os
from pathlib import Path
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tidegate.errors import TidegateError, UsageError
from tidegate.textfile import read_secret

VARIABLE = "TIDEGATE_MASTER_KEY"
_FILE_VARIABLE = f"{VARIABLE}_FILE"
_LEAST_BYTES = 32
_NONCE_BYTES = 12
_HINT = "make one with: openssl rand -hex 32"


class MasterKey:
    def __init__(self, secret: bytes) -> None:
        if len(secret) < _LEAST_BYTES:
            raise UsageError(f"the master key needs at least {_LEAST_BYTES} bytes; {_HINT}")
        self.digest_key, self.wrapping_key, sealing_key, fingerprint = (
            hmac.digest(secret, f"tidegate {purpose}".encode(), "sha256")
            for purpose in ("digest", "wrap", "seal", "fingerprint")
        )
        self._sealer = AESGCM(sealing_key)
        self.fingerprint = fingerprint[:8].hex()

    @classmethod
    def if_configured(cls) -> Self | None:
        text, file = os.environ.get(VARIABLE), os.environ.get(_FILE_VARIABLE)
        if text and file:
            raise UsageError(f"both {VARIABLE} and {_FILE_VARIABLE} are set; keep one")
        return cls(read_secret(Path(file))) if file else cls(os.fsencode(text)) if text else None

    @classmethod
    def from_environment(cls) -> Self:
        if (master := cls.if_configured()) is None:
            hint = f"give it the key that the workers have, or if there is none yet, {_HINT}"
            raise UsageError(f"neither {VARIABLE} nor {_FILE_VARIABLE} is set; {hint}")
        return master

    def digest(self, scope: str, text: str) -> str:
        """Stands for a text, which cannot be told from it without this key."""
        return hmac.digest(self.digest_key, f"{scope}\0{text}".encode(), "sha256")[:16].hex()

    def seal(self, plain: bytes) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        return base64.urlsafe_b64encode(nonce + self._sealer.encrypt(nonce, plain, None)).decode()

    def open(self, sealed: str) -> bytes:
        try:
            data = base64.urlsafe_b64decode(sealed)
            return self._sealer.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None)
        except (InvalidTag, ValueError):
            raise TidegateError("it was sealed with another master key, or has been altered") from None
