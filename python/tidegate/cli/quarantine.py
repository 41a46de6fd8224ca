"""`tidegate quarantine`."""

import sys
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import orjson
import typer

from tidegate.cli import history
from tidegate.cli import options as shared
from tidegate.cli.acting import Actor, enter
from tidegate.cli.groups import with_groups
from tidegate.cli.history import printable
from tidegate.cli.kafka_options import KafkaOptions, RouteKafkaOptions
from tidegate.cli.options import counted, option
from tidegate.cli.registry_options import RegistryOptions, RouteRegistryOptions
from tidegate.errors import UsageError

if TYPE_CHECKING:
    from tidegate.kafka import Cluster
    from tidegate.quarantine import Entry, Filter

commands = typer.Typer()
group_of_commands = typer.Typer(no_args_is_help=True, help="Inspect blocked records, and replay them.")
commands.add_typer(group_of_commands, name="quarantine")

# An audit entry is one record.
_MAX_NAMED_IDS = 500

Topics = Annotated[
    list[str] | None,
    option("--quarantine", metavar="TOPIC", help="By default the routes' own, or tidegate.quarantine. May repeat."),
]
Route = Annotated[str | None, option("--route", metavar="NAME", help="Only what this route blocked.")]
Policy = Annotated[str | None, option("--policy", metavar="NAME", help="Only what this policy blocked.")]
Source = Annotated[str | None, option("--topic", metavar="TOPIC", help="Only records of this source.")]


@group_of_commands.command("list")
@with_groups
def list_entries(
    *,
    files: history.OptionalFiles = None,
    stored: history.Stored = False,
    quarantines: Topics = None,
    route: Route = None,
    policy: Policy = None,
    topic: Source = None,
    since: history.Since = None,
    until: history.Until = None,
    limit: Annotated[
        int | None, option("--limit", min=1, max=100_000, metavar="N", help="Only the newest N, newest first.")
    ] = None,
    kafka_options: KafkaOptions,
    output: shared.Output = "text",
) -> None:
    """List blocked records, each with its reasons and what its replay came to."""
    from tidegate.quarantine import Quarantine

    wanted = _filter(route, policy, topic, since, until)
    kafka = kafka_options.open()
    topics = quarantines or _quarantines(kafka, files, stored)
    missing = sorted(set(topics) - kafka.topics().keys())
    for name in missing:
        print(f'warning: "{printable(name)}" does not exist, or this user may not describe it', file=sys.stderr)
    quarantine = Quarantine(kafka, topics)
    entries = quarantine.newest(wanted, limit) if limit else quarantine.entries(wanted)
    (_print_array if output == "json" else _print_entries)(entries)


@group_of_commands.command()
@with_groups
def show(
    *,
    entry_id: Annotated[str, typer.Argument(metavar="ID", help="TOPIC:PARTITION:OFFSET, as list prints it.")],
    files: history.OptionalFiles = None,
    stored: history.Stored = False,
    kafka_options: KafkaOptions,
    registry_options: RegistryOptions,
    output: shared.Output = "text",
) -> None:
    """Print one blocked record, masked as the quarantine holds it."""
    from tidegate.quarantine import EntryId, Quarantine

    wanted = EntryId.parse(entry_id)
    kafka = kafka_options.open()
    topics = _quarantines(kafka, files, stored) if files or stored else [wanted.topic]
    contents = Quarantine(kafka, topics).show(wanted)
    shown = contents.to_json(registry_options.open(kafka.settings))
    if output == "json":
        shared.print_json(shown)
        return
    entry = contents.entry
    rows = [["id", str(entry.id)], ["blocked", _time(entry.time)], ["route", entry.route], ["source", _source(entry)]]
    rows += [["state", entry.state], *(["reason", reason] for reason in entry.reasons)]
    rows += (["header", f"{each['name']}: {_part(each['value'], each['encoding'])}"] for each in shown["headers"])
    rows += ([name, _part(shown[name], shown[f"{name}Encoding"])] for name in ("key", "value"))
    history.print_columns([[name, printable(text)] for name, text in rows])


@group_of_commands.command()
@with_groups
def replay(
    *,
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="By default every entry that the filters let through.")
    ] = None,
    files: history.OptionalFiles = None,
    stored: history.Stored = False,
    quarantines: Topics = None,
    route: Route = None,
    policy: Policy = None,
    topic: Source = None,
    since: history.Since = None,
    until: history.Until = None,
    group: Annotated[str, option("--group", metavar="NAME", help="The workers' --group.")] = "tidegate",
    actor: Actor = None,
    kafka_options: RouteKafkaOptions,
    registry_options: RouteRegistryOptions,
    cluster: shared.ClusterName = None,
    output: shared.Output = "text",
) -> None:
    """Pass the originals of blocked records through today's policies. A second run repeats no record."""
    from tidegate.policies import load
    from tidegate.quarantine import EntryId, Quarantine, quarantines_of, replay

    if ids and any([route, policy, topic, since, until]):
        raise UsageError("give either ids or filters")
    wanted = [EntryId.parse(each) for each in ids] if ids else _filter(route, policy, topic, since, until)
    kafka = kafka_options.open()
    policies = load(files or [], cluster=cluster, stored=history.stored_resources(kafka, files, stored))
    if not policies.routes or (route and route not in policies.routes):
        raise UsageError(f'there is no route "{printable(route)}"' if route else "a replay needs the workers' routes")
    registry = registry_options.open(kafka.settings)

    def announce(entries: list["Entry"]) -> None:
        routes, named = Counter(each.route for each in entries), [str(each.id) for each in entries[:_MAX_NAMED_IDS]]
        enter(kafka, actor, "quarantine.replay", "Quarantine", {"group": group, "routes": routes, "ids": named})

    with history.progress_bar("replay") as progress:
        quarantine = Quarantine(kafka, quarantines or quarantines_of(policies))
        results = replay(
            policies, quarantine, wanted, group=group, schemas=registry, progress=progress, announce=announce
        )
    if output == "json":
        shared.print_json([each.to_json() for each in results])
    else:
        for each in results:
            print(printable(f"{each.entry.id}  {each.result}  {'; '.join(each.reasons)}".rstrip()))
    totals = Counter(each.result for each in results)
    summary = ", ".join(f"{count:,} {result}" for result, count in totals.most_common()) or "nothing to replay"
    print(f"{counted(len(results), 'entry', 'entries')}: {summary}", file=sys.stderr)
    raise typer.Exit(1 if totals["refused"] else 0)


def _filter(route: str | None, policy: str | None, topic: str | None, since: str | None, until: str | None) -> "Filter":
    from tidegate.quarantine import Filter

    return Filter(route, policy, topic, history.moment(since, "--since"), history.moment(until, "--until"))


def _quarantines(kafka: "Cluster", files: list[Path] | None, stored: bool) -> list[str]:
    """Nothing is compiled, so that listing needs no hash key."""
    from tidegate.policies import resources
    from tidegate.policies.catalog import Catalog
    from tidegate.quarantine.reader import DEFAULT_QUARANTINE

    given = history.stored_resources(kafka, files, stored) if stored else []
    routes = Catalog(files or [], given).all(resources.Route)
    return sorted({route.spec.quarantine for route in routes.values()}) or [DEFAULT_QUARANTINE]


def _print_array(entries: Iterable["Entry"]) -> None:
    """An entry at a time, since they may not fit in memory."""
    opening = b"["
    for entry in entries:
        sys.stdout.buffer.write(opening + orjson.dumps(entry.to_json()))
        opening = b",\n"
    sys.stdout.buffer.write(b"[]\n" if opening == b"[" else b"]\n")


def _print_entries(entries: Iterable["Entry"]) -> None:
    count = 0
    for entry in entries:
        told = [str(entry.id), _time(entry.time), entry.route, _source(entry), entry.state, "; ".join(entry.reasons)]
        print(printable("  ".join(told)))
        count += 1
    print(counted(count, "entry", "entries"), file=sys.stderr)


def _source(entry: "Entry") -> str:
    return f"{entry.topic}:{entry.partition}:{entry.offset}"


def _time(milliseconds: int) -> str:
    try:
        return f"{datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=milliseconds):%Y-%m-%dT%H:%M:%SZ}"
    except OverflowError:
        return str(milliseconds)


def _part(text: str | None, encoding: str) -> str:
    return "(none)" if text is None else f"(base64) {text}" if encoding == "base64" else text
