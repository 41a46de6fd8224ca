"""What the leak watch reports, and what a policy is warned of before any record comes."""

import orjson
import pytest

from tests.support.debezium import change
from tests.support.resources import mask, masking, resource, route, write
from tidegate import Record
from tidegate._native import Batch, BatchEvaluator
from tidegate.metrics import Metrics
from tidegate.policies import load
from tidegate.policies.routing import resolve
from tidegate.routes.plans import route_plans
from tidegate.testing import run_tests
from tidegate.worker import leaks

EMAIL, CARD = "ann@example.org", "4111 1111 1111 1111"
ROUTE = route("r", "raw", "clean")


@pytest.fixture
def loaded(tmp_path):
    return lambda *resources: load(write(tmp_path / "policy.yaml", *resources))


def seen(policies, *values, watch="everything", **fields):
    """On the last route."""
    source, evaluator = resolve(policies, ["raw"]).sources[-1], BatchEvaluator(0, watch=watch)
    records = [Record(source.source, orjson.dumps(each), offset=at, **fields) for at, each in enumerate(values)]
    evaluator.submit(Batch.of(records), {source.source: route_plans(policies, source, None)})
    evaluator.drain()
    return {(each["part"], each["path"], each["kind"]): each["records"] for each in orjson.loads(evaluator.sightings())}


def test_it_names_paths_in_every_part_and_no_data(loaded):
    value = {"to": [EMAIL, EMAIL], "prefs": f'{{"pay": "{CARD}"}}', "by": {EMAIL: 1}, "email": EMAIL}
    policies = loaded(ROUTE, masking("m", "clean", mask("email", "token")))
    assert seen(policies, value, value, key=EMAIL, headers={"from": "203.0.113.77"}) == {
        ("value", "to[*]", "email"): 2,
        ("value", "prefs.pay", "card"): 2,
        ("value", "by.*", "email"): 2,
        ("key", "$", "email"): 2,
        ("headers", "from", "ip"): 2,
    }


@pytest.mark.parametrize(
    ("masked", "is_seen"),
    [(mask("by.*", "remove"), False), (mask("by.*", "redact"), True), (mask("by.*", "remove", when="false"), True)],
)
def test_a_personal_name_is_no_finding_once_its_entry_is_removed(loaded, masked, is_seen):
    assert bool(seen(loaded(ROUTE, masking("m", "clean", masked)), {"by": {EMAIL: {"n": 1}}})) == is_seen


def test_what_keep_names_itself_is_no_finding(loaded):
    policies = loaded(ROUTE, masking("m", "clean", keep=["contact", "more"], envelope="debezium"))
    event = change(None, {"contact": EMAIL, "more": {"mail": EMAIL}, "tax_id": "536-22-1234"})
    assert seen(policies, event) == {("value", "more.mail", "email"): 1, ("value", "tax_id", None): 1}


def test_a_mask_whose_when_is_false_hides_no_leak(loaded):
    policies = loaded(ROUTE, masking("m", "clean", mask("a", "hash", when="false")))
    assert seen(policies, {"a": EMAIL}) == {("value", "a", "email"): 1}


def test_an_earlier_routes_token_is_no_finding(loaded):
    routes = [ROUTE, route("s", "clean", "far", passthrough=True), route("t", "far", "last", passthrough=True)]
    policies = loaded(*routes, masking("m", "raw", mask("a", "token")))
    assert seen(policies, {"a": EMAIL, "b": EMAIL}) == {("value", "b", "email"): 1}


def test_a_sample_is_a_small_share_of_a_busy_route_but_misses_no_new_field(loaded):
    policies = loaded(ROUTE, masking("m", "clean", keep=["a"]))
    values = [{"a": {"b": EMAIL}}] * 100_000
    found = seen(policies, *values, {"a": 1, "late": 1}, watch="sample")
    assert found.pop(("value", "late", None)) == 1
    assert 500 < found.pop(("value", "a.b", "email")) < 5000


def test_each_path_is_warned_of_once_and_their_number_is_bounded(caplog):
    metrics = Metrics()
    sightings = [{"part": "value", "path": f"p{at}", "kind": "email", "records": 2} for at in range(1500)]
    for _ in range(2):
        leaks.report(metrics, "r", sightings)
    counts = metrics.read("suspected_leaks_total")
    assert (len(counts), sum(counts.values()), len(caplog.records)) == (1001, 6000, 1001)


@pytest.mark.parametrize(
    ("resources", "hint"),
    [
        ([masking("m", "clean", mask("/user/email", "redact"))], 'write "user.email"'),
        ([masking("m", "clean", mask("value.email", "redact"))], 'write "email"'),
        ([masking("m", "clean", keep=["payload.after.id"], envelope="debezium")], 'write "id"'),
        ([masking("m", "clean", mask("source.user", "redact"), envelope="debezium")], "second policy"),
        ([masking("m", "clean", mask("a", "redact", when="has(value.c)"), envelope="debezium")], "write row.c"),
        ([route("r", "raw", "clean", format="string"), masking("m", "clean", mask("a", "redact"))], "whole value"),
        ([route("r", "raw", "clean", keyFormat="int"), masking("m", "raw", mask("id", "token", "key"))], "whole key"),
        ([masking("m", "clean", mask("a", "hash", keyEnv="SHORT"), mask("b", "token", keyEnv="SHORT"))], "openssl"),
    ],
)
def test_a_mask_that_would_miss_is_warned_of(loaded, monkeypatch, resources, hint):
    monkeypatch.setenv("SHORT", "fifteen bytes..")
    [warning] = loaded(*resources).warnings()
    assert hint in warning.hint


def test_a_path_from_the_root_is_meant_as_written(loaded):
    assert loaded(ROUTE, masking("m", "clean", mask("$.value.email", "hash"), mask("value", "hash"))).warnings() == []


TWO_ROUTES = [
    ROUTE,
    route("other", "raw", "open"),
    masking("m", "clean", mask("a", "redact")),
    masking("n", "open", mask("b", "redact")),
]


def test_a_policy_test_follows_every_route_unless_it_names_one(loaded):
    def test(name, **record):
        return resource("PolicyTest", name, record={"value": {"a": 1}, **record}, expect={"value": {"a": 0}})

    tests = test("one", topic="raw", route="r"), test("both", topic="raw"), test("typo", topic="rwa")
    one, both, typo = run_tests(loaded(*TWO_ROUTES, *tests))
    assert (one.passed, both.passed, typo.passed) == (True, False, False)
    assert 'the route "other"' in both.reasons[0]
    assert typo.reasons == ['no policy targets "rwa"']


def test_check_follows_the_route(cli, tmp_path):
    check = "check", "-f", write(tmp_path / "policy.yaml", *TWO_ROUTES), "--topic", "raw"
    _, output, errors = cli(*check, stdin=b'{"a":1,"b":1}')
    assert (output, 'for "other", pass --route' in errors) == ('{"a":0,"b":1}\n', True)
    assert cli(*check, "--route", "other", stdin=b'{"a":1,"b":1}')[1] == '{"a":1,"b":0}\n'
    code, _, errors = cli(*check, "--route", "othr")
    assert (code, 'did you mean "other"?' in errors) == (2, True)
