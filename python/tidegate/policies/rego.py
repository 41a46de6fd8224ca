"""The bundles that Rego rules and policies name."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import orjson
from pydantic import ValidationError

from tidegate._native import Bundle
from tidegate.errors import PolicyError
from tidegate.policies.bundles import BundleWatcher, Location, Use
from tidegate.policies.catalog import Catalog
from tidegate.policies.hash_keys import key_in
from tidegate.policies.resources import HASH_KEY_VARIABLE, DataQualityRule, Mask, RegoPolicy, RegoSpec


def hash_key() -> bytes | None:
    return key_in(HASH_KEY_VARIABLE) or None


def possible_masks(spec: RegoSpec, bundle: Bundle | None, *, may_hash: bool) -> list[Mask]:
    """Those that can be known without a record. A decision may hash any field, in any record."""
    written, masks = [], []
    if bundle and spec.masking_entrypoint:
        written = orjson.loads(bundle.ask(spec.masking_entrypoint, [b"{}"])[0] or "[]")
        if isinstance(written, dict):
            written = [{"path": path, "with": "remove"} for path in written]
    if spec.decision_entrypoint and may_hash:
        written += ({"path": "$", "with": "hash", "as": form, "when": "true"} for form in ("hex", "long"))
    for each in written:
        with suppress(ValidationError):
            masks.append(Mask.model_validate(each))
    return masks


def open_feeds(catalog: Catalog, earlier: Iterable[BundleWatcher], *, patient: bool) -> list[BundleWatcher]:
    """Raises PolicyError for a bundle with no good version. If `patient`, one from a URL may still come."""
    uses: dict[Location, list[Use]] = defaultdict(list)
    polls: dict[Location, list[float]] = defaultdict(list)
    users: list[DataQualityRule | RegoPolicy] = [*catalog.all(RegoPolicy).values()]
    users += (rule for rule in catalog.all(DataQualityRule).values() if rule.spec.type == "Rego")
    for resource in users:
        location = _location(catalog, resource)
        uses[location].append(_use(catalog, resource))
        polls[location].append(resource.spec.poll_bundle_uri_frequency_seconds)
    # How often a bundle is polled does not make it another.
    known = {replace(feed.location, poll_seconds=Location.poll_seconds): feed for feed in earlier}
    feeds = []
    for shared, its_uses in uses.items():
        location = replace(shared, poll_seconds=min(polls[shared]))
        feed = known.get(shared)
        unchanged = feed is not None and (feed.location, feed.uses) == (location, its_uses)
        feeds.append(feed if feed and unchanged else BundleWatcher(location, its_uses, feed))
    missing = (feed for feed in feeds if not feed.version and (isinstance(feed.location.address, Path) or not patient))
    if problems := [problem for feed in missing if feed.error for problem in feed.error.problems]:
        raise PolicyError(problems)
    return feeds


def _location(catalog: Catalog, resource: DataQualityRule | RegoPolicy) -> Location:
    spec, folder = resource.spec, catalog.document(resource).path.parent

    def beside(name: str | None) -> Path | None:
        return folder / name if name else None

    return Location(
        beside(spec.bundle_path) or spec.bundle_uri or "",
        token_env=spec.token_env,
        token_file=beside(spec.token_file),
        ca_file=beside(spec.ca_file),
        public_key_file=beside(spec.public_key_file),
        signature_algorithm=spec.signature_algorithm,
        signature_scope=spec.signature_scope,
    )


def _use(catalog: Catalog, resource: DataQualityRule | RegoPolicy) -> Use:
    # Unquoted, because the line may hold a URL with a secret.
    place = replace(catalog.document(resource).place("spec", of_key=True), text="")
    if isinstance(resource, DataQualityRule):
        return Use(resource.name, resource.spec.input, place, resource.spec.entrypoint)
    spec = resource.spec
    entrypoints = spec.filtering_entrypoint, spec.masking_entrypoint, spec.decision_entrypoint
    return Use(resource.name, spec.input, place, None, *entrypoints, hash_key())
