"""From a topic's sample to a draft, which is tried on that sample so that the first run blocks nothing it need not."""

import secrets
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tidegate._native import Record, evaluate
from tidegate.blocking import explain
from tidegate.errors import UsageError
from tidegate.gdpr.lineage import Encoding
from tidegate.gdpr.scan.decoding import Text
from tidegate.gdpr.scan.envelopes import ROWS, are_change_events, payload_of, rows_of
from tidegate.gdpr.scan.sampling import Sample
from tidegate.outcome import Outcome
from tidegate.policies import load
from tidegate.policies.paths import Steps, spell
from tidegate.policies.routing import resolve
from tidegate.registry import SchemaSource, schema_lookup
from tidegate.registry.framing import SCHEMA_HEADERS
from tidegate.routes.plans import route_plans
from tidegate.starter.draft import Draft
from tidegate.starter.fields import Decision, Fate, decide, pseudonym, with_pseudonyms

_BY_LENGTH = {4: "int", 8: "long", 16: "uuid"}
_KEY = "a key can identify a person; equal keys stay equal"
_NO_KEYS = "the sample has no keys, and a later one could be personal"
_IN_KEY = "the key repeats it; to join on it, give it this mask in other copies too"
# A small number can equal the key in this share of the records and have nothing to do with it.
_BY_CHANCE = 0.2
# What `envelope: debezium` lets pass, and what it redacts there.
_OF_THE_EVENT, _STATEMENTS = ("source", "transaction"), ("source.query", "source.redo_sql")
_NO_NAMES = (
    "The names of its fields may be data, so every field is removed. To let some pass, list them in keep, "
    'set otherwise: remove, and delete the mask of "*" on the value. Logs then show the other names.'
)
_NO_FIELDS = {
    "string": "Its values are text, so each is redacted whole. To pass all but emails, phone numbers and the like, "
    'set keep: ["$"] and change its redact mask to scrub, which finds no names.',
    "bytes": "Its values are binary with no schema id, so each is emptied. "
    "Name the route's valueSchema in place of its format, delete the redact mask, and list the fields to keep.",
}


def draft_for(blank: Draft, records: Sequence[Record], schemas: SchemaSource | None) -> Draft:
    """Raises UsageError if the records need another registry, and RegistryUnavailable."""
    sample, values = Sample.of(blank.source, records, schemas), sum(bool(each.value) for each in records)
    if 2 * len(sample.documents["value"]) < values < 2 * sum(map(_is_framed, records)):
        [(cause, _)] = sample.unread.most_common(1)
        raise UsageError(
            f'cannot read "{blank.source}" ({cause}); pass --schema-registry with its producers\' registry'
        )
    draft = _with_values(blank, sample, values)
    draft = replace(draft, values=with_pseudonyms(draft.values, _in_keys(draft, records, schemas), _IN_KEY))
    if not draft.notes and not any(each.fate == "keep" for each in draft.values):
        is_emptied = any(each.path == "*" for each in draft.values)
        draft = replace(draft, notes=[_NO_NAMES if is_emptied else "No field was found safe to keep."])
    draft, _ = _best(_coarser(draft), records, schemas)
    draft, blocked = _best(_with_keys(draft, records, schemas), records, schemas)
    if blocked:
        share = f"{len(blocked):,} of the {len(records):,} sampled records"
        return replace(draft, notes=[*draft.notes, f"It would block {share}. {explain(blocked[-1])}"])
    return draft


def _is_framed(record: Record) -> bool:
    value = record.value or b""
    # Few ids reach 2 ** 24, and other binary data seldom starts with two zeros.
    return (value.startswith(bytes(2)) and len(value) > 4) or SCHEMA_HEADERS["value"] in dict(record.headers)


def _with_values(draft: Draft, sample: Sample, values: int) -> Draft:
    documents = [payload_of(each) for each in sample.documents["value"] if not isinstance(each, Text)]
    if not values:
        note = "The sample has no values, so every field is redacted. Once records flow, `tidegate status` names them."
        return replace(draft, notes=[note])
    if 2 * len(documents) < values:
        format = "string" if 2 * len(sample.documents["value"]) > values else "bytes"
        whole = Decision("$", "redact", "the values have no fields")
        return replace(draft, format=format, values=[whole], notes=[_NO_FIELDS[format]])
    if is_debezium := are_change_events(documents):
        draft = replace(draft, events=_of_the_event(sample, documents))
        documents = list(rows_of(documents))
    fields, findings = sample.fields("value", documents, ROWS if is_debezium else ())
    return replace(draft, is_debezium=is_debezium, values=decide(draft.source, fields, findings))


def _of_the_event(sample: Sample, events: Sequence[Any]) -> list[Decision]:
    own = [{name: each[name] for name in _OF_THE_EVENT if name in each} for each in events if isinstance(each, dict)]
    # In a small sample the scan takes unusual names for a map's keys, but these are Debezium's own.
    fields, findings = sample.fields("value", own * 3)
    values = {each.path: each.values for each in fields}
    return [
        Decision(each.path, "remove" if each.by == "keys" else "redact", f"the scan finds: {', '.join(each.kinds)}")
        if each.kinds != ("identifier",)
        else Decision(each.path, pseudonym(values[each.path]), "it identifies a person")
        for each in findings
        if each.path not in _STATEMENTS
    ]


def _coarser(draft: Draft) -> Iterator[Draft]:
    """A schema may have no room for a pseudonym, or a JSON Schema for "****"."""
    yield draft
    steps: list[dict[Fate, Fate]] = [
        {"hash": "redact", "token": "redact"},
        {"redact": "remove", "nullify": "remove"},
        {"hash": "remove", "token": "remove", "redact": "remove", "nullify": "remove"},
    ]
    for instead in steps:
        yield replace(draft, values=[replace(each, fate=instead.get(each.fate, each.fate)) for each in draft.values])


def _with_keys(draft: Draft, records: Sequence[Record], schemas: SchemaSource | None) -> Iterator[Draft]:
    """The ways to hide keys, the most useful first. Each is one to one, as a compacted destination needs."""
    keyed = [each for each in records if each.key]
    if records and not keyed:
        yield replace(draft, keys=[Decision("$", "remove", _NO_KEYS)])
        return
    for key_format in _key_formats(keyed, schemas):
        sample = Sample.of(draft.source, keyed, schemas, Encoding(draft.format, key_format))
        fields, findings = sample.fields("key", list(map(payload_of, sample.documents["key"])))
        if len(sample.documents["key"]) < len(keyed) or any(each.by == "keys" for each in findings):
            continue
        leaves = [Decision(each.path, pseudonym(each.values), _KEY) for each in fields if each.values]
        if any(each.fate == "token" for each in leaves):
            # The mask on the whole also covers a field that the key gains, and a hash outranks it.
            hashes = [each for each in leaves if each.fate == "hash"]
            yield replace(draft, key_format=key_format, keys=[*hashes, Decision("$", "token", _KEY)])
        yield replace(draft, key_format=key_format, keys=[Decision("$", "hash", _KEY)])
    note = "Its keys are hashed as bytes, so readers get each as 64 hex digits, whatever its type was."
    yield replace(draft, key_format="bytes", keys=[Decision("$", "hash", _KEY)], notes=[*draft.notes, note])


def _in_keys(draft: Draft, records: Sequence[Record], schemas: SchemaSource | None) -> set[str]:
    """The paths of the value that often equal the key, or a field of it."""
    keyed, found = [each for each in records if each.key and each.value], set()
    for key_format in _key_formats(keyed, schemas):
        matches: Counter[str] = Counter()
        for record in keyed:
            parts = Sample.of(draft.source, [record], schemas, Encoding(draft.format, key_format)).documents
            keys = {text for key in parts["key"] for _, text in _texts(payload_of(key))}
            values = list(map(payload_of, parts["value"]))
            rows = rows_of(values) if draft.is_debezium else values
            matches.update({path for row in rows for path, text in _texts(row) if text in keys})
        found |= {path for path, count in matches.items() if count > _BY_CHANCE * len(keyed)}
    return found


def _key_formats(keyed: Sequence[Record], schemas: SchemaSource | None) -> list[str]:
    lengths = {len(each.key or b"") for each in keyed}
    fixed = [_BY_LENGTH[length] for length in lengths & _BY_LENGTH.keys() if len(lengths) == 1]
    return ["auto", *(["registry"] if schemas else []), *fixed]


def _texts(document: Any, steps: Steps = ()) -> Iterator[tuple[str, str]]:
    """Each string and integer that is in no list, with its path."""
    if isinstance(document, dict):
        yield from (each for name, member in document.items() for each in _texts(member, (*steps, name)))
    elif isinstance(document, str | int):
        yield spell(steps), str(document)


def _best(
    drafts: Iterable[Draft], records: Sequence[Record], schemas: SchemaSource | None
) -> tuple[Draft, list[list[str]]]:
    """The first that blocks the fewest records, with the reasons of each."""
    tried = []
    for draft in drafts:
        tried.append((draft, _blocked(draft, records, schemas)))
        if not tried[-1][1]:
            break
    return min(tried, key=lambda trial: len(trial[1]))


def _blocked(draft: Draft, records: Sequence[Record], schemas: SchemaSource | None) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "key").write_text(secrets.token_hex(32))
        Path(folder, "draft.yaml").write_text(replace(draft, key_file="key").render(), encoding="utf-8")
        policies = load(folder)
    [source] = resolve(policies, [draft.source]).sources
    lookup = schema_lookup(schemas) if schemas else None
    verdicts = evaluate(records, {draft.source: route_plans(policies, source, None)}, lookup)
    return [each.reasons for each in verdicts if each.outcome is Outcome.BLOCK]
