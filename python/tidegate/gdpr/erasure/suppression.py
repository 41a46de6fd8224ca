"""Having workers drop an erased person's later records, and knowing whether every worker does."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from tidegate.gdpr.erasure.model import Request, Step
from tidegate.gdpr.lineage import Lineage
from tidegate.gdpr.scope import Scope
from tidegate.kafka import Cluster, ClusterError
from tidegate.kafka.failures import Denied
from tidegate.kafka.settings import route_group
from tidegate.presence import live_workers
from tidegate.presence.reader import unheard_members
from tidegate.storage.topics import ERASURES, WORKERS
from tidegate.vault import IdentifierPlace, MasterKey, Vault
from tidegate.vault.erasures import Erasure, Suppressions, erased_scope, erasures_table


def suppress(vault: Vault, request: Request, scope: Scope) -> int:
    """Returns the offset that workers must reach."""
    return max((vault.suppress(*each) for each in _suppressions(request, scope)), default=0)


def would_extend(cluster: Cluster, master: MasterKey, request: Request, scope: Scope) -> bool:
    """Whether `suppress` has a place or a form of the identifier to add."""
    stored = _stored(cluster)
    return any(
        not (earlier := stored.get(name))
        or not set(places) <= set(earlier.places)
        or not {master.digest(erased_scope(tag), text) for text in texts} <= set(earlier.digests)
        for name, tag, texts, places in _suppressions(request, scope)
    )


def _suppressions(request: Request, scope: Scope) -> Iterator[tuple[str, str, Collection[str], list[IdentifierPlace]]]:
    named = [
        (name, each) for name, topic in scope.topics.items() for each in topic.steady_identifiers if scope.names(each)
    ]
    for space, texts in scope.spaces.items():
        places = [IdentifierPlace(topic, each.part, each.path) for topic, each in named if each.space == space]
        suffix = f"/{space}" if space else ""
        yield request.id + suffix, request.tag + suffix, texts, list(dict.fromkeys(places))


def identifier_places(lineage: Lineage) -> dict[str, list[IdentifierPlace]]:
    """A token cannot be worked out once the identifier is forgotten, but the route that makes it has dropped it."""
    places = defaultdict(list)
    for name, topic in lineage.topics.items():
        for each in (each for each in topic.steady_identifiers if not each.is_token):
            places[each.tag].append(IdentifierPlace(name, each.part, each.path))
    return places


def uncovered(cluster: Cluster, master: MasterKey, places: Mapping[str, Collection[IdentifierPlace]]) -> list[str]:
    """The topics that `Vault.cover` would add."""
    known = Suppressions(_stored(cluster), master)
    return sorted(
        {
            each.topic
            for tag, wanted in places.items()
            for scope in known.scopes.get(erased_scope(tag).lower(), ())
            for each in wanted
            if (each.part, each.path, scope) not in known.places(each.topic)
        }
    )


def _stored(cluster: Cluster) -> Mapping[str, Erasure]:
    (table := erasures_table(cluster)).refresh()
    return table.whole()


def await_workers(vault: Vault, offset: int, seconds: float) -> list[str]:
    """Returns those that are heard, and still have not taken up the suppression."""
    deadline = time.monotonic() + seconds
    while (behind := vault.workers_behind(offset)) and time.monotonic() < deadline:
        time.sleep(0.2)
    return behind


def worker_steps(cluster: Cluster, groups: Collection[tuple[str, str]], behind: Collection[str]) -> Iterator[Step]:
    """A worker that may not write heartbeats often may not read the erasures either."""
    if behind:
        yield Step("workers", "wait", f"these workers have not taken up the suppression: {', '.join(behind)}")
    heard = live_workers(cluster)
    for group, route in groups:
        place = f"workers:{route_group(group, route)}"
        try:
            if silent := unheard_members(cluster, group, route, heard):
                text = (
                    f"these workers send no heartbeat, and may still forward the person: {', '.join(silent)};"
                    f' give them Write on "{WORKERS.on(cluster)}" and Read on "{ERASURES.on(cluster)}", or stop them'
                )
                yield Step(place, "blocked", text)
        except ClusterError as error:
            text = f"whether all of the route's workers see erasures is not known: {error}"
            yield Step(place, "unread", text, signable=isinstance(error, Denied))
