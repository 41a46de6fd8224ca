"""The SQLite file: entries, which mirror the checkpoint topic, and the history of violations."""

import logging
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import orjson

from tidegate.errors import TidegateError, UsageError

log = logging.getLogger("tidegate.server")

# A kind, a policy or route, and which of its entries of that kind.
Key = tuple[str, str, str]
Entry = dict[str, Any]

_APPLICATION, _VERSION = int.from_bytes(b"TIDE"), 1
# One transaction, so that a full disk cannot leave half an index, which would pass for a foreign file.
_SCHEMA = f"""
BEGIN;
CREATE TABLE entries (kind, name, item, start, violations, value, PRIMARY KEY (kind, name, item)) WITHOUT ROWID;
CREATE TABLE history (
    id INTEGER PRIMARY KEY, policy, time, "group", route, topic, "partition", "offset", rules, message, blocked,
    watch_only, UNIQUE (policy, topic, "partition", "offset")
);
CREATE INDEX history_by_policy ON history (policy, id, time);
CREATE TABLE history_positions (checkpoint, "partition" PRIMARY KEY, position);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {_VERSION};
COMMIT;
"""
_PUT = """
INSERT OR REPLACE INTO entries SELECT
    json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]'),
    json_extract(value, '$[3].start'), json_extract(value, '$[3].violations'), json_extract(value, '$[3]')
FROM json_each(?)"""


class Index:
    """One thread writes. Any may `select`, and sees only whole transactions."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        # The writer must `reopen` before it goes on.
        self.damaged = False
        # Why the last `reopen` left the file closed.
        self._unusable: str | None = None
        self._open()

    def close(self) -> None:
        with self._lock:
            self._reader.close()
            self.writer.close()

    def reopen(self) -> None:
        with self._lock:
            self._reader.close()
            self.writer.close()
            self._open()
            self.damaged = False

    def _open(self) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if self._path.is_file() and not self._is_sound():
                # It may be a file of the user's, named by mistake.
                aside = self._path.replace(f"{self._path}.{int(self._path.stat().st_mtime)}.old")
                log.warning("%s is damaged or not this version's index; it is now %s", self._path, aside.name)
            if not self._path.exists() or not self._path.stat().st_size:
                for suffix in ("-wal", "-shm"):
                    Path(f"{self._path}{suffix}").unlink(missing_ok=True)
            self.writer, self._reader = self._connect(), self._connect()
            schema = _SCHEMA if _is_blank(self.writer) else ""
            self.writer.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {schema}")
            self._unusable = None
        except (OSError, sqlite3.Error) as error:
            self._unusable = self._describe(error)
            raise UsageError(self._unusable) from None

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._path, check_same_thread=False)

    def _is_sound(self) -> bool:
        """Raises if the file cannot be examined, which says nothing of its contents."""
        try:
            with closing(self._connect()) as connection:
                checks = ("application_id", "user_version", "quick_check")
                found = [connection.execute(f"PRAGMA {check}").fetchone()[0] for check in checks]
                return found == [_APPLICATION, _VERSION, "ok"] or (found == [0, 0, "ok"] and _is_blank(connection))
        except sqlite3.Error as error:
            if _is_corruption(error):
                return False
            raise

    def _describe(self, error: OSError | sqlite3.Error) -> str:
        if _is_corruption(error):
            return f"the index {self._path} failed, and is being rebuilt: {error}"
        return f"cannot use {self._path} as the index: {error.strerror if isinstance(error, OSError) else error}"

    @contextmanager
    def _noting_damage(self) -> Iterator[None]:
        if self._unusable:
            raise TidegateError(self._unusable)
        try:
            yield
        except sqlite3.Error as error:
            # Whatever the cause: a connection that found the file read-only stays so.
            self.damaged = True
            raise TidegateError(self._describe(error)) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._noting_damage(), self.writer:
            yield

    def select(self, query: str, *arguments: Any) -> list[Any]:
        with self._lock, self._noting_damage():
            return self._reader.execute(query, arguments).fetchall()

    def get(self, key: Key) -> Entry | None:
        """As the writer sees it."""
        row = self.writer.execute("SELECT value FROM entries WHERE (kind, name, item) = (?, ?, ?)", key).fetchone()
        return orjson.loads(row[0]) if row else None

    def put(self, entries: Mapping[Key, Entry | None]) -> None:
        """None deletes."""
        deleted = [key for key, entry in entries.items() if entry is None]
        self.writer.executemany("DELETE FROM entries WHERE (kind, name, item) = (?, ?, ?)", deleted)
        self.writer.execute(_PUT, [as_json([(*key, entry) for key, entry in entries.items() if entry is not None])])


def _is_blank(connection: sqlite3.Connection) -> bool:
    return not connection.execute("SELECT 1 FROM sqlite_master").fetchall()


def _is_corruption(error: Exception) -> bool:
    # The low byte of an extended code is its primary code.
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def as_json(rows: list[Any]) -> str:
    """Many rows cross to and from SQLite as one text. Each row on its own would wait its turn for the GIL."""
    return orjson.dumps(rows).decode()
