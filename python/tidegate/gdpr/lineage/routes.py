"""Our own routes, read without compiling their policies, so that lineage needs none of their keys."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import orjson

from tidegate._native import Engine, Schema
from tidegate.errors import PolicyError
from tidegate.gdpr.lineage.masks import Cover, Keep, RouteMask
from tidegate.gdpr.lineage.model import TODAY, Encoding, Origin
from tidegate.gdpr.lineage.remotes import Remotes
from tidegate.policies.catalog import Catalog
from tidegate.policies.policy_set import PolicySet
from tidegate.policies.rego import hash_key, open_feeds, possible_masks
from tidegate.policies.resources import Mask, MaskingPolicy, Route
from tidegate.policies.routing import RouteSource, mirrors, resolve
from tidegate.policies.schema_files import read_schema
from tidegate.routes.applied import Outline
from tidegate.routes.writes import Write


@dataclass(frozen=True)
class Pass:
    """One way in which a route passes on a source's records: under today's policies, or as it once did."""

    route: str
    source: str
    destination: str
    quarantine: str | None
    encoding: Encoding
    # By rank.
    masks: Sequence[RouteMask]
    keeps: Sequence[Keep]
    # None for today's.
    write: Write | None = None

    @property
    def id(self) -> str:
        return self.write.id if self.write else TODAY

    @property
    def ends(self) -> list[tuple[str, Origin]]:
        """Masks run on blocked records too, so the quarantine gets what the destination would have."""
        ends: list[tuple[str, Origin]] = [(self.destination, ())] if not self.write or self.write.written else []
        if self.quarantine and (not self.write or self.write.blocked):
            ends.append((self.quarantine, (self.route, self.source)))
        return ends

    def after(self, earlier: "Pass") -> "Pass":
        """For records that an earlier route of a chain wrote, without the masks that this one skipped on them."""
        if not (self.write and self.write.policies and earlier.write):
            return self
        upstream = {policy.name for policy in self.write.policies if policy.upstream}
        done = [(mask.policy, mask.spec) for mask in earlier.masks if mask.policy in upstream]
        masks = []
        for mask in self.masks:
            if (mask.policy, mask.spec) not in done:
                masks.append(mask)
            elif mask.spec.method == "hash":
                # While two workers disagree on the policies, a record is hashed twice.
                masks.append(replace(mask, most=Cover.SOME))
        return replace(self, masks=masks)


class Routes:
    def __init__(self, catalog: Catalog, cluster_name: str | None) -> None:
        self._catalog = catalog
        no_engine = Engine(orjson.dumps({"rules": [], "policies": [], "masking": []}), str)
        self._policies = PolicySet(catalog, no_engine, {}, {}, cluster_name)
        # A route that is paused today may have written yesterday.
        self.routes = self._policies.routes = {
            name: route.model_copy(update={"spec": route.spec.model_copy(update={"passthrough": True, "requires": []})})
            for name, route in self._policies.routes.items()
        }
        self.encodings = {name: self._encoding(route) for name, route in self.routes.items()}
        self._masks = {name: list(self._written_masks(each)) for name, each in self._policies.masking.items()}
        self._keeps = {
            name: self._keep(each) for name, each in self._policies.masking.items() if each.spec.keep is not None
        }
        hashes = (mask.hash for masks in self._masks.values() for mask in masks)
        self._key_sources = tuple({(each.key_env, each.key_file) for each in hashes})
        self._rego_masks = cache(self._ask_rego)

    def pairs(self, topics: Collection[str], remotes: Remotes, staying: Collection[str]) -> list[RouteSource]:
        """Each destination has the name that lineage gives it. The routes in `staying` write to no other cluster."""
        leaving = remotes.leaving(self.routes, mirrors(self._policies)).difference(staying)
        pairs = resolve(self._policies, topics, leaving).sources
        return [replace(pair, destination=remotes.written_today(pair)) for pair in pairs]

    def today(self, pair: RouteSource) -> Pass:
        masks = [mask for name in pair.selection.masking for mask in self._masks[name]]
        masks += (mask for name in pair.selection.rego for mask in self._rego_masks().get(name, ()))
        keeps = [self._keeps[name] for name in pair.selection.masking if name in self._keeps]
        ends = pair.source, pair.destination or "", pair.route.spec.quarantine
        return Pass(pair.route_name, *ends, self.encodings[pair.route_name], _by_rank(masks), keeps)

    def as_written(self, write: Write) -> Pass:
        """With no mask where they are not known."""
        masks, keeps = [], []
        for policy in write.policies or ():
            outline = policy.outline or Outline()
            specs = [Mask.model_validate(each.spec) for each in outline.masks]
            for spec, each in zip(specs, outline.masks, strict=True):
                mask = RouteMask.of(policy.name, spec, Path(), from_row=bool(outline.envelope))
                masks.append(replace(mask, hash=replace(mask.hash, used=each.key or "", sources=self._key_sources)))
            if outline.keep is not None:
                keeps.append(Keep.of(outline.keep, specs, from_row=bool(outline.envelope)))
        ends = write.source, write.destination, write.quarantine
        return Pass(write.route, *ends, Encoding(*write.formats), _by_rank(masks), keeps, write)

    def _keep(self, policy: MaskingPolicy) -> Keep:
        try:
            return Keep.of(policy.spec.keep or (), policy.spec.masks, from_row=bool(policy.spec.envelope))
        except ValueError as error:
            raise PolicyError([self._catalog.problem(policy, str(error), "spec", "keep")]) from None

    def _encoding(self, route: Route) -> Encoding:
        spec, folder = route.spec, self._catalog.document(route).path.parent

        def schema(file: str | None, message: str | None) -> Schema | None:
            return read_schema(folder / file, message) if file else None

        value, key = schema(spec.value_schema, spec.value_message), schema(spec.key_schema, spec.key_message)
        return Encoding(spec.format, spec.key_format, value, key)

    def _written_masks(self, policy: MaskingPolicy) -> Iterator[RouteMask]:
        folder = self._catalog.document(policy).path.parent
        for position, mask in enumerate(policy.spec.masks):
            try:
                yield RouteMask.of(policy.name, mask, folder, from_row=bool(policy.spec.envelope))
            except ValueError as error:
                problem = self._catalog.problem(policy, str(error), "spec", "masks", position, "path")
                raise PolicyError([problem]) from None

    def _ask_rego(self) -> dict[str, list[RouteMask]]:
        """Masks that cannot be known count as not masking."""
        try:
            feeds = open_feeds(self._catalog, (), patient=True)
        except PolicyError:
            feeds = []
        bundles = {
            name: feed.version.contents.bundle for feed in feeds if feed.version for name in feed.version.policies
        }
        return {
            name: [
                RouteMask.of(name, mask, Path())
                for mask in possible_masks(policy.spec, bundles.get(name), may_hash=bool(hash_key()))
            ]
            for name, policy in self._policies.rego.items()
        }


def _by_rank(masks: Sequence[RouteMask]) -> list[RouteMask]:
    return sorted(masks, key=lambda mask: mask.rank)
