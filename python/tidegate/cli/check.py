import re
import sys
from collections import Counter
from io import BufferedIOBase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

import orjson
import typer

from tidegate._native import Record, Verdict
from tidegate.blocking import remedy
from tidegate.cli.groups import with_groups
from tidegate.cli.options import (
    ClusterName,
    Files,
    Output,
    counted,
    option,
    print_json,
    stand_in_for_a_stored_hash_key,
)
from tidegate.cli.registry_options import RegistryOptions
from tidegate.errors import UsageError
from tidegate.jsontext import Value
from tidegate.outcome import Outcome
from tidegate.sample_input import Layout, read_samples

if TYPE_CHECKING:
    from tidegate.policies import PolicySet


@with_groups
def check(
    *,
    files: Files,
    topic: Annotated[
        str, option("--topic", "-t", metavar="TOPIC", help="Apply what a record on this topic would meet.")
    ],
    file: Annotated[
        Path | None, typer.Argument(help="Record values, as lines or JSON; by default standard input.")
    ] = None,
    format: Annotated[
        Literal["auto", "json", "string", "bytes"], option("--format", help="How to read each line.")
    ] = "auto",
    schema: Annotated[
        Path | None,
        option("--schema", metavar="FILE", help="Check each line as a record of this .avsc, .proto or .json."),
    ] = None,
    registry_options: RegistryOptions,
    cluster: ClusterName = None,
    output: Output = "text",
    route: Annotated[
        str | None, option("--route", metavar="NAME", help="The route to follow, where several read the topic.")
    ] = None,
    layout: Annotated[
        Layout, option("--input", help="lines: a record a line. json: values and arrays of records, laid out any way.")
    ] = "auto",
) -> None:
    """Try policies on sample records, with no Kafka. Prints what is forwarded, and exits 1 on a violation or block."""
    from tidegate.policies import load
    from tidegate.policies.model import did_you_mean
    from tidegate.policies.schema_files import read_schema
    from tidegate.samples import SampleEncoding, passages

    stand_in_for_a_stored_hash_key()
    policies = load(files, cluster=cluster)
    writer_schema = read_schema(schema) if schema else None
    registry = registry_options.open()
    encoding = SampleEncoding(writer_schema or (registry.latest(f"{topic}-value") if registry else None))
    passage, *others = passages(policies, topic, encoding, route, format)
    if registry and not encoding.schema:
        lack = f'the registry has no subject "{topic}-value"'
        if passage.route and policies.routes[passage.route].spec.format == "registry":
            raise UsageError(f"{lack}; name a schema with --schema")
        print(f"note: {lack}, so the samples are checked with no schema", file=sys.stderr)
    for warning in policies.mask_warnings():
        print(warning.render("warning"), file=sys.stderr)
    for note in passage.plans[topic].unenforced(encoding.schema, False) if encoding.schema else ():
        print(f"warning: {note}", file=sys.stderr)
    if others:
        names = ", ".join(f'"{each.route}"' for each in others)
        print(f'warning: this follows the route "{passage.route}"; for {names}, pass --route', file=sys.stderr)
    if not passage.policies:
        cause = f'no policy targets "{topic}", so nothing is checked or masked'
        hint = did_you_mean(topic, _topics(policies) - {topic})
        print(f"warning: {cause}; {hint}" if hint else f"warning: {cause}", file=sys.stderr)
    name = "stdin" if file in (None, Path("-")) else str(file)
    try:
        stream = cast(BufferedIOBase, sys.stdin.buffer) if file is None or name == "stdin" else file.open("rb")
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    outcomes: Counter[Outcome] = Counter()
    flagged: Counter[Outcome] = Counter()
    as_text, latest_reasons = passage.format in ("string", "bytes"), []
    with stream:
        for samples in read_samples(stream, name, "lines" if as_text and layout == "auto" else layout):
            if samples and not outcomes and layout == "auto" and not as_text:
                _warn_of_an_array(name, samples[0])
            verdicts = passage.evaluate(
                [
                    Record(topic, encoding.encode(each.text, _place(name, each)), offset=each.line - 1)
                    for each in samples
                ]
            )
            for sample, verdict in zip(samples, verdicts, strict=True):
                outcomes[verdict.outcome] += 1
                flagged[verdict.outcome] += bool(latest_reasons := verdict.reasons)
                value = encoding.decode(verdict.value)
                if output == "json":
                    print_json(_as_json(sample, verdict, value, as_text=as_text))
                    continue
                if verdict.outcome is Outcome.FORWARD:
                    sys.stdout.buffer.write((value or b"") + b"\n")
                for reason in verdict.reasons:
                    kind = "blocked" if verdict.outcome is Outcome.BLOCK else "violation"
                    print(f"{_place(name, sample)}: {kind}: {reason}", file=sys.stderr)
            sys.stdout.buffer.flush()
    forwarded, blocked = outcomes[Outcome.FORWARD], outcomes[Outcome.BLOCK]
    summary = f"{forwarded:,} forwarded ({flagged[Outcome.FORWARD]:,} with violations), {blocked:,} blocked"
    if dropped := outcomes[Outcome.DROP]:
        summary += f", {dropped:,} dropped"
    print(f"{counted(outcomes.total(), 'record')}: {summary}", file=sys.stderr)
    if blocked and blocked == outcomes.total():
        print(f"Every record was blocked. What to try: {remedy(latest_reasons, samples=True)}.", file=sys.stderr)
    raise typer.Exit(1 if flagged.total() else 0)


def _topics(policies: "PolicySet") -> set[str]:
    """Those that the files name in full."""
    targeting = (policies.checks, policies.masking, policies.rego)
    names = {target.topic for kind in targeting for policy in kind.values() for target in policy.spec.targets}
    return {name for name in names | {route.spec.source for route in policies.routes.values()} if "*" not in name}


def _place(name: str, sample: Value) -> str:
    return f"{name}:{sample.line}" + ("" if sample.element is None else f"[{sample.element}]")


def _warn_of_an_array(name: str, first: Value) -> None:
    if first.element is None and re.match(rb"\s*\[\s*\{", first.text):
        advice = "pass --input json if each element is a record, or --input lines if the array is one"
        print(f"warning: {_place(name, first)} is an array, and is taken as one record; {advice}", file=sys.stderr)


def _as_json(sample: Value, verdict: Verdict, content: bytes | None, *, as_text: bool) -> dict[str, Any]:
    value: Any = content and content.decode(errors="replace")
    if content and not as_text:
        try:
            orjson.loads(content)
            # As it is, so that 1.10 and long integers stay exact.
            value = orjson.Fragment(content)
        except orjson.JSONDecodeError:
            pass
    return {
        "line": sample.line,
        **({} if sample.element is None else {"element": sample.element}),
        "outcome": verdict.outcome,
        "value": value,
        "headers": {name: header and header.decode(errors="replace") for name, header in verdict.headers},
        "violations": verdict.violations,
        "reasons": verdict.reasons,
    }
