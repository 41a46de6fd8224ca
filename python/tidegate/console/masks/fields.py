"""What happens to each field of a topic's newest records. No value leaves this module."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tidegate._native import Record, evaluate
from tidegate.gdpr.lineage import Encoding
from tidegate.gdpr.lineage.flow import Part
from tidegate.gdpr.lineage.masks import Cover, Keep, RouteMask
from tidegate.gdpr.lineage.model import PersonalField
from tidegate.gdpr.scan.envelopes import ROWS, are_change_events, payload_of, rows_of
from tidegate.gdpr.scan.findings import Finding
from tidegate.gdpr.scan.sampling import Sample
from tidegate.gdpr.scan.walk import Field
from tidegate.outcome import Outcome
from tidegate.policies import PolicySet, Selection, paths
from tidegate.policies.resources import Route
from tidegate.registry import SchemaSource, schema_lookup
from tidegate.routes.plans import build_plan

PARTS: tuple[Part, ...] = ("value", "key", "headers")


@dataclass(frozen=True)
class FieldFate:
    part: Part
    path: str
    # What it seems to hold, such as "email".
    kinds: tuple[str, ...]
    # The method that meets it, or `otherwise` if it is unlisted, and whose that is.
    method: str | None
    policy: str | None
    unlisted: bool
    # The mask has a `when`, or leaves alone what it does not find.
    sometimes: bool
    # Its values in the sample, and how many of them a reader would get as they are.
    values: int
    unchanged: int
    # Its path reaches more than this row: it stands for names that may be data, or holds more in some records.
    is_wide: bool
    # It is a map's entries, whose names look personal. Only `remove` hides those.
    has_personal_names: bool

    @property
    def looks_personal(self) -> bool:
        return bool(set(self.kinds) - {"identifier"})

    @property
    def is_safe_to_list(self) -> bool:
        """Whether it may enter `keep` without anyone choosing that, which also ends the watch for leaks in it."""
        return self.part == "value" and bool(self.values) and not (self.method or self.looks_personal or self.is_wide)


class TopicFields:
    """The engine masks the sample, so a field counts as changed whatever changed it.

    `earlier` names the masking policies of the routes that lead to the topic.
    """

    def __init__(
        self,
        policies: PolicySet,
        selection: Selection,
        earlier: Collection[str],
        route: Route | None,
        topic: str,
        records: Sequence[Record],
        schemas: SchemaSource | None,
    ) -> None:
        formats = route.spec.model_dump(include={"format", "key_format"}) if route else {}
        name = route.name if route else ""
        plan = build_plan(policies, topic, selection, None, trial=True, route=name, **formats)
        verdicts = evaluate(records, {topic: plan}, schema_lookup(schemas) if schemas else None)
        value_schema, key_schema = policies.local_schemas(name)
        encoding = Encoding(**formats, value_schema=value_schema, key_schema=key_schema)
        forwarded = [Record(topic, it.value, it.key, it.headers) for it in verdicts if it.outcome is Outcome.FORWARD]
        self._before, self._after = (Sample.of(topic, each, schemas, encoding) for each in (records, forwarded))
        specs = {name: policies.masking[name].spec for name in sorted(selection.masking.union(earlier))}
        masks = (
            RouteMask.of(name, mask, Path(), from_row=bool(spec.envelope))
            for name, spec in specs.items()
            for mask in spec.masks
        )
        self._masks = sorted(masks, key=lambda mask: mask.rank)
        self._keeps = [
            (name, spec.otherwise, Keep.of(spec.keep, spec.masks, from_row=bool(spec.envelope)))
            for name, spec in specs.items()
            if spec.keep is not None
        ]
        self.records, self.forwarded = len(records), len(forwarded)
        self.block_reasons = next((it.reasons for it in reversed(verdicts) if it.outcome is Outcome.BLOCK), [])
        self.unread = dict(self._before.unread)
        self.are_change_events = are_change_events(list(map(payload_of, self._before.documents["value"])))

    def fates(self, *, of_rows: bool) -> Iterator[FieldFate]:
        """With `of_rows`, the value's paths start at a change event's row."""
        for part in PARTS:
            from_row = of_rows and part == "value"
            (before, findings), (after, _) = (_fields(each, part, from_row) for each in (self._before, self._after))
            left = {each.path: Counter(each.values) for each in after}
            for each in before:
                if each.values or not each.containers:
                    own = [found for found in findings if _is_at(each, found)]
                    field = PersonalField("", part, ("after", *each.steps) if from_row else each.steps, "")
                    yield FieldFate(
                        part,
                        each.path,
                        tuple(dict.fromkeys(kind for found in own for kind in found.kinds)),
                        *self._mask_of(field),
                        values=len(each.values),
                        unchanged=(Counter(each.values) & left.get(each.path, Counter())).total(),
                        is_wide=paths.ANY in each.steps[-1:] or bool(each.containers),
                        has_personal_names=any(found.by == "keys" for found in own),
                    )

    def _mask_of(self, field: PersonalField) -> tuple[str | None, str | None, bool, bool]:
        covers = [(mask, mask.cover(field, ())) for mask in self._masks]
        if first := next((mask for mask, cover in covers if cover), None):
            return first.spec.method, first.policy, False, all(cover < Cover.ALL for _, cover in covers)
        for name, otherwise, keep in self._keeps:
            if keep.hides(field, self._masks, ()):
                return otherwise, name, True, False
        return None, None, False, False


def _fields(sample: Sample, part: Part, from_row: bool) -> tuple[list[Field], list[Finding]]:
    documents: list[Any] = list(map(payload_of, sample.documents[part]))
    if not documents:
        return [], []
    return sample.fields(part, list(rows_of(documents)), ROWS) if from_row else sample.fields(part, documents)


def _is_at(field: Field, finding: Finding) -> bool:
    """Only a name says something of all that is below it."""
    return paths.within(field.steps, paths.parse(finding.path)) if finding.by == "name" else field.path == finding.path
