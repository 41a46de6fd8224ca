"""The privacy pages and their API. Only admins and groups with the privacy permission reach any of it."""

from fastapi import Depends, FastAPI

from tidegate.console.privacy import api, lineage_pages, request_pages
from tidegate.console.privacy.service import PrivacyService
from tidegate.console.security import Viewer
from tidegate.gdpr.lineage import Sources


def _permitted(actor: Viewer) -> None:
    actor.require_privacy()


def install(app: FastAPI, sources: Sources | None = None) -> None:
    """By default lineage reads the server's own cluster, registry and policy files."""
    service, permitted = app.state.service, [Depends(_permitted)]
    options = service.options
    usual = Sources(options.files, service.cluster, options.registry, cluster_name=options.cluster)
    app.state.privacy = PrivacyService(service, sources or usual)
    app.include_router(api.router, prefix="/api/v1/privacy", dependencies=permitted)
    for module in (lineage_pages, request_pages):
        app.include_router(module.router, prefix="/privacy", dependencies=permitted, include_in_schema=False)
