"""What the commands that read a topic's history share."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from tidegate.cli.options import option
from tidegate.errors import UsageError

if TYPE_CHECKING:
    from tidegate.kafka import Cluster
    from tidegate.kafka.scanner import Progress

OptionalFiles = Annotated[
    list[Path] | None, option("--file", "-f", metavar="PATH", help="A policy file or folder. May repeat.")
]
Stored = Annotated[bool, option("--stored", help="Use the resources that tidegate serve keeps, alone or beside -f.")]
Since = Annotated[
    str | None, option("--since", metavar="TIME", help="From this time on: 2026-01-31T12:00:00Z, or an age such as 2h.")
]
Until = Annotated[str | None, option("--until", metavar="TIME", help="Up to this time, written like --since.")]

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def moment(text: str | None, name: str) -> datetime | None:
    if text is None:
        return None
    if age := re.fullmatch(r"([0-9]{1,5}) ?([smhd])", text.strip()):
        return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
    try:
        time = datetime.fromisoformat(text.strip())
    except ValueError:
        raise UsageError(f"{name} takes a time such as 2026-01-31T12:00:00Z, or an age such as 30m, 2h or 7d") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def stored_resources(cluster: "Cluster", files: list[Path] | None, stored: bool) -> list[dict[str, Any]] | None:
    from tidegate.store import read_snapshot

    if not files and not stored:
        raise UsageError("give the policies with -f/--file, or use those that tidegate serve keeps with --stored")
    return read_snapshot(cluster).documents() if stored else None


@contextmanager
def progress_bar(label: str) -> Iterator["Progress"]:
    """On standard error, and only on a terminal."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def printable(text: str) -> str:
    """Text from a record, which must not reach a terminal as escape sequences."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def print_columns(rows: list[list[str]], indent: str = "") -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(indent + "  ".join(map(str.ljust, row, widths)).rstrip())
