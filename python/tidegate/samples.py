"""Sample records: written as JSON, framed as a producer would do it, and taken through their routes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tidegate._native import Plan, Record, Schema, Verdict, evaluate
from tidegate.errors import UsageError
from tidegate.policies import PolicySet
from tidegate.policies.model import suggest
from tidegate.policies.routing import RouteSource, mirrors, resolve
from tidegate.routes.plans import build_plan

if TYPE_CHECKING:
    from tidegate.registry import SchemaSource

_SCHEMA_ID = 1


class SampleEncoding:
    """With no schema, a sample stays as it is."""

    def __init__(self, schema: Schema | None) -> None:
        self.schema = schema
        self.schemas: SchemaSource | None = None
        if schema:
            from tidegate.registry import StaticSchemas

            self.schemas = StaticSchemas({_SCHEMA_ID: schema})

    def encode(self, json: bytes, place: str) -> bytes:
        try:
            return self.schema.encode(_SCHEMA_ID, json) if self.schema else json
        except ValueError as error:
            raise UsageError(f"{place}: the value cannot be written with the schema: {error}") from None

    def decode(self, value: bytes | None) -> bytes | None:
        return self.schema.to_json(value) if self.schema and value else value

    def lookup(self, _topic: str, _part: str, schema_id: str, needed: bool) -> Schema | None:
        return self.schemas.schema(schema_id) if self.schemas and needed else None


@dataclass(frozen=True)
class Passage:
    """The way of a topic's records through one route, or through the topic's own policies where no route reads it."""

    route: str | None
    policies: list[str]
    format: str
    key_format: str
    plans: dict[str, Plan]
    encoding: SampleEncoding

    def evaluate(self, records: list[Record]) -> list[Verdict]:
        return evaluate(records, self.plans, self.encoding.lookup if self.encoding.schema else None)


def passages(
    policies: PolicySet, topic: str, encoding: SampleEncoding, route: str | None, format: str, key_format: str = "auto"
) -> list[Passage]:
    """One for each route that reads the topic, or for the named one. A format of `auto` gives way to the route's."""
    routing = resolve(policies, [topic], mirrors(policies))
    paused = (pair for pair, (state, _) in routing.stopped.items() if state == "paused")
    pairs = {pair.route_name: pair for pair in (*routing.sources, *paused) if pair.source == topic}
    if route is not None and route not in pairs:
        hint = suggest(route, pairs) if pairs else "no route does"
        raise UsageError(f'there is no route "{route}" that reads "{topic}"; {hint}')
    found = []
    chosen: list[RouteSource | None] = [pair for name, pair in pairs.items() if route in (None, name)]
    for pair in chosen or [None]:
        selection, formats = policies.targeting(topic), {"format": format, "key_format": key_format}
        if pair:
            selection |= policies.targeting(pair.destination)
            # A sample is framed only with a schema of its own.
            own = {name: getattr(pair.route.spec, name) for name, given in formats.items() if given == "auto"}
            formats |= {name: each for name, each in own.items() if each != "registry" and not encoding.schema}
        plans = {topic: build_plan(policies, topic, selection, None, trial=True, **formats)}
        found.append(
            Passage(pair.route_name if pair else None, selection.names, **formats, plans=plans, encoding=encoding)
        )
    return found
