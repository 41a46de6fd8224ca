import orjson


def schema() -> None:
    """Print the JSON Schema of policy files, for editors."""
    from tidegate.gdpr.lineage.resources import TOPOLOGY_MODELS
    from tidegate.policies.json_schema import json_schema
    from tidegate.policies.resources import KINDS

    print(orjson.dumps(json_schema({**KINDS, **TOPOLOGY_MODELS}), option=orjson.OPT_INDENT_2).decode())
