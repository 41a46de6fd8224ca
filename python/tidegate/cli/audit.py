"""`tidegate audit`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from tidegate.cli.groups import with_groups
from tidegate.cli.kafka_options import KafkaOptions
from tidegate.cli.options import Output, counted, option, print_json

if TYPE_CHECKING:
    from tidegate.audit import AuditLog

commands = typer.Typer()
audit = typer.Typer(no_args_is_help=True, help="Read and check the record of who changed what.")
commands.add_typer(audit, name="audit")


def _open(options: KafkaOptions) -> "AuditLog":
    from tidegate.audit import AuditLog

    return AuditLog(options.open())


@audit.command()
@with_groups
def verify(
    *,
    kafka_options: KafkaOptions,
    head: Annotated[
        str | None, option("--head", metavar="HASH", help="The head of an earlier run, which must still be there.")
    ] = None,
    output: Output = "text",
) -> None:
    """Check the hash chain and its signatures. Exits 1 if an entry is altered or missing."""
    result = _open(kafka_options).verify(head and head.strip().lower())
    if output == "json":
        print_json({"intact": not result.problems, **vars(result)})
    elif result.problems:
        print(*result.problems, f"broken: {counted(len(result.problems), 'problem')}", sep="\n")
    else:
        print(f"intact: {counted(result.entries, 'entry', 'entries')}, head {result.head}")
    for caveat in result.caveats if output == "text" else ():
        print(f"note: {caveat}", file=sys.stderr)
    raise typer.Exit(1 if result.problems else 0)


@audit.command("list")
@with_groups
def list_entries(
    *,
    kafka_options: KafkaOptions,
    limit: Annotated[int, option("--limit", min=1, metavar="N", help="How many of the newest entries.")] = 100,
    output: Output = "text",
) -> None:
    """Print the newest entries, oldest first. JSON also has what was before and after."""
    entries = _open(kafka_options).entries(limit)[::-1]
    if output == "json":
        print_json([dict(entry) for entry in entries])
    for entry in entries if output == "text" else ():
        line = f"{entry.sequence:>6}  {entry.time}  {entry.actor}  {entry.action}  {entry.target}"
        print("".join(character if character.isprintable() else "?" for character in line))
