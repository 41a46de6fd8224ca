"""From a topology file to what `tidegate gdpr lineage` prints."""

import orjson
import pytest

from tests.support.resources import write
from tests.support.topology import CUSTOMER, processor, topic
from tests.unit.lineage.sql.test_sql_cases import spelt
from tests.unit.lineage.sql.test_sql_connectors import ELASTIC

SQL = f"""
CREATE STREAM src (a STRING, b STRING, c STRING) WITH (KAFKA_TOPIC='people', VALUE_FORMAT='DELIMITED');
CREATE STREAM s WITH (KAFKA_TOPIC='out', VALUE_FORMAT='JSON') AS SELECT a, c FROM src;
CREATE SINK CONNECTOR search WITH ({ELASTIC}, 'topics'='out', 'key.ignore'=true, 'connection.password'='hunter2');
"""


@pytest.mark.parametrize(
    ("described", "fields", "unsure"),
    [
        ({"valueSchema": CUSTOMER}, ["A = customerId"], False),
        ({"identifiers": {"id": "customerId"}}, ["A ~ customerId", "C ~ customerId"], True),
    ],
)
def test_delimited_records_reach_a_sink(cli, tmp_path, described, fields, unsure):
    file = write(tmp_path / "topology.yaml", topic("people", **described), processor("p", SQL, "ksql"))
    _, output, errors = cli("gdpr", "lineage", "-f", file, "-o", "json")
    found = orjson.loads(output)
    [store] = found["stores"]
    assert (store["connector"], spelt(store["fields"]), store["possiblyPersonal"]) == ("SEARCH", fields, unsure)
    assert [each["node"] for each in found["unresolved"]] == ["processor:p"] * unsure
    assert "hunter2" not in output + errors
