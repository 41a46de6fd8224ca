"""Moves are flows within one record, so they name no node. A chain of them composes into one."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Literal

from tidegate.gdpr.lineage.connectors.config import UnreadableConfig
from tidegate.gdpr.lineage.flow import Column, Flow, Part

Path = tuple[str, ...]
Kind = Literal["copy", "derived", "unknown"]
PARTS: tuple[Part, ...] = ("value", "key", "headers")
_MAX_PAIRS = 250_000


def move(
    part: Part,
    source: Path = (),
    target: Path | None = None,
    *,
    into: Part | None = None,
    kind: Kind = "copy",
    without: Iterable[Path] = (),
) -> Flow:
    arrives = Column("", into or part, source if target is None else target)
    return Flow(Column("", part, source), arrives, kind, frozenset(without))


EVERYTHING = [move(part) for part in PARTS]
UNKNOWN = [move(part, kind="unknown") for part in PARTS]


def within(part: Part, *moves: Flow) -> list[Flow]:
    """The moves of one part, with the others as they are."""
    return [*moves, *(move(other) for other in PARTS if other != part)]


def select(part: Part, names: Iterable[str]) -> list[Flow]:
    """Those top-level fields, or with none the whole part."""
    return [move(part, (name,)) for name in names] or [move(part)]


def rename(part: Part, paths: Mapping[Path, Path]) -> list[Flow]:
    return within(part, move(part, without=paths), *(move(part, old, new) for old, new in paths.items()))


def then(first: list[Flow], second: list[Flow]) -> list[Flow]:
    if len(first) * len(second) > _MAX_PAIRS:
        raise UnreadableConfig("its transforms move too many fields to follow")
    return merged(flow for earlier in first for later in second if (flow := _join(earlier, later)))


def merged(moves: Iterable[Flow]) -> list[Flow]:
    """One for each pair of ends: a field is left out only if every way leaves it out."""
    ways: dict[Flow, frozenset[Path]] = {}
    for each in moves:
        other = ways.get(ends := replace(each, without=frozenset()), each.without)
        both = (each.without, other)
        ways[ends] = frozenset(path for path in each.without | other if all(_is_left_out(path, one) for one in both))
    return [replace(ends, without=without) for ends, without in ways.items()]


def _is_left_out(path: Path, without: Iterable[Path]) -> bool:
    return any(_below(path, left_out) is not None for left_out in without)


def between(source: str, target: str, moves: Iterable[Flow]) -> list[Flow]:
    return [
        replace(each, source=replace(each.source, node=source), target=replace(each.target, node=target))
        for each in moves
    ]


def _below(path: Path, prefix: Path) -> Path | None:
    return path[len(prefix) :] if path[: len(prefix)] == prefix else None


def _narrow(flow: Flow, rest: Path) -> Flow | None:
    """A copy, for one path below its source."""
    if _is_left_out(rest, flow.without):
        return None
    without = frozenset(below for left_out in flow.without if (below := _below(left_out, rest)))
    source, target = (replace(end, path=end.path + rest) for end in (flow.source, flow.target))
    return Flow(source, target, "copy", without)


def _join(earlier: Flow, later: Flow) -> Flow | None:
    if earlier.target.part != later.source.part:
        return None
    if (rest := _below(later.source.path, earlier.target.path)) is not None:
        first, second = _narrow(earlier, rest) if earlier.kind == "copy" else earlier, later
        if first is None:
            return None
    elif (rest := _below(earlier.target.path, later.source.path)) is not None:
        if (narrowed := _narrow(later, rest) if later.kind == "copy" else later) is None:
            return None
        first, second = earlier, narrowed
    else:
        return None
    if first.kind == second.kind == "copy":
        return Flow(first.source, second.target, "copy", first.without | second.without)
    return Flow(first.source, second.target, "unknown" if "unknown" in (first.kind, second.kind) else "derived")
