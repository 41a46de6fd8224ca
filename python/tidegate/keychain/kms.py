"""The key that never leaves a KMS: one of Vault's transit engine, or of AWS KMS."""

import base64
import functools
import importlib.util
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tidegate.errors import UsageError
from tidegate.kafka import ClusterError
from tidegate.policies.hash_keys import KMS_VARIABLE
from tidegate.textfile import read_secret, secret_from

VARIABLE = KMS_VARIABLE
_TIMEOUT_SECONDS = 5
_SERVICE_ACCOUNT_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"
# A key policy can require it, and CloudTrail shows it.
_AWS_CONTEXT = {"tidegate": "keychain"}


class KeysUnavailable(ClusterError):
    """The secrets cannot be had just now, and the message says what would help."""


@dataclass(frozen=True)
class Kms(ABC):
    """Each call logs in afresh, since calls are rare and a kept token would expire."""

    uri: str
    name: str
    # Vault's mount, or AWS's region.
    place: str

    def wrap(self, key: bytes) -> str:
        with self._failing("encrypt"):
            return self._wrap(key)

    def unwrap(self, wrapped: str) -> bytes:
        """A process asks for each key once, so it outlasts an outage."""
        return _unwrapped(self, wrapped)

    @abstractmethod
    def _wrap(self, key: bytes) -> str: ...

    @abstractmethod
    def _unwrap(self, wrapped: str) -> bytes: ...

    @contextmanager
    def _failing(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The clients share no type, and pass on those of their HTTP libraries.
            # An object's address would make every attempt a new problem.
            cause = re.sub(r"<[^<>]* at 0x\w+>:? ?", "", " ".join(str(error).split())) or type(error).__name__
            raise KeysUnavailable(f"cannot {action} with the KMS key {self.uri}: {cause[:400]}") from None


@functools.lru_cache(8)
def _unwrapped(kms: Kms, wrapped: str) -> bytes:
    with kms._failing("decrypt"):
        return kms._unwrap(wrapped)


class _HashiVault(Kms):
    def _wrap(self, key: bytes) -> str:
        from hvac.exceptions import Forbidden, InvalidPath

        with self._transit() as transit:
            try:
                # For a login that may create keys, Vault would make one under a mistyped name.
                with suppress(Forbidden):
                    transit.read_key(self.name, mount_point=self.place)
            except InvalidPath:
                raise ValueError("Vault has no such key") from None
            answer = transit.encrypt_data(self.name, base64.b64encode(key).decode(), mount_point=self.place)
        return str(answer["data"]["ciphertext"])

    def _unwrap(self, wrapped: str) -> bytes:
        with self._transit() as transit:
            answer = transit.decrypt_data(self.name, wrapped, mount_point=self.place)
        return base64.b64decode(answer["data"]["plaintext"])

    @contextmanager
    def _transit(self) -> Iterator[Any]:
        import hvac

        setting = os.environ.get
        # hvac itself reads VAULT_ADDR, VAULT_TOKEN, ~/.vault-token and the variables for TLS.
        client = hvac.Client(namespace=setting("VAULT_NAMESPACE") or None, timeout=_TIMEOUT_SECONDS)
        with closing(client.adapter):
            if role := setting("VAULT_ROLE_ID"):
                secret = (secret_from("VAULT_SECRET_ID") or b"").decode() or None
                client.auth.approle.login(role, secret, mount_point=setting("VAULT_AUTH_PATH") or "approle")
            elif role := setting("VAULT_KUBERNETES_ROLE"):
                token = read_secret(Path(setting("VAULT_KUBERNETES_TOKEN_FILE") or _SERVICE_ACCOUNT_TOKEN)).decode()
                client.auth.kubernetes.login(role, token, mount_point=setting("VAULT_AUTH_PATH") or "kubernetes")
            elif not client.token:
                raise ValueError("there is no login; set VAULT_TOKEN, VAULT_ROLE_ID or VAULT_KUBERNETES_ROLE")
            # Such as a token with a line break, which the HTTP library's error would quote.
            if not re.fullmatch(r"[!-~]+", client.token):
                raise ValueError("the token has a space or another character that no token has")
            yield client.secrets.transit


class _AwsKms(Kms):
    def _wrap(self, key: bytes) -> str:
        answer = self._client().encrypt(KeyId=self.name, Plaintext=key, EncryptionContext=_AWS_CONTEXT)
        return base64.b64encode(answer["CiphertextBlob"]).decode()

    def _unwrap(self, wrapped: str) -> bytes:
        blob = base64.b64decode(wrapped)
        answer = self._client().decrypt(KeyId=self.name, CiphertextBlob=blob, EncryptionContext=_AWS_CONTEXT)
        return bytes(answer["Plaintext"])

    def _client(self) -> Any:
        import boto3
        from botocore.config import Config

        retries = {"mode": "standard", "total_max_attempts": 2}
        config = Config(connect_timeout=_TIMEOUT_SECONDS, read_timeout=_TIMEOUT_SECONDS, retries=retries)
        return boto3.Session().client("kms", region_name=self.place, config=config)


def kms_named(uri: str, setting: str = VARIABLE) -> Kms:
    """`setting` is where the URI was given."""
    kms: Kms
    if found := re.fullmatch(r"hashivault://(?:([\w-][\w./-]*)/)?([\w-][\w.-]*)", uri := uri.strip()):
        kms, module, extra = _HashiVault(uri, found[2], found[1] or "transit"), "hvac", "hashivault"
        if not os.environ.get("VAULT_ADDR"):
            raise UsageError(f"{setting} names a key in Vault, so set VAULT_ADDR to Vault's address")
    elif found := re.fullmatch(r"awskms:///?(arn:[\w-]+:kms:([\w-]+):\d+:(?:key|alias)/[\w/-]+)", uri):
        kms, module, extra = _AwsKms(f"awskms://{found[1]}", found[1], found[2]), "boto3", "aws"
    else:
        raise UsageError(f"{setting} takes hashivault://NAME, hashivault://MOUNT/NAME, or awskms:// and a key's ARN")
    if not importlib.util.find_spec(module):
        raise UsageError(f"{kms.uri} needs the {extra} extra: pip install '.[{extra}]' in a clone")
    return kms


def configured_kms() -> Kms | None:
    return kms_named(uri) if (uri := os.environ.get(VARIABLE)) else None
