"""Holding policies against those that a route last ran with. One forgotten -f would otherwise forward plain text."""

from contextlib import suppress

from tidegate.kafka import Cluster
from tidegate.kafka.settings import route_group
from tidegate.kafka.spans import newest_first, spans_of
from tidegate.policies import PolicySet
from tidegate.policies.routing import RouteSource
from tidegate.routes.applied import applied, lacking
from tidegate.routes.events import Period
from tidegate.routes.history import RouteHistory
from tidegate.storage import versioned
from tidegate.storage.topics import COUNTS


def missing_masks(
    cluster: Cluster, history: RouteHistory, policies: PolicySet, source: RouteSource, *, blocks: bool = False
) -> str | None:
    """What the route last masked this source with, or with `blocks` blocked it by, and these policies lack."""
    periods = (each for each in reversed(history.events) if isinstance(each, Period) and each.source == source.source)
    if (last := next((each.policies for each in periods if each.policies is not None), None)) is not None:
        missing = lacking(last, now := applied(policies, source.met))
        blocking = {each.name for each in last if blocks and each.blocks} - {each.name for each in now if each.blocks}
        missing += [f'"{name}" (block)' for name in sorted(blocking)]
    elif not history.marked:
        return None
    elif (counted := _last_counted(cluster, history, source.source)) is None:
        if history.run and not history.run.adopted:
            return None
        return f"{source} has no history yet, so its masks are unknown; run a worker on it first"
    else:
        missing = [f'"{name}"' for name in sorted(counted.difference(source.met.names))]
    return f"{source} last ran with {', '.join(missing)}, which these policies lack" if missing else None


def _last_counted(cluster: Cluster, history: RouteHistory, source: str) -> set[str] | None:
    """For a route with no history, the masking policies that its latest count names."""
    key = route_group(history.group, history.name).encode()
    for record in newest_first(cluster, spans_of(cluster, cluster.topics().keys() & {COUNTS.on(cluster)}), {key}):
        with suppress(ValueError, LookupError, TypeError):
            if (count := versioned(record))["topic"] == source:
                return {mask["policy"] for mask in count["masks"]}
    return None
