"""The guides to a first safe copy and to policies in CI. tests/support/guides.py has the notation."""

from xml.etree import ElementTree

import pytest

from tests.support.guides import GUIDES, follow
from tests.support.kafka import values


@pytest.fixture
def guide(kafka, tmp_path):
    with kafka.emptied():
        yield lambda name, **events: follow(GUIDES / name, tmp_path, kafka.broker.address, **events)


def order(number, **more):
    value = {"id": number, "customerId": 1000 + number % 7, "total": 19.5, "status": "paid", "carrier": "dhl"}
    return value | {"email": f"customer{number}@example.org", "note": "Leave it with Ann next door"} | more


def test_first_safe_copy(guide, kafka):
    kafka.create("payments", 3)
    kafka.send(kafka.create("orders"), *map(order, range(50)))
    guide("first-safe-copy.md", order_arrives=lambda: kafka.send("orders", order(50, coupon="SPRING")))
    copy = values(kafka.wait_for("safe.orders", 51))
    assert {(each["status"], each["email"], each["note"]) for each in copy} == {("paid", "****", "****")}
    assert (copy[0]["carrier"], copy[-1]["carrier"], copy[-1]["coupon"]) == ("****", "dhl", "****")


def test_policies_in_ci(guide, kafka):
    kafka.send(kafka.create("orders"), *({"id": n, "total": 9.5, "email": "ann@example.org"} for n in range(50)))
    home = guide("policies-in-ci.md", field_is_added=lambda: kafka.send("orders", {"id": 50, "phone": "030 1234567"}))
    assert ElementTree.parse(home / "report.xml").getroot().get("failures") == "0"
