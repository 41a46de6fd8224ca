"""A topic's fields and a route's history, in Chromium on real Kafka."""

import re

from playwright.sync_api import expect

from tests.support.browser import choose, fill, press
from tests.support.debezium import change
from tests.support.encodings import read_avro, record, write_avro
from tests.support.entries import entered
from tests.support.kafka import values
from tests.support.registry import frame
from tests.support.resources import mask, masking, route
from tests.support.server import ok

ANN = {"id": 7, "email": "ann@example.org", "note": "call +44 20 7946 0958", "items": [{"sku": "a-1"}]}


def fate(page, path):
    row = page.locator("#choices").get_by_role("row").filter(has=page.get_by_text(path, exact=True))
    return row.locator("td").nth(1)


def pick(page, methods):
    for path, label in methods.items():
        page.get_by_label(f"Method for {path}", exact=True).select_option(label=label)


def spec(server, name):
    return ok(server.admin.get(f"/api/v1/resources/MaskingPolicy/{name}"))["spec"]


def test_from_a_raw_topic_to_a_masked_copy(admin, server, site, kafka):
    page = admin
    kafka.send(kafka.create(site.raw), ANN, key="ann", headers={"trace.user": "ann"})
    server.apply(route("people", site.raw, site.clean, quarantine=site.quarantine))
    site.follow()
    page.goto("/masking")
    page.get_by_role("link", name="Mask a topic's fields").click()
    page.get_by_role("link", name=site.raw).click()
    expect(fate(page, "email").locator(".badge.bad")).to_have_text("Passes in clear")
    assert not re.search("ann@|7946 0958", page.content())

    pick(page, {"email": "Email: a****@example.org", "['trace.user'] in the headers": "Remove"})
    fill(page, {"Sample value": '{"id": 1, "email": "bob@example.org", "added": "new"}'})
    press(page, "Preview")
    expect(page.locator("#trial pre")).to_have_text(
        re.compile(r'"id": 1.*"b\*{4}@example.org".*"added": "\*{4}"', re.S)
    )
    assert ok(server.admin.get("/api/v1/resources", params={"kind": "MaskingPolicy"})) == []
    press(page, "Save masks", "Go ahead")
    name = f"{site.clean}-masks"
    assert spec(server, name)["keep"] == ["id", "items[*].sku"]
    [copy] = kafka.wait_for(site.clean, 1)
    assert (values([copy]), copy.headers()) == ([ANN | {"email": "a****@example.org", "note": "****"}], None)
    expect(fate(page, "email")).to_have_text(re.compile(f"email\\s*By {name}"))

    kafka.send(site.raw, ANN | {"added": "ann@example.org"})
    kafka.wait_for(site.clean, 2)
    page.reload()
    expect(fate(page, "added")).to_contain_text("Unlisted: redact")
    expect(page.get_by_role("row", name="Not listed in keep").first).to_contain_text("added")
    pick(page, {"note": "Scrub the text", "id": "Leave unlisted", "email": "Pass in clear"})
    press(page, "Save masks")
    assert spec(server, name) == {
        "targets": [{"topic": site.clean}],
        "keep": ["items[*].sku", "email"],
        "masks": [{"path": "['trace.user']", "in": "headers", "with": "remove"}, {"path": "note", "with": "scrub"}],
    }
    expect(fate(page, "id")).to_contain_text("Unlisted")
    # The page was loaded four times, and two drafts were tried.
    drafts = [details.get("draft") for _, _, details in entered(kafka, "sample", f"Topic/{site.raw}")]
    assert drafts == [None, [f"MaskingPolicy/{name}"], [f"MaskingPolicy/{name}"]]


def test_no_choice_lets_more_pass_than_it_says(admin, server, site, kafka):
    records = [{"n": 1, "a": 1, "b": None, "name-1234567": "x"}, *[{"n": 1, "a": {"deep": 1}}] * 9, b"ann@example.org"]
    kafka.send(kafka.create(site.raw), *records)
    admin.goto(f"/masking/fields/{site.raw}")
    expect(admin.get_by_label("Method for *").get_by_role("option", name="Pass in clear")).to_have_count(0)
    choose(admin, "Redact every other field")
    pick(admin, {"n": "Leave unlisted", "b": "Remove"})
    press(admin, "Save masks")
    expect(admin.get_by_role("alert")).to_contain_text('"n" would pass in clear')
    choose(admin, "Redact every other field")
    pick(admin, {"n": "No change", "b": "No change"})
    press(admin, "Save masks", "Go ahead")
    assert spec(server, f"{site.raw}-masks")["keep"] == ["n", "a.deep"]


def test_a_routes_page_has_its_leaks_and_its_history(admin, server, site, kafka):
    page = admin
    kafka.send(kafka.create(site.raw), ANN, ANN)
    people = route(site.group, site.raw, site.clean, quarantine=site.quarantine)
    server.apply(people, masking("pii", site.raw, mask("email", "redact")))
    site.follow()
    page.goto("/routes")
    expect(page.get_by_role("row", name=site.raw)).to_contain_text("1 suspected leak")
    page.get_by_role("link", name=site.group).click()
    expect(page.get_by_role("row", name="Suspected leak: phone")).to_contain_text("note")
    page.get_by_role("link", name="Fields and masks").click()
    expect(page.get_by_role("row", name="Suspected leak: phone")).to_contain_text(["In the sample", "By the workers"])
    pick(page, {"note": "Redact"})
    press(page, "Save masks")
    expect(page.get_by_role("row", name="In the sample")).to_have_count(0)

    page.goto("/masking")
    expect(page.locator(".badge.good")).to_have_text("Loaded by 1 worker")
    kafka.send(site.raw, ANN)
    assert values(kafka.wait_for(site.clean, 3))[2]["note"] == "****"
    page.goto(f"/routes/{site.group}")
    rows = page.locator("#history tbody tr")
    expect(rows).to_have_text([re.compile(each, re.S) for each in ("note.*2 to 2", "pii.*0 to 1", "Started")])


def test_change_events_are_masked_by_their_rows(admin, server, site, kafka):
    row = {"id": 7, "email": "ann@example.org"}
    kafka.send(kafka.create(site.raw), change(None, row), change(row, row))
    server.apply(route("cdc", site.raw, site.clean, quarantine=site.quarantine))
    site.follow()
    admin.goto(f"/masking/fields/{site.clean}")
    pick(admin, {"email": "Nullify"})
    press(admin, "Save masks", "Go ahead")
    expect(fate(admin, "email")).to_contain_text("nullify")
    expect(fate(admin, "id")).to_have_text("Passes in clear")
    masked = {"id": 7, "email": None}
    assert values(kafka.wait_for(site.clean, 2)) == [change(None, masked), change(masked, masked)]


def test_avro_fields_and_what_a_method_cannot_do(admin, server, site, kafka):
    page, schema = admin, record("Person", id="long", email="string")
    schema_id = server.registry.add(f"{kafka.create(site.raw)}-value", schema)
    kafka.send(site.raw, frame(schema_id, write_avro(schema, {"id": 7, "email": "ann@example.org"})), b"\xff\x01")
    server.apply(route("people", site.raw, site.clean, quarantine=site.quarantine))
    page.goto(f"/masking/fields/{site.raw}")
    expect(page.get_by_text("Some fields may be missing here")).to_be_visible()
    choose(page, "Redact every other field")
    press(page, "Save masks")
    expect(page.get_by_role("alert")).to_contain_text("must hide something")

    pick(page, {"id": "Email: a****@example.org"})
    fill(page, {"Sample value": '{"id": 1, "email": "bob@example.org"}'})
    page.get_by_text("Key, headers and more").click()
    choose(page, "Write it with the topic's schema")
    press(page, "Preview")
    expect(page.locator("#trial")).to_contain_text("would be blocked")
    press(page, "Save masks")
    expect(page.get_by_text('The mask on "id" in the value fails')).to_be_visible()
    page.get_by_role("link", name="Go back").click()
    pick(page, {"id": "No change", "email": "Redact"})
    press(page, "Save masks", "Go ahead")
    expect(page.get_by_text("1 of the 2 sampled records would not be forwarded")).to_be_visible()
    site.follow("--schema-registry", server.registry.url)
    [copy] = kafka.wait_for(site.clean, 1)
    assert read_avro(schema, copy.value()[5:]) == {"id": 7, "email": "****"}


def test_masks_that_the_workers_cannot_load_are_not_shown_as_in_force(admin, server, site, kafka):
    kafka.send(kafka.create(site.raw), ANN)
    server.apply(route("people", site.raw, site.clean), masking("first", site.raw, mask("note", "redact")))
    site.follow()
    admin.goto(f"/masking/fields/{site.raw}")
    expect(admin.locator("#running .notice")).to_have_count(0)
    # The page is not reloaded, and it is not the policy that the page edits.
    server.apply(masking("second", site.raw, mask("email", "hash", keyEnv="A_KEY_THAT_IS_NOT_SET")))
    expect(admin.get_by_role("alert")).to_contain_text("cannot load the latest changes")
    admin.goto("/routes/people")
    expect(admin.get_by_role("alert")).to_contain_text("cannot load the latest changes")


def test_other_audiences_other_writers_and_earlier_masks_are_named(admin, server, site, kafka):
    page, (public, second, last) = admin, map(site.topic, ["public", "second", "last"])
    for topic in (site.raw, second):
        kafka.send(kafka.create(topic), ANN)
    server.apply(
        route("inside", site.raw, site.clean),
        route("public", site.raw, public),
        route("second", second, public),
        route("onward", site.clean, last),
        masking("both", site.raw, mask("email", "redact"), mask("note", "redact")),
    )
    site.follow()
    kafka.wait_for(site.clean, 1)
    page.goto(f"/masking/fields/{public}")
    expect(page.locator(".notice", has_text="only some of what")).to_contain_text(second)
    page.goto(f"/masking/fields/{site.clean}?route=onward")
    expect(fate(page, "email")).to_contain_text("By both, on an earlier route")
    page.goto(f"/masking/fields/{site.clean}")
    pick(page, {"email": "Pass in clear"})
    press(page, "Save masks")
    expect(page.locator(".notice", has_text="also decides what readers get")).to_contain_text(public)
    assert len(spec(server, "both")["masks"]) == 2
    press(page, "Go ahead")
    expect(page.get_by_text(f"The records already in {site.clean} stay as they are")).to_be_visible()


def test_a_changed_route_a_deleted_policy_and_a_compacted_topic(admin, server, site, kafka):
    page = admin
    kafka.send(kafka.create(site.raw, config={"cleanup.policy": "compact"}), ANN, key="ann")
    server.apply(route("people", site.raw, site.topic("old")), masking("pii", site.raw, mask("email", "redact")))
    page.goto(f"/masking/fields/{site.raw}")
    pick(page, {"$ in the key": "Redact"})
    server.apply(route("people", site.raw, site.clean))
    press(page, "Save masks")
    expect(page.get_by_role("alert")).to_contain_text("the route has changed")
    ok(server.admin.delete("/api/v1/resources/MaskingPolicy/pii"))
    press(page, "Save masks")
    expect(page.get_by_role("alert")).to_contain_text("Its other masks have gone")
    press(page, "Save masks")
    expect(page.locator(".notice", has_text="After this")).to_contain_text("compacted")
    press(page, "Go ahead")
    assert "email" not in spec(server, f"{site.clean}-masks")["keep"]
