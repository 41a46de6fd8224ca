import codecs
import sys
from collections import Counter
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import Annotated, Any, Literal, cast

import orjson
import typer

from tidegate._native import MAX_PART_BYTES, Record, Verdict
from tidegate.cli.options import (
    ClusterName,
    Files,
    Output,
    RegistryAuth,
    RegistryCa,
    RegistryToken,
    SchemaRegistry,
    counted,
    open_registry,
    option,
    print_json,
)
from tidegate.errors import UsageError
from tidegate.outcome import Outcome

_CHUNK_BYTES = 1024 * 1024


def check(
    files: Files,
    topic: Annotated[
        str, option("--topic", "-t", metavar="TOPIC", help="Apply what a record on this topic would meet.")
    ],
    file: Annotated[Path | None, typer.Argument(help="One record value a line; by default standard input.")] = None,
    format: Annotated[
        Literal["auto", "json", "string", "bytes"], option("--format", help="How to read each line.")
    ] = "auto",
    schema: Annotated[
        Path | None, option("--schema", metavar="FILE", help="Check each line as a record of this .avsc or .proto.")
    ] = None,
    schema_registry: SchemaRegistry = None,
    registry_auth: RegistryAuth = None,
    registry_token: RegistryToken = None,
    registry_ca: RegistryCa = None,
    cluster: ClusterName = None,
    output: Output = "text",
    route: Annotated[
        str | None, option("--route", metavar="NAME", help="The route to follow, where several read the topic.")
    ] = None,
) -> None:
    """Try policies on JSON lines, with no Kafka. Prints what is forwarded, and exits 1 on a violation or block."""
    from tidegate.policies import load
    from tidegate.policies.schema_files import read_schema
    from tidegate.samples import SampleEncoding, passages

    policies = load(files, cluster=cluster)
    writer_schema = read_schema(schema) if schema else None
    registry = open_registry(schema_registry, registry_auth, registry_token, registry_ca)
    if registry and not (writer_schema := writer_schema or registry.latest(f"{topic}-value")):
        raise UsageError(f'the registry has no subject "{topic}-value"; name a schema with --schema')
    encoding = SampleEncoding(writer_schema)
    passage, *others = passages(policies, topic, encoding, route, format)
    for warning in policies.mask_warnings():
        print(warning.render("warning"), file=sys.stderr)
    if others:
        names = ", ".join(f'"{each.route}"' for each in others)
        print(f'warning: this follows the route "{passage.route}"; for {names}, pass --route', file=sys.stderr)
    if not passage.policies:
        print(f'warning: no policy targets "{topic}", so nothing is checked or masked', file=sys.stderr)
    name = "stdin" if file in (None, Path("-")) else str(file)
    try:
        stream = cast(BufferedIOBase, sys.stdin.buffer) if file is None or name == "stdin" else file.open("rb")
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    outcomes: Counter[Outcome] = Counter()
    flagged: Counter[Outcome] = Counter()
    with stream:
        for lines in _numbered_lines(stream, name):
            verdicts = passage.evaluate(
                [Record(topic, encoding.encode(line, f"{name}:{number}"), offset=number - 1) for number, line in lines]
            )
            for (number, _), verdict in zip(lines, verdicts, strict=True):
                outcomes[verdict.outcome] += 1
                flagged[verdict.outcome] += bool(verdict.reasons)
                value = encoding.decode(verdict.value)
                if output == "json":
                    print_json(_as_json(number, verdict, value, as_text=passage.format in ("string", "bytes")))
                    continue
                if verdict.outcome is Outcome.FORWARD:
                    sys.stdout.buffer.write((value or b"") + b"\n")
                for reason in verdict.reasons:
                    print(
                        f"{name}:{number}: {'blocked' if verdict.outcome is Outcome.BLOCK else 'violation'}: {reason}",
                        file=sys.stderr,
                    )
            sys.stdout.buffer.flush()
    forwarded, blocked = outcomes[Outcome.FORWARD], outcomes[Outcome.BLOCK]
    summary = f"{forwarded:,} forwarded ({flagged[Outcome.FORWARD]:,} with violations), {blocked:,} blocked"
    if dropped := outcomes[Outcome.DROP]:
        summary += f", {dropped:,} dropped"
    print(f"{counted(outcomes.total(), 'record')}: {summary}", file=sys.stderr)
    raise typer.Exit(1 if flagged.total() else 0)


def _numbered_lines(stream: BufferedIOBase, name: str) -> Iterator[list[tuple[int, bytes]]]:
    """The lines that have arrived, in batches, so that a slow pipe gets its answers at once."""
    number, unfinished = 0, b""
    while True:
        chunk = stream.read1(_CHUNK_BYTES)
        if number == 0 and not unfinished and chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise UsageError(f"{name}:1: the input is not UTF-8 text; save it as UTF-8")
        *lines, rest = (chunk or b"\n").split(b"\n")
        if lines:
            lines[0], unfinished = unfinished + lines[0], b""
        unfinished += rest
        if len(unfinished) > 4 * MAX_PART_BYTES:
            raise UsageError(
                f"{name}:{number + 1}: the line is far past the limit of {MAX_PART_BYTES >> 20} MiB for a record"
            )
        numbered = [
            (at, line.removeprefix(codecs.BOM_UTF8).removesuffix(b"\r")) for at, line in enumerate(lines, number + 1)
        ]
        number += len(lines)
        yield [(at, line) for at, line in numbered if line.strip()]
        if not chunk:
            return


def _as_json(line: int, verdict: Verdict, content: bytes | None, *, as_text: bool) -> dict[str, Any]:
    value: Any = content and content.decode(errors="replace")
    if content and not as_text:
        try:
            orjson.loads(content)
            # As it is, so that 1.10 and long integers stay exact.
            value = orjson.Fragment(content)
        except orjson.JSONDecodeError:
            pass
    return {
        "line": line,
        "outcome": verdict.outcome,
        "value": value,
        "headers": {name: header and header.decode(errors="replace") for name, header in verdict.headers},
        "violations": verdict.violations,
        "reasons": verdict.reasons,
    }
