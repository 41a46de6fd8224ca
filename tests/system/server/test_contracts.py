"""`enforce_schema_rules` in the console, in Chromium and on real Kafka."""

from playwright.sync_api import expect

from tests.support.browser import choose, fill, press
from tests.support.contracts import condition, domain
from tests.support.registry import frame
from tests.support.resources import cel, policy, resource, route
from tests.support.server import owned

API = "/api/v1/resources"
RULE = "enforce_schema_rules"


def test_each_condition_has_a_row_in_a_backtest_and_in_the_live_counts(admin, server, site, kafka):
    page, rules = admin, domain(condition("positive", "message.n > 0"), condition("<b>odd", "message.n % 2 != 0"))
    schema_id = server.registry.add(f"{kafka.create(site.raw)}-value", {"type": "object"}, "JSON", ruleSet=rules)
    kafka.send(site.raw, *(frame(schema_id, b'{"n":%d}' % number) for number in (1, -1, 0, 2, 4)))
    own = resource("DataQualityRule", "own", type="EnforceSchemaRules")
    server.apply(route("watch", site.raw), own, policy("contract", [RULE], site.raw))
    page.goto("/rules/own")
    fill(page, {"Sample value": '{"n": -1}'})
    page.get_by_text("Key, headers and more").click()
    fill(page, {"Topic": site.raw})
    choose(page, "Write it with the topic's schema")
    press(page, "Try it")
    expect(page.locator("#trial")).to_contain_text("violates")
    site.follow("--schema-registry", server.registry.url)
    for path in ("/backtest", ""):
        page.goto(f"/policies/contract{path}")
        for rule, failed in [(RULE, "4"), (f"{RULE}/positive", "2"), (f"{RULE}/<b>odd", "3")]:
            row = page.get_by_role("row").filter(has=page.locator(".name").get_by_text(rule, exact=True)).first
            expect(row.locator(".number").first).to_have_text(failed)


def test_only_an_admin_may_store_a_rule_of_that_name_and_it_cannot_vanish_while_in_use(server, team):
    assert team.post(API, json=owned(cel(RULE, "false"), team.group)).status_code == 409
    server.apply(cel(RULE, "false"), policy("old", [RULE], "a"))
    assert server.admin.delete(f"{API}/DataQualityRule/{RULE}").status_code == 409
