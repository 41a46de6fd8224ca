"""`tidegate scan`, which is also `tidegate gdpr scan`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from tidegate.cli.gdpr.sources import with_sources
from tidegate.cli.options import Output, Strict, counted, option, print_json

if TYPE_CHECKING:
    from tidegate.gdpr.lineage import Sources

commands = typer.Typer()


@commands.command()
@with_sources(needs_kafka=True)
def scan(
    sources: "Sources",
    topics: Annotated[
        list[str] | None, option("--topic", metavar="NAME", help="A topic, or a prefix and *. May repeat.")
    ] = None,
    records: Annotated[int, option("--records", metavar="N", min=1, help="How many of each topic's newest.")] = 1000,
    output: Output = "text",
    strict: Strict = False,
) -> None:
    """Sample topics for personal data that nobody annotated, and print a MaskingPolicy to start from."""
    from rich.console import Console
    from rich.text import Text

    from tidegate.gdpr.lineage import trace
    from tidegate.gdpr.scan import masking_policies, render, scan_topics

    assert sources.cluster
    with Console(stderr=True).status("Reading the annotations") as status:
        scans = scan_topics(
            sources.cluster,
            topics or (),
            lineage=trace(sources),
            schemas=sources.registry,
            records=records,
            progress=lambda topic: status.update(Text(f"Sampling {topic}")),
        )
    if output == "json":
        print_json({"version": 1, "topics": scans, "policies": masking_policies(scans)})
    else:
        sys.stdout.write(render(scans))
    summary = f"{counted(sum(len(each.findings) for each in scans), 'field')} to mask in {counted(len(scans), 'topic')}"
    if gaps := [each.topic for each in scans if each.error or each.unread]:
        summary += f"; not all could be read of: {', '.join(gaps)}"
    print(summary, file=sys.stderr)
    if any(each.error for each in scans) or (strict and (gaps or any(each.findings for each in scans))):
        raise typer.Exit(1)
