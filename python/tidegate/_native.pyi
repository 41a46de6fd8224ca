from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypeAlias, final

from tidegate.outcome import Outcome

__all__ = [
    "MAX_PART_BYTES",
    "VERSION",
    "Batch",
    "CompileError",
    "Engine",
    "Plan",
    "Record",
    "Relay",
    "Verdict",
    "evaluate",
]

_Data: TypeAlias = bytes | bytearray | str | None

VERSION: str
MAX_PART_BYTES: int

class CompileError(Exception): ...

@final
class Plan: ...

@final
class Engine:
    def __new__(cls, spec: bytes, read_schema: Callable[[str], str]) -> Self: ...
    def plan(self, spec: bytes) -> Plan: ...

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
    def next_offsets(self) -> dict[tuple[str, int], int]: ...
    def split_off(self) -> Batch: ...

@final
class Relay:
    event_allowance: int
    def __new__(cls) -> Self: ...
    def send(
        self,
        batch: Batch,
        plans: Mapping[str, Plan],
        produce: Callable[..., object],
        wait: Callable[[], object],
        refusal: tuple[str, bool, bool] | None = None,
    ) -> None: ...
    def drain(self) -> bytes: ...

def evaluate(records: Batch | Iterable[Record], plans: Mapping[str, Plan]) -> list[Verdict]: ...
