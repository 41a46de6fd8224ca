"""Who is asking, and what they may see and change."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tidegate.policies.patterns import Pattern
from tidegate.policies.resources import Target
from tidegate.server.refusals import Forbidden

RULE, POLICY, ALERT = "DataQualityRule", "DataQualityPolicy", "Alert"
ADMIN_KINDS = ("MaskingPolicy", "RegoPolicy", "Route")
KINDS = (RULE, POLICY, *ADMIN_KINDS, ALERT)


def group_of(resource: Mapping[str, Any]) -> str | None:
    group: str | None = resource["metadata"].get("group")
    return group


def targets_of(policy: Mapping[str, Any]) -> list[Pattern]:
    return [Target.model_validate(target).pattern for target in policy["spec"]["targets"]]


@dataclass(frozen=True)
class Actor:
    # As the audit log names it.
    name: str
    admin: bool = False
    # Admins have it too.
    privacy: bool = False
    # Each of its groups, with the topics on which that group manages data quality.
    groups: Mapping[str, tuple[Pattern, ...]] = field(default_factory=dict)
    # None for a group's token.
    user: str | None = None
    # The user's rights come from the OpenID Connect provider.
    from_provider: bool = False

    def require_admin(self, what: str) -> None:
        if not self.admin:
            raise Forbidden(f"only admins may {what}")

    def require_privacy(self) -> None:
        if not self.privacy:
            raise Forbidden("only admins and groups with the privacy permission may reach personal data")

    def manages(self, topics: Pattern, group: str | None = None) -> bool:
        """Whether every topic that `topics` can match is that group's, or by default one of its groups'."""
        granted = (each for name, grants in self.groups.items() if group in (None, name) for each in grants)
        return self.admin or any(grant.matches(topics.head) and (grant.wild or not topics.wild) for grant in granted)

    def sees(self, resource: Mapping[str, Any]) -> bool:
        """A rule without a group is shared: everyone may read and use it."""
        return (resource["kind"] == RULE and group_of(resource) is None) or self.owns(resource)

    def owns(self, resource: Mapping[str, Any]) -> bool:
        return self.why_not_owner(resource) is None

    def why_not_owner(self, resource: Mapping[str, Any]) -> str | None:
        if self.admin:
            return None
        kind, group = resource["kind"], group_of(resource)
        if kind in ADMIN_KINDS:
            return f"only admins may set a {kind}"
        if kind == ALERT and group is None:
            return None if self.user and resource["metadata"].get("user") == self.user else "it is another user's"
        if group is None or group not in self.groups:
            return f"metadata.group must be one of your groups: {', '.join(self.groups) or 'you have none'}"
        if not self.groups[group]:
            return f'the group "{group}" manages data quality on no topic'
        if kind == RULE and resource["spec"]["type"] == "Rego":
            return "only admins may set a Rego rule, since it names a bundle's location"
        for target in targets_of(resource) if kind == POLICY else ():
            if not self.manages(target, group):
                return f'the group "{group}" does not manage data quality on "{target}"'
        return None
