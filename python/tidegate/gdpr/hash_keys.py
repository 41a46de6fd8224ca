"""Under the wrong hash key a search finds nothing, which would pass for a clean topic."""

from collections.abc import Collection

from tidegate.errors import UsageError
from tidegate.gdpr.lineage import Lineage
from tidegate.gdpr.lineage.model import TODAY, name_of
from tidegate.gdpr.lineage.tracing import with_history
from tidegate.gdpr.scope import Scope
from tidegate.gdpr.subject import Subject
from tidegate.kafka import Cluster
from tidegate.routes.history import Histories
from tidegate.storage.topics import ROUTES


def checked_scope(subject: Subject, lineage: Lineage, cluster: Cluster, own: Collection[str] = ()) -> Scope:
    """By what the routes have written up to now, however old the lineage is."""
    _check_hash_keys(scope := Scope(subject, with_history(lineage, cluster), own), cluster)
    return scope


def _check_hash_keys(scope: Scope, cluster: Cluster) -> None:
    """Holds the keys at hand against the fingerprints that the routes have recorded."""
    hashing = {
        (name_of(edge.via), name_of(edge.source.node), edge.target.hashes[-1])
        for edge in scope.lineage.edges
        if edge.target.write == TODAY and scope.names(edge.target) and edge.target.hashes != edge.source.hashes
    }
    if not hashing or ROUTES.name not in cluster.topics():
        return
    history = Histories(cluster)
    history.refresh()
    for route, source, mask in sorted(hashing):
        used = {each for found in history.named(route) for each in found.hash_keys.get(source, {}).values()}
        if used and mask.fingerprint() not in used:
            raise UsageError(f'{mask.key_file or mask.key_env} is not the hash key that the route "{route}" has used')
