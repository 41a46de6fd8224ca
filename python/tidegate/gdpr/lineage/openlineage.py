"""Lineage as OpenLineage events. They describe what is set up, not a run, so they are job and dataset events."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from tidegate._native import VERSION
from tidegate.gdpr.lineage.graph import Lineage
from tidegate.gdpr.lineage.model import Edge, PersonalField, kind_of, name_of
from tidegate.gdpr.lineage.remotes import first_server

_SPEC = "https://openlineage.io/spec"
_PRODUCER = f"pkg:pypi/tidegate@{VERSION}"
_FACET_VERSIONS = {
    "ColumnLineageDatasetFacet": "1-2-0",
    "TagsDatasetFacet": "1-0-0",
    "JobTypeJobFacet": "2-0-4",
    "DocumentationJobFacet": "1-1-0",
}
_TRANSFORMATIONS = {
    "copy": {"type": "DIRECT", "subtype": "IDENTITY", "masking": False},
    "derived": {"type": "DIRECT", "subtype": "TRANSFORMATION", "masking": False},
    "masked": {"type": "DIRECT", "subtype": "TRANSFORMATION", "masking": True},
    "equated": {"type": "INDIRECT", "subtype": "JOIN", "masking": False},
}
Json = dict[str, Any]


def events(lineage: Lineage, bootstrap_servers: str) -> Iterator[Json]:
    """A dataset event for each topic and store with personal data, then a job event for all that carries it."""
    time = datetime.now(UTC).isoformat(timespec="seconds")
    kafka = f"kafka://{first_server(bootstrap_servers)}"

    def event(kind: str, **content: Any) -> Json:
        schema = f"{_SPEC}/2-0-2/OpenLineage.json#/$defs/{kind}"
        return {"eventTime": time, "producer": _PRODUCER, "schemaURL": schema, **content}

    def dataset(node: str) -> Json:
        if remote := lineage.remotes.get(node):
            return {"namespace": f"kafka://{remote.label}", "name": remote.topic}
        # Not its server's address, which is read from no connector since it may hold a password.
        store = lineage.store(node)
        namespace, name = (f"{store.system}://{store.connector}", store.name) if store else (kafka, name_of(node))
        return {"namespace": namespace, "name": name}

    def output(node: str, edges: Sequence[Edge]) -> Json:
        inputs: dict[str, list[Json]] = defaultdict(list)
        for edge in edges:
            source = dataset(edge.source.node) | {"field": _column(edge.source)}
            source["transformations"] = [_TRANSFORMATIONS[edge.kind]]
            if source not in inputs[_column(edge.target)]:
                inputs[_column(edge.target)].append(source)
        columns = {name: {"inputFields": sources} for name, sources in inputs.items()}
        return dataset(node) | {"facets": {"columnLineage": _facet("ColumnLineageDatasetFacet", fields=columns)}}

    for node, fields in lineage.fields.items():
        tags = [dict(each) for each in dict.fromkeys(tuple(_tag(field).items()) for field in fields)]
        yield event("DatasetEvent", dataset=dataset(node) | {"facets": {"tags": _facet("TagsDatasetFacet", tags=tags)}})
    edges: dict[tuple[str, str], list[Edge]] = defaultdict(list)
    for edge in lineage.edges:
        edges[edge.via, edge.target.node].append(edge)
    for via, own in lineage.carriers.items():
        kind = {"processingType": "STREAMING", "integration": "TIDEGATE", "jobType": kind_of(via).upper()}
        facets = {"jobType": _facet("JobTypeJobFacet", **kind)}
        if reasons := lineage.reasons(via):
            facets["documentation"] = _facet("DocumentationJobFacet", description=f"Unresolved: {'; '.join(reasons)}")
        yield event(
            "JobEvent",
            job={"namespace": "tidegate", "name": via, "facets": facets},
            inputs=[dataset(node) for node in sorted({link.source for link in own})],
            outputs=[output(node, edges[via, node]) for node in sorted({link.target for link in own})],
        )


def _column(field: PersonalField) -> str:
    return field.path if field.part == "value" else f"{field.part}:{field.path}"


def _tag(field: PersonalField) -> Json:
    key, value = ("gdpr", field.tag) if field.identifies else ("personal", field.meaning)
    return {"key": key, "value": value, "field": _column(field), "source": "TIDEGATE"}


def _facet(name: str, **content: Any) -> Json:
    schema = f"{_SPEC}/facets/{_FACET_VERSIONS[name]}/{name}.json#/$defs/{name}"
    return {"_producer": _PRODUCER, "_schemaURL": schema, **content}
