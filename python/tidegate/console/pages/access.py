"""Groups, users and API tokens."""

from fastapi import APIRouter, Response

from tidegate.console.pages.rendering import redirect
from tidegate.console.pages.typed import Fields, Typed
from tidegate.console.pages.visit import Visit
from tidegate.server.actor import POLICY, RULE, group_of
from tidegate.server.refusals import NotFound
from tidegate.server.shapes import Group, NewToken, User, parse

router = APIRouter()

_GROUP_LABELS = {
    "name": ("name", "Technical id"),
    "displayName": ("displayName", "Name"),
    "description": ("description", "Description"),
    "topics": ("topics", "Manage data quality on"),
    "members": ("members", "Members"),
}
_USER_LABELS = {
    "name": ("name", "User"),
    "displayName": ("displayName", "Full name"),
    "password": ("password", "Password"),
    "admin": ("admin", "Admin"),
}
_TOKEN_LABELS = {"name": ("name", "Name"), "user": ("owner", "Owner"), "group": ("owner", "Owner")}


@router.get("/groups")
def groups(visit: Visit) -> Response:
    accounts = visit.service.accounts
    listed = accounts.groups(visit.who)
    return visit.render("access/groups.html", groups=listed, from_provider=accounts.provider_members(visit.who))


@router.get("/groups/{name}/edit")
def edit_group(visit: Visit, name: str) -> Response:
    stored = _group(visit, name)
    visit.fill(_form(stored).but(topics="\n".join(stored["topics"] if stored else [])))
    return _group_form(visit, stored)


@router.post("/groups/{name}/edit")
def save_group(visit: Visit, name: str) -> Response:
    stored, typed = _group(visit, name), visit.typed
    fields = {
        "description": typed.text("description"),
        "members": typed.words("members"),
        "topics": typed.words("topics"),
        "privacy": typed.text("privacy") == "True",
    }
    with visit.attempt(_GROUP_LABELS):
        visit.check_not_deleted()
        group = parse(Group, _described(typed, stored) | fields)
        visit.service.accounts.put_group(visit.who, group, new=not stored, version=_version(visit, stored))
        owned = (each for kind in (POLICY, RULE) for each in visit.service.resources.all(visit.who, kind))
        inherited = [] if stored else [each["metadata"]["name"] for each in owned if group_of(each) == group.name]
        told = f" It now owns the policies and rules that already had its name: {', '.join(inherited)}."
        return redirect("/groups", f"The group {group.name} is saved.{told if inherited else ''}")
    return _group_form(visit, stored)


@router.post("/groups/{name}/delete")
def delete_group(visit: Visit, name: str) -> Response:
    visit.who.require_admin("delete groups")
    _named(visit.service.accounts.groups(visit.who), "group", name)
    with visit.attempt():
        visit.service.accounts.delete_group(visit.who, name, version=visit.version)
        return redirect(
            "/groups", f"The group {name} is deleted, with its tokens and alerts. Its policies stay in force."
        )
    return edit_group(visit, name)


@router.get("/users")
def users(visit: Visit) -> Response:
    return visit.render("access/users.html", users=visit.service.accounts.users(visit.who))


@router.get("/users/{name}/edit")
def edit_user(visit: Visit, name: str) -> Response:
    visit.fill(_form(stored := _user(visit, name)))
    return visit.render("access/user.html", stored=stored)


@router.post("/users/{name}/edit")
def save_user(visit: Visit, name: str) -> Response:
    stored = _user(visit, name)
    fields = {"admin": visit.typed.text("admin") == "True", "password": visit.typed.exactly("password") or None}
    with visit.attempt(_USER_LABELS):
        visit.check_not_deleted()
        user = parse(User, _described(visit.typed, stored) | fields)
        visit.service.accounts.put_user(visit.who, user, new=not stored, version=_version(visit, stored))
        return redirect("/users", f"The user {user.name} is saved.")
    return visit.render("access/user.html", stored=stored)


@router.post("/users/{name}/delete")
def delete_user(visit: Visit, name: str) -> Response:
    _named(visit.service.accounts.users(visit.who), "user", name)
    with visit.attempt():
        visit.service.accounts.delete_user(visit.who, name, version=visit.version)
        return redirect("/users", f"The user {name} is deleted.")
    return edit_user(visit, name)


@router.get("/tokens")
def tokens(visit: Visit) -> Response:
    return _tokens(visit, None)


@router.post("/tokens")
def create_token(visit: Visit) -> Response:
    kind, _, owner = visit.typed.text("owner").partition(":")
    with visit.attempt(_TOKEN_LABELS):
        wanted = parse(NewToken, ({kind: owner} if owner else {}) | {"name": visit.typed.text("name")})
        secret, visit.typed = visit.service.accounts.create_token(visit.who, wanted)["token"], Typed()
        return _tokens(visit, secret)
    return _tokens(visit, None)


@router.post("/tokens/{token_id}/revoke")
def revoke_token(visit: Visit, token_id: str) -> Response:
    visit.service.accounts.revoke_token(visit.who, token_id)
    return redirect("/tokens", "The token is revoked.")


def _named(known: list[Fields], kind: str, name: str) -> Fields:
    if found := next((each for each in known if each["name"] == name), None):
        return found
    raise NotFound(kind, name)


def _group(visit: Visit, name: str) -> Fields | None:
    visit.who.require_admin("change groups")
    return visit.edited(name, lambda: _named(visit.service.accounts.groups(visit.who), "group", name))


def _user(visit: Visit, name: str) -> Fields | None:
    visit.who.require_admin("change users")
    return visit.edited(name, lambda: _named(visit.service.accounts.users(visit.who), "user", name))


def _form(stored: Fields | None) -> Typed:
    return Typed.of(stored | {"version": stored["resourceVersion"]} if stored else {})


def _version(visit: Visit, stored: Fields | None) -> str | None:
    return visit.version or stored["resourceVersion"] if stored else None


def _described(typed: Typed, stored: Fields | None) -> Fields:
    return {"name": stored["name"] if stored else typed.text("name"), "displayName": typed.text("displayName")}


def _group_form(visit: Visit, stored: Fields | None) -> Response:
    local = [user for user in visit.service.accounts.users(visit.who) if "provider" not in user]
    return visit.render("access/group.html", stored=stored, users=local)


def _tokens(visit: Visit, secret: str | None) -> Response:
    accounts, who = visit.service.accounts, visit.who
    owners = [(f"group:{name}", f"Group: {label}") for name, label in visit.owning_groups()]
    owners = (
        [*owners, *((f"user:{each['name']}", f"User: {each['name']}") for each in accounts.users(who))]
        if who.admin
        else []
    )
    return visit.render("access/tokens.html", tokens=accounts.tokens(who), owners=owners, secret=secret)
