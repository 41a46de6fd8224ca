"""The reference workload with one thing changed."""

import itertools
from dataclasses import replace

import orjson

from bench.workload import TOPIC, reference
from tests.support.resources import policy, resource

_DISTINCT_BYTES = 20_000_000


def tiny():
    """100 bytes hold no whole order, so these keep four fields, and the three rules that read them."""
    values = []
    for order in map(orjson.loads, reference().values):
        fields = {name: order[name] for name in ("customerId", "total", "currency")}
        values.append(orjson.dumps(fields | {"customer": {"email": order["customer"]["email"]}}))
    checks = policy("order-checks", ["customer-id", "customer-email", "total"], f"{TOPIC}*", "mark")
    return replace(reference(), values=values, resources=[*_without_checks(), checks])


def large(size):
    """Orders grow by items, each of which two rules must visit. Padding would cost almost nothing."""
    orders = map(orjson.loads, reference().values)
    donors = itertools.cycle(map(orjson.loads, reference().values[:10_000]))
    items = (item for donor in donors for item in donor["items"] if item["quantity"])
    values = []
    for order in itertools.islice(orders, _DISTINCT_BYTES // size):
        room = size - len(orjson.dumps(order))
        while (room := room - len(orjson.dumps(item := next(items))) - 1) >= 0:
            order["items"].append(item)
        values.append(orjson.dumps(order))
    return replace(reference(), values=values)


def many_rules(count, *, applying):
    """Copies of the five rules, in policies of five that target the records' topic or one of their own."""
    rules = [each for each in reference().resources if each["kind"] == "DataQualityRule"]
    resources = list(reference().resources)
    for copy in range(1, count // len(rules)):
        copies = {f"{each['metadata']['name']}-{copy}": each["spec"] for each in rules}
        resources += [resource("DataQualityRule", name, **spec) for name, spec in copies.items()]
        resources.append(policy(f"checks-{copy}", list(copies), f"{TOPIC}*" if applying else f"other-{copy}", "mark"))
    return replace(reference(), resources=resources)


def _without_checks():
    return [each for each in reference().resources if each["kind"] != "DataQualityPolicy"]
