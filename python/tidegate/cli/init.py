import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tidegate.cli import options as shared
from tidegate.cli.groups import with_groups
from tidegate.cli.history import print_columns, printable
from tidegate.cli.kafka_options import KafkaOptions
from tidegate.cli.options import counted, option
from tidegate.cli.registry_options import RegistryOptions

if TYPE_CHECKING:
    from tidegate.kafka import Cluster
    from tidegate.starter import SetUp


@with_groups
def init(
    *,
    folder: Annotated[Path, typer.Argument(help="Where to write the policies.")] = Path("policies"),
    topics: Annotated[
        list[str] | None, option("--topic", metavar="NAME", help="A topic to copy, or a prefix and *. May repeat.")
    ] = None,
    destination: Annotated[
        str, option("--destination", metavar="NAME", help="The copy's name, in which * is the topic's.")
    ] = "safe.*",
    records: Annotated[int, option("--records", metavar="N", min=1, help="How many of each topic's newest.")] = 1000,
    kafka_options: KafkaOptions,
    registry_options: RegistryOptions,
    output: shared.Output = "text",
) -> None:
    """List the topics, or write policies for a safe copy of those of --topic."""
    from rich.console import Console
    from rich.text import Text

    from tidegate.starter import set_up

    kafka = kafka_options.open()
    if not (topics := topics or _list_and_ask(kafka, as_json=output == "json")):
        return
    with Console(stderr=True).status("Sampling") as status:
        result = set_up(
            kafka,
            folder,
            topics,
            destination=destination,
            records=records,
            schemas=registry_options.open(kafka.settings),
            progress=lambda topic: status.update(Text(f"Sampling {topic}")),
        )
    if output == "json":
        shared.print_json(_as_json(result))
        return
    _print(result)
    # A registry's URL may hold a password.
    registry = registry_options.schema_registry and re.sub(r"//[^/,]*@", "//", registry_options.schema_registry)
    shown = KafkaOptions(bootstrap_servers=kafka_options.bootstrap_servers, kafka_config=kafka_options.kafka_config)
    given = {
        "-f": folder,
        "-b": shown.bootstrap_servers,
        "--kafka-config": shown.kafka_config,
        "--schema-registry": registry,
    }
    if (prefix := kafka_options.topic_prefix) != shown.topic_prefix:
        given["--topic-prefix"], shown = prefix, replace(shown, topic_prefix=prefix)
    command = shlex.join(str(word) for pair in given.items() if pair[1] for word in pair)
    has_more = kafka_options != shown or registry_options != RegistryOptions(registry)
    print(f"\nRead the keep lists, and then start the copy{', with the same credentials' if has_more else ''}:")
    print(f"  tidegate run {command}")


def _list_and_ask(kafka: "Cluster", *, as_json: bool) -> list[str]:
    from tidegate.starter import sources_of

    topics = sources_of(kafka)
    if as_json:
        shared.print_json({"topics": [{"name": name, "partitions": each.partitions} for name, each in topics.items()]})
    elif not topics:
        print("This cluster has no topic to copy, as far as this user may see.")
    else:
        print_columns([["TOPIC", "PARTITIONS"], *([name, str(each.partitions)] for name, each in topics.items())])
        if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
            return str(typer.prompt("\nWhich topics do you want a safe copy of")).replace(",", " ").split()
        print("\nNothing was written. Choose topics with --topic.", file=sys.stderr)
    return []


def _print(result: "SetUp") -> None:
    for draft, file, records in result.written:
        print(f"Wrote {file}: {draft.source} -> {draft.destination}, from {counted(records, 'record')}")
        rows = [[each.fate, printable(each.path), each.why] for each in draft.values]
        rows.sort(key=lambda row: row[0] != "keep")
        rows += [[each.fate, f"(event) {printable(each.path)}", each.why] for each in draft.events]
        rows += [
            [each.fate, "(key)" if each.path == "$" else f"(key) {printable(each.path)}", ""] for each in draft.keys
        ]
        print_columns([*rows, ["remove", "(headers)", ""]], "  ")
        for note in draft.notes:
            print(f"  {printable(note)}")
    for topic, route in result.skipped.items():
        print(f'Left {topic} alone, since the route "{route}" copies it already.')
    if result.new_key_file:
        print(f"Wrote {result.new_key_file}: the secret key of hashes and tokens. Git ignores it, so back it up.")


def _as_json(result: "SetUp") -> dict[str, Any]:
    written = [
        {
            "file": str(file),
            "route": draft.name,
            "source": draft.source,
            "destination": draft.destination,
            "records": records,
            "fields": {each.path: each.fate for each in draft.values},
            "eventFields": {each.path: each.fate for each in draft.events},
            "notes": draft.notes,
        }
        for draft, file, records in result.written
    ]
    return {"written": written, "skipped": result.skipped, "keyFile": result.new_key_file and str(result.new_key_file)}
