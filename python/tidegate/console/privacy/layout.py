"""Lineage as a drawing: boxes in columns from left to right, and the lines between them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

from tidegate.gdpr.lineage import Lineage
from tidegate.gdpr.lineage.model import POSSIBLY, Link, kind_of, name_of

MAX_PLACES = 150
_PLACE_WIDTH, _CARRIER_WIDTH, _COLUMN_GAP, _ROW_GAP, _MARGIN = 196, 116, 32, 20, 16
_HEAD, _LINE, _MAX_LINES = 46, 18, 6
_SWEEPS = 4


@dataclass(eq=False)
class Box:
    """A topic or store, something that carries between them, or with no node the room for a line to pass."""

    node: str = ""
    caption: str = ""
    title: str = ""
    # Each field's name, what it holds in short, and its tone.
    lines: Sequence[tuple[str, str, str]] = ()
    doubtful: bool = False
    width: int = 0
    height: int = 0
    column: int = 0
    x: float = 0
    y: float = 0
    before: list["Box"] = field(default_factory=list)
    after: list["Box"] = field(default_factory=list)

    @property
    def middle(self) -> float:
        return self.y + self.height / 2


@dataclass(frozen=True)
class Line:
    path: str
    # It closes a cycle, and so runs from right to left.
    backwards: bool


@dataclass(frozen=True)
class Drawing:
    boxes: list[Box]
    lines: list[Line]
    width: float
    height: float


def draw(lineage: Lineage, places: Collection[str], links: Iterable[Link]) -> Drawing:
    boxes = {node: _place(lineage, node) for node in sorted(places)}
    arrows: dict[tuple[Box, Box], None] = {}
    for link in links:
        # A processor joins its inputs. A route or connector takes each topic by itself.
        key = link.via if kind_of(link.via) == "processor" else f"{link.via} {link.source}"
        doubtful = bool(lineage.reasons(link.via))
        carrier = boxes.setdefault(
            key, Box(link.via, kind_of(link.via), name_of(link.via), (), doubtful, _CARRIER_WIDTH, 42)
        )
        arrows |= dict.fromkeys([(boxes[link.source], carrier), (carrier, boxes[link.target])])
    order = _set_columns(list(boxes.values()), arrows)
    ways = [(_way(source, target, order), source.column > target.column) for source, target in arrows]
    columns: dict[int, list[Box]] = defaultdict(list)
    for box in order:
        columns[box.column].append(box)
    width = _arrange([columns[number] for number in sorted(columns)])
    height = max((box.y + box.height for box in order), default=0) + _MARGIN
    shown = sorted(boxes.values(), key=lambda box: (box.x, box.y))
    return Drawing(shown, [Line(_path(way), backwards) for way, backwards in ways], width, height)


def _place(lineage: Lineage, node: str) -> Box:
    fields = sorted(lineage.known(node), key=lambda each: not each.searchable)
    lines = [
        (each.label, each.tag if each.form == "clear" else each.form, "accent" if each.searchable else "plain")
        for each in fields
    ]
    lines, possibly = list(dict.fromkeys(lines)), lineage.possibly(node)
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES - 1 :] = [("", f"and {len(lines) - _MAX_LINES + 1:,} more", "plain")]
    lines += [("", POSSIBLY, "warn")] * possibly
    store = lineage.store(node)
    caption, title = (f"{store.system} {store.role}", store.name) if store else ("topic", name_of(node))
    if remote := lineage.remotes.get(node):
        caption, title = f"topic @{remote.label}", remote.topic
        lines += [("", "contents not known", "warn")] * bool(remote.unseen) + [("", "readers not seen", "plain")]
    return Box(node, caption, title, lines, possibly, _PLACE_WIDTH, _HEAD + (_LINE * len(lines) + 12 if lines else 0))


def _set_columns(boxes: list[Box], arrows: Collection[tuple[Box, Box]]) -> list[Box]:
    """Each box goes right of all that feeds it. A cycle is opened at a place. Returns them from left to right."""
    waiting: dict[Box, set[Box]] = {box: set() for box in boxes}
    for source, target in arrows:
        waiting[target].add(source)
    order: dict[Box, None] = {}
    while waiting:
        # Places come first in `boxes`, and best is one that something has already led to.
        free = [box for box, sources in waiting.items() if sources <= order.keys()]
        for box in free or [min(waiting, key=lambda box: (box.width < _PLACE_WIDTH, not waiting[box] & order.keys()))]:
            box.column = max((source.column + 1 for source in waiting.pop(box) if source in order), default=0)
            order[box] = None
    for box in reversed(order):
        # What nothing feeds sits beside its first reader.
        if not box.column:
            box.column = max(0, min((end.column - 1 for start, end in arrows if start is box), default=0))
    return list(order)


def _way(source: Box, target: Box, order: list[Box]) -> list[Box]:
    """From left to right, with a box added to `order` in each column that it passes."""
    left, right = sorted([source, target], key=lambda box: box.column)
    passes = [Box(column=column) for column in range(left.column + 1, right.column)]
    order += passes
    for one, following in pairwise(way := [left, *passes, right]):
        one.after.append(following)
        following.before.append(one)
    return way


def _arrange(columns: list[list[Box]]) -> float:
    """Pulls each box towards its neighbours, to and fro. Returns the width."""
    x: float = _MARGIN
    for column in columns:
        width, y = max(box.width for box in column), 0
        for box in column:
            box.width = box.width or width
            box.x, box.y = x + (width - box.width) / 2, y
            y += box.height + _ROW_GAP
        x += width + _COLUMN_GAP
    for _ in range(_SWEEPS):
        for column in reversed(columns):
            _stack(column, {box: box.after for box in column})
        for column in columns:
            _stack(column, {box: box.before for box in column})
    top = min((box.y for column in columns for box in column), default=0)
    for box in (box for column in columns for box in column):
        box.y = round(box.y - top + _MARGIN)
    return x - _COLUMN_GAP + _MARGIN


def _stack(column: list[Box], neighbours: dict[Box, list[Box]]) -> None:
    wanted = {box: fmean(each.middle for each in near or [box]) for box, near in neighbours.items()}
    column.sort(key=wanted.__getitem__)
    # Boxes that would overlap form a pile, which lies where its members want to be on average.
    piles: list[tuple[float, list[Box]]] = []
    for box in column:
        top, pile = wanted[box] - box.height / 2, [box]
        while piles and top < piles[-1][0] + (above := sum(each.height + _ROW_GAP for each in piles[-1][1])):
            upper_top, upper = piles.pop()
            top, pile = fmean([upper_top, top - above], [len(upper), len(pile)]), upper + pile
        piles.append((top, pile))
    for top, pile in piles:
        for box in pile:
            box.y, top = top, top + box.height + _ROW_GAP


def _path(way: list[Box]) -> str:
    text = f"M{way[0].x + way[0].width:g} {way[0].middle:g}"
    for left, right in pairwise(way):
        between = (left.x + left.width + right.x) / 2
        text += f"C{between:g} {left.middle:g} {between:g} {right.middle:g} {right.x:g} {right.middle:g}"
        text += "" if right.node else f"h{right.width}"
    return text
