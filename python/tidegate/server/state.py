"""What the server keeps in Kafka, and the one way to change it."""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

from tidegate.audit import AuditLog, Change, Event
from tidegate.kafka import Cluster
from tidegate.policies import alerts
from tidegate.server.actor import ALERT, KINDS, Actor
from tidegate.server.refusals import NotFound
from tidegate.storage.topics import RESOURCES, SERVER, InternalTopic
from tidegate.store import Snapshot, Store, Stored

# Whose a deleted policy was, and when. Its group keeps the records that it blocked.
FORMER_POLICY = "FormerPolicy"

T = TypeVar("T")


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def _topic_of(kind: str) -> InternalTopic:
    return RESOURCES if kind in KINDS and kind != ALERT else SERVER


class View:
    """Both topics at one moment."""

    def __init__(self, resources: Snapshot, private: Snapshot) -> None:
        self.resources = resources
        self._snapshots = {RESOURCES: resources, SERVER: private}

    def get(self, kind: str, name: str) -> Stored | None:
        return self._snapshots[_topic_of(kind)].entries.get(f"{kind}/{name}")

    def all(self, kind: str) -> dict[str, Stored]:
        return self._snapshots[_topic_of(kind)].all(kind)

    def visible(self, actor: Actor, kind: str, name: str) -> Stored:
        if (stored := self.get(kind, name)) and actor.sees(stored.data):
            return stored
        raise NotFound(kind, name)


class Draft(View):
    """Collects one atomic change. What it reads is from before that change."""

    def __init__(self, resources: Snapshot, private: Snapshot, actor: str) -> None:
        super().__init__(resources, private)
        self.changes: dict[tuple[str, str], Stored | None] = {}
        self.events: list[Event] = []
        self.actor = actor

    def put(self, kind: str, name: str, data: dict[str, Any], action: str | None = None) -> None:
        self._record(action or ("update" if self.get(kind, name) else "create"), kind, name, data)
        self.note(kind, name, data)

    def note(self, kind: str, name: str, data: dict[str, Any]) -> None:
        """Housekeeping, which is stored only along with another change."""
        before, now = self.get(kind, name), now_ms()
        self.changes[kind, name] = Stored(
            data=data,
            created_at=before.created_at if before else now,
            created_by=before.created_by if before else self.actor,
            updated_at=now,
            updated_by=self.actor,
        )

    def remove(self, kind: str, name: str, action: str | None = "delete") -> None:
        """With no `action` it is housekeeping, which is stored only along with another change."""
        self.changes[kind, name] = None
        if action:
            self._record(action, kind, name, None)

    def _record(self, action: str, kind: str, name: str, after: dict[str, Any] | None) -> None:
        before = self.get(kind, name)
        shown = (without_secrets(data) if data else None for data in (before.data if before else None, after))
        self.events.append(Event(self.actor, action, f"{kind}/{name}", *shown))

    def after(self, kind: str, name: str) -> Stored | None:
        return self.changes.get((kind, name), self.get(kind, name))

    def documents(self) -> list[dict[str, Any]]:
        """What workers would load after the change."""
        changed = {f"{kind}/{name}": new for (kind, name), new in self.changes.items() if _topic_of(kind) == RESOURCES}
        kept = {key: stored for key, stored in {**self.resources.entries, **changed}.items() if stored}
        return [stored.data for stored in kept.values()]

    def as_change(self) -> Change:
        changes = self.changes.items()
        return Change(
            self.events, [(_topic_of(k), f"{k}/{name}", new.encode() if new else None) for (k, name), new in changes]
        )


def without_secrets(data: dict[str, Any]) -> dict[str, Any]:
    if data.get("kind") == ALERT:
        return alerts.without_secrets(data)
    if uri := data.get("spec", {}).get("bundleUri"):
        parts = urlsplit(uri)
        shown = parts._replace(netloc=parts.netloc.rpartition("@")[2], query=parts.query and "hidden", fragment="")
        return data | {"spec": data["spec"] | {"bundleUri": shown.geturl()}}
    return {name: value for name, value in data.items() if name not in ("hash", "passwordHash")}


class State:
    def __init__(self, cluster: Cluster) -> None:
        self.audit_log = AuditLog(cluster)
        self.stores = {topic: Store(cluster, topic) for topic in (RESOURCES, SERVER)}
        self._changing = threading.Lock()
        # Where this server's last change ends in each topic, until the stores have read it.
        self._unread: dict[InternalTopic, int] = {}

    def view(self) -> View:
        """Another server's change shows here a moment after it is stored."""
        return View(*(store.wait() for store in self.stores.values()))

    def draft(self, actor: str) -> Draft:
        return Draft(self.stores[RESOURCES].latest(), self.stores[SERVER].latest(), actor)

    def change(self, actor: str, edit: Callable[[Draft], T]) -> T:
        """`edit` runs again if another server gets in between, so it must decide from the draft alone."""
        results: list[T] = []

        def prepare() -> Change:
            results.append(edit(draft := self.draft(actor)))
            return draft.as_change()

        with self._changing:
            self._catch_up()
            _, self._unread = self.audit_log.commit(prepare)
            self._catch_up()
        return results[-1]

    def _catch_up(self) -> None:
        for topic, store in self.stores.items():
            store.wait(self._unread.get(topic, 0))
        self._unread = {}
