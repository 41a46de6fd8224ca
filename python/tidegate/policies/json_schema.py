"""The JSON Schema of policy files, for editors. It is made from the models that load them."""

from collections.abc import Mapping
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from tidegate.policies.model import READ_ONLY, Model

# A variable is filled in before its field is checked.
_VARIABLE = {"$ref": "#/definitions/Variable"}


class _AsLoaded(GenerateJsonSchema):
    """Where the loader cannot be described exactly, the schema accepts more, so that it faults no good file."""

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        described: dict[str, Any] = super().model_schema(schema) | {"additionalProperties": False}
        for name, field in described["properties"].items():
            notes = {"default": field.pop("default")} if "default" in field else {}
            others = [_VARIABLE] if _is_scalar_but_no_text(field) else []
            # An export has null for each field that is not set.
            others += [{"type": "null"}] if notes and schema["cls"].ignores_read_only else []
            if field and others:
                choices = field.get("anyOf", [field])
                field = {"anyOf": [*choices, *(each for each in others if each not in choices)]}
            described["properties"][name] = field | notes
        if schema["cls"].ignores_read_only:
            described["patternProperties"] = {f"^({READ_ONLY.pattern})$": {}}
        return described

    def function_plain_schema(self, schema: core_schema.PlainValidatorFunctionSchema) -> JsonSchemaValue:
        return {}

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        """One on a field takes other spellings too, such as one text for a list."""
        is_of_a_model = hasattr(schema["function"]["function"], "__self__")
        return super().function_before_schema(schema) if is_of_a_model else {}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _is_scalar_but_no_text(field: JsonSchemaValue) -> bool:
    choices = field.get("anyOf", [field])
    return any("enum" in each or each.get("type") in ("boolean", "integer", "number") for each in choices)


def json_schema(kinds: Mapping[str, type[Model]]) -> dict[str, Any]:
    """For one document of a file, which is a resource or a list of them. It is in draft 7, which all editors read."""
    references, shared = models_json_schema(
        [(model, "validation") for model in kinds.values()],
        ref_template="#/definitions/{model}",
        schema_generator=_AsLoaded,
    )
    resource = {
        "type": "object",
        "required": ["apiVersion", "kind", "metadata", "spec"],
        "properties": {"kind": {"enum": list(kinds)}},
        "allOf": [
            {
                "if": {"required": ["kind"], "properties": {"kind": {"const": kind}}},
                "then": references[model, "validation"],
            }
            for kind, model in kinds.items()
        ],
    }
    one = {"$ref": "#/definitions/Resource"}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Tidegate policy file",
        "if": {"type": "array"},
        "then": {"items": one},
        "else": one,
        "definitions": {"Resource": resource, "Variable": {"type": "string", "pattern": r"\$\{"}, **shared["$defs"]},
    }
