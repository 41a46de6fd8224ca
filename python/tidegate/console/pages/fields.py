"""A topic's fields: what happens to each, a preview on a pasted record, and choosing a method for each."""

import re
from dataclasses import dataclass

from fastapi import APIRouter, Response

from tidegate.backtest import backtest
from tidegate.console.masks.choices import METHODS, with_choices
from tidegate.console.masks.fields import TopicFields
from tidegate.console.pages.drafts import SAMPLE_LABELS, sample_from
from tidegate.console.pages.rendering import redirect
from tidegate.console.pages.typed import Fields, Typed, with_query
from tidegate.console.pages.visit import NEW, Visit
from tidegate.gdpr.scan.sampling import newest_records
from tidegate.policies import PolicySet, Selection
from tidegate.policies.patterns import Pattern
from tidegate.policies.routing import RouteSource, resolve
from tidegate.samples import passages
from tidegate.server.refusals import NotFound

router = APIRouter(prefix="/masking/fields")

_MASKING = "MaskingPolicy"
_RECORDS = 500
_MAX_ROWS = 300
_LABELS = {"metadata.name": ("name", "Name of the new policy"), "spec": ("choices", "Fields")}


@dataclass(frozen=True)
class _Way:
    """How a topic's records go: through one route, or through its own policies where no route has it."""

    topic: str
    route: RouteSource | None
    others: list[RouteSource]
    selection: Selection

    @property
    def source(self) -> str:
        return self.route.source if self.route else self.topic

    @property
    def route_name(self) -> str | None:
        return self.route.route_name if self.route else None

    @property
    def address(self) -> str:
        return with_query(f"{router.prefix}/{self.topic}", route=self.route_name)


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
    service, who = visit.service, visit.who
    policies = service.trials.policies_on(who, topic)
    way, registry = _way(visit, policies, topic), service.options.registry
    editable = {each["metadata"]["name"] for each in service.resources.all(who, _MASKING)} & way.selection.masking
    stored = visit.stored(_MASKING, visit.typed.text("policy") or min(editable, default=NEW))
    target = way.route.destination if way.route and way.route.destination else topic
    name = re.sub(r"[^0-9a-z_.-]", "-", f"{target[:190].lower()}-masks")
    if not visit.posted:
        visit.fill(
            Typed.of(
                {"version": stored and stored["metadata"]["resourceVersion"], "name": name, "allow": not stored or None}
            )
        )
    exists = way.source in service.cluster.topics()
    records = list(newest_records(service.cluster, way.source, _RECORDS)) if exists else []
    found = TopicFields(policies, way.selection, way.route.route if way.route else None, way.source, records, registry)
    of_rows = bool(stored["spec"].get("envelope")) if stored else found.are_change_events
    tried = (
        backtest(policies, service.cluster, topics=[way.source], last=_RECORDS, schemas=registry).routes
        if records and way.selection.names
        else []
    )
    return visit.render(
        "masking/fields.html",
        way=way,
        exists=exists,
        found=found,
        fates=list(found.fates(of_rows=of_rows)),
        most=_MAX_ROWS,
        of_rows=of_rows,
        target=target,
        stored=stored,
        editable=sorted(editable),
        methods=METHODS,
        effect=stored and service.monitoring.effect(who, _MASKING, stored["metadata"]["name"]),
        sampled=[each for each in tried if each.route == way.route_name],
        states=[each for each in service.monitoring.routes(who) if each.name == way.route_name],
    )


@router.post("/{topic}")
def save(visit: Visit, topic: str) -> Response:
    way = _way(visit, visit.service.trials.policies_on(visit.who, topic), topic)
    stored = visit.stored(_MASKING, visit.typed.text("policy") or NEW)
    with visit.attempt(_LABELS):
        visit.save(policy := _policy(visit.typed, stored), stored)
        return visit.done(with_query(way.address, policy=policy["metadata"]["name"]), "The masking policy is saved.")
    return fields(visit, topic)


@router.post("/{topic}/preview")
def preview(visit: Visit, topic: str) -> Response:
    """With the choices that are on the page, saved or not."""
    trials, typed, shown = visit.service.trials, visit.typed, {}
    way = _way(visit, trials.policies_on(visit.who, topic), topic)
    with visit.attempt(_LABELS | SAMPLE_LABELS):
        stored = visit.stored(_MASKING, typed.text("policy") or NEW)
        changes = [_policy(typed, stored)] if _chosen(typed) or typed.text("allow") else []
        record, encoding = trials.sample(visit.who, sample_from(typed.but(sampleTopic=way.source)))
        policies = trials.policies_on(visit.who, topic, changes)
        passage, *_ = passages(policies, way.source, encoding, way.route_name, "auto")
        [verdict] = passage.evaluate([record])
        parts = [("Value", encoding.decode(verdict.value)), ("Key", verdict.key)]
        parts += [(f"Header {name}", value) for name, value in verdict.headers]
        shown = {
            "verdict": verdict,
            "parts": [(name, it.decode(errors="replace")) for name, it in parts if it is not None],
        }
    return visit.render("masking/preview.html", **shown)


def _way(visit: Visit, policies: PolicySet, topic: str) -> _Way:
    topics = visit.service.cluster.topics()
    routing = resolve(policies, topics)
    ways = [each for each in (*routing.sources, *routing.stopped) if topic in (each.source, each.destination)]
    if not ways and topic not in topics:
        raise NotFound("topic", topic)
    # What a reader of this topic gets comes first.
    ways.sort(key=lambda each: (each.route_name != visit.typed.text("route"), each.destination != topic))
    if not ways:
        return _Way(topic, None, [], policies.targeting(topic))
    met = policies.targeting(ways[0].source) | policies.targeting(ways[0].destination)
    return _Way(topic, ways[0], ways, met - ways[0].upstream)


def _chosen(typed: Typed) -> dict[tuple[str, str], str]:
    """Each select is named `field:<part>:<path>`."""
    names = (name.split(":", 2) for name in typed if name.startswith("field:") and typed.text(name))
    return {(name[1], name[2]): typed.text(":".join(name)) for name in names if len(name) == 3}


def _policy(typed: Typed, stored: Fields | None) -> Fields:
    blank = {"targets": [{"topic": typed.text("target")}]} | ({"envelope": "debezium"} if typed.text("rows") else {})
    policy = stored or {"apiVersion": "v1", "kind": _MASKING, "metadata": {"name": typed.text("name")}, "spec": blank}
    passing = list(map(str, typed.getlist("passing"))) if typed.text("allow") else None
    return policy | {"spec": with_choices(policy["spec"], _chosen(typed), passing)}
