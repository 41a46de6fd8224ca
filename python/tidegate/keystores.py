"""The key and trust stores that a Java client's `ssl.*` settings name, as PEM text."""

import base64
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import pkcs12

from tidegate.errors import PolicyError, UsageError
from tidegate.textfile import read_bytes

# All that `pem_of` reads. A store's type is told by its content, since keytool writes PKCS12 under any file name.
STORE_SETTINGS = frozenset(
    [
        *(f"ssl.truststore.{name}" for name in ("location", "password", "type", "certificates")),
        *(f"ssl.keystore.{name}" for name in ("location", "password", "type", "key", "certificate.chain")),
        "ssl.key.password",
    ]
)
_JAVA_FORMATS = {b"\xfe\xed\xfe\xed": "JKS", b"\xce\xce\xce\xce": "JCEKS"}
# A value that was continued over several lines has lost its line breaks, so none is expected.
_BLOCK = re.compile(rb"-----BEGIN ([A-Z0-9 ]+)-----([A-Za-z0-9+/=\s]+)-----END \1-----")


class StoreError(UsageError):
    def __init__(self, message: str, setting: str = "") -> None:
        super().__init__(message)
        # The one that is to blame.
        self.setting = setting


@dataclass(frozen=True)
class Pem:
    """Each is None where the settings name none."""

    authorities: str | None = None
    # The client's own certificate, then those that issued it.
    chain: str | None = None
    # Not encrypted.
    key: str | None = field(default=None, repr=False)


def pem_of(settings: Mapping[str, str], prefix: str = "") -> Pem:
    """Reads the settings whose names start with `prefix` and then `ssl.`. Raises StoreError."""
    stores = _Stores(settings, f"{prefix}ssl.")
    return Pem(stores.authorities(), *stores.identity())


def is_java_store(path: Path) -> bool:
    return path.is_file() and read_bytes(path)[:4] in _JAVA_FORMATS


class _Stores:
    def __init__(self, settings: Mapping[str, str], prefix: str) -> None:
        self._settings, self._prefix = settings, prefix

    def authorities(self) -> str | None:
        if text := self._get(name := "truststore.certificates"):
            certificates = self._from_pem(name, text)[1]
        elif self._get(name := "truststore.location"):
            certificates = self._from_file("truststore")[1]
        else:
            return None
        if not certificates:
            raise self._error(name, "holds no certificate")
        return _text(certificates)

    def identity(self) -> tuple[str | None, str | None]:
        if text := self._get(name := "keystore.key") + self._get("keystore.certificate.chain"):
            key, chain = self._from_pem(name, text)
        elif self._get(name := "keystore.location"):
            key, chain = self._from_file("keystore")
        else:
            return None, None
        if not key:
            raise self._error(name, "holds no private key")
        if not (own := [each for each in chain if each.public_key() == key.public_key()]):
            raise self._error(name, "has a private key, but no certificate of that key")
        plain = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        return _text([own[0], *(each for each in chain if each not in own)]), key.private_bytes(*plain).decode()

    def _from_file(self, store: str) -> tuple[PrivateKeyTypes | None, list[x509.Certificate]]:
        name = f"{store}.location"
        path = Path(self._settings[self._prefix + name])
        try:
            content = read_bytes(path)
        except PolicyError as error:
            raise self._error(name, f"names {path}: {error.problems[0].message}") from None
        if kind := _JAVA_FORMATS.get(content[:4]):
            old, new = shlex.quote(str(path)), shlex.quote(f"{path.with_suffix('')}-converted.p12")
            command = f"keytool -importkeystore -srckeystore {old} -destkeystore {new} -deststoretype PKCS12"
            raise self._error(name, f"names a {kind} store, which only Java reads; convert it with: {command}")
        if b"-----BEGIN " in content:
            return self._from_pem(name, content)
        try:
            key, own, others = pkcs12.load_key_and_certificates(content, self._get(f"{store}.password") or None)
        except (ValueError, UnsupportedAlgorithm):
            cause = f"either {self._prefix}{store}.password is wrong, or the file is neither PKCS12 nor PEM"
            raise self._error(name, f"names {path}, which cannot be opened: {cause}") from None
        return key, [own, *others] if own else others

    def _from_pem(self, name: str, text: bytes) -> tuple[PrivateKeyTypes | None, list[x509.Certificate]]:
        key, certificates, blocks = None, [], _BLOCK.findall(text)
        if len(blocks) != text.count(b"-----BEGIN "):
            raise self._error(name, "holds PEM that is cut short, or a key that is encrypted but not in PKCS #8")
        for label, body in blocks:
            encrypted = label.startswith(b"ENCRYPTED")
            try:
                if label == b"CERTIFICATE":
                    certificates.append(x509.load_der_x509_certificate(base64.b64decode(body)))
                elif label.endswith(b"PRIVATE KEY") and name.startswith("keystore"):
                    password = self._get("key.password") if encrypted else None
                    key = serialization.load_der_private_key(base64.b64decode(body), password)
            except (ValueError, TypeError, UnsupportedAlgorithm):
                locked = f"holds a key that {self._prefix}key.password does not open"
                raise self._error(name, locked if encrypted else f"holds a damaged {label.decode().lower()}") from None
        return key, certificates

    def _get(self, name: str) -> bytes:
        return self._settings.get(self._prefix + name, "").encode(errors="replace")

    def _error(self, name: str, fault: str) -> StoreError:
        return StoreError(f"{self._prefix}{name} {fault}", self._prefix + name)


def _text(certificates: Sequence[x509.Certificate]) -> str:
    return "".join(each.public_bytes(serialization.Encoding.PEM).decode() for each in certificates)
