"""Personal fields that have lost their person's identifier, in topics that have identifiers all the same."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from tidegate.gdpr.lineage.model import TODAY, Edge, Origin, PersonalField

_ENVELOPES = ("payload", "data", "before", "after")


def nameless(
    fields: Collection[PersonalField], edges: Collection[Edge], may_lack: Callable[[PersonalField], bool]
) -> Iterator[PersonalField]:
    """Each with its doubt. `may_lack` says whether a mask hides an identifier in some of the records."""
    written: dict[tuple[str, Origin, str], list[PersonalField]] = defaultdict(list)
    identifiers: dict[str, list[PersonalField]] = defaultdict(list)
    for field in (each for each in fields if not each.possibly):
        written[field.node, field.origin, field.write].append(field)
        identifiers[field.node] += [field] * field.searchable
    sources = defaultdict(set)
    for edge in edges:
        sources[edge.target].add(edge.source.node)
    people = {node: count_people(found) for node, found in identifiers.items()}
    for (node, _, write), alike in written.items():
        sure = [each for each in alike if each.searchable and not may_lack(each)]
        most = max((people.get(source, 0) for each in alike for source in sources[each]), default=0)
        rest = [each for each in alike if not each.searchable]
        if not sure and identifiers[node] and write not in ("", TODAY):
            yield from (replace(each, doubt="nameless") for each in rest)
        elif sure:
            named, lost_one = {each.person for each in sure} - {""}, count_people(sure) < most > 1
            orphans = (each for each in rest if each.person not in named and (each.person or lost_one))
            yield from (replace(each, doubt="misnamed") for each in orphans)


def count_people(identifiers: Collection[PersonalField]) -> int:
    """How many people of one kind a value can name."""
    named = defaultdict(set)
    for each in (each for each in identifiers if each.part == "value"):
        named[each.tag.lower(), each.origin].add(slot_of(each))
    return max(map(len, named.values()), default=0)


def slot_of(identifier: PersonalField) -> tuple[str, ...]:
    """Its path within the row, since a change event has the same person twice."""
    return tuple(step.lower() for step in identifier.steps if step not in _ENVELOPES)
