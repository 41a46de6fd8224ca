"""The latest violation events of each policy. They are not checkpointed: their own topic rebuilds them."""

from collections.abc import Iterable, Mapping

import orjson

from tidegate.server.figures.index import Index, as_json
from tidegate.server.figures.records import ViolationEvent
from tidegate.server.figures.results import History, Violation
from tidegate.server.figures.rollups import DAY, now

KEPT_EVENTS = 10_000
MAX_PAGE = 500
_KEPT_TIME = 8 * DAY
_FIELDS = ["time", "group", "route", "topic", "partition", "offset", "rules", "message", "blocked", "watch_only"]
_COLUMNS = ", ".join(f'"{field}"' for field in _FIELDS)
# A record has one row: its first, unless its route reports it again, or another one really blocks it.
_INSERT = f"""
INSERT INTO history (policy, {_COLUMNS})
SELECT {", ".join(f"json_extract(value, '$.{field}')" for field in ["policy", *_FIELDS])} FROM json_each(?) WHERE true
ON CONFLICT (policy, topic, "partition", "offset") DO UPDATE
SET id = (SELECT max(id) + 1 FROM history), ({_COLUMNS}) = ({", ".join(f'excluded."{field}"' for field in _FIELDS)})
WHERE ("group", route) = (excluded."group", excluded.route)
    OR (excluded.blocked AND NOT excluded.watch_only) > (blocked AND NOT watch_only)"""
_TRIM = """
DELETE FROM history WHERE id IN (
    SELECT id FROM history WHERE policy = :policy AND (time < :oldest OR id <= (
        SELECT id FROM history WHERE policy = :policy ORDER BY id DESC LIMIT 1 OFFSET :kept
    ))
)"""


def resume(index: Index, checkpoint: str) -> dict[int, int]:
    """Where to read on from. A history that went with other checkpoints is another cluster's, and is dropped."""
    query = 'SELECT "partition", position FROM history_positions WHERE checkpoint = ?'
    if not (positions := dict(index.writer.execute(query, [checkpoint]))):
        index.writer.execute("DELETE FROM history")
        index.writer.execute("DELETE FROM history_positions")
    return positions


def add(index: Index, events: Iterable[ViolationEvent], checkpoint: str, positions: Mapping[int, int]) -> None:
    index.writer.execute(_INSERT, [as_json(list(map(vars, events)))])
    rows = [(checkpoint, *position) for position in positions.items()]
    index.writer.executemany("INSERT OR REPLACE INTO history_positions VALUES (?, ?, ?)", rows)


def policies(index: Index) -> list[str]:
    return [policy for [policy] in index.writer.execute("SELECT DISTINCT policy FROM history")]


def trim(index: Index, policy: str, oldest: int = 0) -> None:
    index.writer.execute(_TRIM, {"policy": policy, "oldest": max(oldest, now() - _KEPT_TIME), "kept": KEPT_EVENTS})


def page(index: Index, policy: str, limit: int, before: int | None) -> History:
    limit = max(1, min(limit, MAX_PAGE))
    before = 2**62 if before is None else max(0, min(before, 2**62))
    query = f"SELECT id, {_COLUMNS} FROM history WHERE policy = ? AND id < ? ORDER BY id DESC LIMIT ?"
    violations = [
        Violation(id, time, group, route, topic, partition, offset, orjson.loads(rules), message, *map(bool, flags))
        for id, time, group, route, topic, partition, offset, rules, message, *flags in index.select(
            query, policy, before, limit + 1
        )
    ]
    return History(violations[:limit], violations[limit - 1].id if len(violations) > limit else None)
