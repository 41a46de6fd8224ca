"""The envelopes that converters put around a record, which transforms and connectors never see."""

from contextlib import suppress

from tidegate.gdpr.lineage.connectors.chain import Fields
from tidegate.gdpr.lineage.connectors.config import Config, UnreadableConfig
from tidegate.gdpr.lineage.connectors.moves import move, then, within
from tidegate.gdpr.lineage.flow import Flow

PAYLOAD = within("value", move("value", ("payload",), ()))
# The JSON converter's, and that of CloudEvents, whose data may be in the JSON converter's again.
_ENVELOPES = [
    move("key", (), ("payload",)),
    *(move("value", (), path) for path in [("payload",), ("data",), ("data", "payload")]),
]
_KNOWN = tuple(f"{name}Converter" for name in ("Avro", "CloudEvents", "Json", "JsonSchema", "Protobuf"))


def may_have_payload(config: Config, fields: Fields) -> bool:
    """The JSON converter hands a sink only the `payload` of {schema, payload}. It may be the worker's own."""
    converter, schemas = "JsonConverter", True
    with suppress(UnreadableConfig):
        converter = config.text("value.converter", converter)
        schemas = config.flag("value.converter.schemas.enable", True)
    has_payload = fields is None or any(path[:1] == ("payload",) for path in fields.get("value", [("payload",)]))
    return converter.endswith("JsonConverter") and schemas and has_payload


def as_written(config: Config, moves: list[Flow], fields: Fields) -> list[Flow]:
    """A source's moves, to wherever its topic can have the fields. The worker may choose the converter."""
    whole = {each.target.part for each in moves if not each.target.path}
    moves = moves + then([each for each in moves if each.target.part not in whole], _ENVELOPES)
    is_known = False
    with suppress(UnreadableConfig):
        is_known = config.text("value.converter", "JsonConverter").endswith(_KNOWN)
    roots = {each.target.path[:1] for each in moves if each.target.part == "value"}
    fits = not fields or "value" not in fields or any(path[:1] in roots for path in fields["value"])
    if "value" in whole or (is_known and fits):
        return moves
    # In a layout that is not known, any field may come from the source.
    return moves + then(moves, [move("value", kind="derived")])
