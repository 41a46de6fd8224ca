"""Short ways to write policy files."""

import orjson


def resource(kind, name, **spec):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def cel(name, expression, **spec):
    return resource("DataQualityRule", name, type="Cel", celExpression=expression, **spec)


def json_schema(name, schema, **spec):
    return resource("DataQualityRule", name, type="JsonSchema", schema=schema, **spec)


def targets(topics):
    return [{"topic": topic} for topic in ([topics] if isinstance(topics, str) else topics)]


def policy(name, rules, topics, *actions):
    enabled = {action: {"enabled": True} for action in actions}
    return resource("DataQualityPolicy", name, rules=rules, targets=targets(topics), actions=enabled)


def mask(path, method, part="value", **options):
    return {"path": path, "with": method, "in": part, **options}


def masking(name, topics, *masks, **spec):
    return resource("MaskingPolicy", name, targets=targets(topics), masks=list(masks), **spec)


def route(name, source, destination=None, **spec):
    return resource("Route", name, source=source, **({"destination": destination} if destination else {}), **spec)


def write(path, *resources):
    """Replaces the file in one step, as a deployment would."""
    draft = path.with_name(f".{path.name}")
    draft.write_bytes(b"\n---\n".join(orjson.dumps(each) for each in resources))
    draft.replace(path)
    return path


def rego(name, topics, **spec):
    return resource("RegoPolicy", name, targets=targets(topics), **spec)
