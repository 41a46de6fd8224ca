"""Carrying personal fields along flows and routes until nothing new turns up."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Literal

from tidegate.gdpr.lineage.flow import Flow
from tidegate.gdpr.lineage.model import Edge, Origin, PersonalField, Unresolved
from tidegate.policies import paths

# A cycle can nest or hash a field again on every turn.
MAX_DEPTH = 32
MAX_HASHES = 4
MAX_FIELDS = 5000

Carried = tuple[PersonalField, Literal["copy", "derived", "equated", "masked"]]
Carry = Callable[[PersonalField], Iterable[Carried]]


def along(flow: Flow, field: PersonalField, *, any_case: bool = False) -> Iterator[Carried]:
    if field.part != flow.source.part or flow.kind == "unknown":
        return
    target = flow.target
    for rest in paths.rests(field.steps, flow.source.path, any_case=any_case):
        moved = replace(field, node=target.node, part=target.part, steps=target.path, origin=(), write="")
        if flow.kind == "equated":
            if rest in ((), (paths.ANYWHERE,)) and field.searchable:
                yield moved, "equated"
        elif rest is not None and any(paths.within(rest, left, any_case=any_case) for left in flow.without):
            continue
        elif flow.kind == "derived":
            yield moved.altered("derived"), "derived"
        elif rest is None:
            # A piece of an identifier is not the identifier.
            yield moved.altered("derived") if field.searchable else moved, "copy"
        elif any_case and rest and field.part == "value" and not (flow.source.path or target.path):
            # ksqlDB's `*` writes the columns' names in upper case.
            yield replace(moved, steps=(rest[0].upper(), *rest[1:])), "copy"
        else:
            yield replace(moved, steps=target.path + rest), "copy"


class Propagation:
    def __init__(self) -> None:
        self.fields: set[PersonalField] = set()
        self.edges: set[Edge] = set()
        self.unresolved: set[Unresolved] = set()
        self._carriers: dict[str, list[tuple[str, Carry]]] = defaultdict(list)
        self._carried: Counter[tuple[str, Origin]] = Counter()

    def connect(self, source: str, via: str, carry: Carry) -> None:
        self._carriers[source].append((via, carry))

    def spread(self, seeds: Iterable[PersonalField]) -> None:
        """Breadth first and in order, so that a limit cuts off the same, longest ways on every run."""
        queue = deque(sorted(set(seeds) - self.fields))
        self.fields.update(queue)
        while queue:
            field = queue.popleft()
            for via, carry in self._carriers.get(field.node, ()):
                for carried, kind in carry(field):
                    target = carried if carried in self.fields else self._bounded(carried)
                    self.edges.add(Edge(field, via, target, kind))
                    if target not in self.fields:
                        self.fields.add(target)
                        self._carried[target.node, target.origin] += 1
                        queue.append(target)

    def _bounded(self, field: PersonalField) -> PersonalField:
        steps: paths.Steps = ()
        if self._carried[field.node, field.origin] >= MAX_FIELDS:
            reason = f"more than {MAX_FIELDS:,} personal fields reach it, and the rest are not followed"
        elif len(field.steps) > MAX_DEPTH:
            reason, steps = f"its fields nest deeper than {MAX_DEPTH}, and are not followed further", field.steps[:1]
        elif len(field.hashes) > MAX_HASHES:
            reason, steps = f"an identifier is hashed more than {MAX_HASHES} times on its way here", field.steps
        else:
            return field
        self.unresolved.add(Unresolved(field.node, reason))
        return replace(PersonalField.unknown(field.node, field.part, steps), origin=field.origin)
