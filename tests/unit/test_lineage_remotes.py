"""What lineage calls a copy on another cluster, and what it says of one with no cluster to ask."""

from tests.support.resources import mask, masking, route
from tests.support.topology import held, topic, traced
from tidegate.console.privacy.layout import draw
from tidegate.gdpr.lineage.openlineage import events
from tidegate.gdpr.lineage.remotes import Remotes
from tidegate.gdpr.report import Report
from tidegate.routes.events import Elsewhere, Period
from tidegate.routes.history import RouteHistory


def test_a_cluster_keeps_its_first_address_and_no_two_share_a_name():
    cases = [
        ("A", "SASL_SSL://a:9092, b:9092", "positions-1", "orders@a:9092"),
        ("A", "moved:9092", "positions-1", "orders@a:9092"),
        ("A", "moved:9092", "made-again", "orders@a:9092"),
        ("B", "a:9092", "positions-2", "orders@a:9092/B"),
        ("A", "twin:9092", "positions-3", "orders@twin:9092"),
        ("B", "a:9092", "positions-2", "orders@a:9092/B"),
    ]
    periods = [
        Period(
            **{"run": "r", "source": "orders", "source_id": "s", "starts": {0: 0}, "policies": (), "order": order},
            destination="orders",
            destination_id=f"topic-{order}",
            elsewhere=Elsewhere(cluster=cluster, address=address, positions_id=positions),
        )
        for order, (cluster, address, positions, _) in enumerate(cases)
    ]
    remotes = Remotes(None, [RouteHistory("g", each.id, [each]) for each in reversed(periods)])
    assert list(map(remotes.written_by, periods)) == [name for *_, name in cases]
    assert remotes.remote("orders@a:9092").unseen.endswith("--destination-bootstrap-servers moved:9092")


def test_the_files_alone_show_a_copy_under_its_sources_name(tmp_path):
    stated = {"purposes": "Testing", "recipients": "Acme", "transfers": "Canada"}
    lineage = traced(
        tmp_path,
        topic("orders", identifiers={"id": "customerId"}, personal={"email": "PII"}, copies=stated),
        route("r", "orders", "orders"),
        masking("m", "orders", mask("id", "hash"), mask("email", "remove")),
    )
    assert held(lineage, "orders") == ["email: PII", "id: identifier customerId"]
    assert held(lineage, "orders@elsewhere") == ["id: customerId, hashed"]

    source, copy, _ = Report(lineage).activities
    assert (source.purposes, source.recipients, source.transfers) == (
        [],
        ["Acme", "The Kafka cluster elsewhere"],
        ["Canada"],
    )
    assert (copy.purposes, copy.retention, len(copy.unresolved)) == (["Testing"], ["Retention: not known"], 2)
    datasets = {
        (each["dataset"]["namespace"], each["dataset"]["name"]) for each in events(lineage, "a:1") if "dataset" in each
    }
    assert {("kafka://a:1", "orders"), ("kafka://elsewhere", "orders")} < datasets
    boxes = draw(lineage, lineage.fields, lineage.personal_links).boxes
    assert [box.caption for box in boxes if box.title == "orders"] == ["topic", "topic @elsewhere"]
