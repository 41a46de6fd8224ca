import orjson
import pytest

from tests.support.contracts import domain
from tests.support.registry import frame
from tests.support.resources import policy
from tidegate import Record
from tidegate._native import Schema


@pytest.fixture
def reasons(registry, enforcer):
    """Why each value breaks a schema's rules, from the rule's name on. A value is JSON data, or bytes as they are."""
    engine = enforcer(policy("p", ["enforce_schema_rules"], "t", "block"), schema_registry=registry.url)

    def judge(schema, rules, *values, kind="AVRO", **more):
        rule_set = domain(*rules) if isinstance(rules, list) else rules
        schema_id = registry.add("t-value", schema, kind, ruleSet=rule_set, **more)

        def written(value):
            if isinstance(value, bytes) or kind == "JSON":
                return frame(schema_id, value if isinstance(value, bytes) else orjson.dumps(value))
            source = {"kind": kind, "text": registry.get("t-value")["schema"], "references": [], "tags": {}}
            return Schema(orjson.dumps(source)).encode(schema_id, orjson.dumps(value))

        verdicts = engine.evaluate([Record("t", written(value)) for value in values])
        assert [each.outcome for each in verdicts] == ["block" if each.reasons else "forward" for each in verdicts]
        prefix = 'policy "p", rule "enforce_schema_rules'
        return ["; ".join(it.removeprefix(prefix).replace('":', ":", 1) for it in each.reasons) for each in verdicts]

    return judge
