"""Policies as a route's history records them: names, paths and digests, with no value and no secret."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from tidegate.policies import PolicySet, Selection
from tidegate.policies.mask_methods import METHODS
from tidegate.policies.resources import DataQualityRule, Mask, MaskingSpec

_KEEP = "keep"


class StoredModel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, frozen=True, defer_build=True)


class AppliedMask(StoredModel):
    # As `<part>:<path>`, `<part>:row:<path>` or `<part>:tag:<tag>`. For `keep`, the method is its `otherwise`.
    field: str
    method: str
    digest: str
    # The fingerprint of a hash's key.
    key: str | None = None
    # It has a `when`, or keeps some characters.
    partly: bool = False

    def stands_for(self, earlier: "AppliedMask") -> bool:
        """Whether it hides at least what an earlier mask hid."""
        if self.digest == earlier.digest or self.field != earlier.field:
            return self.digest == earlier.digest
        # To list a new column is what `keep` is for, so only its loss counts.
        return self.field == _KEEP or (METHODS[self.method].leaves != "part" and not self.partly)

    def __str__(self) -> str:
        return _KEEP if self.field == _KEEP else f"{self.method} on {self.field}"


class OutlinedMask(StoredModel):
    # As a policy writes it, less all that could hold a value.
    spec: Mapping[str, Any]
    # The fingerprint of a hash's key.
    key: str | None = None


class Outline(StoredModel):
    """What a later search must know of a policy's masks, once the policy's file has changed."""

    masks: tuple[OutlinedMask, ...] = ()
    keep: tuple[str, ...] | None = None
    envelope: str | None = None


class AppliedPolicy(StoredModel):
    kind: str
    name: str
    # Another whenever what it does to a record changes.
    digest: str
    masks: tuple[AppliedMask, ...] = ()
    blocks: bool = False
    # Of a policy that masks.
    outline: Outline | None = None
    # It targets a source that another route writes, so it is skipped where that route has applied it.
    upstream: bool = False

    @property
    def effects(self) -> list[str]:
        """What a later route need not do again. An edited check is not run on records that are already masked."""
        if self.kind == "DataQualityPolicy":
            return [f"{self.name}/checked", *([f"{self.name}/blocked"] if self.blocks else [])]
        return [mask.digest for mask in self.masks] or [self.digest]


def applied(policies: PolicySet, selection: Selection, upstream: Selection | None = None) -> tuple[AppliedPolicy, ...]:
    revisions, rules, found = policies.revisions(), policies.catalog.all(DataQualityRule), []
    for name in sorted(selection.checks):
        spec = (check := policies.checks[name]).spec
        # A built-in rule is only a name.
        own = [_given(rules[rule].spec, "bundle_path", "bundle_uri") for rule in spec.rules if rule in rules]
        used = own, {rule: revisions.get(rule) for rule in spec.rules}
        digest = _digest(used, _given(spec.actions))
        found.append(AppliedPolicy(kind=check.kind, name=name, digest=digest, blocks=spec.actions.block.enabled))
    upstream = upstream or Selection()
    for name in sorted(selection.masking):
        keys, masking = policies.key_fingerprints(Selection(masking=frozenset([name]))), policies.masking[name].spec
        masks = tuple(_applied_masks(masking, keys))
        outlined = [_outlined(mask, keys.get(mask.label)) for mask in masking.masks]
        found.append(
            AppliedPolicy(
                kind="MaskingPolicy",
                name=name,
                digest=_digest([(mask.digest, mask.key) for mask in masks]),
                masks=masks,
                outline=Outline.model_validate({"masks": outlined, "keep": masking.keep, "envelope": masking.envelope}),
                upstream=name in upstream.masking,
            )
        )
    for name in sorted(selection.rego):
        asked = policies.rego[name].spec
        entrypoints = asked.filtering_entrypoint, asked.masking_entrypoint, asked.decision_entrypoint
        key = policies.key_fingerprints(Selection(rego=frozenset([name]))).get(f"rego:{name}")
        found.append(
            AppliedPolicy(
                kind="RegoPolicy",
                name=name,
                digest=_digest(entrypoints, revisions.get(name)),
                outline=Outline(masks=tuple(_outlined(mask, key) for mask in policies.rego_masks(name))),
                upstream=name in upstream.rego,
            )
        )
    return tuple(found)


def effects_of(policies: Iterable[AppliedPolicy]) -> frozenset[str]:
    return frozenset(effect for policy in policies for effect in policy.effects)


def changes(before: Sequence[AppliedPolicy], after: Sequence[AppliedPolicy]) -> Iterator[str]:
    old, new = ({(each.kind, each.name): each for each in side} for side in (before, after))
    for kind, name in sorted(old.keys() | new.keys()):
        if (was := old.get((kind, name))) != (now := new.get((kind, name))):
            had, has = (each.masks if each else () for each in (was, now))
            masks = [f"-{mask}" for mask in had if mask not in has] + [f"+{mask}" for mask in has if mask not in had]
            verb = "changed" if was and now else "added" if now else "removed"
            yield f'{verb} {kind} "{name}"' + (f" ({', '.join(masks)})" if masks else "")


def lacking(before: Sequence[AppliedPolicy], after: Sequence[AppliedPolicy]) -> list[str]:
    """What hid data before, and has no equal now."""
    masks = [mask for policy in after for mask in policy.masks]
    rego = {policy.name for policy in after if policy.kind == "RegoPolicy"}
    return [
        f'"{policy.name}" ({mask})'
        for policy in before
        for mask in policy.masks
        if not any(each.stands_for(mask) for each in masks)
    ] + [f'"{policy.name}"' for policy in before if policy.kind == "RegoPolicy" and policy.name not in rego]


def _applied_masks(spec: MaskingSpec, keys: Mapping[str, str]) -> Iterator[AppliedMask]:
    """In the engine's order, in which `keep` comes last."""
    for mask in spec.masks:
        from_row = spec.envelope and mask.part == "value"
        yield AppliedMask(
            field=f"value:row:{mask.path}" if from_row and mask.path else mask.label,
            method=mask.method,
            digest=_digest(_given(mask, "required", "key_env", "key_file"), *([spec.envelope] if from_row else [])),
            key=keys.get(mask.label) if mask.is_keyed else None,
            partly=bool(mask.when or mask.keep_first or mask.keep_last) and METHODS[mask.method].leaves != "part",
        )
    if spec.keep is not None:
        # The masks count too, since what they name passes.
        digest = _digest(spec.keep, spec.otherwise, spec.envelope, [mask.label for mask in spec.masks])
        yield AppliedMask(field=_KEEP, method=spec.otherwise, digest=digest)


def _outlined(mask: Mask, key: str | None) -> OutlinedMask:
    left_out = {"when", "value", "patterns", "required", "key_env", "key_file"}
    spec = mask.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=left_out)
    stand_ins = ({"when": "true"} if mask.when else {}) | ({"value": ""} if mask.method == "constant" else {})
    return OutlinedMask(spec=spec | stand_ins, key=key if mask.is_keyed else None)


def _given(model: BaseModel, *left_out: str) -> object:
    """Without defaults, so that a field which a later release adds changes no digest."""
    return model.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude={"description", *left_out})


def _digest(*data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]
