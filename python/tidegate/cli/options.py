"""Options that several commands share."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import orjson
import typer


def option(name: str, *flags: str, help: str, **details: Any) -> Any:
    """Every option also reads a TIDEGATE_* variable."""
    variable = "TIDEGATE_" + name.removeprefix("--").replace("-", "_").upper()
    return typer.Option(*flags, name, envvar=variable, help=help, **details)


Files = Annotated[list[Path], option("--file", "-f", metavar="PATH", help="A policy file or folder. May repeat.")]
ClusterName = Annotated[
    str | None, option("--cluster", metavar="NAME", help="Leave out targets that name another cluster.")
]
Output = Annotated[Literal["text", "json"], option("--output", "-o", help="How to print the result.")]
BootstrapServers = Annotated[
    str | None,
    option("--bootstrap-servers", "-b", metavar="HOST:PORT", help="Kafka's address; by default localhost:9092."),
]
KafkaOptions = Annotated[
    list[str] | None,
    option("--kafka-option", "-X", metavar="NAME=VALUE", help="A librdkafka setting. May repeat."),
]
KafkaConfig = Annotated[
    Path | None, option("--kafka-config", metavar="FILE", help="librdkafka settings, one NAME=VALUE a line.")
]


def print_json(data: object) -> None:
    sys.stdout.buffer.write(orjson.dumps(data, option=orjson.OPT_APPEND_NEWLINE))


def counted(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
