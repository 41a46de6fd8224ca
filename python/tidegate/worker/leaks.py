"""What a route's leak watch has seen, as metrics and as one warning for each path."""

from collections.abc import Mapping, Sequence
from typing import Any

from tidegate.metrics import Metrics, Name
from tidegate.worker.status import log

# For each route. Later paths are counted together, as `*`.
_MAX_PATHS = 1000
_UNLISTED = 'route "%s": keep does not list the field "%s", so `otherwise` hides it or blocks its records'
_LEAK = 'route "%s": suspected leak (%s): "%s" in the %s is forwarded in clear; %s'


def report(metrics: Metrics, route: str, sightings: Sequence[Mapping[str, Any]]) -> None:
    """The metrics remember the paths, since they outlive a route's clients."""
    if not sightings:
        return
    names: list[Name] = ["suspected_leaks_total", "unlisted_fields_total"]
    leaks, unlisted = ({labels[1:3] for labels in metrics.read(name) if labels[0] == route} for name in names)
    for sighting in sightings:
        part, path, kind = sighting["part"], sighting["path"], sighting["kind"]
        known = leaks if kind else unlisted
        if (part, path) not in known and len(known) >= _MAX_PATHS:
            path = "*"
        is_new = (part, path) not in known
        known.add((part, path))
        if kind:
            metrics.add("suspected_leaks_total", route, part, path, kind, amount=sighting["records"])
        if kind and is_new:
            advice = "mask it, or name it in keep" if part == "value" else f"give it a mask with in: {part}"
            log.warning(_LEAK, route, kind, path, part, advice)
        elif is_new:
            metrics.add("unlisted_fields_total", route, part, path)
            log.warning(_UNLISTED, route, path)
