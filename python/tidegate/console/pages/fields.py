"""A topic's fields: what happens to each, a preview on a pasted record, and choosing a method for each."""

from collections.abc import Collection, Sequence
from itertools import chain, count

from fastapi import APIRouter, Response

from tidegate.console.masks.choices import METHODS, with_choices
from tidegate.console.masks.fields import TopicFields
from tidegate.console.masks.way import SAMPLED, Way, risks
from tidegate.console.pages.drafts import SAMPLE_LABELS, sample_from
from tidegate.console.pages.faults import Fault
from tidegate.console.pages.rendering import redirect
from tidegate.console.pages.typed import Fields, Typed, with_query
from tidegate.console.pages.visit import NEW, Visit
from tidegate.gdpr.scan.sampling import newest_records
from tidegate.policies.patterns import Pattern
from tidegate.routes.history import routes_elsewhere
from tidegate.samples import passages
from tidegate.server.refusals import Conflict

router = APIRouter(prefix="/masking/fields")

_MASKING = "MaskingPolicy"
_MAX_ROWS = 300
_LABELS = {"metadata.name": ("name", "Name of the new policy"), "spec": ("choices", "Fields")}


@router.get("")
def topics(visit: Visit) -> Response:
    visit.who.require_admin("see a topic's fields")
    monitoring = visit.service.monitoring
    routes, rows = monitoring.routes(visit.who), []
    for topic in monitoring.topics(visit.who):
        readers = sorted({each.name for each in routes if Pattern.parse(each.source).matches(topic)})
        writers = sorted({each.name for each in routes if Pattern.parse(each.destination or "").matches(topic)})
        if visit.typed.text("route") in ("", *readers):
            rows.append((topic, readers, writers))
    if visit.typed.text("route") and len(rows) == 1:
        return redirect(with_query(f"{router.prefix}/{rows[0][0]}", route=visit.typed.text("route")))
    return visit.render("masking/topics.html", topics=rows)


@router.get("/{topic}")
def fields(visit: Visit, topic: str) -> Response:
    service, way, registry = visit.service, _way(visit, topic), visit.service.options.registry
    taken = {each["metadata"]["name"] for each in service.resources.all(visit.who, _MASKING)}
    editable = sorted(taken & way.selection.masking)
    stored = visit.stored(_MASKING, visit.typed.text("policy") or next(iter(editable), NEW))
    new = {"name": _free_name(way, taken), "allow": True}
    if visit.deleted:
        visit.typed = visit.typed.but(**new)
        visit.problems += [Fault(str(visit.deleted)), Fault("its other masks have gone with it, so check every field")]
    elif not visit.posted:
        visit.fill(Typed.of({"version": stored["metadata"]["resourceVersion"]} if stored else new))
    records = []
    if way.source in way.topics:
        service.trials.allow_sample(visit.who, way.source, SAMPLED)
        records = list(newest_records(service.cluster, way.source, SAMPLED))
    route = way.route.route if way.route else None
    found = TopicFields(way.policies, way.selection, way.masked_earlier, route, way.source, records, registry)
    of_rows = bool(stored["spec"].get("envelope")) if stored else found.are_change_events
    return visit.render(
        "masking/fields.html",
        way=way,
        address=_address(way),
        found=found,
        fates=list(found.fates(of_rows=of_rows)),
        most=_MAX_ROWS,
        of_rows=of_rows,
        stored=stored,
        editable=editable,
        methods=METHODS,
        tried=way.tried(service.cluster, registry),
        **_running(visit, way.route_name),
    )


@router.get("/{topic}/state")
def state(visit: Visit, topic: str) -> Response:
    """The part of the page that refreshes itself, which reads no record."""
    visit.who.require_admin("see a topic's fields")
    return visit.render("masking/state.html", **_running(visit, visit.typed.text("route")))


@router.post("/{topic}")
def save(visit: Visit, topic: str) -> Response:
    way, cluster, registry = _way(visit, topic), visit.service.cluster, visit.service.options.registry
    stored = visit.stored(_MASKING, visit.typed.text("policy") or NEW)
    if visit.deleted:
        visit.status = visit.deleted.status
        return fields(visit, topic)
    with visit.attempt(_LABELS):
        if visit.typed.text("target") not in ("", way.destination or topic):
            raise Conflict("nothing was saved, because the route has changed since you opened this page; look again")
        policy = _policy(visit.typed, stored, way)
        # As a dry run first, so that a stale form is told so before anything else.
        visit.save(policy, stored, dry_run=True)
        name, after = policy["metadata"]["name"], _way(visit, topic, [policy])
        if way.source in way.topics:
            visit.service.trials.allow_sample(visit.who, way.source, SAMPLED, [policy])
        told = list(risks(way.tried(cluster, registry), after.tried(cluster, registry)))
        if others := after.other_audiences(name):
            told.append(f'the policy "{name}" also decides what readers get in: {", ".join(others)}')
        visit.save(policy, stored, risks=told)
        earlier = f" The records already in {way.destination} stay as they are until the route is rebuilt."
        done = f"The masking policy is saved.{earlier if way.destination in way.topics else ''}"
        return visit.done(with_query(_address(way), policy=name), done)
    return fields(visit, topic)


@router.post("/{topic}/preview")
def preview(visit: Visit, topic: str) -> Response:
    """With the choices that are on the page, saved or not."""
    way, typed, shown = _way(visit, topic), visit.typed, {}
    with visit.attempt(_LABELS | SAMPLE_LABELS):
        stored = visit.stored(_MASKING, typed.text("policy") or NEW)
        if _chosen(typed) or typed.text("allow"):
            way = _way(visit, topic, [_policy(typed, stored, way)])
        record, encoding = visit.service.trials.sample(visit.who, sample_from(typed.but(sampleTopic=way.source)))
        passage, *_ = passages(way.policies, way.source, encoding, way.route_name, "auto")
        [verdict] = passage.evaluate([record])
        parts = [("Value", encoding.decode(verdict.value)), ("Key", verdict.key)]
        parts += [(f"Header {name}", value) for name, value in verdict.headers]
        shown = {
            "verdict": verdict,
            "parts": [(name, it.decode(errors="replace")) for name, it in parts if it is not None],
        }
    return visit.render("masking/preview.html", **shown)


def _way(visit: Visit, topic: str, changes: Sequence[Fields] = ()) -> Way:
    policies = visit.service.trials.policies_on(visit.who, topic, changes)
    cluster = visit.service.cluster
    return Way.of(topic, visit.typed.text("route"), policies, cluster.topics(), routes_elsewhere(cluster, policies))


def _address(way: Way) -> str:
    return with_query(f"{router.prefix}/{way.topic}", route=way.route_name)


def _running(visit: Visit, route: str | None) -> Fields:
    monitoring, who = visit.service.monitoring, visit.who
    states = [each for each in monitoring.routes(who) if each.name == route]
    return {"states": states, "rollout": monitoring.whole_rollout(who), "blindness": monitoring.blindness(who)}


def _free_name(way: Way, taken: Collection[str]) -> str:
    base = f"{(way.destination or way.topic)[:180].lower()}-masks"
    return next(name for name in chain([base], (f"{base}-{number}" for number in count(2))) if name not in taken)


def _chosen(typed: Typed) -> dict[tuple[str, str], str]:
    """Each select is named `field:<part>:<path>`."""
    names = (name.split(":", 2) for name in typed if name.startswith("field:") and typed.text(name))
    return {(name[1], name[2]): typed.text(":".join(name)) for name in names if len(name) == 3}


def _policy(typed: Typed, stored: Fields | None, way: Way) -> Fields:
    blank = {"targets": [{"topic": way.destination or way.topic}]} | (
        {"envelope": "debezium"} if typed.text("rows") else {}
    )
    policy = stored or {"apiVersion": "v1", "kind": _MASKING, "metadata": {"name": typed.text("name")}, "spec": blank}
    passing = list(map(str, typed.getlist("passing"))) if typed.text("allow") else None
    return policy | {"spec": with_choices(policy["spec"], _chosen(typed), passing)}
