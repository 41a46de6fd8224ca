"""The records of the keychain topic. docs/key-formats.md describes them."""

import hmac
import secrets
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from tidegate.keychain.kms import VARIABLE, KeysUnavailable, Kms, configured_kms
from tidegate.keychain.master import MasterKey
from tidegate.keychain.sealing import new_key, seal, unseal

SECRETS_KEY = "secrets"
# In place of a KMS key's URI.
BY_MASTER_KEY = "the master key"


class _Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        populate_by_name=True,
        ser_json_bytes="base64",
        val_json_bytes="base64",
        hide_input_in_errors=True,
        defer_build=True,
    )

    def encode(self) -> bytes:
        return self.model_dump_json(by_alias=True).encode()


class Stage(_Model):
    """Which wrapping keys are in use."""

    # Of the newest. The master key gives generation 0.
    generation: int = 0
    # The generation before it still wraps some keys.
    rotating: bool = False
    # Once this is set, no new key may be saved under that generation. It is where the keys topic ended just before.
    closed_at: int | None = None

    @property
    def oldest(self) -> int:
        return self.generation - self.rotating

    def accepts(self, generation: int) -> bool:
        """Whether a key that is already saved under a generation is sure to be kept."""
        return generation == self.generation or (generation == self.oldest and self.closed_at is None)


class Reader(_Model):
    keyspace: str
    key: bytes = Field(repr=False)


class Secrets(_Model):
    master: bytes = Field(repr=False)
    # By the variable that each stands in for.
    hash_keys: dict[str, bytes] = Field(default={}, repr=False)
    wrapping_keys: dict[int, bytes] = Field(default={}, repr=False)
    readers: dict[str, Reader] = {}


class Sealed(_Model):
    """The secrets under a data key of their own, which the KMS key wraps."""

    version: Literal[1] = 1
    # The audit entry that was stored with this record names it too.
    change: str
    wrapped_by: str
    # The master key's fingerprint.
    master: str
    stage: Stage
    data_key: str
    secrets: str = ""

    @classmethod
    def of(cls, contents: Secrets, stage: Stage, kms: Kms | None) -> Self:
        data_key, master = new_key(), MasterKey(contents.master)
        sealed = cls(
            change=secrets.token_hex(16),
            wrapped_by=kms.uri if kms else BY_MASTER_KEY,
            master=master.fingerprint,
            stage=stage,
            data_key=kms.wrap(data_key) if kms else master.seal(data_key),
        )
        sealed.secrets = seal(data_key, contents.encode(), sealed._bound())
        # A login that may only encrypt would otherwise store what it cannot get back.
        sealed.open(master, kms)
        return sealed

    def open(self, master: MasterKey | None = None, kms: Kms | None = None) -> Secrets:
        """By default with what the variables give. Never with the KMS key that it names, which anyone could write."""
        if self.wrapped_by == BY_MASTER_KEY:
            # Under a KMS key, an old master key that has leaked must not be enough to put another keychain there.
            if not (master := (None if configured_kms() else master) or MasterKey.in_variables()):
                raise KeysUnavailable(
                    "the keychain is not under a KMS key; run `tidegate keys init` with the master key"
                )
            data_key = master.open(self.data_key)
        elif (kms := kms or configured_kms()) and kms.uri == self.wrapped_by:
            data_key = kms.unwrap(self.data_key)
        else:
            given = f"is {kms.uri}" if kms else "is not set"
            raise KeysUnavailable(f"the keychain is under the KMS key {self.wrapped_by!r}, and {VARIABLE} {given}")
        if (plain := unseal(data_key, self.secrets, self._bound())) is None:
            raise KeysUnavailable("the keychain has been altered, and does not open")
        return Secrets.model_validate_json(plain)

    def _bound(self) -> str:
        stage = self.stage
        return f"{self.change}/{stage.oldest}/{stage.generation}/{'' if stage.closed_at is None else stage.closed_at}"


class Grant(_Model):
    """What a reader's key opens: its keyspace's wrapping key of each generation."""

    version: Literal[1] = 1
    name: str
    keyspace: str
    keys: dict[int, str]


def grant_key(reader_key: bytes) -> str:
    """The key of a reader's record."""
    return f"reader/{hmac.digest(reader_key, b'tidegate reader', 'sha256')[:16].hex()}"
