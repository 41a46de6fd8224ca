"""Options that several commands share."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

import orjson
import typer

from tidegate.errors import UsageError


def option(name: str, *flags: str, help: str, **details: Any) -> Any:
    """Every option also reads a TIDEGATE_* variable."""
    variable = "TIDEGATE_" + name.removeprefix("--").replace("-", "_").upper()
    return typer.Option(*flags, name, envvar=variable, help=help, **details)


Files = Annotated[list[Path], option("--file", "-f", metavar="PATH", help="A policy file or folder. May repeat.")]
ClusterName = Annotated[
    str | None, option("--cluster", metavar="NAME", help="Leave out targets that name another cluster.")
]
Output = Annotated[Literal["text", "json"], option("--output", "-o", help="How to print the result.")]
Strict = Annotated[bool, option("--strict", help="Exit 1 on a warning or a finding.")]
Guarantee = Annotated[
    Literal["exactly-once", "at-least-once"], option("--guarantee", help="At least once needs no transactions.")
]


def print_json(data: object) -> None:
    sys.stdout.buffer.write(orjson.dumps(data, option=orjson.OPT_APPEND_NEWLINE))


def flow(source: str, destination: str | None, cluster: str | None = None) -> str:
    """`cluster` is the address of the destination's, where that is not the source's."""
    return f"{source} -> {destination or '(watch only)'}" + (f" at {cluster}" if destination and cluster else "")


def counted(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def http_address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not re.fullmatch(r"[0-9]{1,5}", port) or int(port) > 65535:
        raise UsageError("--http takes HOST:PORT, such as 127.0.0.1:9464")
    return host.strip("[]") or "127.0.0.1", int(port)


def stand_in_for_a_stored_hash_key() -> None:
    from tidegate.policies.hash_keys import use_stand_ins

    note = "note: {} is not set and Kafka is not asked for it, so its hashes and tokens are made with a stand-in"
    use_stand_ins(lambda variable: print(note.format(variable), file=sys.stderr))


def require_console() -> None:
    if not all(map(find_spec, ("authlib", "fastapi", "jinja2", "python_multipart"))):
        raise UsageError("this needs the console extra: pip install '.[console]' in a clone")
