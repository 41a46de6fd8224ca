import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tidegate.cli import options as shared
from tidegate.cli.groups import with_groups
from tidegate.cli.history import print_columns, printable
from tidegate.cli.kafka_options import KafkaOptions
from tidegate.cli.options import counted, option

if TYPE_CHECKING:
    from tidegate.presence import Heartbeat, RouteState


@with_groups
def status(
    *,
    group: Annotated[str | None, option("--group", metavar="NAME", help="Only the workers of this --group.")] = None,
    kafka_options: KafkaOptions,
    output: shared.Output = "text",
) -> None:
    """Show what each route is doing. Exits 1 if one is paused, stalled, stopped or unknown."""
    from tidegate.status import NO_WORKER, read_status

    found = read_status(kafka_options.open(), group)
    if output == "json":
        routes, workers = list(map(_route_json, found.routes)), list(map(_worker_json, found.workers))
        shared.print_json({"routes": routes, "workers": workers, "problems": found.problems})
    else:
        if found.routes:
            header = ["GROUP", "ROUTE", "STATE", "LAG", "RATE", "WORKERS", "TOPICS"]
            print_columns([[printable(cell) for cell in row] for row in [header, *map(_row, found.routes)]])
        elif not found.problems:
            where = f'in the group "{group}"' if group else "on this cluster"
            print(f"No route has run {where}, as far as this user may see.")
        for route in found.routes:
            notes = [note for note in _route_notes(route) if note != NO_WORKER]
            _print_notes(f"route {route.name} in {route.group}", notes)
        if any(NO_WORKER in route.problems for route in found.routes):
            _print_notes("each stopped route", [NO_WORKER])
        for worker in found.workers:
            unloaded = [f"its latest policies did not load: {each}" for each in worker.load_problems]
            _print_notes(f"worker {worker.id} in {worker.group}", unloaded + worker.own_problems)
    for problem in found.problems:
        print(f"error: {problem}", file=sys.stderr)
    raise typer.Exit(0 if found.is_well else 1)


def _row(route: "RouteState") -> list[str]:
    return [
        route.group,
        route.name,
        route.state,
        "unknown" if route.lag is None else f"{route.lag:,}",
        "-" if route.rate is None else f"{route.rate:,.1f}/s",
        str(len(route.workers)),
        shared.flow(route.source, route.destination, route.destination_cluster) if route.source else "unknown",
    ]


def _route_notes(route: "RouteState") -> list[str]:
    return [
        *route.problems,
        *filter(None, [route.blocking]),
        *(
            f"suspected leak ({each.kind}): {each.path} in the {each.part}, seen in {counted(each.records, 'record')}"
            for each in route.leaks
        ),
        *(f"not listed by keep: {each.path}" for each in route.unlisted),
        *(["there are more such fields, which the workers' logs name"] if route.more_sightings else []),
    ]


def _print_notes(title: str, notes: list[str]) -> None:
    if notes:
        print(f"\n{printable(title)}:", *(f"  {printable(note)}" for note in notes), sep="\n")


def _route_json(route: "RouteState") -> dict[str, Any]:
    fields = vars(route) | {
        "leaks": [each.model_dump() for each in route.leaks],
        "unlisted": [each.model_dump(include={"part", "path"}) for each in route.unlisted],
    }
    fields["moreSightings"] = fields.pop("more_sightings")
    fields["destinationCluster"] = fields.pop("destination_cluster")
    return fields


def _worker_json(worker: "Heartbeat") -> dict[str, Any]:
    return {
        "group": worker.group,
        "id": worker.id,
        "loadProblems": worker.load_problems,
        "problems": worker.own_problems,
    }
