"""Lineage and the inventory, for a terminal."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text
from rich.tree import Tree

from tidegate.cli.history import printable
from tidegate.gdpr.inventory import Inventory
from tidegate.gdpr.lineage import Lineage, PersonalField
from tidegate.gdpr.lineage.model import POSSIBLY, kind_of, name_of

# A longer chain goes on in a tree of its own, so that it stays on the screen.
_MAX_HOPS = 5
_NOTHING = 'No personal data was found. Mark a field with "gdpr" or a tag, or try tidegate gdpr scan.'


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else 200)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _field_lines(fields: Sequence[PersonalField], possibly: bool) -> list[Text]:
    lines = dict.fromkeys((field.label, field.meaning, field.searchable) for field in fields)
    known = [_text(f"{label}: ") + _text(meaning, "cyan" if finds else "dim") for label, meaning, finds in lines]
    return known + [_text(POSSIBLY, "yellow")] * possibly


def _place(lineage: Lineage, node: str) -> Text:
    if store := lineage.store(node):
        note = "source" if store.role == "source" else store.deleting
        return _text(lineage.title(node), "bold") + _text(f" ({note})", "dim")
    return _text(f"topic {name_of(node)}", "bold") + _text(" (on another cluster)" * (node in lineage.remotes), "dim")


def print_tree(lineage: Lineage) -> None:
    onward: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for link in lineage.personal_links:
        onward[link.source].setdefault(link.via, []).append(link.target)
    targets = {link.target for link in lineage.personal_links}
    shown: set[str] = set()
    # A topic that is only unread is left to the list at the end. What is still unshown after the starts is a cycle.
    starts = [node for node in sorted({*lineage.fields, *onward}) if lineage.known(node) or node in onward]
    pending = sorted(starts, key=lambda node: node in targets)

    def branch(node: str, hops: int) -> Tree:
        if node in shown or (hops > _MAX_HOPS and node in onward):
            return Tree(_place(lineage, node) + _text(", see above" if node in shown else ", see below", "dim"))
        shown.add(node)
        lines = _field_lines(lineage.known(node), lineage.possibly(node))
        tree = Tree(Text("\n  ").join([_place(lineage, node), *lines]))
        for via, ends in onward.get(node, {}).items():
            step = _text(f"{kind_of(via)} {name_of(via)}", "magenta")
            carrier = tree.add(step + _text(" (unresolved)" if lineage.reasons(via) else "", "yellow"))
            carrier.children += [branch(end, hops + 1) for end in ends]
            pending[:0] = [end for end in ends if end not in shown]
        return tree

    console = _console()
    while pending:
        if (node := pending.pop(0)) not in shown:
            console.print(branch(node, 0), "")
    _print_unresolved(console, lineage)
    _print_remotes(console, lineage)


def print_inventory(inventory: Inventory) -> None:
    console, lineage = _console(), inventory.lineage

    def table(headings: Sequence[str], rows: Iterable[Sequence[Sequence[str | Text]]]) -> None:
        grid = Table(box=None, pad_edge=False)
        for heading in headings:
            grid.add_column(heading, overflow="fold")
        for row in rows:
            grid.add_row(
                *(Text("\n").join(_text(each) if isinstance(each, str) else each for each in cell) for cell in row)
            )
        if grid.row_count:
            console.print(grid, "")

    table(
        ["TOPIC", "CLEANUP", "RETENTION", "PERSONAL DATA"],
        (
            [[each.name], [each.cleanup], [each.retention], _field_lines(each.fields, each.possibly_personal)]
            for each in inventory.topics
        ),
    )
    for kind in ("connector", "processor", "route"):
        table(
            [kind.upper(), "READS", "WRITES", "PERSONAL DATA"],
            (
                [
                    [each.name],
                    *([_place(lineage, node) for node in ends] for ends in (each.reads, each.writes)),
                    each.tags,
                ]
                for each in inventory.of_kind(kind)
            ),
        )
    _print_unresolved(console, lineage)
    _print_remotes(console, lineage)
    if inventory.unannotated:
        console.print(
            _text("Nobody has annotated or declared these; `tidegate gdpr scan` samples them:", "bold yellow")
        )
    for topic in inventory.unannotated:
        console.print(_text(f"  topic {topic.name}"), soft_wrap=True)
    if not inventory.has_all_topics:
        console.print(
            _text("Kafka was not asked, so other topics and what routes wrote earlier are not known; give -b.", "dim")
        )


def _print_unresolved(console: Console, lineage: Lineage) -> None:
    if lineage.unresolved:
        console.print(_text(f"Unresolved, and so {POSSIBLY} with all that follows:", "bold yellow"))
    elif not lineage.fields:
        console.print(_text(_NOTHING))
    for each in lineage.unresolved:
        console.print(_text(f"  {kind_of(each.node)} {lineage.title(each.node)}: {each.reason}"), soft_wrap=True)


def _print_remotes(console: Console, lineage: Lineage) -> None:
    if lineage.remotes:
        console.print(_text("On other clusters:", "bold yellow"))
    for node, remote in lineage.remotes.items():
        for note in remote.notes:
            console.print(_text(f"  topic {name_of(node)}: {note}"), soft_wrap=True)
