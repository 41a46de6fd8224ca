"""Rules, policies, routes and alerts as resources."""

from typing import Annotated, Any

from fastapi import Body

from tidegate.console.api.replies import DryRun, Version, routes
from tidegate.console.security import TheService, Viewer
from tidegate.server.shapes import ApiModel, Applied

router = routes("resources")

Resource = dict[str, Any]


class Reference(ApiModel):
    kind: str
    name: str


@router.get("/resources")
def list_resources(actor: Viewer, service: TheService, kind: str | None = None) -> list[Resource]:
    return service.resources.all(actor, kind)


@router.post("/resources")
def apply_resources(
    actor: Viewer, service: TheService, resources: Annotated[list[Any] | Resource, Body()], dry_run: DryRun = False
) -> list[Applied]:
    """Stores all of them or none, in any order. One whose `metadata.resourceVersion` is stale gives 409."""
    return service.resources.apply(actor, resources if isinstance(resources, list) else [resources], dry_run=dry_run)


@router.post("/deletions")
def delete_resources(
    actor: Viewer, service: TheService, resources: list[Reference], dry_run: DryRun = False
) -> list[Applied]:
    """Deletes all of them or none, in any order."""
    return service.resources.delete(actor, [(each.kind, each.name) for each in resources], dry_run=dry_run)


@router.get("/resources/{kind}/{name}")
def get_resource(actor: Viewer, service: TheService, kind: str, name: str) -> Resource:
    return service.resources.get(actor, kind, name)


@router.delete("/resources/{kind}/{name}")
def delete_resource(
    actor: Viewer,
    service: TheService,
    kind: str,
    name: str,
    version: Version = None,
    dry_run: DryRun = False,
) -> list[Applied]:
    """A rule in use gives 409. A policy takes its alerts with it."""
    return service.resources.delete(actor, [(kind, name)], dry_run=dry_run, version=version)
