"""The privacy pages in Chromium and their API, on real Kafka."""

import io
import re
import time
import zipfile

import orjson
import pytest
from playwright.sync_api import expect

from tests.conftest import HASH_KEY, hashed
from tests.support.broker import free_ports
from tests.support.browser import visit
from tests.support.entries import entered, refusing_entries
from tests.support.kafka import WorkerProcess, eventually
from tests.support.resources import mask, masking, route, write
from tests.support.server import PASSWORD, ServerProcess, ok
from tests.support.topology import connector, processor, topic
from tidegate.audit import AUDIT
from tidegate.console.privacy import api, lineage_pages, request_pages
from tidegate.presence import WORKERS

API = "/api/v1/privacy"
KEYS = {"TIDEGATE_MASTER_KEY": "5a" * 32, "TIDEGATE_HASH_KEY": HASH_KEY}
MARKUP = "<img src=x onerror=alert(1)>"
FILE_SINK = {"connector.class": "FileStreamSink", "topics": "privacy.people", "file": f"/out/{MARKUP}"}
TOPOLOGY = [
    topic("privacy.people", identifiers={"id": "customerId"}, personal={"email": MARKUP}, purposes=MARKUP),
    topic("privacy.hashed", identifiers={}),
    processor("rename", "INSERT INTO `privacy.renamed` SELECT id AS cid FROM `privacy.people`"),
    connector("to-file", FILE_SINK),
]


@pytest.fixture(scope="module")
def kafka(kafka):
    """Emptied, since an erasure pauses workers that lack the master key."""
    with kafka.emptied():
        yield kafka


@pytest.fixture(scope="module")
def office(kafka, tmp_path_factory):
    """A server with a topology and the keys."""
    folder = tmp_path_factory.mktemp("privacy")
    kafka.create("privacy.people", config={"cleanup.policy": "compact", "max.compaction.lag.ms": "86400000"})
    kafka.create("privacy.hashed", config={"retention.ms": "86400000"})
    for name in ("ann-4711", "bob-4712", "cat-4713"):
        kafka.send("privacy.people", {"id": name, "email": f"{name}@example.org", "ip": "192.0.2.7"}, key=name)
    env = KEYS | {"TMPDIR": str(folder)}
    with ServerProcess(kafka, folder, "--topology", write(folder / "t.yaml", *TOPOLOGY), env=env) as office:
        office.apply(
            route("privacy", "privacy.people", "privacy.hashed", quarantine="privacy.quarantine"),
            masking("privacy", "privacy.people", mask("id", "hash")),
        )
        following = ["--follow", "--until-end", "-b", kafka.broker.address]
        assert WorkerProcess(following, folder / "worker.log", env=office.env).exit_code() == 0
        office.officer, office.folder = office.team("privacy-office", [], privacy=True), folder
        yield office
    assert not re.search("Traceback|Warning|[a-z]{3}-471[1-5]", office.log), office.log


@pytest.fixture
def page(browser, office):
    with visit(browser, office.url) as page:
        addresses = []
        page.on("request", lambda request: addresses.append(request.url))
        page.goto("/privacy")
        page.get_by_label("User", exact=True).fill(office.officer.user)
        page.get_by_label("Password", exact=True).fill(PASSWORD)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_have_text("Privacy")
        yield page
        assert not [address for address in addresses if re.search("[a-z]{3}-471[1-5]", address)]


def finished(client, response):
    path = f"{API}/jobs/{ok(response)['id']}"
    job = eventually(lambda: (job := ok(client.get(path)))["state"] != "running" and job, 120)
    assert job["state"] == "done", job["error"]
    return job


def latest(kafka):
    return {each.key(): each.value() for each in kafka.read("privacy.people")}


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def ask(page, identifier, button, **fields):
    page.goto("/privacy/requests")
    page.get_by_label("Identifier", exact=True).fill(identifier)
    page.get_by_text("More options").click()
    for name, text in fields.items():
        page.locator(f"#{name}").fill(text)
    page.get_by_role("button", name=button).click()


def erase(page, identifier=None, **fields):
    if identifier:
        ask(page, identifier, "Plan an erasure", **fields)
    page.get_by_label("Type ERASE to confirm").fill("ERASE")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Request ", timeout=30_000)


def scan_again(page):
    with page.expect_navigation(url=re.compile("/privacy/requests/")):
        page.get_by_role("button", name="Scan again").click()


def place_hold(page, identifier, reason):
    page.goto("/privacy/holds")
    page.get_by_label("Identifier", exact=True).fill(identifier)
    page.get_by_label("Reason").fill(reason)
    page.get_by_role("button", name="Place the hold").click()


def expect_unfinished(page, badge):
    expect(page.locator(".heading")).to_contain_text(badge)
    expect(page.locator(".stat", has_text="Steps left")).to_contain_text("Not known")
    expect(page.locator(".stat.good")).to_have_count(0)


def test_nobody_else_reaches_any_of_it(office):
    other, routers = office.team("privacy-outsiders", ["privacy.*"]), [lineage_pages.router, request_pages.router]
    endpoints = [(API, each) for each in api.router.routes] + [
        ("/privacy", each) for one in routers for each in one.routes
    ]
    assert len(endpoints) > 30
    for prefix, endpoint in endpoints:
        [method], path = endpoint.methods, prefix + re.sub(r"\{\w+\}", "x", endpoint.path)
        assert office.client().request(method, path).status_code == (401 if prefix == API else 303), path
        assert other.request(method, path).status_code == 403, path
        assert office.officer.request(method, path).status_code in (200, 404, 422), path


def test_the_graph_inventory_report_and_scan(page):
    graph = page.locator("svg.graph")
    expect(graph.get_by_role("link", name="topic privacy.hashed")).to_contain_text("hashed")
    graph.get_by_role("link", name="topic privacy.people").focus()
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.closest('svg') !== null")
    graph.get_by_role("link", name="topic privacy.renamed").press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("privacy.renamed")
    expect(graph.get_by_role("link")).to_have_count(3)
    expect(row(page, "identifier customerId")).to_contain_text("id of privacy.people copied by rename")

    page.get_by_role("link", name="Inventory").click()
    expect(row(page, "privacy.hashed").first).to_contain_text("1 day")
    expect(row(page, "to-file")).to_contain_text(f"file /out/{MARKUP} does not delete")
    page.get_by_role("link", name="Report").click()
    expect(row(page, "privacy.people").first).to_contain_text(MARKUP)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    assert f'"privacy.people","","","{MARKUP}"' in download.value.path().read_text()

    page.get_by_role("link", name="Scan", exact=True).click()
    page.get_by_label("Topics").fill("privacy.people")
    page.get_by_role("button", name="Scan").click()
    expect(row(page, "privacy.people")).to_contain_text("3 of 3")
    expect(page.locator("pre")).to_contain_text("kind: MaskingPolicy")
    assert "192.0.2.7" not in page.content()


def test_a_copy_is_downloaded_and_deleted(page, office):
    page.get_by_role("link", name="Requests").click()
    page.get_by_label("Identifier", exact=True).fill("cat-4713")
    page.get_by_role("button", name="Export a copy").click()
    expect(page.get_by_text("2 records of one customerId")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the archive").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        text = b"".join(map(archive.read, archive.namelist())).decode()
    assert ("cat-4713@example.org" in text, hashed("cat-4713") in text, "bob-4712" in text) == (True, True, False)
    assert office.admin.get(page.url.replace("/result", "/archive")).status_code == 404
    assert len(list(office.folder.glob("tidegate-export-*/*"))) == 1
    page.get_by_role("button", name="Delete now").click()
    expect(page.get_by_text("It is deleted from this server")).to_be_visible()
    assert not list(office.folder.glob("tidegate-export-*"))


def test_a_hold_then_an_erasure_and_its_sign_off(page, office, kafka):
    def plan():
        page.get_by_role("link", name="Requests").click()
        page.get_by_label("Identifier", exact=True).fill("ann-4711")
        page.get_by_role("button", name="Plan an erasure").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Erasure plan")

    def confirm(word):
        page.get_by_label("Type ERASE to confirm").fill(word)
        page.keyboard.press("Enter")

    page.get_by_role("link", name="Legal holds").click()
    page.get_by_label("Identifier", exact=True).fill("ann-4711")
    page.get_by_label("Reason").fill(MARKUP)
    page.get_by_role("button", name="Place the hold").click()
    expect(row(page, "customerId")).to_contain_text(MARKUP)
    plan()
    expect(page.get_by_role("alert")).to_contain_text("A legal hold stops this erasure")
    confirm("ERASE")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Request ")
    expect(page.get_by_role("alert")).to_contain_text("Nothing has been erased")
    recorded = page.url
    page.goto("/privacy/holds")
    page.get_by_role("button", name="Release").click()
    expect(page.get_by_text("Nobody is under a hold")).to_be_visible()
    page.goto(recorded)
    expect_unfinished(page, "Not started")

    plan()
    expect(row(page, "privacy.people").first).to_contain_text("Tombstone")
    confirm("erase it")
    expect(page.get_by_role("alert")).to_contain_text("nothing was erased")
    assert latest(kafka)[b"ann-4711"] is not None
    confirm("ERASE")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Request ")
    assert latest(kafka)[b"ann-4711"] is None
    row(page, "to-file/").get_by_role("textbox").fill(f"removed ann-4711 {MARKUP}")
    row(page, "to-file/").get_by_role("button", name="Sign off").click()
    page.get_by_label("Leave the identifier out").check()
    row(page, "to-file/").get_by_role("button", name="Sign off").click()
    expect(row(page, "to-file/")).to_contain_text(f"removed [identifier] {MARKUP}")
    with page.expect_navigation(url=re.compile("/privacy/requests/")):
        page.get_by_role("button", name="Scan again").click()
    expect(page.locator(".heading")).to_contain_text("Pending")
    expect(row(page, "privacy.hashed")).to_contain_text("Wait")
    page.get_by_role("link", name="Requests").click()
    expect(row(page, "by privacy-office-member").first).to_contain_text("Pending")
    audit = office.admin.get("/api/v1/audit").text
    assert ("gdpr.sign-off" in audit, "ann-4711" in audit) == (True, False)


def test_only_the_overrides_that_are_ticked_and_planned_are_applied(page, kafka):
    def refused():
        page.get_by_label("Type ERASE to confirm").fill("ERASE")
        page.get_by_role("button", name="Erase").click()
        expect(page.get_by_role("alert")).to_contain_text("nothing was erased; plan again")
        return latest(kafka)[b"household"] is not None

    def plan_again(action):
        page.get_by_role("button", name="Plan again").click()
        expect(row(page, action).first).to_contain_text("privacy.people")

    kafka.send("privacy.people", {"id": "eve-4715"}, {"id": "dan-4714"}, key="household")
    override = page.get_by_label("Delete shared keys too")
    erase(page, "dan-4714")
    assert latest(kafka)[b"household"] is not None
    plan_again("Blocked")
    override.check()
    assert refused()
    plan_again("Tombstone")
    override.uncheck()
    assert refused()
    expect(override).not_to_be_checked()
    override.check()
    erase(page)
    assert latest(kafka)[b"household"] is None


def test_a_request_keeps_its_reference_its_earliest_day_and_its_sign_off(page, kafka, office):
    now = int(time.time() * 1000)
    kafka.send("privacy.people", {"id": "fay-4711"}, key="fay", timestamp=now + 1_800_000)
    erase(page, "fay-4711", reference="DSAR-1")
    expect(page.get_by_role("heading", level=1)).to_have_text("Request DSAR-1")
    sink, compaction = row(page, "to-file/"), row(page, "privacy.people").first
    sink.get_by_role("button", name="Sign off").click()
    scan_again(page)
    expect(sink).to_contain_text("Signed off")
    due = compaction.inner_text()
    kafka.send("privacy.people", None, key="fay", timestamp=now + 1_800_000)
    scan_again(page)
    assert ("ompaction is due by" in due, compaction.inner_text()) == (True, due)
    kafka.send("privacy.people", {"id": "fay-4711"}, key="fay", timestamp=now - 1_800_000)
    scan_again(page)
    expect(sink).to_contain_text("Needs a person")

    erase(page, "fay-4711", received="2026-01-05")
    expect(page.locator(".heading")).to_contain_text("Overdue")
    ask(page, "fay-4711", "Export a copy", reference="DSAR 2/b")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the archive").click()
    assert download.value.suggested_filename.startswith("export-DSAR-2-b-")
    ask(page, "fay-4711", "Look up")
    expect(page.locator("tbody .name")).to_have_text(["DSAR-1", "DSAR 2/b"])
    page.get_by_role("link", name="DSAR 2/b").click()
    page.get_by_role("button", name="Delete now").click()

    place_hold(page, "fay-4711", "too late")
    expect(page.get_by_role("alert")).to_contain_text("Tombstones are written to privacy.people")
    expect(page.get_by_role("alert")).to_contain_text("still stops further tombstones")
    [hold] = ok(office.officer.post(f"{API}/lookups", json={"subject": "customerId=fay-4711"}))["holds"]
    ok(office.officer.delete(f"{API}/holds/{hold['id']}"))


def test_a_text_that_reads_like_the_identifier_gets_a_warning_first(page, office):
    for reason, choice in [("case 44/2026", "Keep it as typed"), ("about 44", "Leave the identifier out")]:
        place_hold(page, "44", reason)
        expect(page.get_by_text("The reason has the identifier in it")).to_be_visible()
        assert len(ok(office.officer.get(f"{API}/holds"))) == (reason == "about 44")
        page.get_by_label(choice).check()
        page.get_by_role("button", name="Place the hold").click()
    row(page, "about [identifier]").get_by_role("button", name="Release").click()
    expect(page.get_by_text("another still stands")).to_be_visible()
    row(page, "case 44/2026").get_by_role("button", name="Release").click()
    expect(page.get_by_text("Nobody is under a hold")).to_be_visible()
    ask(page, "44", "Plan an erasure", reference="44/2026")
    page.get_by_label("Keep it as typed").check()
    page.get_by_role("button", name="Plan an erasure").click()
    expect(page.get_by_text("Its reference is 44/2026")).to_be_visible()


def test_an_erasure_whose_server_was_killed_is_not_shown_as_done(page, office, kafka, tmp_path):
    kafka.send("privacy.people", {"id": "gus-4711"}, key="gus")
    with ServerProcess(kafka, tmp_path, "--topology", office.folder / "t.yaml", env=KEYS) as doomed:
        plan = finished(doomed.admin, doomed.admin.post(f"{API}/plans", json={"subject": "customerId=gus-4711"}))
        # The erasure waits for a worker that has not taken up the suppression.
        kafka.send(WORKERS, {"group": "g", "id": "slow", "time": 0}, key="g/slow")
        ok(doomed.admin.post(f"{API}/erasures", json={"plan": plan["id"], "confirm": "ERASE"}))
        person = {"subject": "customerId=gus-4711"}
        eventually(
            lambda: any(each["done"] for each in ok(doomed.admin.post(f"{API}/lookups", json=person))["requests"])
        )
        doomed.process.kill()
    kafka.send(WORKERS, None, key="g/slow")
    ask(page, "gus-4711", "Look up")
    page.locator("tbody .name").click()
    expect_unfinished(page, "Not finished")
    assert latest(kafka)[b"gus"] is not None
    page.get_by_role("button", name="Plan again").click()
    erase(page)
    assert latest(kafka)[b"gus"] is None


def test_the_api(office, kafka):
    client, subject = office.officer, {"subject": "customerId=bob-4712"}
    found = ok(client.get(f"{API}/lineage"))["fields"]
    assert [each["form"] for each in found if (each["node"], each["path"]) == ("topic:privacy.hashed", "id")] == [
        "hashed"
    ]
    refused = client.post(f"{API}/plans", json={"subject": "bob-4712"})
    assert (refused.status_code, "bob-4712" in refused.text) == (422, False)
    copy = finished(client, client.post(f"{API}/exports", json=subject))
    assert copy["result"]["records"] == 2
    assert zipfile.is_zipfile(io.BytesIO(client.get(f"{API}/jobs/{copy['id']}/archive").content))
    assert client.post(f"{API}/erasures", json={"plan": copy["id"], "confirm": "ERASE"}).status_code == 409
    ok(client.delete(f"{API}/jobs/{copy['id']}"))

    plan = finished(client, client.post(f"{API}/plans", json=subject | {"received": "2026-01-31"}))
    confirmed = {"plan": plan["id"], "confirm": "ERASE"}
    assert client.post(f"{API}/erasures", json=confirmed | {"confirm": ""}).status_code == 422
    assert office.admin.post(f"{API}/erasures", json=confirmed).status_code == 404
    request = finished(client, client.post(f"{API}/erasures", json=confirmed))["result"]["request"]
    status = finished(client, client.post(f"{API}/erasures/{request}/checks"))["result"]
    assert (status["state"], status["deadline"], status["overdue"]) == ("pending", "2026-02-28", True)
    assert (latest(kafka)[b"bob-4712"], b"cat-4713" in latest(kafka)[b"cat-4713"]) == (None, True)

    with refusing_entries(kafka):
        assert client.post(f"{API}/lookups", json=subject).status_code == 503
        for path, body in [("plans", subject), ("scans", {})]:
            with pytest.raises(AssertionError, match="the audit log cannot be written"):
                finished(client, client.post(f"{API}/{path}", json=body))
    for asked in (subject, {"subject": "bob-4712=customerId"}):
        ok(client.post(f"{API}/lookups", json=asked))
    for action in ("gdpr.plan", "gdpr.look-up"):
        assert [each[:2] for each in entered(kafka, action, status["digest"])] == [
            (client.user, f"Person/{status['digest']}")
        ]
    assert not any(re.search(rb"bob-4712|@example|192\.0", each.value()) for each in kafka.read(AUDIT))


@pytest.mark.parametrize("change", ["topic", "hold"])
def test_a_plan_is_void_once_it_would_do_more(office, kafka, change):
    client, subject = office.officer, {"subject": "customerId=cat-4713"}
    if change == "hold":
        hold = ok(client.post(f"{API}/holds", json=subject | {"reason": "a case"}))
    plan = finished(client, client.post(f"{API}/plans", json=subject))
    if change == "hold":
        ok(client.delete(f"{API}/holds/{hold['digest']}"))
    else:
        kafka.create("privacy.renamed", config={"cleanup.policy": "compact"})
    refusals = len(entered(kafka, "gdpr.erase.refused"))
    with pytest.raises(AssertionError, match="nothing was erased, so plan again"):
        finished(client, client.post(f"{API}/erasures", json={"plan": plan["id"], "confirm": "ERASE"}))
    assert len(entered(kafka, "gdpr.erase.refused")) == refusals + 1
    assert latest(kafka)[b"cat-4713"] is not None


def as_admin(page, server):
    page.set_extra_http_headers({"authorization": server.admin.headers["authorization"]})
    return page


def test_a_server_without_the_master_key_says_so(kafka, office, browser, tmp_path):
    with ServerProcess(kafka, tmp_path) as server, visit(browser, server.url) as page:
        as_admin(page, server).goto("/privacy/requests")
        for text in ("TIDEGATE_MASTER_KEY", "No personal data is known yet", "The requests cannot be read"):
            expect(page.get_by_text(text)).to_be_visible()
        expect(page.get_by_text("No erasure requests")).to_have_count(0)
        assert server.admin.get(f"{API}/holds").status_code == 422


def test_requests_and_holds_need_no_kafka_connect(kafka, office, browser, tmp_path):
    down = ["--connect", f"http://127.0.0.1:{free_ports(1)[0]}"]
    with ServerProcess(kafka, tmp_path, *down, env=KEYS) as server, visit(browser, server.url) as page:
        assert as_admin(page, server).goto("/privacy/requests").status == 200
        expect(page.get_by_text("Kafka Connect at")).to_be_visible()
        page.goto("/privacy/holds")
        page.get_by_label("Kind of identifier").fill("customerId")
        page.get_by_label("Identifier", exact=True).fill("hal-4711")
        page.get_by_label("Reason").fill("while Connect is down")
        page.get_by_role("button", name="Place the hold").click()
        row(page, "while Connect is down").get_by_role("button", name="Release").click()
        expect(page.get_by_text("The hold is released")).to_be_visible()


def test_the_command_reads_live_settings_and_stored_routes(cli, office, kafka, tmp_path):
    declared = topic("privacy.people", identifiers={"id": "customerId"}, configs={"cleanup.policy": "delete"})
    file = write(tmp_path / "t.yaml", declared, topic("privacy.absent", identifiers={"id": "customerId"}))
    kafka.create("privacy.unknown")
    code, output, _ = cli("gdpr", "inventory", "-f", file, "-b", kafka.broker.address, "-o", "json")
    topics = {each["name"]: each for each in orjson.loads(output)["topics"]}
    assert (code, topics["privacy.people"]["compacted"], topics["privacy.absent"]["exists"]) == (0, True, False)
    assert (topics["privacy.hashed"]["retention"], topics["privacy.hashed"]["fields"][0]["form"]) == ("1 day", "hashed")
    assert topics["privacy.unknown"]["possiblyPersonal"]
    assert not [name for name in topics if name.startswith("_")]
