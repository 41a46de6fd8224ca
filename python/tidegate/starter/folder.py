"""Adding drafts to a folder of policies. No file that is there is ever changed, but for a line in .gitignore."""

import secrets
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from tidegate.errors import TidegateError, UsageError
from tidegate.gdpr.scan.sampling import matching_topics, newest_records
from tidegate.kafka import Cluster, Topic
from tidegate.kafka.failures import Denied
from tidegate.policies.catalog import Catalog, files_in
from tidegate.policies.hash_keys import key_in
from tidegate.policies.patterns import TOPIC_NAME, Pattern
from tidegate.policies.resources import HASH_KEY_VARIABLE, MaskingPolicy, Resource, Route, RouteSpec
from tidegate.registry import SchemaSource
from tidegate.routes.events import Period
from tidegate.routes.history import Histories, RouteHistory
from tidegate.starter.draft import EVENT_SUFFIX, Draft
from tidegate.starter.drafting import draft_for
from tidegate.storage import TopicLost
from tidegate.textfile import read_bytes
from tidegate.topic_names import ordinary

KEY_FILE = ".hash-key"
_QUARANTINE = RouteSpec.model_fields["quarantine"].default
_MAX_NAME = 190


@dataclass
class SetUp:
    # Each with its file, and how many records it was drafted from.
    written: list[tuple[Draft, Path, int]] = field(default_factory=list)
    # The topics that the folder already has a route for, each with that route.
    skipped: dict[str, str] = field(default_factory=dict)
    new_key_file: Path | None = None


def sources_of(cluster: Cluster) -> dict[str, Topic]:
    """The topics that could be copied, by name, without those that a route writes."""
    left_out, topics = {_QUARANTINE, *_writers(cluster)}, cluster.topics()
    return {name: topics[name] for name in ordinary(topics, cluster.settings.topic_prefix) if name not in left_out}


def _writers(cluster: Cluster) -> dict[str, tuple[RouteHistory, Period]]:
    """For each topic that a route writes, that route and how it last wrote, as far as this user may see."""
    histories = Histories(cluster)
    with suppress(Denied, TopicLost):
        histories.refresh()
    periods = sorted(((route, each) for route in histories.all() for each in route.periods), key=lambda it: it[1].order)
    topics = cluster.describe({each.destination for _, each in periods if each.destination})
    names = {topic.id: name for name, topic in topics.items() if topic}
    return {names[each.destination_id]: (route, each) for route, each in periods if each.destination_id in names}


def set_up(
    cluster: Cluster,
    folder: Path,
    wanted: Collection[str],
    *,
    destination: str = "safe.*",
    records: int = 1000,
    schemas: SchemaSource | None = None,
    progress: Callable[[str], object] = lambda _: None,
) -> SetUp:
    """Writes one file for each topic, and none unless every topic could be sampled. It writes nothing to Kafka."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file, and the policies need a folder")
    catalog, existing, result = _catalog(folder), cluster.topics(), SetUp()
    routes, pattern = list(catalog.all(Route).values()) if catalog else [], Pattern.parse(destination)
    outputs = [_QUARANTINE, *(route.spec.quarantine for route in routes)]
    copies = [*map(Pattern, outputs), *(route.destination for route in routes if route.destination)]
    copies += [pattern] if pattern.wild else []
    taken = {*(catalog.all(Resource) if catalog else ()), *(file.stem.lower() for file in folder.glob("*"))}
    uses_variable = key_in(HASH_KEY_VARIABLE) and not (folder / KEY_FILE).exists()
    writers = _writers(cluster)
    for topic in matching_topics(wanted, existing):
        if reader := next((route for route in routes if route.source.matches(topic) and route.destination), None):
            result.skipped[topic] = reader.name
        # A prefix would otherwise make copies of copies, the second time.
        elif topic in wanted or not (topic in writers or any(each.matches(topic) for each in copies)):
            copy = pattern.fill(topic)
            earlier = _earlier_route(topic, writers.get(copy), taken)
            others = [each.destination for each, _, _ in result.written]
            _check_destination(topic, copy, () if earlier else existing, others)
            name = earlier.name if earlier else _free_name(copy, taken)
            taken |= {name, name + EVENT_SUFFIX}
            progress(topic)
            sample = list(newest_records(cluster, topic, records))
            draft = draft_for(Draft(name, topic, copy, None if uses_variable else KEY_FILE), sample, schemas)
            draft = replace(draft, notes=[*draft.notes, *_notes(topic, writers.get(topic), earlier)])
            result.written.append((draft, folder / f"{name}.yaml", len(sample)))
    if not result.written and not result.skipped:
        raise UsageError("only copies and quarantines match --topic; name such a topic in full to copy it")
    if catalog and _needs_key_file(result):
        _check_key_file(catalog, folder / KEY_FILE)
    _write(folder, result)
    return result


def _earlier_route(
    topic: str, writer: tuple[RouteHistory, Period] | None, taken: Collection[str]
) -> RouteHistory | None:
    """The route that has been making this very copy, masked. Under its name, a draft goes on where it stopped."""
    if not writer:
        return None
    route, period = writer
    is_masked = any(each.kind == "MaskingPolicy" for each in period.policies or ())
    is_free = route.name not in taken and route.name + EVENT_SUFFIX not in taken
    has_one_source = {each.source for each in route.periods} == {topic}
    return route if is_masked and is_free and has_one_source else None


def _notes(topic: str, writer: tuple[RouteHistory, Period] | None, earlier: RouteHistory | None) -> Iterator[str]:
    if writer:
        yield f'{topic} is itself a copy, which the route "{writer[0].name}" writes from {writer[1].source}.'
    if earlier:
        yield (
            f"This route has run before, and with --group {earlier.group} it goes on where it stopped. It needs the "
            f"same hash key. Earlier records stay as they are until `tidegate route rebuild {earlier.name}`."
        )


def _needs_key_file(result: SetUp) -> bool:
    return any(draft.key_file and draft.needs_hash_key for draft, _, _ in result.written)


def _check_key_file(catalog: Catalog, file: Path) -> None:
    """A new key in the place of a lost one would change the hashes of the policies that are there."""
    for policy in () if file.exists() else catalog.all(MaskingPolicy).values():
        beside = catalog.document(policy).path.parent
        if any(each.key_file and (beside / each.key_file).resolve() == file.resolve() for each in policy.spec.masks):
            raise UsageError(
                f'{file} is missing, and the policy "{policy.name}" uses it; restore the file, since another key gives '
                "other hashes and tokens"
            )


def _catalog(folder: Path) -> Catalog | None:
    has_resources = folder.exists() and any(b"apiVersion" in read_bytes(file) for file in files_in(folder))
    return Catalog([folder]) if has_resources else None


def _check_destination(topic: str, copy: str, existing: Collection[str], others: Sequence[str]) -> None:
    if topic == _QUARANTINE:
        raise UsageError(f'"{topic}" is the quarantine, which `tidegate quarantine` reads')
    if not TOPIC_NAME.fullmatch(copy) or copy[0] == "_" or copy == _QUARANTINE:
        raise UsageError(f'a route cannot write to "{copy}"; pass another --destination')
    if copy in others:
        raise UsageError("with several topics, --destination needs a * to stand for each one's name")
    if copy in existing:
        raise UsageError(f'the topic "{copy}" exists, and may hold records in clear; pass another --destination')


def _free_name(destination: str, taken: Collection[str]) -> str:
    """Not the source's name, under which a route on this cluster is more likely to run already."""
    base = destination.lower().lstrip(".")[:_MAX_NAME] or "copy"
    names = (base if number == 1 else f"{base}-{number}" for number in count(1))
    return next(name for name in names if name not in taken and name + EVENT_SUFFIX not in taken)


def _write(folder: Path, result: SetUp) -> None:
    try:
        if result.written:
            folder.mkdir(parents=True, exist_ok=True)
        if _needs_key_file(result):
            # First, so that the key is never there for git to add.
            _ignore(folder / ".gitignore", KEY_FILE)
            if not (file := folder / KEY_FILE).exists():
                file.touch(0o600, exist_ok=False)
                file.write_text(f"{secrets.token_hex(32)}\n")
                result.new_key_file = file
        for draft, file, _ in result.written:
            with file.open("x", encoding="utf-8") as output:
                output.write(draft.render())
    except OSError as error:
        raise TidegateError(f"cannot write {error.filename or folder}: {error.strerror}") from None


def _ignore(gitignore: Path, name: str) -> None:
    lines = gitignore.read_bytes() if gitignore.exists() else b""
    if name.encode() not in lines.splitlines():
        with gitignore.open("a") as output:
            output.write(f"{name}\n" if not lines or lines.endswith(b"\n") else f"\n{name}\n")
