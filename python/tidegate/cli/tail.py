import sys
from typing import TYPE_CHECKING, Annotated, Any

import orjson

from tidegate.cli import history
from tidegate.cli import options as shared
from tidegate.cli.groups import with_groups
from tidegate.cli.kafka_options import RouteKafkaOptions
from tidegate.cli.options import option
from tidegate.cli.registry_options import RegistryOptions

if TYPE_CHECKING:
    from tidegate.tail import Shown, Tailed


@with_groups
def tail(
    *,
    route: Annotated[str, option("--route", metavar="NAME", help="The route whose source to read.")],
    files: history.OptionalFiles = None,
    stored: history.Stored = False,
    last: Annotated[
        int | None, option("--last", min=1, max=100_000, metavar="N", help="Show the newest N records, and end.")
    ] = None,
    kafka_options: RouteKafkaOptions,
    registry_options: RegistryOptions,
    cluster: shared.ClusterName = None,
    output: shared.Output = "text",
) -> None:
    """Show a source's records as the route's readers would get them. Writes nothing."""
    from tidegate.policies import load
    from tidegate.tail import Tail

    kafka = kafka_options.open()
    policies = load(files or [], cluster=cluster, stored=history.stored_resources(kafka, files, stored))
    registry = registry_options.open(kafka.settings)
    reader = Tail(policies, kafka, route, registry)
    for warning in reader.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    if not policies.routes[route].destination:
        print("This route only watches, so it has no readers, and only verdicts are shown.", file=sys.stderr)
    records, shown = reader.newest(last) if last else reader.follow(), 0
    if not last:
        print("Waiting for new records. Ctrl-C ends this, and --last N shows earlier ones.", file=sys.stderr)
    for record in records:
        shared.print_json(_as_json(record)) if output == "json" else _print(record)
        sys.stdout.flush()
        shown += 1
    if not shown:
        print("The source holds no records.", file=sys.stderr)


def _print(record: "Tailed") -> None:
    lines = [f"because {reason}" for reason in record.reasons]
    if not record.reasons:
        lines += [f"violates {policy}: {', '.join(rules)}" for policy, rules in record.violations.items()]
    if delivered := record.delivered:
        lines += [f"key: {_as_text(delivered.key)}"] if delivered.key else []
        lines += [f"header {name}: {_as_text(value)}" for name, value in delivered.headers]
        lines.append(f"value: {_as_text(delivered.value) if delivered.value else '(tombstone)'}")
    title = f"{record.topic} {record.partition}:{record.offset} {record.outcome}"
    print(title, *(f"  {history.printable(line)}" for line in lines), sep="\n")


def _as_text(part: "Shown | None") -> str:
    return "null" if not part else f"{part.text} (base64)" if part.encoding == "base64" else part.text


def _as_json(record: "Tailed") -> dict[str, Any]:
    fields = dict(vars(record))
    if delivered := fields.pop("delivered"):
        for name, part in [("key", delivered.key), ("value", delivered.value)]:
            fields[name], fields[f"{name}Encoding"] = _json_part(part)
        fields["headers"] = [
            dict(zip(("name", "value", "encoding"), (name, *_json_part(value)), strict=True))
            for name, value in delivered.headers
        ]
    return fields


def _json_part(part: "Shown | None") -> tuple[object, str | None]:
    if not part:
        return None, None
    return orjson.Fragment(part.text) if part.encoding == "json" else part.text, part.encoding
