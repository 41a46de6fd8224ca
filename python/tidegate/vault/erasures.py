"""The list of erased people: keyed hashes of their identifiers, and the places where records hold those."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from tidegate._native import Erased, Suppression
from tidegate.kafka import Cluster
from tidegate.storage import Table
from tidegate.storage.topics import ERASURES
from tidegate.vault.master import VARIABLE, MasterKey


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


class Suppressions:
    """One reading of the topic. Every erasure of a tag applies at every place that is known for that tag."""

    def __init__(self, entries: Mapping[str, Erasure], master: MasterKey | None) -> None:
        places: dict[str, set[tuple[str, str, str]]] = defaultdict(set)
        # Why the erased people of a topic cannot be told.
        self.obstacles: dict[str, str] = {}
        for entry in entries.values():
            for place in entry.places:
                places[place.topic].add((place.part, place.path, entry.scope))
                if master is None:
                    self.obstacles[place.topic] = f"people were erased from it, and {VARIABLE} is not set"
                elif master.fingerprint != entry.master:
                    self.obstacles[place.topic] = (
                        f"people were erased from it under another master key; check {VARIABLE}"
                    )
        self.by_topic: dict[str, Suppression] = {}
        if master:
            erased = Erased(
                master.digest_key, [bytes.fromhex(each) for entry in entries.values() for each in entry.digests]
            )
            self.by_topic = {topic: erased.at(sorted(found)) for topic, found in places.items()}
