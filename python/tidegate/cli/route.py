"""`tidegate route`, and `tidegate accept-loss`."""

from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tidegate.cli import history as reading
from tidegate.cli import options as shared
from tidegate.cli.acting import Actor, enter, who
from tidegate.cli.groups import with_groups
from tidegate.cli.kafka_options import KafkaOptions, RouteKafkaOptions
from tidegate.cli.options import counted, option, print_json
from tidegate.cli.registry_options import RouteRegistryOptions
from tidegate.errors import UsageError

if TYPE_CHECKING:
    from tidegate.rebuild import Moment, Rebuild

commands = typer.Typer()
route = typer.Typer(no_args_is_help=True, help="Show a route's history, write its destination again, or retire it.")
commands.add_typer(route, name="route")

RouteName = Annotated[str, typer.Argument(metavar="NAME", help="The route.")]
Group = Annotated[str, option("--group", metavar="NAME", help="The workers' --group.")]
Yes = Annotated[bool, option("--yes", help="Carry out the plan. Without it, nothing changes.")]

_NOT_YET = "Nothing was changed. Pass --yes to carry this out."


@route.command()
@with_groups
def history(
    *,
    name: RouteName,
    group: Group = "tidegate",
    kafka_options: RouteKafkaOptions,
    output: shared.Output = "text",
) -> None:
    """When each set of policies came into force, what changed, and over which offsets."""
    from tidegate.rebuild import timeline

    moments = timeline(kafka_options.open(), group, name)
    if output == "json":
        return print_json([_as_json(moment) for moment in moments])
    if not moments:
        print("It ran before routes had a history, under unknown masks. The next worker to run it starts one.")
    for moment in moments:
        where = (
            shared.flow(moment.source, moment.destination, moment.destination_cluster)
            if moment.source
            else moment.event
        )
        lines = [*moment.changes]
        if moment.source:
            names = "unknown" if moment.policies is None else ", ".join(each.name for each in moment.policies) or "none"
            lines += [f"policies: {names}", *(_stretch(**asdict(each)) for each in moment.offsets)]
        print(f"{_time(moment)}  {where}", *(f"  {reading.printable(line)}" for line in lines), sep="\n")
    return None


@route.command()
@with_groups
def rebuild(
    *,
    name: RouteName,
    files: reading.OptionalFiles = None,
    stored: reading.Stored = False,
    yes: Yes = False,
    accept_data_loss: Annotated[
        bool, option("--accept-data-loss", help="Rebuild though the source no longer reaches back as far.")
    ] = False,
    unmask: Annotated[
        bool, option("--unmask", help="Rebuild without a mask or block that the route last ran with.")
    ] = False,
    rekey: Annotated[bool, option("--rekey", help="Accept a hash key other than the one the route has used.")] = False,
    group: Group = "tidegate",
    guarantee: shared.Guarantee = "exactly-once",
    actor: Actor = None,
    kafka_options: RouteKafkaOptions,
    registry_options: RouteRegistryOptions,
    cluster: shared.ClusterName = None,
    output: shared.Output = "text",
) -> None:
    """Empty the route's destination, and write it again under today's policies. This purges a leak."""
    from tidegate.policies import load
    from tidegate.rebuild import Rebuild
    from tidegate.worker import LogSettings, Worker, WorkerOptions

    LogSettings().apply()
    kafka = kafka_options.open()
    policies = load(files or [], cluster=cluster, stored=reading.stored_resources(kafka, files, stored))
    registry = registry_options.open(kafka.settings)
    options = WorkerOptions(
        group, guarantee=guarantee, cluster=cluster, accept_data_loss=accept_data_loss, rekey=rekey, follow=stored
    )
    plan = Rebuild(kafka, policies, name, options, schemas=registry)
    if output == "text":
        _print_plan(plan, kafka.elsewhere.settings.bootstrap_servers if kafka.elsewhere else None)
    if yes:
        worker = Worker(files or [], kafka, plan.worker_options, registry)
        details = {
            "group": group,
            "destinations": [each.destination for each in plan.rewrites],
            "losesData": bool(plan.losses),
            "unmasks": bool(plan.unmasked),
            "rekey": rekey,
        }
        plan.empty(unmask=unmask, announce=partial(enter, kafka, actor, "route.rebuild", f"Route/{name}", details))
        worker.run()
        plan.verify()
    if output == "json":
        told = {"rewrites": [_camel(asdict(each)) for each in plan.rewrites], "losses": plan.losses}
        print_json({"route": name, "rebuilt": yes, **told, "unmasked": plan.unmasked, "notes": plan.notes})
    else:
        needed = ["--accept-data-loss"] * bool(plan.losses) + ["--unmask"] * bool(plan.unmasked)
        print(f'Rebuilt the route "{name}".' if yes else _NOT_YET.replace("--yes", " ".join(["--yes", *needed])))


@route.command()
@with_groups
def retire(
    *,
    name: RouteName,
    yes: Yes = False,
    group: Group = "tidegate",
    actor: Actor = None,
    kafka_options: RouteKafkaOptions,
    output: shared.Output = "text",
) -> None:
    """Remove the group and the position of a route that no worker runs any more."""
    from tidegate.rebuild import Retirement

    plan = Retirement(kafka := kafka_options.open(), group, name)
    if output == "text" and not plan.done:
        print(f'Removes the group "{plan.consumer_group}" and the recorded position.')
        print("A route of this name would then start afresh, and copy its source again.")
        for destination in plan.destinations:
            print(f'"{destination}" stays, and the route\'s history stays as long as it does.')
        for address in sorted(plan.unreached):
            print(f"The cluster at {address} is not told, unless you pass it as --destination-bootstrap-servers.")
    if yes:
        details = {"group": group, "destinations": plan.destinations}
        plan.carry_out(announce=partial(enter, kafka, actor, "route.retire", f"Route/{name}", details))
    if output == "json":
        print_json(
            {
                "route": name,
                "retired": yes or plan.done,
                "group": plan.consumer_group,
                "destinations": plan.destinations,
            }
        )
    else:
        print(f'The route "{name}" is retired.' if yes or plan.done else _NOT_YET)


@commands.command("accept-loss")
@with_groups
def accept_loss(
    *,
    topic: Annotated[str, typer.Argument(metavar="TOPIC", help="The internal topic that an error named.")],
    yes: Yes = False,
    actor: Actor = None,
    kafka_options: KafkaOptions,
) -> None:
    """Go on with an internal topic as it is now, after it was deleted or restored from a backup."""
    from tidegate.keys import restoring
    from tidegate.storage import Table, topics, versioned

    kafka = kafka_options.open()
    remembered = {each.on(kafka): each for each in topics.REMEMBERED}
    if not (lost := remembered.get(topic)):
        raise UsageError(f"TOPIC is one of: {', '.join(remembered)}")
    table = Table(kafka, lost, versioned)
    if not table.is_lost():
        print(f'"{topic}" is not known to have been deleted, so there is nothing to accept.')
    elif yes:
        announce = partial(enter, kafka, actor, "accept-loss", f"Topic/{topic}")
        if lost is topics.KEYCHAIN:
            restoring.require_restored_keychain(kafka)
            table.accept_loss()
            # Only now, since the entry is signed with a key that is in the keychain.
            announce()
            restoring.take_up_keychain(kafka, who(actor))
        else:
            announce()
            if lost is topics.KEYS:
                print(f"Destroyed {counted(restoring.destroy_again(kafka), 'key')} of erased people again.")
                print(
                    "An erasure that an earlier release made is not covered; if it is newer than the backup, repeat it."
                )
            table.accept_loss()
        print(f'"{topic}" is taken as it is now. Restart the workers and the server.')
    else:
        print(f'"{topic}" was deleted. Unless you have restored its records, {lost.loss}.', _NOT_YET, sep="\n")


def _print_plan(plan: "Rebuild", address: str | None) -> None:
    for each in plan.rewrites:
        print(shared.flow(each.source, each.destination, address))
        print(f"  deletes {counted(each.offsets_to_delete, 'offset')}, and reads {each.offsets_to_read:,}")
        print("  (an offset may hold a transaction's marker, and no record)")
        print(f"  policies: {', '.join(each.policies) or 'none'}")
        for change in each.changes:
            print(f"  since the route last ran: {reading.printable(change)}")
    for loss in plan.losses:
        print(f"Needs --accept-data-loss: {loss}.")
    for cause in plan.unmasked:
        print(f"Needs --unmask: {reading.printable(cause)}.")
    print(*plan.notes, sep="\n", flush=True)


def _stretch(partition: int, first: int, end: int | None) -> str:
    offsets = (
        f"from offset {first}" if end is None else f"offsets {first} to {end - 1}" if end > first else "no records"
    )
    return f"partition {partition}: {offsets}"


def _time(moment: "Moment") -> str:
    return f"{datetime.fromtimestamp(moment.time / 1000, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _as_json(moment: "Moment") -> dict[str, Any]:
    policies = None if moment.policies is None else [each.model_dump(by_alias=True) for each in moment.policies]
    return _camel(vars(moment)) | {"time": _time(moment), "policies": policies}


def _camel(fields: dict[str, Any]) -> dict[str, Any]:
    from pydantic.alias_generators import to_camel

    return {to_camel(name): value for name, value in fields.items()}
