"""The pages that say where personal data is: the graph, the inventory, the report and the scan."""

from dataclasses import replace
from typing import Literal

from fastapi import APIRouter, Response

from tidegate.console.pages.rendering import redirect
from tidegate.console.pages.visit import Visit
from tidegate.console.privacy.api import MAX_SAMPLED, Sampling
from tidegate.console.privacy.layout import MAX_PLACES, draw
from tidegate.console.privacy.service import Privacy
from tidegate.gdpr.inventory import Inventory
from tidegate.gdpr.lineage import Lineage
from tidegate.gdpr.lineage.graph import reachable
from tidegate.gdpr.lineage.model import Edge, Link, PersonalField
from tidegate.gdpr.report import Report
from tidegate.server.refusals import NotFound
from tidegate.server.shapes import parse

router = APIRouter()


def _around(lineage: Lineage, node: str) -> list[Link]:
    """The links that lead to it, and on from it."""
    links, own = lineage.personal_links, lineage.carriers.get(node, [])
    down = reachable([node, *(link.target for link in own)], links)
    up = reachable([node, *(link.source for link in own)], [Link(each.target, each.via, each.source) for each in links])
    return [link for link in links if link.source in down or link.target in up or link.via == node]


@router.get("")
def graph(visit: Visit, privacy: Privacy, node: str = "") -> Response:
    lineage = privacy.lineage()
    if node and node not in lineage.fields and node not in lineage.carriers and not lineage.reasons(node):
        raise NotFound("place with personal data", node)
    links = _around(lineage, node) if node else lineage.personal_links
    # A topic that is only unread, and that nothing reads, is left to the list below the drawing.
    places = {each for each in lineage.fields if (each == node if node else lineage.known(each))}
    places.update(end for link in links for end in (link.source, link.target))
    drawing = draw(lineage, places, links) if 0 < len(places) <= MAX_PLACES else None
    context = {"lineage": lineage, "inventory": Inventory(lineage), "node": node, "places": len(places)}
    # Each field that it holds or writes, with the edges that bring it.
    arrivals: dict[PersonalField, list[Edge]] = {field.plain: [] for field in lineage.known(node)}
    for edge in lineage.edges:
        if node in (edge.via, edge.target.node) and not edge.target.possibly:
            plain = replace(edge, source=edge.source.plain, target=edge.target.plain)
            if plain not in arrivals.setdefault(plain.target, []):
                arrivals[plain.target].append(plain)
    activity = (
        next((each for each in Report(lineage).activities if f"{each.kind}:{each.name}" == node), None)
        if node
        else None
    )
    return visit.render("privacy/graph.html", drawing=drawing, arrivals=arrivals, activity=activity, **context)


@router.get("/inventory")
def inventory(visit: Visit, privacy: Privacy) -> Response:
    lineage = privacy.lineage()
    return visit.render("privacy/inventory.html", lineage=lineage, inventory=Inventory(lineage))


@router.get("/report")
def report(visit: Visit, privacy: Privacy, format: Literal["html", "csv"] | None = None) -> Response:
    return privacy.report(format) if format else visit.render("privacy/report.html", report=Report(privacy.lineage()))


@router.get("/scan")
def scan_form(visit: Visit, privacy: Privacy) -> Response:
    jobs = [job for job in privacy.jobs.of(visit.who.name) if job.kind == "scan"]
    typed = visit.typed.but(records=visit.typed.text("records") or Sampling().records)
    return visit.render("privacy/scan.html", jobs=jobs, typed=typed, most=MAX_SAMPLED)


@router.post("/scan")
def scan(visit: Visit, privacy: Privacy) -> Response:
    with visit.attempt({"topics": ("topics", "Topics"), "records": ("records", "Records")}):
        wanted = parse(Sampling, {"topics": visit.typed.words("topics"), "records": visit.typed.text("records")})
        return redirect(f"/privacy/jobs/{privacy.scan(visit.who.name, wanted.topics, wanted.records).id}")
    return scan_form(visit, privacy)
