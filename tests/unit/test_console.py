"""What the console's pages work out for themselves."""

import random
from urllib.parse import urljoin, urlsplit

import orjson
import pytest
from markupsafe import Markup

from tests.support.resources import cel, mask, masking, policy, rego, route
from tidegate import Record
from tidegate.console.pages import wording
from tidegate.console.pages.chart import Chart
from tidegate.console.pages.drafts import alert_form, alert_from
from tidegate.console.pages.regex_library import REGEXES
from tidegate.console.pages.tables import under
from tidegate.console.pages.typed import Typed, with_query
from tidegate.errors import PolicyError
from tidegate.policies import load
from tidegate.server.figures.results import Bucket, Series

NEAR_MISSES = {
    "Email address": "ada at example.org",
    "UUID": "3f2b8c1e-7a4d-4e09-b6c5-1d2e3f4a5b6",
    "E.164 phone": "+07700900123",
    "Date": "2026-13-01",
    "Date and time": "2026-01-31T24:00:00Z",
    "Web address": "ftp://example.org",
    "IPv4 address": "192.0.2.256",
    "Country code": "DEU",
    "Currency code": "eur",
    "US ZIP code": "73301-01",
    "Digits only": "4.2",
    "Letters and digits": "a_1",
}


@pytest.mark.parametrize("regex", REGEXES, ids=lambda regex: regex.label)
def test_each_regex_of_the_library_takes_its_example_and_nothing_around_it(enforcer, regex):
    texts = [regex.example, NEAR_MISSES[regex.label], f" {regex.example}", f"{regex.example}\n", ""]
    records = [Record("a", orjson.dumps({"field": text})) for text in texts]
    verdicts = enforcer(cel("rule", regex.expression), policy("checks", ["rule"], "a")).evaluate(records)
    assert [not verdict.violations for verdict in verdicts] == [True, False, False, False, False]


def test_a_bar_fits_the_chart_and_shows_if_it_has_any_violation():
    rng = random.Random(1)
    for _ in range(300):
        counts = [rng.randrange(10 ** rng.randint(0, 10)) * rng.randrange(2) for _ in range(rng.choice([30, 84]))]
        chart = Chart(Series(60_000, [Bucket(60_000 * index, count, count) for index, count in enumerate(counts)]))
        heights = [bar.height for bar in chart.bars]
        assert [height > 0.5 for height in heights] == [count > 0 for count in counts]
        assert 40 <= max(heights) <= 100


def test_a_bar_reaches_the_line_of_its_count():
    chart = Chart(Series(60_000, [Bucket(60_000 * index, 9000, 1500 * (index == 3)) for index in range(30)]))
    assert (100 - chart.bars[3].height, "1.5k") in chart.grid
    assert chart.times[0] == (pytest.approx(chart.bars[3].left + chart.bar_width / 2), "00:03")


@pytest.mark.parametrize(
    ("part", "whole", "text"),
    [(0, 0, "0%"), (1, 10**6, "<0.1%"), (1, 8, "12.5%"), (10**6 - 1, 10**6, ">99.9%"), (3, 3, "100%")],
)
def test_a_share_is_not_rounded_to_none_or_all(part, whole, text):
    assert wording.share(part, whole) == text


def test_reasons_name_their_rules_only_if_there_are_several():
    first, second = 'policy "p", rule "a": too low', 'policy "p", rule "b": too late'
    assert wording.reasons(first) == "too low"
    assert wording.reasons(f"{first}; {second}") == "a: too low; b: too late"


def test_indenting_json_changes_only_its_white_space():
    assert (
        wording.indented('{"a":1.10,"a":[{},"\\":,{ "]}') == '{\n  "a": 1.10,\n  "a": [\n    {},\n    "\\":,{ "\n  ]\n}'
    )
    assert wording.indented('{"a": 1, oops') == '{"a": 1, oops'
    rng = random.Random(2)

    def data(depth):
        text = "".join(rng.choices('a"\\{}[],: \né', k=rng.randrange(5)))
        members = [data(depth - 1) for _ in range(rng.randrange(3) if depth else 0)]
        return rng.choice([text, None, -1.5, members, {f"{text}{index}": each for index, each in enumerate(members)}])

    for each in (data(4) for _ in range(500)):
        assert wording.indented(orjson.dumps(each).decode()) == orjson.dumps(each, option=orjson.OPT_INDENT_2).decode()


@pytest.mark.parametrize(
    ("url", "kept"),
    [
        ("https://a.test/2", True),
        ("https://b.test/1", False),
        ("http://a.test/1", False),
        ("https://a.test:8/1", False),
    ],
)
def test_a_webhooks_secrets_stay_with_its_host(url, kept):
    secrets = {"headers": {"x-key": "a"}, "authentification": {"type": "BearerToken", "token": "b"}}
    spec = {"policyName": "p", "triggerAfter": 1, "withinInSeconds": 1}
    spec["destination"] = {"type": "Webhook", "url": "https://a.test/1", **secrets}
    alert = {"metadata": {"name": "a", "user": "u", "resourceVersion": "1"}, "spec": spec}
    edited = alert_from(alert_form(alert).but(webhookUrl=url), alert)
    assert edited["spec"]["destination"] == {"type": "Webhook", "url": url, **(secrets if kept else {})}


def test_a_form_survives_its_query_and_an_address_stays_on_this_server():
    rng = random.Random(3)

    def text():
        return "".join(rng.choices("a/\\?&=%+ \né#.:@", k=rng.randrange(6)))

    for _ in range(2000):
        typed = Typed.of({f"f{text()}": [text() for _ in range(rng.randint(1, 2))] for _ in range(3)})
        assert Typed.parse(typed.query) == typed
        address = with_query("/a?gone=1", gone=None, **typed.fields)
        assert Typed(page=address).address("page") == address == f"/a?{typed.query}"
        if accepted := Typed(page=f"/{text()}").address("page"):
            assert urlsplit(urljoin("http://own/", accepted.replace("\\", "/"))).netloc == "own"


def test_each_cell_gets_its_heading_and_text_stays_text():
    rows = Markup('<tr><td colspan="2">{}</td><td>{}</td></tr>').format("</td><td>", "a" * 30)
    assert under(rows, ["<One>", "Two", "#Three"]) == (
        '<tr><td colspan="2" data-heading="&lt;One&gt;"><div>&lt;/td&gt;&lt;td&gt;</div></td>'
        f'<td data-heading="Three" data-long><div>{"a" * 30}</div></td></tr>'
    )


@pytest.mark.parametrize(
    "resource",
    [
        rego("a", "a", bundlePath="/\0", filteringEntrypoint="a/b"),
        rego("a", "a", bundleUri="http://127.0.0.1:1/a", tokenFile="/\0", filteringEntrypoint="a/b"),
        masking("a", "a", mask("a", "hash", keyFile="/\0")),
        route("a", "a", valueSchema="/\0"),
    ],
)
def test_a_path_that_no_file_can_have_is_refused(resource):
    with pytest.raises(PolicyError, match="NUL"):
        load([], stored=[resource])
