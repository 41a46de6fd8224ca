"""From a token, a password or a session to an Actor."""

import hmac
import logging
import threading
from dataclasses import replace
from typing import Any

from cachetools import TTLCache

from tidegate.policies.patterns import Pattern
from tidegate.server.actor import Actor
from tidegate.server.credentials import digest, hash_password, new_secret, password_matches
from tidegate.server.oidc.settings import OidcSettings
from tidegate.server.refusals import Forbidden, TooManyAttempts, Unauthenticated
from tidegate.server.state import Draft, State, View, now_ms

log = logging.getLogger("tidegate")

SESSION_SECONDS = 12 * 60 * 60
_MAX_SESSIONS = 20
_LOCKOUT_MINUTES = 5
_DAY_MS = 24 * 60 * 60 * 1000
PASSWORDS_OFF = "passwords are switched off on this server"


def actor_of_user(view: View, name: str) -> Actor | None:
    if not (user := view.get("User", name)):
        return None
    member, admin, provider = _member(name, groups_of(view, user.data)), user.data["admin"], user.data.get("provider")
    privacy = admin or member.privacy or bool(provider and provider["privacy"])
    return replace(member, user=name, admin=admin, privacy=privacy, from_provider=bool(provider))


def groups_of(view: View, user: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """A provider's user has those of their last sign-in, whatever the groups' lists of members say."""
    groups = {name: stored.data for name, stored in view.all("Group").items()}
    if provider := user.get("provider"):
        return {name: group for name, group in groups.items() if name in provider["groups"]}
    return {name: group for name, group in groups.items() if user["name"] in group["members"]}


def _member(name: str, groups: dict[str, dict[str, Any]]) -> Actor:
    topics = {group: tuple(map(Pattern.parse, data["topics"])) for group, data in groups.items()}
    return Actor(name, privacy=any(data["privacy"] for data in groups.values()), groups=topics)


def actor_of_group(view: View, name: str, label: str = "") -> Actor | None:
    group = view.get("Group", name)
    return _member(f"group:{name}/{label}", {name: group.data}) if group else None


def _actor_of_token(view: View, token_id: str) -> Actor | None:
    if not (token := view.get("Token", token_id)) or token.data["revoked"]:
        return None
    if user := token.data["user"]:
        return actor_of_user(view, user)
    return actor_of_group(view, token.data["group"], token.data["name"])


def _find(view: View, kind: str, secret: str) -> tuple[str, dict[str, Any] | None]:
    found_id, hashed = digest(secret)
    stored = view.get(kind, found_id)
    return found_id, stored.data if stored and hmac.compare_digest(stored.data["hash"], hashed) else None


def end_sessions(draft: Draft, user: str, but: str | None = None) -> None:
    for session_id, session in draft.all("Session").items():
        if session.data["actor"] == user and session_id != but:
            draft.remove("Session", session_id, None)


def open_session(draft: Draft, actor: str, token_id: str | None, seconds: float) -> str:
    """Returns its secret."""
    session_id, hashed = digest(secret := new_secret())
    sessions = {name: stored.data for name, stored in draft.all("Session").items()}
    own = sorted((data["expiresAt"], name) for name, data in sessions.items() if data["actor"] == actor)
    expired = [name for name, data in sessions.items() if data["expiresAt"] <= now_ms()]
    for name in [*expired, *(name for _, name in own[: 1 - _MAX_SESSIONS])]:
        draft.remove("Session", name, None)
    session = {"actor": actor, "token": token_id, "hash": hashed, "expiresAt": now_ms() + int(seconds * 1000)}
    draft.put("Session", session_id, session, "sign-in")
    return secret


class Sessions:
    """Permissions are read on every request, so a change to a user, a group or a token holds at once."""

    def __init__(self, state: State, passwords: bool = True, oidc: OidcSettings | None = None) -> None:
        self._state = state
        self._passwords = passwords
        self._oidc = oidc
        # Each count is in a list, because storing it again would put off its expiry.
        self._attempts: TTLCache[tuple[str | None, str | None], list[int]] = TTLCache(100_000, _LOCKOUT_MINUTES * 60)
        self._lock = threading.Lock()

    def by_token(self, secret: str) -> Actor:
        token_id, token = _find(view := self._state.view(), "Token", secret)
        if actor := token and _actor_of_token(view, token_id):
            return self._vouched_for(view, actor, by_token=True)
        raise Unauthenticated("the token is wrong or revoked")

    def by_session(self, secret: str) -> Actor:
        _, session = _find(view := self._state.view(), "Session", secret)
        if session and session["expiresAt"] > now_ms():
            token_id = session["token"]
            actor = _actor_of_token(view, token_id) if token_id else actor_of_user(view, session["actor"])
            # A session that is neither a token's nor the provider's was opened with a password.
            if actor and (token_id or actor.from_provider or self._passwords):
                return self._vouched_for(view, actor, by_token=bool(token_id))
        raise Unauthenticated("the session has ended; sign in again")

    def _vouched_for(self, view: View, actor: Actor, *, by_token: bool) -> Actor:
        """The provider never says that someone has left, so its word holds only for a time after their sign-in."""
        if actor.from_provider and (user := view.get("User", actor.name)):
            if not self._oidc or self._oidc.issuer != user.data["provider"]["issuer"]:
                raise Unauthenticated("the user is from a provider that this server no longer uses")
            if by_token and now_ms() >= user.data["signedInAt"] + self._oidc.token_days * _DAY_MS:
                raise Unauthenticated("the token is suspended until its user signs in through the provider again")
        return actor

    def sign_in(self, user: str, password: str, address: str) -> str:
        """Returns the session's secret. `address` is the client's."""
        if not self._passwords:
            raise Forbidden(PASSWORDS_OFF)
        user = user.strip().lower()
        if not self._knows_password(user, password, address):
            raise Unauthenticated("the user or the password is wrong")
        return self._open(user, None)

    def sign_in_with_token(self, token: str, address: str) -> str:
        """The session ends when the token is revoked."""
        self._count("", address, 1)
        actor = self.by_token(token := token.strip())
        self._count("", address, -1)
        return self._open(actor.name, digest(token)[0])

    def sign_out(self, actor: Actor, secret: str) -> None:
        self._state.change(actor.name, lambda draft: draft.remove("Session", digest(secret)[0], "sign-out"))

    def change_password(self, actor: Actor, current: str, new: str, address: str, session: str = "") -> None:
        """Ends the user's other sessions. An admin who has no password yet gives no `current` one."""
        if not (name := actor.user):
            raise Forbidden("a group's token has no password")
        if actor.from_provider:
            raise Forbidden("a user from the provider has no password here")
        if not self._passwords:
            raise Forbidden(PASSWORDS_OFF)
        if (self._password_hash(name) or not actor.admin) and not self._knows_password(name, current, address):
            raise Forbidden("the current password is wrong", field="current")
        hashed = hash_password(new)

        def edit(draft: Draft) -> None:
            if user := draft.get("User", name):
                draft.put("User", name, user.data | {"passwordHash": hashed}, "set-password")
                end_sessions(draft, name, but=digest(session)[0])

        self._state.change(actor.name, edit)

    def _password_hash(self, name: str) -> str | None:
        user = self._state.view().get("User", name)
        return user.data["passwordHash"] if user else None

    def _knows_password(self, user: str, password: str, address: str) -> bool:
        # The guesses are at one password, so a new one ends a lockout.
        guessed = f"{user} {(hashed := self._password_hash(user))}"
        # Counted first, so that attempts made at the same time cannot pass the limit.
        self._count(guessed, address, 1)
        if matches := password_matches(password, hashed):
            self._count(guessed, address, -1)
        else:
            log.warning("a wrong user or password came from %s", address)
        return matches

    def _count(self, user: str, address: str, step: int) -> None:
        user = digest(user)[0]
        limits = {(user, address): 5, (None, address): 30, (user, None): 50}
        with self._lock:
            if step > 0 and any(self._attempts.get(key, [0])[0] >= limit for key, limit in limits.items()):
                raise TooManyAttempts(f"too many failed attempts; try again in {_LOCKOUT_MINUTES} minutes")
            for key in limits:
                self._attempts.setdefault(key, [0])[0] += step

    def _open(self, actor: str, token_id: str | None) -> str:
        return self._state.change(actor, lambda draft: open_session(draft, actor, token_id, SESSION_SECONDS))
