"""Every route gets well-formed requests with one odd value in them, and none may fail on its own fault."""

import os
import random
import re
from types import SimpleNamespace
from urllib.parse import quote

from fastapi.testclient import TestClient

from tests.support.resources import cel, json_schema, mask, masking, policy, rego, route
from tests.support.server import alert, ok
from tests.system.console.conftest import LONG, SOURCE, routes_of
from tidegate.console.app import create_app
from tidegate.server.options import ServerOptions

TEXTS = ["", " ", "\0", "/\0", "é\u202e💥", "²", "٣", "a" * 300, "9" * 5000, "-1", "1e9", "*", "a:b", "a=", "%", "~new"]
TEXTS += ["[", "{}", "null", "http://[", "0001-01-01", "9999-12-31", "a\r\nb", "9223372036854775808", "a.b[0]"]
ODD = [*TEXTS, None, True, -1, 0, 1.5, 2**31, 2**63, 2**64 - 1, 1e308, [], [[]], [None], [""], {}, {"": {}}, {"a": 1}]
# How many of them each place in a request gets. ALL_ODD_VALUES=1 tries them all, in some minutes.
TRIED = len(ODD) if os.environ.get("ALL_ODD_VALUES") else 7


def bodies(world):
    """A good one for each route that takes one. All resources are tried in dry runs."""
    person = {"subject": "customerId=odd", "verbatim": False}
    watch = alert("odd", LONG, world.hook.url, disable=True) | {"metadata": {"name": "odd", "user": "admin"}}
    checks = policy("odd", [LONG], SOURCE, "block")
    checks["spec"]["targets"][0] |= {"cluster": "a", "patternType": "LITERAL"}
    (bundle := world.folder / "odd.rego").write_text("package a\nb := true\n")
    masks = [mask("a", "truncate", step=10), mask("b", "constant", value=1), mask("c", "scrub", patterns={"a": "b"})]
    record = {
        "value": "{}",
        "key": "a",
        "headers": {"a": "b"},
        "topic": "a",
        "timestamp": 1,
        "offset": 1,
        "framed": False,
    }
    return {
        "/resources": [
            cel("odd", "true", customErrorMessage="a"),
            json_schema("odd", {"type": "object", "$ref": "#"}),
            checks,
            masking("odd", "odd", *masks, keep=["d"], otherwise="redact"),
            rego("odd", "odd", bundlePath=str(bundle), filteringEntrypoint="a/b"),
            route("odd", "odd", "odd.copy", start="latest", requires=[], quarantine="q"),
            watch,
        ],
        "/deletions": [[{"kind": "Route", "name": "odd"}]],
        "/alerts/test": [watch],
        "/alert-hosts": [["127.0.0.1:1"]],
        "/trials": [{"rule": {"type": "Cel", "celExpression": "true"}, "record": record}],
        "/backtests": [{"policy": [checks], "last": 1}],
        "/replays": [["tidegate.quarantine:0:99"]],
        "/me/password": [{"current": "wrong", "new": "short"}],
        "/users": [{"name": "odd", "displayName": "a", "admin": False, "password": None}],
        "/groups": [{"name": "odd", "members": ["admin"], "topics": ["odd"], "privacy": False}],
        "/tokens": [{"name": "odd", "user": "admin", "group": None}],
        "/privacy/scans": [{"topics": ["people"], "records": 1}],
        "/privacy/exports": [person | {"reference": "a", "own": ["a"]}],
        "/privacy/plans": [person | {"overrides": ["shared-keys"], "received": "2026-01-01"}],
        "/privacy/erasures": [{"plan": "a", "confirm": "ERASE"}],
        "/privacy/erasures/{request_id}/sign-offs": [{"step": "a", "note": "b"}],
        "/privacy/lookups": [{"subject": "customerId=odd"}],
        "/privacy/holds": [person | {"reason": "a"}],
    }


def variations(data, rng):
    """With one value replaced, or one field left out."""
    yield from rng.sample(ODD, TRIED)
    if isinstance(data, dict):
        for name, value in data.items():
            yield {other: each for other, each in data.items() if other != name}
            yield from (data | {name: each} for each in variations(value, rng))
    elif isinstance(data, list):
        for at, value in enumerate(data):
            yield from ([*data[:at], each, *data[at + 1 :]] for each in variations(value, rng))


def addresses(world, method, path):
    """The first is a good one, though it names nothing that a request would delete."""
    known = {"name": LONG, "topic": SOURCE, "entry_id": world.entry, "request_id": world.request}
    good = {"kind": "Route", "action": "mark"} | (known if method == "GET" else {"topic": "people"})
    names = re.findall(r"\{(\w+)\}", path)
    for odd in [{}, *({name: quote(text, safe="")} for name in names for text in TEXTS if text)]:
        yield path.format(**{name: good.get(name, "absent") for name in names} | odd)


class Sender:
    def __init__(self, world):
        self.client, self.failures, self.statuses = world.admin, [], set()

    def __call__(self, method, address, **request):
        response = self.client.request(method, address, **request)
        self.statuses.add(response.status_code)
        if response.status_code >= 500:
            self.failures.append(f"{response.status_code} {method} {address[:80]} {str(request)[:600]}")
        return response


def test_no_api_route_fails(world):
    rng, send, known = random.Random(1), Sender(world), bodies(world)
    for path, operations in ok(world.admin.get("/openapi.json"))["paths"].items():
        for method, operation in operations.items():
            good, *odd = addresses(world, method.upper(), path)
            examples = known.pop(path.removeprefix("/api/v1")) if "requestBody" in operation else [None]
            for address in (good, *odd):
                send(method, address, json=examples[0], params={"dryRun": True})
            for name in (each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"):
                for text in TEXTS:
                    send(method, good, json=examples[0], params={"dryRun": True, name: text})
            for body in (each for example in filter(None, examples) for each in variations(example, rng)):
                send(method, good, json=body, params={"dryRun": True})
    assert (send.failures, known) == ([], {})
    assert 401 not in send.statuses
    assert send.statuses >= {200, 201, 202, 204, 404, 409, 422}


def test_no_page_fails(world):
    rng, send = random.Random(1), Sender(world)
    app = create_app(SimpleNamespace(cluster=None, options=ServerOptions()))
    queries = ["span", "before", "step", "form", "policy", "route", "node", "search", "more", "rule", "next", "format"]
    fields = """version replace page go step turn word group rules others name type expression schema sample sampleTime
        sampleOffset sampleHeaders yaml policy owner triggerAfter within unit emails entry hosts topics records tag
        identifier received overrides reason target passing allow field:value:n field:a next unsent"""
    for method in ("GET", "POST"):
        for path in sorted(each for each in routes_of(app, method) if not each.startswith("/api/")):
            good, *odd = addresses(world, method, path)
            for address in rng.sample(odd, min(len(odd), TRIED)):
                send(method, address)
            for _ in range(2 * TRIED):
                if method == "GET":
                    send(method, good, params={name: rng.choice(TEXTS) for name in rng.sample(queries, 3)})
                else:
                    usual = {
                        "type": "Cel",
                        "go": "review",
                        "step": "details",
                        "owner": "user:admin",
                        "tag": "customerId",
                    }
                    typed = usual | {name: rng.choice(TEXTS) for name in rng.sample(fields.split(), 25)}
                    send(method, good.replace("absent", "~new"), data=typed, follow_redirects=True)
    assert send.failures == []
    assert send.statuses >= {200, 404, 422}


def test_an_unexpected_fault_gets_a_page_and_its_message_stays_out_of_the_log(caplog):
    def fail():
        raise KeyError("".join(["a record's", " contents"]))

    app = create_app(SimpleNamespace(cluster=None, options=ServerOptions(), problems=fail))
    response = TestClient(app, base_url="http://localhost").get("/readyz")
    assert (response.status_code, "Back to the console" in response.text) == (500, True)
    assert "content-security-policy" in response.headers
    assert ("KeyError" in caplog.text, "a record's contents" in caplog.text) == (True, False)
