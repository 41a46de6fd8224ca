"""Our own routes, read without compiling their policies, so that lineage needs none of their keys."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path

import orjson
from pydantic import ValidationError

from tidegate._native import Engine, Schema
from tidegate.errors import PolicyError
from tidegate.gdpr.lineage.masks import Cover, Keep, RouteMask
from tidegate.gdpr.lineage.model import Encoding
from tidegate.policies.catalog import Catalog
from tidegate.policies.policy_set import PolicySet
from tidegate.policies.rego import hash_key, open_feeds
from tidegate.policies.resources import Mask, MaskingPolicy, Route
from tidegate.policies.routing import RouteSource, resolve
from tidegate.policies.schema_files import read_schema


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
        self._rego_masks = cache(self._ask_rego)

    def pairs(self, topics: Collection[str]) -> list[RouteSource]:
        return resolve(self._policies, topics).sources

    def masks(self, pair: RouteSource) -> list[RouteMask]:
        masks = [mask for name in pair.selection.masking for mask in self._masks[name]]
        masks += (mask for name in pair.selection.rego for mask in self._rego_masks().get(name, ()))
        return sorted(masks, key=lambda mask: mask.rank)

    def keeps(self, pair: RouteSource) -> list[Keep]:
        return [self._keeps[name] for name in pair.selection.masking if name in self._keeps]

    def _keep(self, policy: MaskingPolicy) -> Keep:
        try:
            return Keep.of(policy.spec)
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
        found: dict[str, list[RouteMask]] = {}
        for name, policy in self._policies.rego.items():
            found[name] = []
            if name in bundles and (entrypoint := policy.spec.masking_entrypoint):
                answer = orjson.loads(bundles[name].ask(entrypoint, [b"{}"])[0] or "[]")
                if isinstance(answer, dict):
                    answer = [{"path": path, "with": "remove"} for path in answer]
                found[name] += _rego_masks(name, answer, Cover.ALL)
            if policy.spec.decision_entrypoint and hash_key():
                # Any field may come out hashed, and a search must look for that too.
                maybe = [{"path": "$", "with": "hash", "as": form} for form in ("hex", "long")]
                found[name] += _rego_masks(name, maybe, Cover.SOME)
        return found


def _rego_masks(policy: str, answer: Iterable[object], most: Cover) -> Iterator[RouteMask]:
    for written in answer:
        try:
            yield RouteMask.of(policy, Mask.model_validate(written), Path(), most)
        except ValidationError:
            continue
