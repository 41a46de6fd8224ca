"""A schema's `ruleSet`, as a registry states it."""


def condition(name, expr, type="CEL", **more):
    return {"name": name, "kind": "CONDITION", "mode": "WRITE", "type": type, "expr": expr, **more}


def on_fields(name, expr, **more):
    return condition(name, expr, "CEL_FIELD", **more)


def domain(*rules):
    return {"domainRules": list(rules)}


def avro_record(name="Order", **fields):
    listed = [
        {"name": field, **(kind if "confluent:tags" in kind else {"type": kind})} for field, kind in fields.items()
    ]
    return {"type": "record", "name": name, "fields": listed}


def tagged(kind, *tags):
    return {"type": kind, "confluent:tags": list(tags)}
