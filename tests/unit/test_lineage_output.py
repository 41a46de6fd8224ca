"""The tree, JSON, OpenLineage, the inventory and the Article 30 record."""

import csv
import io

import orjson
import pytest

from tests.conftest import ROOT
from tests.support.resources import route, write
from tests.support.topology import CUSTOMER, connector, elastic, processor, topic, traced
from tidegate.gdpr.inventory import Inventory
from tidegate.gdpr.lineage import Sources, trace
from tidegate.gdpr.lineage.openlineage import events
from tidegate.gdpr.report import Report

EXAMPLE = ROOT / "examples/gdpr"


@pytest.fixture(scope="module")
def example():
    return trace(Sources(EXAMPLE))


def rows(content):
    return {row["Name"]: row for row in csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""))}


def test_the_manuals_tree_needs_no_hash_key(cli, monkeypatch):
    monkeypatch.delenv("TIDEGATE_HASH_KEY")
    code, output, _ = cli("gdpr", "lineage", "-f", EXAMPLE)
    assert code == 0
    assert f"-f examples/gdpr\n{output.strip()}\n```" in (ROOT / "docs/lineage.md").read_text()


def test_json(cli, tmp_path):
    rename = processor("rename", "INSERT INTO data_topic_2 SELECT id AS cid FROM customers", "lenses")
    file = write(
        tmp_path / "t.yaml", topic("customers", valueSchema=CUSTOMER), rename, elastic("to-elastic", "data_topic_2")
    )
    found = orjson.loads(cli("gdpr", "lineage", "-f", file, "-o", "json")[1])
    renamed = {"node": "topic:data_topic_2", "in": "value", "path": "cid", "tag": "customerId", "identifies": True}
    assert renamed | {"form": "clear"} in found["fields"]
    [store] = found["stores"]
    assert {
        "connector": "to-elastic",
        "system": "elasticsearch",
        "name": "data_topic_2",
        "deletes": False,
    }.items() <= store.items()
    assert found["unresolved"] == []


def test_a_long_chain_a_cycle_and_odd_names_in_the_terminal(cli, tmp_path):
    odd = topic("t0", identifiers={"['[bold]x\x1b[2J']": "[/red]"})
    steps = [processor(f"p{n}", f"INSERT INTO t{(n + 1) % 30} SELECT * FROM t{n}") for n in range(30)]
    file = write(tmp_path / "t.yaml", odd, *steps, connector("empty", {}))
    for command in ("lineage", "inventory"):
        code, output, _ = cli("gdpr", command, "-f", file)
        assert (code, output.count("['[bold]x\\x1b[2J']: identifier [/red]"), "\x1b" in output) == (0, 30, False)
        assert "connector empty: " in output


def test_inventory(example):
    found = Inventory(example).as_json()
    assert [(each["name"], each["compacted"], each["retention"]) for each in found["topics"]] == [
        ("analytics.customers", False, "not known"),
        ("customers", True, "for ever"),
        ("device-events", False, "30 days"),
        ("event_counts", False, "not known"),
        ("owned_events", False, "not known"),
        ("tidegate.quarantine", False, "not known"),
    ]
    stores = [
        (each["name"], store["name"], store["deletes"]) for each in found["connectors"] for store in each["stores"]
    ]
    assert stores == [("to-elastic", "owned_events", False), ("to-warehouse", "customers", True)]
    assert [(each["name"], each["tags"]) for each in found["processors"] + found["routes"]] == [
        ("count-events", ["customerId"]),
        ("enrich", ["PII", "customerId"]),
        ("analytics", ["customerId"]),
    ]


def test_openlineage(example):
    found = list(events(example, "SSL://one:9093,two:9093"))
    jobs = {each["job"]["name"]: each for each in found if "job" in each}
    assert all({"eventTime", "producer", "schemaURL"} <= each.keys() and "run" not in each for each in found)
    assert jobs["processor:enrich"]["inputs"] == [
        {"namespace": "kafka://one:9093", "name": name} for name in ("customers", "device-events")
    ]

    def inputs(job, column):
        fields = jobs[job]["outputs"][0]["facets"]["columnLineage"]["fields"][column]["inputFields"]
        return [(each["name"], each["field"], *each["transformations"][0].values()) for each in fields]

    assert inputs("processor:enrich", "cid") == [
        ("customers", "customerId", "INDIRECT", "JOIN", False),
        ("device-events", "owner", "DIRECT", "IDENTITY", False),
    ]
    assert inputs("processor:enrich", "ip") == [("device-events", "ip", "DIRECT", "IDENTITY", False)]
    assert inputs("route:analytics", "key:$") == [("customers", "key:$", "DIRECT", "TRANSFORMATION", True)]
    datasets = {
        (each["dataset"]["namespace"], each["dataset"]["name"]): each["dataset"] for each in found if "dataset" in each
    }
    tags = datasets["elasticsearch://to-elastic", "owned_events"]["facets"]["tags"]["tags"]
    assert {"key": "gdpr", "value": "customerId", "field": "cid", "source": "TIDEGATE"} in tags


def test_the_report_has_what_article_30_asks(cli, tmp_path):
    code, output, errors = cli("gdpr", "report", "-f", EXAMPLE, "--folder", tmp_path / "new")
    assert (code, output.split()) == (0, [str(tmp_path / f"new/article-30.{kind}") for kind in ("html", "csv")])
    assert errors == "warning: no purposes are stated for 3 activities\n"
    found = rows((tmp_path / "new/article-30.csv").read_bytes())
    assert found["owned_events"] == {
        "Kind": "topic",
        "Name": "owned_events",
        "Controller": "Example Shop Ltd, privacy@example.org",
        "Data protection officer": "",
        "Purposes": "Telling customers of a weak battery",
        "Legal basis": "Contract",
        "Data subjects": "Customers",
        "Personal data": "cid (identifier customerId) | email (PII) | ip (PII)",
        "Comes from": "customers | device-events",
        "Recipients": "Support team | elasticsearch owned_events",
        "Transfers to third countries": "",
        "Time limits for erasure": "Retention: not known",
        "Security measures": "",
        "Could not be read": "",
    }
    assert found["analytics.customers"]["Security measures"] == "Pseudonymised by a keyed hash: the key, customerId"
    assert "Sales statistics" in (tmp_path / "new/article-30.html").read_text()


def test_text_stays_text_in_the_report(tmp_path):
    stated = {"purposes": '=HYPERLINK("x")', "recipients": ["<script>a</script>", 'Müller, "A"\nB'], "retention": " @x"}
    report = Report(traced(tmp_path, topic("-t", valueSchema=CUSTOMER, **stated), route("r", "unread", "copy")))
    found = rows(report.csv())
    assert found["'-t"]["Purposes"] == '\'=HYPERLINK("x")'
    assert found["'-t"]["Recipients"] == '<script>a</script> | Müller, "A"\nB'
    assert found["'-t"]["Time limits for erasure"].startswith("' @x")
    assert found["copy"]["Personal data"] == "possibly personal"
    assert "no schema" in found["unread"]["Could not be read"]
    assert b"<script" not in report.html()
    assert b"&lt;script&gt;a" in report.html()
