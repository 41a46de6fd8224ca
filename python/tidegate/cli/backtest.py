"""`tidegate backtest`."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tidegate.cli import history
from tidegate.cli import options as shared
from tidegate.cli.groups import with_groups
from tidegate.cli.history import print_columns, printable
from tidegate.cli.kafka_options import RouteKafkaOptions
from tidegate.cli.options import counted, option
from tidegate.cli.registry_options import RegistryOptions

if TYPE_CHECKING:
    from tidegate.backtest.results import MaskResult, RouteResult
    from tidegate.policies import PolicySet

_ONLY_HIDING = ("redact", "nullify", "remove")

commands = typer.Typer()


@commands.command()
@with_groups
def backtest(
    *,
    files: history.OptionalFiles = None,
    stored: history.Stored = False,
    topics: Annotated[
        list[str] | None, option("--topic", metavar="TOPIC", help="Only this topic, which needs no route. May repeat.")
    ] = None,
    policy: Annotated[str | None, option("--policy", metavar="NAME", help="Only where this policy applies.")] = None,
    since: history.Since = None,
    until: history.Until = None,
    last: Annotated[
        int | None, option("--last", min=1, metavar="N", help="At most the newest N records of each topic.")
    ] = None,
    samples: Annotated[int, option("--samples", min=0, max=1000, metavar="N", help="Offsets to show for a rule.")] = 5,
    format: Annotated[
        Literal["auto", "json", "registry", "string", "bytes"], option("--format", help="Of a topic with no route.")
    ] = "auto",
    key_format: Annotated[
        Literal["auto", "json", "registry", "string", "bytes", "int", "long", "uuid"],
        option("--key-format", help="Of a topic with no route."),
    ] = "auto",
    kafka_options: RouteKafkaOptions,
    registry_options: RegistryOptions,
    cluster: shared.ClusterName = None,
    output: shared.Output = "text",
    strict: shared.Strict = False,
) -> None:
    """Show what policies would have done to a topic's history. Writes nothing."""
    from tidegate.backtest import backtest
    from tidegate.policies import load
    from tidegate.policies.catalog import Catalog

    start, end = history.moment(since, "--since"), history.moment(until, "--until")
    kafka = kafka_options.open()
    resources = history.stored_resources(kafka, files, stored)
    if files and resources:
        # A file is the candidate, and stands in for what applying it would replace.
        replaced = Catalog(files).from_files()
        resources = [each for each in resources if f"{each['kind']}/{each['metadata']['name']}" not in replaced]
    policies = load(files or [], cluster=cluster, stored=resources)
    with history.progress_bar("backtest") as progress:
        result = backtest(
            policies,
            kafka,
            topics=topics or (),
            policy=policy,
            since=start,
            until=end,
            last=last,
            samples=samples,
            schemas=registry_options.open(kafka.settings),
            format=format,
            key_format=key_format,
            progress=progress,
        )
    if output == "json":
        shared.print_json(result.to_json())
    else:
        for route in result.routes:
            _print_route(route)
    for warning in result.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    for problem in result.problems:
        print(f"error: {problem}", file=sys.stderr)
    findings = [each for route in result.routes for each in _findings(route, policies)] if strict else []
    for finding in findings:
        print(f"finding: {finding}", file=sys.stderr)
    raise typer.Exit(1 if result.problems or findings or (strict and result.warnings) else 0)


def _is_backed_by_keep(mask: "MaskResult", policies: "PolicySet") -> bool:
    """If such a mask were misspelt, its field would be hidden all the same, and reported as not listed."""
    from tidegate.policies import paths

    policy = policies.masking.get(mask.policy)
    if not policy or policy.spec.keep is None or mask.part != "value" or mask.method not in _ONLY_HIDING:
        return False
    masks = [each for each in policy.spec.masks if each.part == "value"]
    if not all(each.path for each in masks):
        return False
    passing = [each.path or "$" for each in masks if each.when or each.method not in (*_ONLY_HIDING, "hash", "token")]
    own = paths.parse(mask.path)
    holders = map(paths.parse, (*policy.spec.keep, *passing))
    return not any(paths.ANYWHERE in (*own, *each) or any(True for _ in paths.rests(own, each)) for each in holders)


def _findings(result: "RouteResult", policies: "PolicySet") -> list[str]:
    """What --strict fails on."""
    # A path that stands for any field cannot be misspelt.
    idle = [mask for mask in result.masks if mask.never_matched and mask.path not in ("$", "*")]
    idle = [mask for mask in idle if not _is_backed_by_keep(mask, policies)]
    found = {
        "it has no record to try the policies on": not result.records,
        "records would be blocked": result.blocked,
        "records violate a policy": any(policy.violations for policy in result.policies.values()),
        "a mask never matched": idle,
        "a leak is suspected": result.suspected_leaks,
        "keep does not list every field": result.unlisted_fields,
    }
    return [f'"{result.source}": {finding}' for finding, holds in found.items() if holds]


def _print_route(result: "RouteResult") -> None:
    title = f"route {result.route}: {result.source} -> {result.destination or '(watch only)'}"
    print(title if result.route else f"topic {result.source}")
    origin = " that the routes before it would write" if result.simulated else ""
    outcomes = f"forward {result.forwarded:,}, block {result.blocked:,}, drop {result.dropped:,}"
    print(f"  {counted(result.records, 'record')}{origin}: would {outcomes}")
    for name, policy in result.policies.items():
        violated = f"{policy.violations:,} of {policy.evaluated:,} violate it ({_percent(policy.share)})"
        print(f"  policy {name}: {violated}{', and would be blocked' if policy.blocks and policy.violations else ''}")
        rows = [
            [rule, _percent(each.share), f"{each.failed:,}", " ".join(f"{p}:{o}" for _, p, o in each.samples)]
            for rule, each in policy.rules.items()
        ]
        print_columns([["RULE", "SHARE", "FAILS", "SAMPLES (PARTITION:OFFSET)"], *rows], "    ")
    for mask in result.masks:
        if mask.path == "keep":
            print(f"  keep of {mask.policy}: {counted(mask.masked + mask.failed, 'record')} with an unlisted field")
            continue
        counts = f"{mask.masked:,} masked, {mask.unmatched:,} unmatched, {mask.failed:,} failed"
        where = f"{printable(mask.path)} in the {mask.part}"
        print(f"  mask {mask.policy}, {where}: {'NEVER MATCHED; ' if mask.never_matched else ''}{counts}")
    for leak in result.suspected_leaks:
        where = f"{printable(leak.path)} in the {leak.part}"
        print(f"  SUSPECTED LEAK ({leak.kind}): {where} would pass in clear in {counted(leak.records, 'record')}")
    for field in result.unlisted_fields:
        print(f"  not listed by keep: {printable(field.path)}, in {counted(field.records, 'record')}")


def _percent(share: float) -> str:
    """A rare failure must not read as none, nor a rare success as all."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"
