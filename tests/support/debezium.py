"""Change events as Debezium writes them, bare or in Connect's JSON."""

PLACEHOLDER = "__debezium_unavailable_value"


def change(before, after, **source):
    op = "c" if before is None else "d" if after is None else "u"
    return {"before": before, "after": after, "source": {"table": "customers", **source}, "op": op, "ts_ms": 1}


def column(field, kind, *, optional=True, **more):
    return {"field": field, "type": kind, "optional": optional, **more}


def connect(columns, payload):
    return {"schema": {"type": "struct", "fields": columns}, "payload": payload}


def connect_change(columns, before, after):
    rows = [column(name, "struct", fields=columns) for name in ("before", "after")]
    own = [
        column("source", "struct", fields=[column("table", "string")]),
        column("op", "string"),
        column("ts_ms", "int64"),
    ]
    return connect(rows + own, change(before, after))
