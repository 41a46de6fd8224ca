"""The list of erased people: keyed hashes of their identifiers, and the places where records hold those."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from tidegate._native import Erased, Suppression
from tidegate.kafka import Cluster
from tidegate.keychain import kms
from tidegate.keychain.master import VARIABLE, MasterKey
from tidegate.policies.declared import Identifier
from tidegate.storage import Table
from tidegate.storage.topics import ERASURES

# Before a person's digest, it is the key of a record which says that their keys were destroyed.
DESTROYED = "+keys/"
# A part, a path and a scope.
_Place = tuple[str, str, str]


@dataclass(frozen=True)
class IdentifierPlace:
    topic: str
    part: Literal["value", "key", "headers"]
    # As a mask writes it.
    path: str


class Erasure(BaseModel, defer_build=True):
    version: Literal[1] = 1
    # The fingerprint of the master key that made the digests.
    master: str
    scope: str
    digests: list[str]
    places: list[IdentifierPlace]


def erasures_table(cluster: Cluster) -> Table[Erasure]:
    return Table(cluster, ERASURES, lambda record: Erasure.model_validate_json(record.value or b""))


def erased_scope(tag: str) -> str:
    return f"erased:{tag}"


class Suppressions:
    """One reading of the topic. Every erasure of a tag applies at every place that is known for that tag."""

    def __init__(self, entries: Mapping[str, Erasure], master: MasterKey | None) -> None:
        self._places: dict[str, set[_Place]] = defaultdict(set)
        # A scope has its tag as the request spelt it.
        self.scopes: dict[str, set[str]] = defaultdict(set)
        # Why the erased people of a scope cannot be told.
        self.obstacles: dict[str, str] = {}
        entries = {key: entry for key, entry in entries.items() if not key.startswith(DESTROYED)}
        for entry in entries.values():
            self.scopes[entry.scope.lower()].add(entry.scope)
            for place in entry.places:
                self._places[place.topic].add((place.part, place.path, entry.scope))
            if master is None:
                self.obstacles[entry.scope] = (
                    f"people were erased from it, and {VARIABLE} is not set, nor {kms.VARIABLE}"
                )
            elif master.fingerprint != entry.master:
                self.obstacles[entry.scope] = f"people were erased from it under another master key; check {VARIABLE}"
        digests = [bytes.fromhex(each) for entry in entries.values() for each in entry.digests]
        self._erased = Erased(master.digest_key, digests) if master else None
        self._compiled: dict[frozenset[_Place], Suppression] = {}

    def places(self, topic: str, declared: Iterable[Identifier] = ()) -> frozenset[_Place]:
        """With those that are `declared` now, which cover a topic or a field that came after the erasure."""
        scopes = self.scopes
        later = (
            (part, path, each) for part, path, tag in declared for each in scopes.get(erased_scope(tag).lower(), ())
        )
        return frozenset([*self._places.get(topic, ()), *later])

    def at(self, places: frozenset[_Place]) -> Suppression | None:
        """The same object each time, since a plan is rebuilt when it changes."""
        if self._erased and places and places not in self._compiled:
            self._compiled[places] = self._erased.at(sorted(places))
        return self._compiled.get(places)
