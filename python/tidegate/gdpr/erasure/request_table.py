"""Requests, sign-offs and holds in a compacted topic. Each change is stored with its audit entry, or not at all."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, TypeVar

import orjson
from pydantic import TypeAdapter
from pydantic_core import to_json

from tidegate.audit import AuditLog, Change
from tidegate.errors import TidegateError, UsageError
from tidegate.gdpr.erasure.model import Check, Hold, Request, SignOff, Status, Step, UnknownRequest
from tidegate.kafka import Cluster
from tidegate.keychain.master import VARIABLE, MasterKey
from tidegate.storage import Table
from tidegate.storage.topics import FORMAT_VERSION, REQUESTS, InternalTopic

Record = tuple[InternalTopic, str, bytes | None]
# For each topic, the keys that were given tombstones.
Keys = Mapping[str, Collection[bytes]]
T = TypeVar("T")

_PIECE_CHARACTERS = 500_000
_NOT_BEGUN = Step("workers", "suppress", "nothing has been erased yet; erase again to carry the request out")
_INTERRUPTED = Step("workers", "suppress", "the erasure was interrupted, or is running; erase again to resume it")
_adapter: Callable[[type], TypeAdapter[Any]] = functools.cache(TypeAdapter)


class Book:
    """The topic's contents at one moment, and the records that change them."""

    def __init__(self, table: Mapping[str, bytes], master: MasterKey, topic: str) -> None:
        self._table, self._master, self._topic = table, master, topic
        self._fingerprint = master.fingerprint
        # Under another master key, a person has another digest, and their hold would be overlooked.
        pending = (f"request/{each.id}" for each in self.requests() if not each.completed)
        for key in (*self._under("hold/"), *pending):
            if self._stored(key, object)[0] != self._fingerprint:
                raise UsageError(f'this is not the master key that "{self._topic}" was written with; check {VARIABLE}')

    def _stored(self, key: str, kind: type[T]) -> tuple[str, T]:
        with suppress(ValueError, TypeError, KeyError):
            stored = orjson.loads(self._table[key])
            if stored["version"] == FORMAT_VERSION:
                return stored["masterKey"], _adapter(kind).validate_python(stored["data"])
        raise TidegateError(f'{key!r} in "{self._topic}" is not a record of version {FORMAT_VERSION}')

    def _get(self, key: str, kind: type[T]) -> T:
        return self._stored(key, kind)[1]

    def _under(self, prefix: str) -> list[str]:
        return sorted(key for key in self._table if key.startswith(prefix))

    def put(self, key: str, data: object) -> Record:
        return REQUESTS, key, to_json({"version": FORMAT_VERSION, "masterKey": self._fingerprint, "data": data})

    def put_request(self, request: Request) -> Record:
        return self.put(f"request/{request.id}", request)

    def holds(self, digest: str | None = None) -> list[Hold]:
        """Everybody's or one person's, the oldest first."""
        stored = (self._get(key, Hold) for key in self._under("hold/"))
        # The first release gave a hold no id.
        stored = (replace(hold, id=hold.id or f"{hold.time:%Y%m%d}-{hold.digest[:8]}") for hold in stored)
        return sorted((hold for hold in stored if digest in (None, hold.digest)), key=lambda hold: hold.time)

    def put_hold(self, hold: Hold, identifier: str) -> list[Record]:
        """The identifier is sealed. An erasure needs it to know the held person's hashes and tokens."""
        return [self.put(f"hold/{hold.id}", hold), self.put(f"held/{hold.id}", self._master.seal(identifier.encode()))]

    def forget_hold(self, hold: Hold) -> list[Record]:
        keys = [f"hold/{hold.id}", f"held/{hold.id}"] if f"hold/{hold.id}" in self._table else [f"hold/{hold.digest}"]
        return [(REQUESTS, key, None) for key in keys]

    def held_identifier(self, hold: Hold) -> str | None:
        """None for a hold of the first release."""
        key = f"held/{hold.id}"
        return self._master.open(self._get(key, str)).decode() if key in self._table else None

    def request(self, request_id: str) -> Request:
        if f"request/{request_id}" not in self._table:
            raise UnknownRequest("no erasure request has that id; `tidegate gdpr requests` lists them")
        return self._get(f"request/{request_id}", Request)

    def requests(self) -> list[Request]:
        return [self._get(key, Request) for key in self._under("request/")]

    def open_request(self, digest: str) -> Request | None:
        return next((each for each in self.requests() if each.digest == digest and not each.completed), None)

    def keys(self, request_id: str) -> dict[str, set[bytes]]:
        sealed = "".join(self._get(key, str) for key in self._under(f"keys/{request_id}/"))
        listed = orjson.loads(self._master.open(sealed)) if sealed else {}
        return {topic: set(map(bytes.fromhex, keys)) for topic, keys in listed.items()}

    def add_keys(self, request_id: str, new: Keys) -> list[Record]:
        """A key often is the identifier, so they are sealed. In pieces, because a record's size is limited."""
        known = self.keys(request_id)
        listed = {
            topic: [key.hex() for key in {*known.get(topic, ()), *new.get(topic, ())}] for topic in {*known, *new}
        }
        sealed = self._master.seal(orjson.dumps(listed))
        return [
            self.put(f"keys/{request_id}/{number:06}", sealed[start : start + _PIECE_CHARACTERS])
            for number, start in enumerate(range(0, len(sealed), _PIECE_CHARACTERS))
        ]

    def forget_keys(self, request_id: str) -> list[Record]:
        return [(REQUESTS, key, None) for key in self._under(f"keys/{request_id}/")]

    def with_sign_offs(self, request_id: str, steps: Sequence[Step]) -> list[Step]:
        def signed(step: Step) -> SignOff | None:
            if not step.signable or (key := f"signed/{request_id}/{step.id}") not in self._table:
                return None
            found = self._get(key, SignOff)
            return found if found.covers(step) else None

        return [replace(step, signed=signed(step)) for step in steps]

    def put_check(self, request_id: str, steps: Sequence[Step]) -> list[Record]:
        """A sign-off that has lapsed is deleted, or it would hold again once the newer records have expired."""
        unsigned = (step for step in self.with_sign_offs(request_id, steps) if step.signable and not step.signed)
        lapsed = self._table.keys() & {f"signed/{request_id}/{step.id}" for step in unsigned}
        # Nor does a person's word on another cluster's copy outlast a scan that has found records there.
        found = (
            step.id.replace("topic:", "copy:", 1) for step in steps if step.id.startswith("topic:") and step.records
        )
        lapsed |= self._table.keys() & {f"signed/{request_id}/{each}" for each in found}
        check = self.put(f"check/{request_id}", Check(datetime.now(UTC), steps))
        return [check, *((REQUESTS, key, None) for key in sorted(lapsed))]

    def status(self, request: Request) -> Status:
        key = f"check/{request.id}"
        check = self._get(key, Check) if key in self._table else None
        steps, done = self.with_sign_offs(request.id, check.steps if check else ()), self.done(request)
        if not request.carried_out:
            first = _INTERRUPTED if done else _NOT_BEGUN
            steps = [first, *(step for step in steps if step.id != first.id)]
        holds = [] if request.completed else self.holds(request.digest)
        return Status(
            request.id,
            request.tag,
            request.digest,
            request.actor,
            request.received,
            request.deadline,
            "complete" if request.completed else "pending",
            check.time if check else None,
            steps,
            next(iter(holds), None),
            overdue=not request.completed and datetime.now(UTC).date() > request.deadline,
            reference=request.reference,
            holds=holds,
            done=done,
            carried_out=request.carried_out,
        )

    def done(self, request: Request) -> list[str]:
        """What a request has done that cannot be undone. The first release noted only that it was carried out."""
        unsure = sorted(self.keys(request.id).keys() - request.tombstoned.keys())
        facts = {
            "workers drop the person's later records": request.suppressed or request.carried_out or request.tombstoned,
            f"tombstones are written to {', '.join(sorted(request.tombstoned))}": request.tombstoned,
            f"tombstones may have been written to {', '.join(unsure)}": unsure,
            f"the person's key is destroyed in {', '.join(request.destroyed)}": request.destroyed,
            "any encryption key of the person's is destroyed": request.carried_out and not request.suppressed,
        }
        return [text for text, holds in facts.items() if holds]


class RequestTable:
    def __init__(self, cluster: Cluster, master: MasterKey, audit: AuditLog) -> None:
        self._cluster, self._master, self._audit = cluster, master, audit
        self._table = Table(cluster, REQUESTS, lambda record: record.value or b"")

    def read(self) -> Book:
        # A hold that was placed a moment ago must be seen.
        self._table.refresh(settled=True)
        if self._table.id:
            # Otherwise "no hold" could be one that has expired.
            REQUESTS.check(self._cluster)
        return Book(self._table.entries, self._master, self._table.name)

    def change(self, prepare: Callable[[Book], Change]) -> Book:
        """`prepare` is called again if someone else changed anything meanwhile."""
        self._table.ensure()
        self._audit.commit(lambda: prepare(self.read()))
        return self.read()
