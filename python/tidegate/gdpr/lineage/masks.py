"""What a route's masks make of a personal field."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import Self

import orjson

from tidegate._native import Schema
from tidegate.gdpr.lineage.hashes import Hash
from tidegate.gdpr.lineage.model import PersonalField
from tidegate.gdpr.lineage.shapes import Annotation, Shape
from tidegate.policies.mask_methods import METHODS
from tidegate.policies.paths import ANY, ANYWHERE, Steps, parse, within
from tidegate.policies.resources import Mask

MaskSteps = Sequence[tuple[str, str]]
# How many of a field's steps a mask has followed, and whether it has gone on into an array's elements there.
_Position = tuple[int, bool]


class Cover(IntEnum):
    """In how many records a mask meets a field."""

    NONE = 0
    SOME = 1
    ALL = 2


@dataclass(frozen=True)
class RouteMask:
    policy: str
    spec: Mask
    steps: MaskSteps
    hash: Hash
    # Of an encrypt mask.
    subject: MaskSteps
    # A `when` or a Rego decision may apply it to one record and not to the next.
    most: Cover = Cover.ALL
    # Its policy has an envelope.
    from_row: bool = False

    @classmethod
    def of(cls, policy: str, spec: Mask, folder: Path, most: Cover = Cover.ALL, *, from_row: bool = False) -> Self:
        """Raises ValueError for a bad path."""
        key_file = str(folder / spec.key_file) if spec.key_file else ""
        steps = [] if spec.path is None else Schema.steps(spec.path)
        subject = Schema.steps(spec.subject) if spec.subject else []
        options = {name: value for name, value in sorted(spec.options().items()) if value and name != "as"}
        keyed = Hash(spec.hash_as == "long", spec.key_env, key_file, spec.method, orjson.dumps(options).decode())
        # What `scrub` does not find passes as it is.
        most = Cover.SOME if spec.when or METHODS[spec.method].for_text else most
        return cls(policy, spec, steps, keyed, subject, most, from_row)

    @property
    def rank(self) -> tuple[int, str]:
        return METHODS[self.spec.method].precedence, self.policy

    def cover(self, field: PersonalField, shapes: Collection[Shape]) -> Cover:
        if field.part != self.spec.part:
            return Cover.NONE
        if self.spec.tag:
            return min(self.most, _tag_cover(self.spec.tag, field.steps, shapes))
        return min(self.most, self.reach(self.steps, field, shapes))

    def reach(self, steps: MaskSteps, field: PersonalField, shapes: Collection[Shape]) -> Cover:
        """How one of its paths meets a field, from wherever that path starts."""
        start = _start(field, from_row=self.from_row)
        inside = Cover.NONE if start is None else path_cover(steps, field.steps, shapes, start)
        if self.from_row and field.part == "value":
            return inside
        # Only in Connect's JSON does a path start at `payload` too.
        return max(path_cover(steps, field.steps, shapes), min(inside, Cover.SOME))

    def applied(self, field: PersonalField) -> PersonalField | None:
        leaves = METHODS[self.spec.method].leaves
        if leaves == "nothing":
            return None
        if field.possibly:
            return field
        if leaves == "ciphertext":
            return replace(field.altered("encrypted" if self.spec.subject else "sealed"), keyspace=self.spec.keyspace)
        if leaves == "pseudonym":
            return replace(field.altered("hashed"), hashes=(*field.hashes, self.hash) if field.searchable else ())
        return field.altered("partial")


@dataclass(frozen=True)
class Keep:
    """A policy's allow-list."""

    paths: Sequence[Steps]
    # Its own masks that have a `when`. What they name passes where that is false.
    optional: Sequence[Mask]
    from_row: bool

    @classmethod
    def of(cls, keep: Sequence[str], masks: Sequence[Mask], *, from_row: bool) -> Self:
        """Raises ValueError for a bad path."""
        return cls(list(map(parse, keep)), [mask for mask in masks if mask.when], from_row)

    def hides(self, field: PersonalField, masks: Sequence[RouteMask], shapes: Collection[Shape]) -> bool:
        """Whether nothing can be left of a field, where no mask meets it whole."""
        start = _start(field, from_row=self.from_row)
        if field.part != "value" or start is None:
            return False
        # A mask on something below the field may leave some of that.
        below = [mask.spec for mask in masks if not mask.cover(field, shapes) and mask.applied(field)]
        named = [mask for mask in (*self.optional, *below) if mask.part == "value"]
        paths = [*self.paths, *(parse(mask.path) for mask in named if mask.path)]
        tags = {mask.tag.strip().lower() for mask in named if mask.tag}
        paths += (each.steps for shape in shapes for each in shape.annotations if _tag_of(each) in tags)
        return not any(_may_meet(path, field.steps[at:]) for path in paths for at in range(start + 1))


def masked(
    field: PersonalField, masks: Sequence[RouteMask], shapes: Collection[Shape], keeps: Sequence[Keep] = ()
) -> Iterator[PersonalField]:
    """Each form in which it can leave. `masks` come by rank, and the first to meet a field is the one that counts."""
    for mask in masks:
        if (cover := mask.cover(field, shapes)) and (result := mask.applied(field)):
            yield result
        if cover == Cover.ALL:
            return
    if not any(keep.hides(field, masks, shapes) for keep in keeps):
        yield field


def _start(field: PersonalField, *, from_row: bool) -> int | None:
    """How many of its steps lead to where a policy's paths start. None where it is not inside a row."""
    start = int(field.steps[:1] == ("payload",))
    if not from_row or field.part != "value":
        return start
    return start + 1 if field.steps[start : start + 1] in [("before",), ("after",)] else None


def _may_meet(one: Steps, other: Steps) -> bool:
    """Whether one path can lie at or below the other. A number may be an array's index, which adds no step."""
    one, other = (tuple(step for step in path if not step.isdecimal()) for path in (one, other))
    if not one or not other or ANYWHERE in (one[0], other[0]):
        return True
    if one[0] == ANY and _may_meet(one[1:], other):
        return True
    return (ANY in (one[0], other[0]) or one[0] == other[0]) and _may_meet(one[1:], other[1:])


def _tag_of(annotation: Annotation) -> str:
    return "gdpr" if annotation.identifies else annotation.tag.lower()


def _tag_cover(tag: str, path: Steps, shapes: Collection[Shape]) -> Cover:
    """Each record is masked by its own schema, and an older version may lack the tag."""
    versions = [shape for shape in shapes if path in shape.paths] or shapes
    tagged = [
        any(_tag_of(each) == tag.strip().lower() and within(path, each.steps) for each in shape.annotations)
        for shape in versions
    ]
    return Cover(any(tagged) + (bool(tagged) and all(tagged)))


def path_cover(mask: MaskSteps, path: Steps, shapes: Collection[Shape], start: int = 0) -> Cover:
    reached: dict[_Position, Cover] = {(start, False): Cover.ALL}
    for step in mask:
        moves = ((to, min(cover, reached[at])) for at in reached for to, cover in _moves(step, path, at, shapes))
        reached = dict(sorted(moves))
    return max(reached.values(), default=Cover.NONE)


def _moves(
    step: tuple[str, str], path: Steps, position: _Position, shapes: Collection[Shape]
) -> Iterator[tuple[_Position, Cover]]:
    (kind, name), (at, in_element) = step, position
    here, following = path[:at], path[at] if at < len(path) else None
    if kind == "anywhere":
        yield position, Cover.ALL
        yield from (((to, False), Cover.ALL) for to in range(at + 1, len(path) + 1))
    elif following == ANYWHERE:
        yield from ((to, Cover.SOME) for to, _ in _moves(step, path, (at + 1, False), shapes))
    elif kind == "name":
        if following in (name, ANY):
            yield (at + 1, False), Cover.SOME if following == ANY else Cover.ALL
        if name.isdecimal():
            yield (at, True), Cover.SOME
    else:
        arrays = [here in shape.arrays and not in_element for shape in shapes if here in shape.paths]
        # With no schema to say, the mask's author is believed that there is an array.
        if any(arrays) or not (arrays or in_element):
            yield (at, True), Cover.ALL if kind == "every" and all(arrays) else Cover.SOME
        if kind == "every" and not any(arrays):
            if following is not None:
                yield (at + 1, False), Cover.ALL
            elif any(len(each) > at and within(each, path) for shape in shapes for each in shape.paths):
                yield (at, True), Cover.ALL
