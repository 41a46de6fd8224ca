"""Exports, plans and statuses on a terminal, and as JSON."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from rich.console import Console
from rich.progress import Progress as Bar
from rich.table import Table
from rich.text import Text

from tidegate.cli.options import counted
from tidegate.gdpr.erasure import Hold, Plan, Status, Step
from tidegate.gdpr.erasure.model import STILL_STOPPED, PastExport
from tidegate.gdpr.export import Export
from tidegate.gdpr.search import Progress

_COLOURS = {"none": "green", "signed": "green", "wait": "yellow", "manual": "yellow", "blocked": "red", "unread": "red"}


def _plain(text: str, style: str = "") -> Text:
    return Text("".join(each if each.isprintable() else "?" for each in text), style)


def say(text: str, style: str = "") -> None:
    Console().print(_plain(text, style), soft_wrap=True)


def table(headings: Sequence[str], rows: Sequence[Sequence[str | Text]]) -> None:
    shown = Table(box=None, pad_edge=False)
    for heading in headings:
        shown.add_column(heading, overflow="fold")
    for row in rows:
        shown.add_row(*(_plain(cell) if isinstance(cell, str) else cell for cell in row))
    console = Console()
    # In a pipe, one line a row.
    (console if console.is_terminal else Console(width=10_000)).print(shown)


@contextmanager
def scanning() -> Iterator[Progress]:
    """A bar on a terminal, and otherwise a line for each topic."""
    console, seen = Console(stderr=True), set()
    with Bar(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Scanning", total=None)

        def advance(topic: str, done: int, total: int) -> None:
            bar.update(task, description=f"Scanning {topic}", completed=done, total=total)
            if not console.is_terminal and topic not in seen:
                seen.add(topic)
                console.out(f"scanning {topic}: {counted(total, 'offset')}", highlight=False)

        yield advance


def show_export(export: Export) -> None:
    rows = [
        (each.name, f"{each.records:,}", f"{each.uncertain:,}", ", ".join(sorted(each.withheld)))
        if each.searched
        else (each.name, "not read", "", "")
        for each in export.topics
    ]
    table(["Topic", "Records", "Uncertain", "Withheld"], rows)
    if any(each.withheld for each in export.topics):
        say("Withheld fields may be other people's. A Topic's `people` says whose each is, and --own TAG claims a tag.")
    for each in (each for each in export.topics if each.unmet):
        say(f"Check the spelling in `people`: no record of {each.name} had {', '.join(each.unmet)}.", "yellow")
    if export.uncertain:
        say("Uncertain records have the text in a field that is not known to be an identifier, and were left out.")
    for store in export.stores:
        say(f"May hold more: {store.system} {store.name} ({store.role} {store.connector})")
    for each in (each for each in export.topics if each.elsewhere):
        say(f"May hold more: whatever reads {each.name} on its own cluster")
    for gap in export.gaps:
        say(f"Not read: {gap}", "yellow")


def _steps(steps: Sequence[Step]) -> None:
    rows = []
    for step in steps:
        action, text = step.action if not step.signed else "signed", step.text
        if step.signed:
            text = f"by {step.signed.actor} on {step.signed.time:%Y-%m-%d}: {step.signed.note}".removesuffix(": ")
        elif step.needs:
            text += f"; needs --override {step.needs}"
        rows.append((step.id, _plain(action, _COLOURS.get(action, "cyan")), text))
    if rows:
        table(["Step", "Action", "Detail"], rows)


def show_holds(holds: Sequence[Hold]) -> None:
    for hold in holds:
        placed = f"by {hold.actor} since {hold.time:%Y-%m-%d}"
        say(f"Under a legal hold ({hold.id}, {hold.tag}) {placed}: {hold.reason}", "red")


def show_what_a_hold_stops(done: Sequence[str]) -> None:
    if not done:
        return say("Nothing has been erased, and nothing will be until every hold is released.")
    say(f"Already done, and not undone by the hold: {'; '.join(done)}.", "yellow")
    return say(STILL_STOPPED)


def _held(result: Plan | Status) -> None:
    show_holds(result.holds)
    if result.holds:
        show_what_a_hold_stops(result.done)


def show_plan(plan: Plan) -> None:
    if plan.resumes:
        say(f"This goes on with the open request {plan.resumes}.")
    say(f"Received on {plan.received}, and due by {plan.deadline}.")
    _steps(plan.steps)
    _held(plan)


def show_status(status: Status) -> None:
    due = f", {'overdue since' if status.overdue else 'due by'} {status.deadline}" if status.state == "pending" else ""
    about = ", ".join(filter(None, [status.tag, status.reference]))
    say(f"Request {status.id} ({about}): {status.state}{due}", "red" if status.overdue else "bold")
    if status.state == "complete" and status.checked:
        say(
            f"That is as of the scan of {status.checked:%Y-%m-%d %H:%M} UTC, and it is not scanned again. To look for"
            " newer records, plan a new erasure with: tidegate gdpr erase --subject",
            "yellow",
        )
    _steps(status.steps)
    _held(status)


def show_requests(requests: Sequence[Status], exports: Sequence[PastExport]) -> None:
    rows = [
        (
            each.id,
            each.reference,
            each.tag,
            "overdue" if each.overdue else each.state,
            str(each.received),
            str(each.deadline),
        )
        for each in requests
    ]
    table(["Request", "Reference", "Tag", "State", "Received", "Deadline"], rows)
    for each in exports:
        reference = f" ({each.reference})" if each.reference else ""
        say(f"Export {each.id}{reference} by {each.actor} on {each.time:%Y-%m-%d}: {counted(each.records, 'record')}")


def as_json(result: Plan | Status) -> dict[str, Any]:
    return {
        "version": 1,
        **asdict(result),
        "steps": [asdict(step) | {"pending": step.pending} for step in result.steps],
    }
