"""`tidegate gdpr export`, `erase` and `status`, with sign-offs and legal holds."""

import sys
from datetime import UTC, datetime
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from tidegate.cli import options
from tidegate.cli.acting import Actor, enter, who
from tidegate.cli.gdpr.sources import with_sources
from tidegate.cli.options import counted, option, print_json
from tidegate.errors import TidegateError, UsageError

if TYPE_CHECKING:
    from tidegate.gdpr.erasure import Erasures, Override
    from tidegate.gdpr.lineage import Sources
    from tidegate.gdpr.subject import Subject

commands = typer.Typer()


class _Override(StrEnum):
    KEYS = "shared-keys"
    SINKS = "stopping-sinks"
    KEYSPACE = "shared-keyspace"


_SUBJECT = option("--subject", metavar="TAG=VALUE", help="The person, such as customerId=42.")
Reference = Annotated[str, option("--reference", metavar="TEXT", help="Your case's reference.")]
Verbatim = Annotated[
    bool, typer.Option("--verbatim", help="Keep your text as it is, though it reads like the person's identifier.")
]


def _keeps_identifier(person: "Subject", text: str, verbatim: bool) -> bool:
    """A script is only warned, since a hold must not fail on its wording."""
    if verbatim or not person.is_in(text):
        return verbatim
    warning = f'warning: your text has the identifier in it, and will be kept as "{person.scrub(text)}"'
    if sys.stdin.isatty():
        return typer.confirm(f"{warning}. Keep it as you typed it instead?", err=True)
    print(f"{warning}; --verbatim keeps it as it is", file=sys.stderr)
    return False


def _erasures(sources: "Sources") -> "Erasures":
    from tidegate.gdpr.erasure import Erasures
    from tidegate.vault import MasterKey

    assert sources.cluster
    return Erasures(sources.cluster, MasterKey.from_environment(sources.cluster), sources.registry)


@commands.command()
@with_sources(needs_kafka=True)
def export(
    sources: "Sources",
    subject: Annotated[str, _SUBJECT],
    archive: Annotated[
        Path | None,
        option("--archive", metavar="FILE", help="The zip to write; by default export-<reference>-<time>.zip."),
    ] = None,
    own: Annotated[
        list[str] | None, option("--own", metavar="TAG", help="Identifiers of this tag are the person's. May repeat.")
    ] = None,
    reference: Reference = "",
    verbatim: Verbatim = False,
    actor: Actor = None,
    output: options.Output = "text",
) -> None:
    """Write a copy of one person's records, from every topic."""
    from tidegate.cli.gdpr import request_views as views
    from tidegate.gdpr.export import export
    from tidegate.gdpr.lineage import trace
    from tidegate.gdpr.subject import Subject, archive_name
    from tidegate.vault import MasterKey

    assert sources.cluster
    target = archive or Path(archive_name(reference, f"{datetime.now(UTC):%Y%m%d-%H%M%S}"))
    with views.scanning() as progress:
        result = export(
            Subject.parse(subject),
            trace(sources),
            sources.cluster,
            target,
            actor=who(actor),
            schemas=sources.registry,
            master=MasterKey.if_configured(sources.cluster),
            own=own or (),
            reference=reference,
            verbatim=verbatim,
            progress=progress,
        )
    if output == "json":
        print_json(result.to_json() | {"archive": str(target)})
    else:
        views.show_export(result)
        views.say(f"Wrote {counted(result.records, 'record')} to {target}.", "bold")
    raise typer.Exit(any(topic.failed for topic in result.topics))


@commands.command()
@with_sources(needs_kafka=True)
def erase(
    sources: "Sources",
    subject: Annotated[str | None, _SUBJECT] = None,
    resume: Annotated[str | None, option("--resume", metavar="ID", help="Go on with this request.")] = None,
    # These two read no variable, so that nothing is deleted by one that was left set.
    yes: Annotated[bool, typer.Option("--yes", help="Carry the plan out. It cannot be undone.")] = False,
    override: Annotated[
        list[_Override] | None, typer.Option("--override", help="Go ahead with steps blocked by this. May repeat.")
    ] = None,
    received: Annotated[
        datetime | None, option("--received", formats=["%Y-%m-%d"], help="When the person asked; by default today.")
    ] = None,
    reference: Reference = "",
    verbatim: Verbatim = False,
    actor: Actor = None,
    output: options.Output = "text",
) -> None:
    """Show what erasing one person would do in each place, and with --yes do it."""
    from tidegate.cli.gdpr import request_views as views
    from tidegate.gdpr.lineage import trace
    from tidegate.gdpr.subject import Subject

    if (subject is None) == (resume is None):
        raise UsageError("give either --subject or --resume")
    erasures = _erasures(sources)
    person = Subject.parse(subject or "") if resume is None else erasures.subject_of(resume)
    overrides, day = cast("list[Override]", list(map(str, override or ()))), received.date() if received else None
    person.checked_reference(reference, verbatim=verbatim)
    with views.scanning() as progress:
        if yes:
            plan = erasures.erase(
                person,
                trace(sources),
                actor=who(actor),
                overrides=overrides,
                received=day,
                progress=progress,
                reference=reference,
                verbatim=verbatim,
            )
        else:
            plan = erasures.plan(person, trace(sources), overrides=overrides, received=day, progress=progress)
    if output == "json":
        return print_json(views.as_json(plan))
    views.show_plan(plan)
    if not plan.request:
        return views.say("Nothing was changed. Add --yes to carry this out.", "bold")
    undone = sum(step.pending and step.action in ("blocked", "unread", "manual") for step in plan.steps)
    left = f", but for {counted(undone, 'step')} that Tidegate cannot take" if undone else ""
    return views.say(f"Carried out{left}. Follow it with: tidegate gdpr status {plan.request}", "bold")


@commands.command()
@with_sources(needs_kafka=True)
def status(
    sources: "Sources",
    request: Annotated[str | None, typer.Argument(metavar="[ID]", help="By default, every pending request.")] = None,
    subject: Annotated[str | None, _SUBJECT] = None,
    actor: Actor = None,
    output: options.Output = "text",
) -> None:
    """Scan again, and say what is left of an erasure."""
    from tidegate.cli.gdpr import request_views as views
    from tidegate.gdpr.lineage import trace
    from tidegate.gdpr.subject import Subject

    erasures = _erasures(sources)
    if request or subject:
        chosen = [erasures.get(request) if request else erasures.latest(Subject.parse(subject or ""))]
    else:
        chosen = [each for each in erasures.requests() if each.state == "pending"]
    assert sources.cluster
    if covered := erasures.cover(lineage := trace(sources), announce=partial(enter, sources.cluster, actor)):
        print(f"workers now drop erased people on these topics too: {', '.join(covered)}", file=sys.stderr)
    with views.scanning() as progress:
        found = [erasures.status(each.id, lineage, actor=who(actor), progress=progress) for each in chosen]
    if output == "json":
        return print_json(views.as_json(found[0]) if request or subject else [views.as_json(each) for each in found])
    for each in found:
        views.show_status(each)
    if any(step.signable and step.pending for each in found for step in each.steps):
        views.say("Once a person has done a step: tidegate gdpr sign-off ID STEP")
    return None if found else views.say("No erasure is pending.")


@commands.command()
@with_sources(needs_kafka=True)
def requests(
    sources: "Sources", subject: Annotated[str | None, _SUBJECT] = None, output: options.Output = "text"
) -> None:
    """List erasure requests and legal holds, without scanning. For one person, their exports too."""
    from tidegate.cli.gdpr import request_views as views
    from tidegate.gdpr.subject import Subject

    erasures, person = _erasures(sources), Subject.parse(subject) if subject else None
    found, holds = erasures.requests(person), erasures.holds(person)
    exports = erasures.exports(person) if person else []
    if output == "json":
        listed = {"requests": [views.as_json(each) for each in found], "holds": holds}
        return print_json(listed | ({"exports": exports} if person else {}))
    views.show_requests(found, exports)
    return views.show_holds(holds)


@commands.command()
@with_sources(needs_kafka=True)
def amend(
    sources: "Sources",
    request: Annotated[str, typer.Argument(metavar="ID")],
    received: Annotated[
        datetime | None, option("--received", formats=["%Y-%m-%d"], help="When the person asked.")
    ] = None,
    reference: Annotated[str | None, option("--reference", metavar="TEXT", help="Your case's reference.")] = None,
    verbatim: Verbatim = False,
    actor: Actor = None,
) -> None:
    """Correct an open request's day of receipt, or its reference."""
    from tidegate.cli.gdpr import request_views as views

    if received is None and reference is None:
        raise UsageError("give --received, --reference or both")
    day = received.date() if received else None
    views.show_requests(
        [_erasures(sources).amend(request, actor=who(actor), received=day, reference=reference, verbatim=verbatim)], []
    )


@commands.command("sign-off")
@with_sources(needs_kafka=True)
def sign_off(
    sources: "Sources",
    request: Annotated[str, typer.Argument(metavar="ID")],
    step: Annotated[str, typer.Argument(metavar="STEP", help="As the plan or the status names it.")],
    note: Annotated[str, option("--note", metavar="TEXT", help="What was done.")] = "",
    verbatim: Verbatim = False,
    actor: Actor = None,
) -> None:
    """Record that a person has done a manual step of an erasure."""
    erasures = _erasures(sources)
    verbatim = _keeps_identifier(erasures.subject_of(request), note, verbatim)
    erasures.sign_off(request, step, actor=who(actor), note=note, verbatim=verbatim)
    print("Signed off. `tidegate gdpr status` completes the request once nothing else is left.")


@commands.command()
@with_sources(needs_kafka=True)
def hold(
    sources: "Sources",
    subject: Annotated[str, _SUBJECT],
    reason: Annotated[str, option("--reason", metavar="TEXT", help="Such as a case number.")],
    verbatim: Verbatim = False,
    actor: Actor = None,
) -> None:
    """Place a legal hold, which stops a person's erasure."""
    from tidegate.cli.gdpr import request_views as views
    from tidegate.gdpr.erasure.model import SHARED_ALREADY
    from tidegate.gdpr.lineage import trace
    from tidegate.gdpr.subject import Subject

    erasures, person = _erasures(sources), Subject.parse(subject)
    verbatim = _keeps_identifier(person, reason, verbatim)
    placed = erasures.hold(person, reason, actor=who(actor), verbatim=verbatim)
    print(f"The hold is in place, with the id {placed.id}.")
    for request in erasures.requests(person):
        if request.state == "complete":
            views.say(f"This person was already erased, by the request {request.id}.", "yellow")
        else:
            views.say(f"This person has the open request {request.id}.")
            views.show_what_a_hold_stops(request.done)
    for other in erasures.reaching(person):
        views.say(SHARED_ALREADY.format(other), "yellow")
    try:
        if not (known := trace(sources).identifiers):
            print("The tag's spelling was not checked, as no identifier is known here; give -f for that.")
        elif person.tag.lower() not in map(str.lower, known):
            print("warning: no identifier that is known here has that tag; check its spelling", file=sys.stderr)
    except TidegateError as error:
        print(f"warning: the tag's spelling could not be checked: {error}", file=sys.stderr)


@commands.command()
@with_sources(needs_kafka=True)
def release(
    sources: "Sources",
    hold: Annotated[str | None, typer.Argument(metavar="[ID]", help="As `gdpr requests` lists it.")] = None,
    subject: Annotated[str | None, _SUBJECT] = None,
    actor: Actor = None,
) -> None:
    """Lift one legal hold, by its id, or by the person if they have only one."""
    from tidegate.cli.gdpr import request_views as views
    from tidegate.gdpr.subject import Subject
    from tidegate.vault import MasterKey

    if not (hold or subject):
        raise UsageError("give the hold's id, or --subject")
    named = hold or Subject.parse(subject or "").digest(MasterKey.from_environment(sources.cluster))
    left = _erasures(sources).release(named, actor=who(actor))
    print("The hold is released." + (" The person is still held." if left else ""))
    views.show_holds(left)
