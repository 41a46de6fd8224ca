"""The fields and tags of a schema."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from tidegate._native import Schema
from tidegate.policies.paths import ANY, Steps


@dataclass(frozen=True, order=True)
class Annotation:
    steps: Steps
    tag: str
    identifies: bool


@dataclass(frozen=True)
class Shape:
    """One version of the schema of a topic's keys or values."""

    paths: frozenset[Steps]
    # The same in the schema's order, which SQL can go by. A JSON Schema has none.
    ordered: tuple[Steps, ...] | None
    arrays: frozenset[Steps]
    annotations: frozenset[Annotation]
    # Recursive or huge: there are tags below these that are not listed.
    cuts: frozenset[Steps]
    # The fields that a data contract's rule encrypts.
    encrypted: frozenset[Steps] = frozenset()

    @classmethod
    def of(cls, schema: Schema, *, is_binary: bool, encrypted: Collection[str] | None = ()) -> Self:
        """`encrypted` are the tags that a data contract encrypts, or None where it encrypts the whole part."""
        fields = [(tuple(path), tags, is_array, is_cut) for path, tags, is_array, is_cut in schema.fields()]
        return cls(
            frozenset(path for path, _, _, _ in fields),
            tuple(path for path, _, _, _ in fields if path) if is_binary else None,
            frozenset(path for path, _, is_array, _ in fields if is_array),
            frozenset(Annotation(path, *tag) for path, tags, _, _ in fields for tag in tags),
            frozenset(path for path, _, _, is_cut in fields if is_cut),
            frozenset(
                path
                for path, tags, _, _ in fields
                if (not path if encrypted is None else any(tag in encrypted for tag, _ in tags))
            ),
        )

    @property
    def says_nothing(self) -> bool:
        """Such as the JSON Schema of any object."""
        return self.paths == {(), (ANY,)} and not self.annotations
