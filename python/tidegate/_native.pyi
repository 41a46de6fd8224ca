from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypeAlias, final

from tidegate.outcome import Outcome

__all__ = [
    "MAX_PART_BYTES",
    "VERSION",
    "Batch",
    "Bundle",
    "CompileError",
    "Engine",
    "Plan",
    "Record",
    "RegoPolicy",
    "RegoRule",
    "Relay",
    "Schema",
    "Verdict",
    "evaluate",
]

_Data: TypeAlias = bytes | bytearray | str | None

_Lookup: TypeAlias = Callable[[str, str, str, bool], Schema | None]

VERSION: str
MAX_PART_BYTES: int

class CompileError(Exception): ...

@final
class Schema:
    def __new__(cls, source: bytes) -> Self: ...
    @staticmethod
    def unusable(cause: str) -> Schema: ...
    @property
    def cause(self) -> str | None: ...
    def encode(self, schema_id: int, json: bytes) -> bytes: ...
    def to_json(self, framed: bytes) -> bytes: ...

@final
class Plan:
    def advise(self, schema: Schema, of_keys: bool) -> list[str]: ...

@final
class RegoRule: ...

@final
class RegoPolicy:
    @property
    def may_hash(self) -> bool: ...

@final
class Bundle:
    @staticmethod
    def from_source(files: bytes, data: str) -> Bundle: ...
    @staticmethod
    def from_wasm(modules: list[bytes], data: str) -> Bundle: ...
    def rule(self, entrypoint: str, whole_record: bool) -> RegoRule: ...
    def policy(self, spec: bytes) -> RegoPolicy: ...
    def ask(self, entrypoint: str, values: list[bytes]) -> list[str | None]: ...

@final
class Engine:
    def __new__(
        cls,
        spec: bytes,
        read_schema: Callable[[str], str],
        rego_rules: dict[str, RegoRule] | None = None,
        rego_policies: list[RegoPolicy] | None = None,
    ) -> Self: ...
    def plan(self, spec: bytes, value_schema: Schema | None = None, key_schema: Schema | None = None) -> Plan: ...

@final
class Record:
    def __new__(
        cls,
        topic: str,
        value: _Data,
        key: _Data = None,
        headers: Iterable[tuple[str, _Data]] | Mapping[str, _Data] | None = None,
        partition: int = 0,
        offset: int = 0,
        timestamp: int | None = None,
    ) -> Self: ...
    @property
    def topic(self) -> str: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def headers(self) -> list[tuple[str, bytes | None]]: ...
    @property
    def partition(self) -> int: ...
    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int | None: ...

@final
class Verdict:
    @property
    def outcome(self) -> Outcome: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> list[tuple[str, bytes | None]]: ...
    @property
    def violations(self) -> dict[str, list[str]]: ...
    @property
    def reasons(self) -> list[str]: ...

@final
class Batch:
    def __new__(cls, messages: list[Any]) -> Self: ...
    def __len__(self) -> int: ...
    @property
    def events(self) -> list[Any]: ...
    @property
    def size(self) -> int: ...
    def resolve(self, plans: Mapping[str, Plan], lookup: _Lookup) -> None: ...
    def next_offsets(self) -> dict[tuple[str, int], int]: ...
    def split_off(self) -> Batch: ...

@final
class Relay:
    def __new__(cls, event_rate: int) -> Self: ...
    def submit(
        self, batch: Batch, plans: Mapping[str, Plan], refusal: tuple[str, bool, bool] | None = None
    ) -> None: ...
    def deliver(self, produce: Callable[..., object], wait: Callable[[], object], keep: int) -> None: ...
    def drain(self) -> bytes: ...

def evaluate(
    records: Batch | Iterable[Record], plans: Mapping[str, Plan], lookup: _Lookup | None = None
) -> list[Verdict]: ...
