"""The privacy pages in Chromium, with a copy on a cluster that the server cannot ask."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import sign_in_as_admin, visit
from tests.support.resources import mask, masking, route, write
from tests.support.server import ServerProcess
from tests.support.topology import topic
from tests.system.test_privacy_console import KEYS, ask, erase, row


@pytest.fixture
def kafka(kafka):
    with kafka.emptied():
        yield kafka


def test_the_pages_name_the_copy_and_never_call_it_empty(browser, kafka, tmp_path):
    name, copy = kafka.create("people"), "people@elsewhere"
    file = write(
        tmp_path / "t.yaml",
        topic(name, identifiers={"id": "customerId"}, personal={"email": "PII"}),
        route("r", name, name),
        masking("m", name, mask("id", "hash"), mask("email", "email")),
    )
    with ServerProcess(kafka, tmp_path, "--topology", file, env=KEYS) as server, visit(browser, server.url) as page:
        sign_in_as_admin(page, server).goto("/privacy")
        expect(row(page, copy)).to_contain_text("What it holds now is not known")
        page.get_by_role("link", name="topic @elsewhere people").click()
        expect(row(page, "email")).to_contain_text("PII, partial")
        expect(page.get_by_text("What reads it on that cluster is not seen")).to_be_visible()
        ask(page, "ann", "Export a copy")
        expect(row(page, copy)).to_contain_text("Not read", timeout=30_000)
        erase(page, "ann")
        expect(row(page, copy)).to_contain_text("Needs a person")
    assert "Traceback" not in server.log
