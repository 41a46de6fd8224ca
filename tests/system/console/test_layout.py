"""With long names, every page fits a laptop and a phone. SCREENSHOTS names a folder that gets a picture of each."""

import os
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support.browser import sign_in_as_admin, visit
from tests.support.server import ok
from tests.system.console.conftest import COPY, LONG, finished, planned, routes_of
from tidegate.console.app import create_app
from tidegate.server.options import ServerOptions

# A graph, a line of code with a mark below it and the phone's menu may scroll. Nothing else may.
TOO_WIDE = """() => [document.documentElement, ...document.querySelectorAll(".scroll:has(table), .card")]
  .filter(box => box.scrollWidth > box.clientWidth + 1).map(box => box.innerText.slice(0, 80))"""
NO_PAGES = {"/", "/healthz", "/readyz", "/openapi.json", "/privacy/jobs/{job_id}", "/privacy/jobs/{job_id}/archive"}


@pytest.fixture(scope="module")
def pages(world):
    api, person = world.admin, {"subject": "customerId=p-7", "reference": LONG[:80]}
    jobs = [
        finished(world, api.post("/api/v1/privacy/scans", json={}))["id"],
        finished(world, api.post("/api/v1/privacy/exports", json=person))["id"],
        planned(world, "p-7"),
    ]
    ok(api.post("/api/v1/privacy/holds", json={"subject": "customerId=p-9", "reason": LONG}))
    ok(api.post("/api/v1/tokens", json={"name": LONG[:100], "group": LONG}))
    names = {"name": LONG, "kind": "MaskingPolicy", "topic": COPY, "entry_id": world.entry, "request_id": world.request}
    paths = routes_of(create_app(SimpleNamespace(cluster=None, options=ServerOptions())), "GET") - NO_PAGES
    found = {
        path.format(**names, job_id=job).replace(f"/users/{LONG}", f"/users/{LONG}-member")
        for path in paths
        if not path.startswith("/api/")
        for job in jobs
    }
    return sorted(found | {"/policies/counts", "/rules/absent"})


@pytest.mark.parametrize(
    ("width", "theme"),
    [(1280, "light"), (390, "dark")] + [(1280, "dark"), (390, "light")] * ("SCREENSHOTS" in os.environ),
)
def test_every_page_fits(browser, world, pages, width, theme):
    too_wide = {}
    with visit(browser, world.url, viewport={"width": width, "height": 800}, color_scheme=theme) as page:
        sign_in_as_admin(page, world)
        for path in pages:
            assert page.goto(path).ok or "absent" in path, path
            expect(page.locator(".waiting")).to_have_count(0)
            too_wide[path.replace(LONG, "long")] = page.evaluate(TOO_WIDE)
            if folder := os.environ.get("SCREENSHOTS"):
                name = re.sub(r"\W+", "-", path.replace(LONG, "long"))
                page.screenshot(path=Path(folder, f"{width}-{theme}{name}.png"), full_page=True)
    assert {path: boxes for path, boxes in too_wide.items() if boxes} == {}
