"""The provider's users, whose rights each sign-in sets afresh."""

import secrets
from collections.abc import Mapping
from typing import Any

from tidegate.audit import Event
from tidegate.server.accounts import revoke_tokens, revoke_tokens_made_for_others
from tidegate.server.oidc.claims import full_name_of, name_of, rights_of
from tidegate.server.oidc.settings import OidcSettings
from tidegate.server.refusals import Forbidden
from tidegate.server.sessions import end_sessions, open_session
from tidegate.server.state import Draft, State, now_ms

# The audit log's name for the provider. No user's name has a colon.
_PROVIDER = "tidegate:oidc"


class ProviderUsers:
    def __init__(self, state: State, settings: OidcSettings) -> None:
        self._state = state
        self._settings = settings

    def sign_in(self, claims: Mapping[str, Any]) -> str:
        """Returns the session's secret. `claims` are those of a valid ID token."""
        # The refusal is raised after the change, which takes a refused user's rights away.
        outcome = self._state.change(_PROVIDER, lambda draft: self._admit(draft, claims))
        if isinstance(outcome, Forbidden):
            raise outcome
        return outcome

    def _admit(self, draft: Draft, claims: Mapping[str, Any]) -> str | Forbidden:
        identity, users = {"issuer": self._settings.issuer, "subject": claims["sub"]}, draft.all("User")
        known = next((name for name in users if identity.items() <= users[name].data.get("provider", {}).items()), None)
        name = known or name_of(claims, self._settings)
        while not known and name in users:
            name = f"{name_of(claims, self._settings)}+{secrets.token_hex(3)}"
        rights = rights_of(claims, self._settings, draft.all("Group"))
        before = users[name].data if known else {}
        signed_in = {"signedInAt": before.get("signedInAt") if rights.why_none else now_ms()}
        user = {"name": name, "displayName": full_name_of(claims), "admin": rights.admin, "passwordHash": None}
        user["provider"] = identity | {"groups": list(rights.groups), "privacy": rights.privacy}
        if before | signed_in == user | signed_in:
            draft.note("User", name, user | signed_in)
        elif known or not rights.why_none:
            draft.put("User", name, user | signed_in)
        if known and rights.why_none:
            end_sessions(draft, name)
            revoke_tokens(draft, user=name)
        if known and not rights.admin:
            revoke_tokens_made_for_others(draft, users[name])
        if rights.why_none:
            refusal = identity | {"cause": rights.why_none}
            draft.events.append(Event(_PROVIDER, "refuse-sign-in", f"User/{name}", None, refusal))
            return Forbidden(rights.why_none)
        draft.actor = name
        return open_session(draft, name, None, self._settings.session_hours * 3600)
