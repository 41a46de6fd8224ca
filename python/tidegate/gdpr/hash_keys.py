"""Under the wrong hash key a search finds nothing, which would pass for a clean topic."""

from collections.abc import Collection

from tidegate.errors import UsageError
from tidegate.gdpr.lineage import Lineage
from tidegate.gdpr.lineage.model import TODAY, name_of
from tidegate.gdpr.lineage.past import Past
from tidegate.gdpr.lineage.tracing import with_history
from tidegate.gdpr.scope import Scope
from tidegate.gdpr.subject import Subject
from tidegate.kafka import Cluster


def checked_scope(subject: Subject, lineage: Lineage, cluster: Cluster, own: Collection[str] = ()) -> Scope:
    """By what the routes have written up to now, however old the lineage is."""
    past = Past(cluster)
    scope = Scope(subject, with_history(lineage, past), own)
    _check_hash_keys(scope, past)
    return scope


def _check_hash_keys(scope: Scope, past: Past) -> None:
    """Holds the keys at hand against the fingerprints that the routes have recorded."""
    hashing = {
        (name_of(edge.via), name_of(edge.source.node), edge.target.hashes[-1])
        for edge in scope.lineage.edges
        if edge.target.write == TODAY and scope.names(edge.target) and edge.target.hashes != edge.source.hashes
    }
    for route, source, mask in sorted(hashing):
        used = past.hash_keys(route, source)
        if used and mask.fingerprint() not in used:
            raise UsageError(f'{mask.key_file or mask.key_env} is not the hash key that the route "{route}" has used')
