"""Having workers drop an erased person's later records, and knowing whether every worker does."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from tidegate.gdpr.erasure.model import Request, Step
from tidegate.gdpr.lineage import Lineage
from tidegate.gdpr.scope import Scope
from tidegate.kafka import Cluster, ClusterError
from tidegate.kafka.failures import Denied
from tidegate.kafka.settings import route_group
from tidegate.presence import live_workers
from tidegate.presence.reader import unheard_members
from tidegate.storage.topics import ERASURES, WORKERS
from tidegate.vault import IdentifierPlace, Vault


def suppress(vault: Vault, request: Request, scope: Scope, announce: Callable[[], object] | None = None) -> int:
    """Returns the offset that workers must reach. `announce` is called before anything is added."""
    named = [
        (name, each) for name, topic in scope.topics.items() for each in topic.steady_identifiers if scope.names(each)
    ]
    offset = 0
    for space, texts in scope.spaces.items():
        places = [IdentifierPlace(topic, each.part, each.path) for topic, each in named if each.space == space]
        suffix = f"/{space}" if space else ""
        offset = vault.suppress(
            request.id + suffix, request.tag + suffix, texts, dict.fromkeys(places), announce=announce
        )
    return offset


def cover(vault: Vault, lineage: Lineage, announce: Callable[[list[str]], object] | None) -> list[str]:
    """A token cannot be worked out once the identifier is forgotten, but the route that makes it has dropped it."""
    places = defaultdict(list)
    for name, topic in lineage.topics.items():
        for each in (each for each in topic.steady_identifiers if not each.is_token):
            places[each.tag].append(IdentifierPlace(name, each.part, each.path))
    return vault.cover(places, announce=announce)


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
