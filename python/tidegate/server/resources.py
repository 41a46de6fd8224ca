"""Listing, applying and deleting resources."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

from tidegate.policies.model import suggest
from tidegate.policies.resources import BUILT_IN_RULES
from tidegate.presence import LiveWorkers
from tidegate.server import validation
from tidegate.server.actor import ADMIN_KINDS, ALERT, KINDS, POLICY, RULE, Actor, group_of
from tidegate.server.alerting import Alerting
from tidegate.server.effects import Effects
from tidegate.server.options import ServerOptions
from tidegate.server.refusals import Conflict, Forbidden, Invalid, NotFound, check_version
from tidegate.server.shapes import Applied
from tidegate.server.state import FORMER_POLICY, Draft, State, View, without_secrets
from tidegate.server.submission import Submission, read_all
from tidegate.store import Stored
from tidegate.store.snapshot import iso

Expect = Literal["new", "existing"] | None
# It is given the warnings of a change that is about to be stored, and raises to stop it.
Approve = Callable[[list[str]], object]
_NAME = "metadata.name"


class Resources:
    def __init__(
        self, state: State, live: LiveWorkers, effects: Effects, alerting: Alerting, options: ServerOptions
    ) -> None:
        self._effects = effects
        self._state = state
        self._live = live
        self._alerting = alerting
        self._options = options

    def all(self, actor: Actor, kind: str | None = None) -> list[dict[str, Any]]:
        """Those that the actor may see, by kind and name, each with the read-only fields of `get`."""
        view = self._state.view()
        kinds = [_known(actor, kind)] if kind else KINDS
        found = [stored for each in kinds for stored in view.all(each).values() if actor.sees(stored.data)]
        users = _users_of_rules(view, actor) if RULE in kinds else {}
        return [_exported(actor, stored, users) for stored in found]

    def get(self, actor: Actor, kind: str, name: str) -> dict[str, Any]:
        """Its metadata gains resourceVersion, createdAt, createdBy, updatedAt, updatedBy and attachedPolicies."""
        stored = (view := self._state.view()).visible(actor, _known(actor, kind), name)
        return _exported(actor, stored, _users_of_rules(view, actor) if kind == RULE else {})

    def apply(
        self,
        actor: Actor,
        resources: list[Any],
        *,
        dry_run: bool = False,
        expect: Expect = None,
        approve: Approve = list,
    ) -> list[Applied]:
        """All of them or none, in any order. One with a resourceVersion is refused if it has changed since."""
        return self._change(actor, lambda draft: self.stage(draft, actor, resources, expect), dry_run, approve)

    def _change(
        self, actor: Actor, edit: Callable[[Draft], list[Applied]], dry_run: bool, approve: Approve
    ) -> list[Applied]:
        def with_warnings(draft: Draft) -> list[Applied]:
            results = edit(draft)
            changed = [each for each in results if each.result != "NotChanged"]
            for change in self._effects.traffic_changes(draft):
                next((each for each in changed if each.name in change.causes), changed[0]).warnings.append(change.text)
            approve([warning for each in results for warning in each.warnings])
            return results

        return (
            with_warnings(self._state.draft(actor.name)) if dry_run else self._state.change(actor.name, with_warnings)
        )

    def stage(self, draft: Draft, actor: Actor, resources: list[Any], expect: Expect = None) -> list[Applied]:
        """Authorises and validates them into a draft."""
        submissions = read_all(resources)
        results = [self._stage_one(draft, actor, each, submissions, expect) for each in submissions]
        if draft.changes:
            validation.check(draft, actor, self._options)
            self._alerting.check(draft, actor)
        return results

    def _stage_one(
        self, draft: Draft, actor: Actor, sent: Submission, batch: list[Submission], expect: Expect
    ) -> Applied:
        stored = draft.get(_known(actor, sent.kind), sent.name)
        if stored and not actor.sees(stored.data):
            raise Forbidden(f"{sent} exists, and is not yours to change", field=_NAME)
        if not stored and expect == "existing":
            raise NotFound(sent.kind, sent.name)
        if not actor.admin and sent.kind != ALERT and group_of(sent.data) is None:
            # Conduktor's rules have no group, and a policy's is optional in files.
            group = group_of(stored.data) if stored else _likely_group(actor, sent, batch)
            sent.data["metadata"] |= {"group": group} if group else {}
        if stored and sent.equals(_as_seen_by(actor, stored.data)):
            return Applied(kind=sent.kind, name=sent.name, result="NotChanged")
        if stored and expect == "new":
            raise Conflict(f"{sent} already exists", field=_NAME)
        if stored and not actor.owns(stored.data):
            raise Forbidden(f"{sent} is shared or an admin's, so only admins may change it")
        if reason := actor.why_not_owner(sent.data):
            has_group = sent.kind == POLICY and actor.groups.get(group_of(sent.data) or "")
            raise Forbidden(f"{sent}: {reason}", field="spec.targets" if has_group else "metadata.group")
        if stored:
            check_version(str(sent), stored, sent.version)
        else:
            self._check_name_is_free(draft, actor, sent)
        draft.put(sent.kind, sent.name, sent.data)
        before, after = without_secrets(stored.data) if stored else None, without_secrets(sent.data)
        return Applied(
            kind=sent.kind, name=sent.name, result="Updated" if stored else "Created", before=before, after=after
        )

    def _check_name_is_free(self, draft: Draft, actor: Actor, sent: Submission) -> None:
        # Older files may define a rule of this name. It replaces the built-in one for every group.
        is_taken_over = sent.name == "enforce_schema_rules" and actor.admin
        if sent.kind == RULE and sent.name in BUILT_IN_RULES and not is_taken_over:
            raise Conflict(f"{sent} is built in; choose another name", field=_NAME)
        key = f"{sent.kind}/{sent.name}"
        # Counts, routes and quarantined records name a policy without its kind or its group.
        in_files = {each for worker in self._live.workers for each in worker.from_files}
        namesake = sent.kind == POLICY and any(
            draft.get(kind, sent.name) or f"{kind}/{sent.name}" in in_files
            for kind in (POLICY, "MaskingPolicy", "RegoPolicy")
        )
        if not actor.admin and (namesake or key in draft.resources.unreadable):
            raise Conflict(f"{sent}: the name is taken; choose another", field=_NAME)
        if any(worker.follows and key in worker.from_files for worker in self._live.workers):
            raise Conflict(f"{sent} is defined in a worker's files; choose another name", field=_NAME)

    def delete(
        self,
        actor: Actor,
        names: Iterable[tuple[str, str]],
        *,
        dry_run: bool = False,
        version: str | None = None,
        approve: Approve = list,
    ) -> list[Applied]:
        """Each is a kind and a name. All of them go or none, and a policy takes its alerts with it."""
        names = list(dict.fromkeys(names))

        def edit(draft: Draft) -> list[Applied]:
            for kind, name in names:
                if kind in KINDS and f"{kind}/{name}" in draft.resources.unreadable and actor.admin:
                    draft.remove(kind, name)
                    continue
                stored = draft.visible(actor, _known(actor, kind), name)
                if not actor.owns(stored.data):
                    raise Forbidden(f'{kind} "{name}" is shared or an admin\'s, so only admins may delete it')
                check_version(f'{kind} "{name}"', stored, version)
                draft.remove(kind, name)
                if kind == POLICY and (group := group_of(stored.data)):
                    tenure = {"name": name, "group": group, "since": stored.created_at}
                    draft.note(FORMER_POLICY, f"{name}@{stored.created_at}", tenure)
            gone = list(names)
            for name, alert in draft.all(ALERT).items():
                if (POLICY, alert.data["spec"]["policyName"]) in names and (ALERT, name) not in names:
                    draft.remove(ALERT, name)
                    gone += [(ALERT, name)] if actor.sees(alert.data) else []
            validation.check(draft, actor, self._options)
            return [Applied(kind=kind, name=name, result="Deleted") for kind, name in gone]

        return self._change(actor, edit, dry_run, approve)


def _known(actor: Actor, kind: str) -> str:
    if kind not in KINDS:
        raise Invalid(f'unknown kind "{kind}"; {suggest(kind, KINDS)}')
    if kind in ADMIN_KINDS:
        actor.require_admin(f"see or set a {kind}")
    return kind


def _likely_group(actor: Actor, sent: Submission, batch: list[Submission]) -> str | None:
    users = (each.data for each in batch if each.kind == POLICY and sent.name in each.data["spec"]["rules"])
    groups = set(filter(None, map(group_of, users))) if sent.kind == RULE else set()
    groups = groups or {name for name, topics in actor.groups.items() if topics}
    return groups.pop() if len(groups) == 1 else None


def _users_of_rules(view: View, actor: Actor) -> dict[str, list[str]]:
    users: dict[str, list[str]] = {}
    for name, policy in view.all(POLICY).items():
        for rule in policy.data["spec"]["rules"] if actor.sees(policy.data) else ():
            users.setdefault(rule, []).append(name)
    return users


def _exported(actor: Actor, stored: Stored, users: dict[str, list[str]]) -> dict[str, Any]:
    data = _as_seen_by(actor, stored.data)
    metadata = data["metadata"] | {
        "resourceVersion": str(stored.revision),
        "createdAt": iso(stored.created_at),
        "createdBy": stored.created_by,
        "updatedAt": iso(stored.updated_at),
        "updatedBy": stored.updated_by,
    }
    if data["kind"] == RULE:
        metadata["attachedPolicies"] = users.get(metadata["name"], [])
    return {"apiVersion": data["apiVersion"], "kind": data["kind"], "metadata": metadata, "spec": data["spec"]}


def _as_seen_by(actor: Actor, data: dict[str, Any]) -> dict[str, Any]:
    """The URL of a shared rule's bundle can hold a secret."""
    return data if actor.owns(data) else without_secrets(data)
