"""Users, groups and API tokens."""

import logging
from typing import Any, Literal

from tidegate.server.actor import ALERT, Actor
from tidegate.server.credentials import digest, hash_password, new_secret
from tidegate.server.refusals import Conflict, Invalid, NotFound, check_version
from tidegate.server.sessions import PASSWORDS_OFF, end_sessions, groups_of
from tidegate.server.shapes import Group, NewToken, User
from tidegate.server.state import FORMER_POLICY, Draft, State
from tidegate.store import Stored
from tidegate.store.snapshot import iso

log = logging.getLogger("tidegate")

# It owns the first token and stays an admin, so that TIDEGATE_ADMIN_TOKEN is always a way back in.
ADMIN = "admin"
_FROM_ENVIRONMENT = "TIDEGATE_ADMIN_TOKEN"
_MAX_TOKENS = 100


class Accounts:
    def __init__(self, state: State, passwords: bool = True) -> None:
        self._state = state
        self._passwords = passwords

    def bootstrap(self, token: str | None) -> str | None:
        """Stores a given admin token in place of the one given before. With none, the first start returns a new one."""

        def edit(draft: Draft) -> str | None:
            if first := not draft.get("User", ADMIN):
                draft.put("User", ADMIN, {"name": ADMIN, "displayName": "", "admin": True, "passwordHash": None})
            if not token:
                return _add_token(draft, "first admin token", ADMIN, None, new_secret()) if first else None
            if not (known := draft.get("Token", digest(token)[0])):
                revoke_tokens(draft, name=_FROM_ENVIRONMENT, user=ADMIN)
                _add_token(draft, _FROM_ENVIRONMENT, ADMIN, None, token)
            elif known.data["revoked"]:
                log.warning("%s was revoked, and stays so; set it to a new token", _FROM_ENVIRONMENT)
            return None

        return self._state.change("tidegate:serve", edit)

    def users(self, actor: Actor) -> list[dict[str, Any]]:
        actor.require_admin("list users")
        view = self._state.view()
        return [
            {field: user.data[field] for field in ("name", "displayName", "admin")}
            | {
                "hasPassword": bool(user.data["passwordHash"]),
                "groups": list(groups_of(view, user.data)),
                "createdAt": iso(user.created_at),
                "resourceVersion": str(user.revision),
            }
            | _provider_of(user.data)
            for user in view.all("User").values()
        ]

    def provider_members(self, actor: Actor) -> dict[str, list[str]]:
        """The provider's users in each group that the actor sees. A group's own `members` are local users."""
        users = self._state.view().all("User")
        claimed = {name: user.data["provider"]["groups"] for name, user in users.items() if "provider" in user.data}
        return {
            each["name"]: [name for name in claimed if each["name"] in claimed[name]] for each in self.groups(actor)
        }

    def put_user(self, actor: Actor, user: User, *, new: bool = False, version: str | None = None) -> None:
        """With a `version`, here and below, it is refused if someone has changed or deleted it since."""
        actor.require_admin("change users")
        if user.name == ADMIN and not user.admin:
            raise Conflict(f'the user "{ADMIN}" stays an admin', field="admin")
        if user.password is not None and not self._passwords:
            raise Conflict(PASSWORDS_OFF, field="password")
        hashed = None if user.password is None else hash_password(user.password)

        def edit(draft: Draft) -> None:
            before = _existing(draft, "User", user.name, new, version)
            if "provider" in before:
                raise Conflict(f'the user "{user.name}" is from the provider, and can be changed only there')
            data = user.model_dump(by_alias=True, exclude={"password"})
            data["passwordHash"] = hashed or before.get("passwordHash")
            if data != before:
                draft.put("User", user.name, data, "set-password" if before and hashed else None)
            if hashed:
                end_sessions(draft, user.name)

        self._state.change(actor.name, edit)

    def delete_user(self, actor: Actor, name: str, *, version: str | None = None) -> None:
        """With all that is theirs, which a later user of that name must not inherit."""
        actor.require_admin("delete users")
        if name == ADMIN:
            raise Conflict(f'the user "{ADMIN}" cannot be deleted; revoke its tokens instead')

        def edit(draft: Draft) -> None:
            _remove(draft, "User", name, version)
            if (user := draft.get("User", name)) and "provider" in user.data:
                revoke_tokens_made_for_others(draft, user)
            end_sessions(draft, name)
            revoke_tokens(draft, user=name)
            for group, stored in draft.all("Group").items():
                if name in (members := stored.data["members"]):
                    draft.put("Group", group, stored.data | {"members": [each for each in members if each != name]})
            for alert in _alerts_of(draft, "user", name):
                draft.remove(ALERT, alert)

        self._state.change(actor.name, edit)

    def groups(self, actor: Actor) -> list[dict[str, Any]]:
        """All of them for an admin, and otherwise the actor's own."""
        groups = self._state.view().all("Group")
        return [
            stored.data | {"resourceVersion": str(stored.revision)}
            for name, stored in groups.items()
            if actor.admin or name in actor.groups
        ]

    def put_group(self, actor: Actor, group: Group, *, new: bool = False, version: str | None = None) -> None:
        """Its policies stay as they are, whatever topics it loses."""
        actor.require_admin("change groups")

        def edit(draft: Draft) -> None:
            for member in group.members:
                if not (user := draft.get("User", member)):
                    raise Invalid(f'there is no user "{member}"', field="members")
                if "provider" in user.data:
                    raise Invalid(f'the user "{member}" gets their groups from the provider', field="members")
            if (data := group.model_dump(by_alias=True)) != (
                before := _existing(draft, "Group", group.name, new, version)
            ):
                draft.put("Group", group.name, data)
            # An earlier release left a deleted group's alerts behind. An admin's may have been made for this one.
            for alert, stored in () if before else _alerts_of(draft, "group", group.name).items():
                if not (author := draft.get("User", stored.updated_by)) or not author.data["admin"]:
                    draft.remove(ALERT, alert)

        self._state.change(actor.name, edit)

    def delete_group(self, actor: Actor, name: str, *, version: str | None = None) -> None:
        """With its tokens and alerts, whose secrets a later group must not inherit. Its policies stay in force."""
        actor.require_admin("delete groups")

        def edit(draft: Draft) -> None:
            _remove(draft, "Group", name, version)
            revoke_tokens(draft, group=name)
            for user, stored in draft.all("User").items():
                if (provider := stored.data.get("provider")) and name in provider["groups"]:
                    left = [each for each in provider["groups"] if each != name]
                    draft.put("User", user, stored.data | {"provider": provider | {"groups": left}})
            for alert in _alerts_of(draft, "group", name):
                draft.remove(ALERT, alert)
            for key, former in draft.all(FORMER_POLICY).items():
                if former.data["group"] == name:
                    draft.remove(FORMER_POLICY, key, None)

        self._state.change(actor.name, edit)

    def tokens(self, actor: Actor) -> list[dict[str, Any]]:
        """All that are not revoked for an admin, and otherwise the actor's own."""
        return [
            {"id": token_id, "createdAt": iso(token.created_at), "createdBy": token.created_by}
            | {field: token.data[field] for field in ("name", "user", "group")}
            for token_id, token in self._state.view().all("Token").items()
            if _may_revoke(actor, token)
        ]

    def create_token(self, actor: Actor, token: NewToken) -> dict[str, str]:
        """Returns its `id`, and the `token` itself, which is not stored and cannot be shown again."""
        user = token.user or (None if token.group else actor.user)
        if token.group or not user or user != actor.user:
            actor.require_admin("make a token for a group or another user")
        if token.user and token.group:
            raise Invalid("a token is a user's or a group's, not both")

        def edit(draft: Draft) -> str:
            kind, owner = ("User", user) if user else ("Group", token.group or "")
            if not draft.get(kind, owner):
                raise Invalid(f'there is no {kind.lower()} "{owner}"', field=kind.lower())
            if len(_live_tokens(draft, user=user, group=token.group)) >= _MAX_TOKENS:
                raise Conflict(f'"{owner}" has the limit of {_MAX_TOKENS} tokens; revoke one first')
            return _add_token(draft, token.name, user, token.group, new_secret())

        secret = self._state.change(actor.name, edit)
        return {"id": digest(secret)[0], "token": secret}

    def revoke_token(self, actor: Actor, token_id: str) -> None:
        def edit(draft: Draft) -> None:
            if not (token := draft.get("Token", token_id)) or not _may_revoke(actor, token):
                raise NotFound("token", token_id)
            revoke_tokens(draft, hash=token.data["hash"])

        self._state.change(actor.name, edit)


def _provider_of(user: dict[str, Any]) -> dict[str, Any]:
    return {"provider": user["provider"], "signedInAt": iso(user["signedInAt"])} if "provider" in user else {}


def _existing(draft: Draft, kind: str, name: str, new: bool, version: str | None) -> dict[str, Any]:
    if not (stored := draft.get(kind, name)):
        if version is not None:
            raise NotFound(kind.lower(), name)
        return {}
    if new:
        raise Conflict(f'the {kind.lower()} "{name}" already exists', field="name")
    check_version(f'the {kind.lower()} "{name}"', stored, version)
    return stored.data


def _remove(draft: Draft, kind: str, name: str, version: str | None) -> None:
    if not _existing(draft, kind, name, False, version):
        raise NotFound(kind.lower(), name)
    draft.remove(kind, name)


def _alerts_of(draft: Draft, owner: Literal["user", "group"], name: str) -> dict[str, Stored]:
    return {alert: stored for alert, stored in draft.all(ALERT).items() if stored.data["metadata"].get(owner) == name}


def _may_revoke(actor: Actor, token: Stored) -> bool:
    return not token.data["revoked"] and (actor.admin or (actor.user is not None and token.data["user"] == actor.user))


def _add_token(draft: Draft, name: str, user: str | None, group: str | None, secret: str) -> str:
    token_id, hashed = digest(secret)
    draft.put("Token", token_id, {"name": name, "user": user, "group": group, "hash": hashed, "revoked": False})
    return secret


def _live_tokens(draft: Draft, **fields: str | None) -> dict[str, Stored]:
    wanted = {**fields, "revoked": False}.items()
    return {token_id: token for token_id, token in draft.all("Token").items() if wanted <= token.data.items()}


def revoke_tokens(draft: Draft, **fields: str | None) -> None:
    # The record stays, so that a token which is still in the environment does not come back with a restart.
    for token_id, token in _live_tokens(draft, **fields).items():
        draft.put("Token", token_id, token.data | {"revoked": True}, "revoke")


def revoke_tokens_made_for_others(draft: Draft, user: Stored) -> None:
    """An admin has seen those secrets, and with them would keep what the provider has taken away."""
    name = user.data["name"]
    for token in _live_tokens(draft).values():
        if token.created_by == name != token.data["user"] and token.created_at >= user.created_at:
            revoke_tokens(draft, hash=token.data["hash"])
