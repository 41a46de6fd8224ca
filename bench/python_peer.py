"""The reference policy in Python, on the fastest libraries: cel-expr-python, jsonschema-rs and orjson."""

import hmac
import os
import sys
from pathlib import Path

import jsonschema_rs
import orjson
import yaml
from cel_expr_python import cel

from bench import client_loop

MARKS_HEADER = "conduktor.dataquality.violations"


class Policy:
    def __init__(self, path):
        resources = list(yaml.safe_load_all(path.read_text()))
        specs = {each["metadata"]["name"]: each["spec"] for each in resources}
        [self._name] = [each["metadata"]["name"] for each in resources if each["kind"] == "DataQualityPolicy"]
        self._environment = cel.NewEnv(variables={"value": cel.Type.DYN})
        self._rules = [(name, self._rule(specs[name])) for name in specs[self._name]["rules"]]
        self._masks = [_mask(mask) for spec in specs.values() for mask in spec.get("masks", [])]

    def _rule(self, spec):
        if "schema" in spec:
            is_valid = jsonschema_rs.validator_for(spec["schema"]).is_valid
            return lambda document, _: is_valid(document)
        evaluate = self._environment.compile(spec["celExpression"]).eval
        return lambda _, activation: evaluate(activation).value() is True

    def forward(self, messages, produce, destination):
        for each in messages:
            if each.error():
                sys.exit(str(each.error()))
            document, headers = orjson.loads(each.value()), each.headers()
            # One activation for all rules, so that the record is converted once.
            activation = self._environment.Activation({"value": document})
            if violated := [name for name, holds in self._rules if not holds(document, activation)]:
                headers = [*(headers or ()), (MARKS_HEADER, orjson.dumps({self._name: violated}))]
            for mask in self._masks:
                mask(document)
            value = orjson.dumps(document)
            produce(destination, value, each.key(), each.partition(), None, None, each.timestamp()[1], headers)


def _mask(spec):
    *parents, field = spec["path"].split(".")
    key, keep_last = os.environb[b"TIDEGATE_HASH_KEY"], spec.get("keepLast", 0)
    method = {
        "redact": lambda _: "****",
        "hash": lambda text: hmac.digest(key, text.encode(), "sha256").hex(),
        "partial": lambda text: (text[-keep_last:] if len(text) > keep_last else "").rjust(len(text), "*"),
    }[spec["with"]]

    def apply(node):
        for name in parents:
            node = node.get(name, {})
        if (text := node.get(field)) is not None:
            node[field] = method(text)

    return apply


if __name__ == "__main__":
    client_loop.run(Policy(Path(__file__).with_name("orders.yaml")).forward, *sys.argv[1:])
