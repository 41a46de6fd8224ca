"""Users, groups and tokens."""

from typing import Any

from fastapi import Request

from tidegate.console.api.replies import Version, routes
from tidegate.console.security import TheService, Viewer, address_of, session_of
from tidegate.server.shapes import ApiModel, Group, NewToken, Password, User

router = routes("access")


class PasswordChange(ApiModel):
    current: Password = ""
    new: Password


class ListedGroup(Group):
    resource_version: str


@router.get("/me")
def who_am_i(actor: Viewer) -> dict[str, Any]:
    groups = {name: list(map(str, topics)) for name, topics in actor.groups.items()}
    return {"name": actor.name, "admin": actor.admin, "privacy": actor.privacy, "groups": groups}


@router.put("/me/password", status_code=204)
def change_password(request: Request, actor: Viewer, service: TheService, change: PasswordChange) -> None:
    service.sessions.change_password(actor, change.current, change.new, address_of(request), session_of(request))


@router.get("/users")
def list_users(actor: Viewer, service: TheService) -> list[dict[str, Any]]:
    return service.accounts.users(actor)


@router.post("/users", status_code=204)
def put_user(actor: Viewer, service: TheService, user: User, version: Version = None) -> None:
    """Creates or replaces the user of that name."""
    service.accounts.put_user(actor, user, version=version)


@router.delete("/users/{name}", status_code=204)
def delete_user(actor: Viewer, service: TheService, name: str, version: Version = None) -> None:
    service.accounts.delete_user(actor, name, version=version)


@router.get("/groups", response_model=list[ListedGroup])
def list_groups(actor: Viewer, service: TheService) -> object:
    return service.accounts.groups(actor)


@router.post("/groups", status_code=204)
def put_group(actor: Viewer, service: TheService, group: Group, version: Version = None) -> None:
    """Creates or replaces the group of that name. Its policies stay as they are."""
    service.accounts.put_group(actor, group, version=version)


@router.delete("/groups/{name}", status_code=204)
def delete_group(actor: Viewer, service: TheService, name: str, version: Version = None) -> None:
    service.accounts.delete_group(actor, name, version=version)


@router.get("/tokens")
def list_tokens(actor: Viewer, service: TheService) -> list[dict[str, Any]]:
    return service.accounts.tokens(actor)


@router.post("/tokens", status_code=201)
def create_token(actor: Viewer, service: TheService, token: NewToken) -> dict[str, str]:
    """The answer is the only time that the token is shown."""
    return service.accounts.create_token(actor, token)


@router.delete("/tokens/{token_id}", status_code=204)
def revoke_token(actor: Viewer, service: TheService, token_id: str) -> None:
    service.accounts.revoke_token(actor, token_id)
