"""The YAML form for what only admins set. It takes no DataQualityPolicy, whose Block has its own confirmation."""

from pathlib import Path
from typing import Literal, NamedTuple

from fastapi import APIRouter, Response

from tidegate.api_client.files import to_yaml
from tidegate.console.pages.faults import in_text
from tidegate.console.pages.typed import Fields, Typed
from tidegate.console.pages.visit import Visit
from tidegate.errors import PolicyError
from tidegate.policies.documents import parse_documents
from tidegate.server.refusals import Invalid

router = APIRouter(prefix="/resources/{kind}/{name}")

Kind = Literal["Route", "MaskingPolicy", "RegoPolicy", "DataQualityRule"]


class _Editable(NamedTuple):
    noun: str
    section: str
    example: Fields


_TARGETS = {"targets": [{"topic": "orders"}]}
_BUNDLE = {"bundlePath": "/etc/tidegate/bundle.tar.gz"}
_KINDS: dict[Kind, _Editable] = {
    "Route": _Editable("route", "/routes", {"source": "raw.orders", "destination": "orders"}),
    "MaskingPolicy": _Editable(
        "masking policy", "/masking", _TARGETS | {"masks": [{"path": "email", "with": "email"}]}
    ),
    "RegoPolicy": _Editable("Rego policy", "/masking", _TARGETS | _BUNDLE | {"filteringEntrypoint": "kafka/filter"}),
    "DataQualityRule": _Editable("Rego rule", "/rules", {"type": "Rego", **_BUNDLE, "entrypoint": "kafka/valid"}),
}


@router.get("/edit")
def edit(visit: Visit, kind: Kind, name: str) -> Response:
    stored = _stored(visit, kind, name)
    shown = stored or {"apiVersion": "v1", "kind": kind, "metadata": {"name": "orders"}, "spec": _KINDS[kind].example}
    metadata = {field: value for field, value in shown["metadata"].items() if field in ("name", "group", "labels")}
    # Unlike a file, the form expands no variable.
    text = to_yaml([shown | {"metadata": metadata}]).replace("$${", "${")
    visit.fill(Typed.of({"yaml": text, "version": shown["metadata"].get("resourceVersion")}))
    return _form(visit, kind, stored)


@router.post("/edit")
def save(visit: Visit, kind: Kind, name: str) -> Response:
    stored = _stored(visit, kind, name)
    try:
        documents = parse_documents(Path("the form"), visit.typed.exactly("yaml"), variables=False)
    except PolicyError as error:
        visit.problems, visit.status = [*map(in_text, error.problems)], Invalid.status
        return _form(visit, kind, stored)
    with visit.attempt(documents[0] if documents else {}):
        match [each.data for each in documents]:
            case [{"kind": given, "metadata": dict(metadata)} as resource] if given == kind:
                if stored and metadata.get("name") != name:
                    raise Invalid("the name cannot change; make a new one, and delete this", field="metadata.name")
                visit.save(resource, stored)
                return visit.done(_KINDS[kind].section, f"The {_KINDS[kind].noun} is saved.")
        raise Invalid(f"this form takes one {kind}, with apiVersion, kind, metadata and spec", field="kind")
    return _form(visit, kind, stored)


@router.post("/delete")
def delete(visit: Visit, kind: Kind, name: str) -> Response:
    visit.service.resources.get(visit.who, kind, name)
    with visit.attempt():
        visit.delete(kind, name)
        return visit.done(_KINDS[kind].section, f"The {_KINDS[kind].noun} {name} is deleted.")
    return edit(visit, kind, name)


def _stored(visit: Visit, kind: Kind, name: str) -> Fields | None:
    visit.who.require_admin(f"set a {_KINDS[kind].noun}")
    return visit.stored(kind, name)


def _form(visit: Visit, kind: Kind, stored: Fields | None) -> Response:
    return visit.render("editor.html", kind=kind, stored=stored, noun=_KINDS[kind].noun, section=_KINDS[kind].section)
