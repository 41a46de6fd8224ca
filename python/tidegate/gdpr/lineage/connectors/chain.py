"""A connector's transforms, in order and under their predicates."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal

from tidegate.gdpr.lineage.connectors.config import Config, UnreadableConfig
from tidegate.gdpr.lineage.connectors.java import Regex
from tidegate.gdpr.lineage.connectors.moves import EVERYTHING, UNKNOWN, Path, merged, move, then
from tidegate.gdpr.lineage.connectors.transforms import TransformEffect, step_of
from tidegate.gdpr.lineage.flow import Flow, Part

Fields = Mapping[Part, Collection[Path]] | None
# For each topic that a record can end up on, the moves of its fields.
Routed = dict[str, list[Flow]]

_PREDICATES = "org.apache.kafka.connect.transforms.predicates."
_MAX_TRANSFORMS = 100
_MAX_TOPICS = 100


@dataclass(frozen=True)
class Tombstone:
    """Where a tombstone can arrive as one, and what can become of it on the way, with the transform to blame."""

    routed: Routed
    fates: dict[Literal["dropped", "filled", "fails", "may drop", "unknown"], str]


class Chain:
    def __init__(self, config: Config, unresolved: list[str]) -> None:
        self._config, self._unresolved = config, unresolved
        self._aliases = config.items("transforms")
        if len(self._aliases) > _MAX_TRANSFORMS:
            raise config.fault("transforms", f"is past the limit of {_MAX_TRANSFORMS}")

    def record(self, topic: str, fields: Fields, moves: list[Flow] = EVERYTHING) -> Routed:
        return self._run(topic, fields, moves, is_tombstone=False).routed

    def tombstone(self, topic: str, fields: Fields) -> Tombstone:
        return self._run(topic, fields, EVERYTHING, is_tombstone=True)

    def _run(self, origin: str, fields: Fields, first: list[Flow], *, is_tombstone: bool) -> Tombstone:
        state = Tombstone({origin: first}, {})
        for alias in self._aliases:
            before, state = state.routed, Tombstone({}, state.fates)
            for topic, moves in before.items():
                for step in self._steps(alias, topic, partial(_leaves, fields, moves), is_tombstone):
                    if is_tombstone and step.tombstone != "passes":
                        state.fates.setdefault(step.tombstone, alias)
                        if step.tombstone not in ("may drop", "unknown"):
                            continue
                    for routed in [topic] if step.topics is None else step.topics:
                        state.routed[routed] = merged([*state.routed.get(routed, ()), *then(moves, step.moves)])
            if len(state.routed) > _MAX_TOPICS:
                raise self._config.fault("transforms", f"routes a topic to more than {_MAX_TOPICS} others")
        return state

    def _steps(
        self, alias: str, topic: str, fields: Callable[[Part], list[Path] | None], is_tombstone: bool
    ) -> list[TransformEffect]:
        """Two, where the predicate depends on the record."""
        config = self._config.section(f"transforms.{alias}.")
        try:
            verdicts = self._verdicts(config, topic, is_tombstone)
            return [step_of(config, topic, fields) if applies else TransformEffect() for applies in verdicts]
        except UnreadableConfig as cause:
            self._unresolved.append(str(cause))
            # What went in may also come out as it was.
            return [TransformEffect(EVERYTHING + UNKNOWN, tombstone="unknown")]

    def _verdicts(self, transform: Config, topic: str, is_tombstone: bool) -> list[bool]:
        if not transform.has("predicate"):
            return [True]
        config = self._config.section(f"predicates.{transform.text('predicate')}.")
        kind = config.java_class("type").removeprefix(_PREDICATES)
        if kind == "RecordIsTombstone":
            return [is_tombstone != transform.flag("negate")]
        if kind == "TopicNameMatches" and "*" not in topic:
            return [Regex(config, "pattern").matches(topic) != transform.flag("negate")]
        return [True, False]


def _leaves(fields: Fields, moves: list[Flow], part: Part) -> list[Path] | None:
    """The fields that a part has after the moves, if all that reaches it has a schema without maps."""
    moves = [each for each in moves if each.target.part == part]
    if fields is None or any(each.kind != "copy" or each.source.part not in fields for each in moves):
        return None
    known = [move(origin, path) for origin, paths in fields.items() for path in paths]
    paths = {each.target.path for each in then(known, moves)}
    stems = {path[:size] for path in paths for size in range(len(path))}
    return None if any("*" in path for path in paths) else sorted(paths - stems)
