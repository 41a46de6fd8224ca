"""The console shows what the workers do, and not what is stored. In Chromium, on real Kafka."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import choose, fill, press, sign_in, stat, switch
from tests.support.encodings import record, write_avro
from tests.support.kafka import eventually, values
from tests.support.receivers import WebhookReceiver
from tests.support.registry import frame
from tests.support.resources import cel, mask, masking, policy, resource, route
from tests.support.server import alert, ok, owned

API = "/api/v1/resources"
POSITIVE = cel("positive", "value.n > 0")


@pytest.fixture
def orders(site, kafka):
    return route("orders", kafka.create(site.raw), site.clean, quarantine=site.quarantine)


def notice(page, text):
    return page.locator(".notice:visible", has_text=text)


def is_green(page):
    return page.locator("#rollout .badge.good")


def rejected(server, **query):
    return ok(server.admin.get("/api/v1/quarantine", params={"limit": 1000, **query}))


def test_a_routes_only_policy_is_deleted_and_made_only_after_a_warning(page, server, site, kafka, team, orders):
    server.apply(orders, POSITIVE, owned(policy("counts", ["positive"], site.raw), team.group))
    site.follow()
    sign_in(page, team)
    page.goto("/policies/counts")
    expect(is_green(page)).to_be_visible()
    press(page, "Delete")
    expect(notice(page, 'This pauses the route "orders"')).to_contain_text(site.clean)
    page.get_by_role("link", name="Go back").click()
    press(page, "Delete", "Go ahead")
    expect(notice(page, "is deleted")).to_contain_text('pauses the route "orders"')
    page.goto("/routes")
    expect(page.get_by_role("row", name="Paused").locator(".number")).to_have_text(["Unknown", "Unknown"])
    expect(stat(page, "Lag")).to_have_text("Unknown")

    kafka.send(site.raw, {"n": 1})
    page.goto("/policies/~new/edit?rule=positive")
    fill(page, {"Name": "again"})
    press(page, "Next", "Next")
    choose(page, site.raw)
    press(page, "Next")
    expect(notice(page, 'This releases the route "orders"')).to_contain_text("with no mask")
    assert kafka.read(site.clean) == []
    press(page, "Create policy")
    expect(notice(page, "is created")).to_contain_text("releases")
    assert values(kafka.wait_for(site.clean, 1)) == [{"n": 1}]

    def warnings():
        return ok(team.delete(f"{API}/DataQualityPolicy/again", params={"dryRun": True}))[0]["warnings"]

    assert ["pauses" in each for each in warnings()] == [True]
    assert server.apply(masking("m", site.clean, mask("a", "redact")))[0]["warnings"] == warnings() == []


def test_records_that_another_policy_blocks_are_named_as_left_out(page, server, site, kafka, team, orders):
    mine = owned(policy("mine", ["positive"], site.raw), team.group)
    server.apply(orders, POSITIVE, mine, policy("a-secret-gate", ["positive"], site.raw, "block"))
    kafka.send(site.raw, {"n": 1}, {"n": -1}, {"n": -2}, None)
    site.follow()
    sign_in(page, team)
    for path, label, figure in [("", "Pass rate", "100%"), ("/backtest", "Would violate", "0")]:
        page.goto(f"/policies/mine{path}")
        expect(stat(page, label)).to_have_text(figure)
        expect(notice(page, "leave some records out")).to_contain_text("did not evaluate 2 records")
        assert "a-secret-gate" not in page.content()
    page.goto("/policies")
    expect(page.get_by_role("row", name="mine")).to_contain_text("2 left out")
    assert ok(team.post("/api/v1/backtests", json={"policy": "mine"}))["leftOut"] == {"orders": 2}


def test_a_rule_that_no_worker_has_loaded_is_not_called_loaded(admin, server, site, orders):
    server.apply(orders, POSITIVE, policy("checks", ["positive"], site.raw))
    site.follow()
    admin.goto("/policies/checks")
    expect(is_green(admin)).to_have_text("Loaded by 1 worker")
    server.apply(masking("keyless", "elsewhere", mask("a", "hash", keyEnv="A_KEY_THAT_IS_NOT_SET")))
    server.apply(cel("positive", "value.n > 9"))
    expect(admin.locator("#rollout")).to_have_text("Loaded by 0 of 1 worker")
    expect(notice(admin, "cannot load the latest change")).to_contain_text("An earlier version")
    for path in ("/policies", "/rules/positive", "/masking"):
        admin.goto(path)
        expect(admin.get_by_text("Loaded by 0 of 1 worker")).to_be_visible()
    admin.goto("/routes")
    expect(admin.get_by_role("row", name="Cannot load")).to_contain_text("A_KEY_THAT_IS_NOT_SET")
    ok(server.admin.delete(f"{API}/MaskingPolicy/keyless"))
    admin.goto("/policies/checks")
    expect(is_green(admin)).to_be_visible()


def test_a_policy_that_can_block_nothing_says_so(admin, server, site, kafka):
    page, unrouted = admin, kafka.create(site.topic("unrouted"))
    for topic in (kafka.create(site.raw), unrouted):
        kafka.send(topic, {"n": -1})
    server.apply(
        route("watch", site.raw),
        POSITIVE,
        policy("watched", ["positive"], site.raw),
        policy("misspelt", ["positive"], f"{unrouted}d"),
        policy("unrouted", ["positive"], unrouted),
        policy("partly", ["positive"], [site.raw, unrouted]),
    )
    site.follow()
    for name, badge, told in [
        ("watched", "Watching only", None),
        ("misspelt", "Meets no route", f"There is no topic {unrouted}d. Did you mean {unrouted}?"),
        ("unrouted", "Meets no route", f"No route reads or writes {unrouted}"),
        ("partly", "A target has no route", f"No route reads or writes {unrouted}"),
    ]:
        page.goto(f"/policies/{name}")
        expect(page.locator("#rollout .badge")).to_have_text(["Loaded by 1 worker", badge])
        expect(is_green(page)).to_have_count(0)
        if told:
            expect(notice(page, told)).to_be_visible()

    page.goto("/policies/watched/block")
    expect(stat(page, "Would violate")).to_have_text("1")
    expect(notice(page, "Nothing is blocked")).to_contain_text("only watches")
    expect(page.get_by_text(re.compile("will go to quarantine|Would be blocked"))).to_have_count(0)
    page.goto("/policies/unrouted/backtest")
    expect(notice(page, "No worker will give these figures")).to_be_visible()


def test_a_paused_route_stopped_workers_and_a_stopped_kafka_are_not_all_well(admin, server, site, kafka, orders):
    page, watch = admin, alert("watch", "checks", "http://127.0.0.1:1/", triggerAfter=99)
    watch["metadata"]["user"] = "admin"
    server.apply(orders, POSITIVE, policy("checks", ["positive"], site.raw), watch)
    kafka.send(site.raw, {"n": 1})
    worker = site.follow()

    def shows(alert_state, route_state, lag):
        page.goto("/alerts")
        expect(page.get_by_role("row", name="watch").locator("td").nth(1)).to_contain_text(alert_state)
        page.goto("/routes")
        expect(page.get_by_role("row", name="orders").first.locator("td").nth(1)).to_have_text(route_state)
        expect(stat(page, "Lag")).to_have_text(lag)

    shows("OK", "Running", "0")
    kafka.wait_for(site.clean, 1)
    kafka.delete(site.clean)
    shows(re.compile('Unknown.*"orders" is paused', re.DOTALL), "Paused", "Unknown")
    page.get_by_role("link", name="orders").click()
    expect(notice(page, "the destination was deleted")).to_be_visible()
    worker.stop()
    shows(re.compile("Unknown.*No worker", re.DOTALL), "Not running", "Unknown")

    kafka.broker.kill()
    try:
        shows(re.compile("Unknown.*Kafka", re.DOTALL), "Unknown", "Unknown")
        expect(notice(page, "Kafka does not answer")).to_be_visible()
        expect(stat(page, "Live workers")).to_have_text("Unknown")
        for path in ("/routes", "/policies", "/policies/checks"):
            page.goto(path)
            expect(notice(page, "Kafka").first).to_be_visible()
            expect(page.get_by_text(re.compile("No worker"))).to_have_count(0)
    finally:
        kafka.broker.start()
    eventually(lambda: server.admin.get("/readyz").is_success, 120)


def test_another_teams_paused_route_does_not_age_your_figures(page, server, site, kafka, team, orders):
    theirs = route(f"theirs-{site.group}", kafka.create(f"other.{site.group}"), f"other.{site.group}.copy")
    server.apply(orders, theirs, POSITIVE, owned(policy("mine", ["positive"], site.raw), team.group))
    kafka.send(site.raw, {"n": 1})
    site.follow().not_ready("it meets no policy")
    sign_in(page, team)
    page.goto("/policies/mine")
    expect(page.locator(".stat", has_text="Evaluated")).to_contain_text("1")

    def figures():
        return ok(team.get("/api/v1/policies/mine/figures"))

    # Until the last count is too old to vouch for the figures.
    eventually(lambda: figures()["totals"]["lastCount"] + 6000 < ok(team.get("/api/v1/workers"))[0]["time"])
    eventually(lambda: not figures()["freshness"]["stale"])
    for path in ("/policies/mine", "/policies", "/routes"):
        page.goto(path)
        expect(page.locator(".notice:visible, .badge.warn")).to_have_count(0)
        assert "theirs" not in page.content()


def test_an_alert_says_when_it_is_not_delivered_silenced_or_switched_off(admin, server, site, kafka, team, orders):
    page = admin
    server.apply(orders, POSITIVE)
    with WebhookReceiver() as hook:
        hook.statuses += [500] * 99
        watch = owned(alert("watch", "mine", hook.url, withinInSeconds=3600), team.group)
        ok(team.post(API, json=[policy("mine", ["positive"], site.raw), watch]))
        site.follow()
        kafka.send(site.raw, {"n": -1})
        page.goto("/alerts")
        expect(page.get_by_role("row", name="watch").locator(".badge")).to_have_text(["Firing", "Not delivered yet"])
        hook.statuses.clear()
        expect(page.get_by_role("row", name="watch").locator(".badge")).to_have_text(["Firing"])

        page.goto("/alerts/watch")
        switch(page, "Enabled").click()
        expect(page.get_by_role("row", name="Fired")).to_contain_text("Still firing when it was switched off")
        expect(page.get_by_text("Resolved")).to_have_count(0)
        # As the owner, since an admin's alert is never silenced.
        ok(team.post(API, json=watch))
        expect(page.get_by_role("row", name="Fired")).to_have_count(2)
        ok(server.admin.post("/api/v1/groups", json={"name": team.group, "members": [team.user], "topics": ["x"]}))
        expect(page.locator("dd", has_text="Silenced")).to_contain_text("no longer manages the policy")
        expect(page.get_by_text("Still firing when it was switched off")).to_have_count(2)
    assert set(hook.states) == {"firing"}


def test_an_alert_does_not_resolve_because_the_workers_stopped(server, site, kafka, orders):
    with WebhookReceiver() as hook:
        watch = alert("watch", "checks", hook.url, withinInSeconds=3600)
        watch["metadata"]["user"] = "admin"
        server.apply(orders, POSITIVE, policy("checks", ["positive"], site.raw), watch)
        worker = site.follow()
        kafka.send(site.raw, {"n": -1})
        eventually(lambda: hook.states == ["firing"])
        worker.stop()

        def status():
            return ok(server.admin.get("/api/v1/alerts/watch/status"))

        eventually(lambda: "no worker" in str(status()["reason"]))
        server.apply(watch | {"spec": watch["spec"] | {"withinInSeconds": 1}})
        assert eventually(lambda: (found := status())["violations"] == 0 and found)["state"] == "firing"
        site.follow()
        eventually(lambda: hook.states == ["firing", "resolved"])


def test_an_alert_with_no_destination_is_switched_off(admin, server):
    quiet = alert("quiet", "checks", "")
    quiet["metadata"]["user"] = "admin"
    del quiet["spec"]["destination"]
    server.apply(policy("checks", ["enforce_avro"], "a"), quiet)
    admin.goto("/alerts/quiet")
    switch(admin, "Enabled").click()
    expect(notice(admin, "The alert is off")).to_be_visible()


@pytest.mark.parametrize(
    ("changed", "label", "figure"),
    [("rule", "Would violate", "1"), ("route", "Would be blocked", "0"), ("other policy", "Evaluated", "2")],
)
def test_block_is_not_accepted_on_an_old_backtest(admin, server, site, kafka, changed, label, figure):
    kafka.send(kafka.create(site.raw), {"n": 1}, {"n": -1})
    gate = policy("a-gate", ["gate"], site.raw, "block")
    server.apply(
        route("orders", site.raw), POSITIVE, cel("gate", "value.n > 0"), gate, policy("checks", ["positive"], site.raw)
    )
    admin.goto("/policies/checks/block")
    expect(stat(admin, "Would violate")).to_have_text("0")
    if changed == "other policy":
        ok(server.admin.delete(f"{API}/DataQualityPolicy/a-gate"))
    else:
        server.apply(cel("positive", "value.n > 9") if changed == "rule" else route("orders", site.raw, site.clean))
    fill(admin, {"Type BLOCK to confirm": "BLOCK"})
    press(admin, "Turn Block on")
    expect(admin.get_by_role("alert")).to_contain_text("has changed since that backtest")
    expect(stat(admin, label)).to_have_text(figure)
    assert not ok(server.admin.get(f"{API}/DataQualityPolicy/checks"))["spec"]["actions"]
    fill(admin, {"Type BLOCK to confirm": "BLOCK"})
    press(admin, "Turn Block on")
    expect(switch(admin, "Block")).to_be_checked()


def test_every_blocked_record_stays_within_reach(page, server, site, kafka, team):
    kafka.create(site.raw, 2)
    kafka.create(site.quarantine, 2)
    orders = route("paged", site.raw, site.clean, quarantine=site.quarantine)
    server.apply(orders, POSITIVE, masking("m", site.raw, mask("a", "redact")))
    ok(team.post(API, json=policy("gate", ["positive"], site.raw, "block")))
    kafka.send(site.raw, *(({"n": -n}, {"partition": n % 2}) for n in range(560)))
    site.follow()
    eventually(lambda: len(rejected(server, route="paged")) == 560)
    ok(team.delete(f"{API}/DataQualityPolicy/gate"))

    sign_in(page, team)
    page.get_by_role("link", name="Quarantine").click()
    page.get_by_label("Policy").select_option("gate")
    press(page, "Filter")
    reached = []
    for link in ("Older", "Show 500 a page", "Older", None):
        shown = page.locator("[name=entry]").evaluate_all("boxes => boxes.map(box => box.value)")
        reached += shown if link != "Show 500 a page" else []
        if link:
            with page.expect_navigation():
                page.get_by_role("link", name=link).click()
    assert (len(reached), len(set(reached))) == (560, 560)
    expect(page.get_by_role("link", name="Older")).to_have_count(0)
    press(page, "Choose all", "Replay chosen")
    expect(page.get_by_text("Forwarded 10 of 10 records")).to_be_visible()

    ok(server.admin.delete(f"{API}/Route/paged"))
    eventually(lambda: not any(each["routes"] for each in ok(server.admin.get("/api/v1/workers"))))
    assert len(rejected(server, route="paged")) == 560
    assert len(ok(team.get("/api/v1/quarantine", params={"limit": 1000}))) == 560
    # A group that takes the name of a deleted one is not that group.
    ok(server.admin.delete(f"/api/v1/groups/{team.group}"))
    ok(server.admin.post("/api/v1/groups", json={"name": team.group, "members": [team.user], "topics": ["*"]}))
    assert ok(team.get("/api/v1/quarantine")) == []


def test_a_key_or_file_that_one_route_lacks_stops_no_other(server, site, kafka, orders):
    keyed, schema = kafka.create(site.topic("keyed")), site.folder / "n.avsc"
    schema.write_text('"long"')
    server.apply(
        orders,
        route("keyed", keyed, site.topic("hashed"), quarantine=site.quarantine),
        route("filed", kafka.create(site.topic("filed")), valueSchema=str(schema), passthrough=True),
        POSITIVE,
        policy("gate", ["positive"], [site.raw, keyed], "block"),
        masking("keyed", keyed, mask("a", "hash")),
    )
    for topic in (site.raw, keyed):
        kafka.send(topic, {"n": 0})
    site.follow()

    def entries():
        return sorted((each["route"], each["id"]) for each in rejected(server) if site.group in each["topic"])

    eventually(lambda: len(entries()) == 2)
    server.apply(cel("positive", "true"))
    schema.unlink()
    results = ok(server.admin.post("/api/v1/replays", json=[each for _, each in entries()]))
    assert [each["result"] for each in results] == ["refused", "forwarded"]
    assert "TIDEGATE_HASH_KEY is not set" in results[0]["reasons"][0]
    assert ok(server.admin.post("/api/v1/backtests", json={"policy": "gate"}))["result"]["evaluated"] == 2


def test_a_member_is_told_that_others_use_a_shared_rule(page, server, team):
    server.apply(POSITIVE, cel("spare", "true"), policy("a-secret-policy", ["positive"], "elsewhere"))
    sign_in(page, team)
    page.goto("/rules/positive")
    expect(page.get_by_text("It is used by 1 policy that you do not manage")).to_be_visible()
    assert not re.search("No policy uses it|a-secret-policy", page.content())
    page.goto("/rules/spare")
    expect(page.get_by_text("No policy uses it")).to_be_visible()


def test_a_masking_policy_that_is_made_again_counts_afresh(admin, server, site, kafka, orders):
    masks = masking(site.group, site.raw, mask("email", "redact"))
    server.apply(orders, masks)
    kafka.send(site.raw, {"email": "a"}, {"email": "b"})
    site.follow()
    admin.goto("/masking")
    masked = admin.get_by_role("row", name="email").locator(".number").first
    expect(masked).to_have_text("2")
    ok(server.admin.delete(f"{API}/MaskingPolicy/{site.group}"))
    server.apply(masks)
    admin.reload()
    assert masked.inner_text() == "0"
    kafka.send(site.raw, {"email": "c"})
    expect(masked).to_have_text("1")


def test_avro_and_schema_id_rules_in_a_trial_a_backtest_and_the_live_counts(admin, server, site, kafka):
    page, schema = admin, record("Order", n="long")
    avro = server.registry.add(f"{kafka.create(site.raw)}-value", schema)
    json = server.registry.add(f"{site.topic('json')}-value", {"type": "object"}, "JSON")
    kafka.send(site.raw, frame(avro, write_avro(schema, {"n": 1})), frame(json, b"{}"), frame(9999, b"{}"), {"n": 1})
    server.apply(
        route("watch", site.raw),
        resource("DataQualityRule", "is-avro", type="EnforceAvro"),
        resource("DataQualityRule", "has-id", type="EnforceSchemaId"),
        policy("formats", ["is-avro", "has-id"], site.raw),
    )
    for rule, topic, sample, verdict in [
        ("is-avro", None, '{"n": 1}', "violates"),
        ("is-avro", site.raw, '{"n": 1}', "passes"),
        ("is-avro", site.raw, '{"n": "one"}', "Sample value: .*cannot be written with the schema"),
        ("is-avro", site.topic("json"), "{}", "violates"),
        ("has-id", site.topic("json"), "{}", "passes"),
        ("has-id", site.topic("none"), "{}", "Topic: the registry has no subject"),
    ]:
        page.goto(f"/rules/{rule}")
        fill(page, {"Sample value": sample})
        if topic:
            page.get_by_text("Key, headers and more").click()
            fill(page, {"Topic": topic})
            choose(page, "Write it with the topic's schema")
        press(page, "Try it")
        expect(page.locator("#trial")).to_contain_text(re.compile(verdict))
    site.follow("--schema-registry", server.registry.url)
    for path in ("/backtest", ""):
        page.goto(f"/policies/formats{path}")
        for rule, failed in [("is-avro", "3"), ("has-id", "2")]:
            expect(page.get_by_role("row", name=rule).locator(".number").first).to_have_text(failed)
