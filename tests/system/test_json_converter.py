"""Kafka's own JsonConverter reads masked Debezium events as they were meant. The events are outside test data."""

import subprocess
from pathlib import Path

import orjson

from tests.support import connect
from tests.support.broker import class_path
from tests.support.debezium import connect_change
from tests.support.resources import mask, masking
from tidegate import Record

ALWAYS_FIT = [([], {}), ([mask("*", "redact")], {}), ([mask("id", "token"), mask("$", "scrub")], {})]
MAY_BLOCK = [([], {"otherwise": each}) for each in ("nullify", "remove")]
METHODS = [
    *((each, {}) for each in ("hash", "token", "email", "partial", "nullify", "remove")),
    ("hash", {"as": "long"}),
    *(("constant", {"value": each}) for each in ("x", 300, 1.5, True)),
    *(("truncate", each) for each in ({"length": 2}, {"step": 10}, {"to": "year"})),
]


def readable(event):
    """One sample has its row's schema in place of its event's, and columns that contradict it. Those are left out."""
    if "schema" in event and (columns := event["schema"]["fields"])[0]["field"] == "id":
        types = {"string": str, "bytes": str, "double": float}
        row = event["payload"]["after"] | {"id": 1}
        columns = [each for each in columns if type(row[each["field"]]) is types.get(each["type"], int)]
        event = connect_change(columns, None, {each["field"]: row[each["field"]] for each in columns})
    return orjson.dumps(event)


def rows(content):
    event = orjson.loads(content)
    return [event.get("payload", event)[side] or {} for side in ("before", "after")]


def test_every_masked_event_is_read_as_it_was_written(testdata, enforcer):
    def masked(event, masks, **spec):
        return enforcer(masking("m", "t", *masks, envelope="debezium", **spec)).evaluate([Record("t", event)])[0]

    verdicts = []
    for file in sorted((testdata / "debezium").glob("*/*.json")):
        event = readable(orjson.loads(file.read_bytes()))
        fitting = [masked(event, masks, keep=[], **spec) for masks, spec in ALWAYS_FIT]
        assert [each.reasons for each in fitting] == [[]] * len(fitting), file.name
        verdicts += fitting + [masked(event, masks, keep=["id"], **spec) for masks, spec in MAY_BLOCK]
        for name in rows(event)[1] if "envelope" in file.name else ():
            verdicts += (masked(event, [mask(name, method, **options)]) for method, options in METHODS)
    forwarded = [each.value for each in verdicts if each.outcome == "forward"]
    reader = Path(connect.__file__).with_name("ReadConnectJson.java")
    read = subprocess.check_output(
        ["java", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", class_path(connect.POM), reader],
        input=b"\n".join(forwarded),
    )
    assert len(forwarded) > 300
    for written, understood in zip(forwarded, read.splitlines(), strict=True):
        for ours, theirs in zip(rows(written), rows(understood), strict=True):
            assert {name: theirs[name] for name in ours} == ours
