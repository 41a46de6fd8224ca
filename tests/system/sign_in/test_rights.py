"""Who a provider's user is, and what they may do."""

from tests.support.server import PASSWORD, ok
from tests.support.server import signed_in as with_password
from tests.system.sign_in.conftest import Visitor, assert_refused, signed_in, token_of, works


def rights(client):
    me = ok(client.get("/api/v1/me"))
    return me["admin"], me["privacy"], list(me["groups"])


def audited(server, user):
    entries = reversed(ok(server.admin.get("/api/v1/audit", params={"search": user.name})))
    return [(each["actor"], each["action"], each["target"].partition("/")[0]) for each in entries]


def test_each_sign_in_sets_the_rights_of_every_session_and_token(server, provider, person):
    ada = person("Kafka Admins", "crm")
    first = signed_in(server, ada)
    own, for_others = (
        token_of(server, first),
        [token_of(server, first, user="admin"), token_of(server, first, group="crm")],
    )
    signed_in(server, ada)
    assert (rights(own), works(*for_others)) == ((True, True, ["crm"]), [True, True])
    for groups, expected in [(["dpo"], (False, True, [])), (["billing", "Admins"], (False, False, ["billing"]))]:
        provider.set_groups(ada.subject, *groups)
        assert [rights(client) for client in (signed_in(server, ada), first, own)] == [expected] * 3
    assert works(*for_others) == [False, False]


def test_a_removed_group_is_refused_and_takes_sessions_and_tokens_along(server, provider, person):
    ada, again = person("crm"), Visitor(server)
    token = token_of(server, first := signed_in(server, ada))
    signed_in(server, ada)
    provider.set_groups(ada.subject)
    assert_refused(again, again.sign_in(ada), 403, 'lacks the claim "groups"')
    assert works(first, token) == [False, False]
    assert again.begin().params["prompt"] == "login"
    [listed] = (each for each in ok(server.admin.get("/api/v1/users")) if each["name"] == ada.name)
    assert (listed["groups"], listed["provider"]["subject"]) == ([], ada.subject)
    assert audited(server, ada) == [
        ("tidegate:oidc", "create", "User"),
        (ada.name, "sign-in", "Session"),
        (ada.name, "create", "Token"),
        (ada.name, "sign-in", "Session"),
        ("tidegate:oidc", "update", "User"),
        ("tidegate:oidc", "revoke", "Token"),
        ("tidegate:oidc", "refuse-sign-in", "User"),
    ]
    provider.set_groups(ada.subject, "crm")
    assert works(signed_in(server, ada), first, token) == [True, False, False]


def test_someone_who_maps_to_nothing_gets_no_account(server, person):
    stranger, visitor = person("canteen"), Visitor(server)
    assert_refused(visitor, visitor.sign_in(stranger), 403, 'o value of the claim "groups" gives you access')
    assert stranger.name not in server.admin.get("/api/v1/users").text
    assert audited(server, stranger) == [("tidegate:oidc", "refuse-sign-in", "User")]


def test_a_local_user_is_never_taken_over(server, person):
    local = server.team("local", ["local.*"])
    before = ok(server.admin.get("/api/v1/users"))
    for name in (local.user, "admin"):
        visitor = signed_in(server, namesake := person("crm", name=name))
        assert (visitor.me["name"].startswith(f"{name}+"), rights(visitor)) == (True, (False, False, ["crm"]))
        assert signed_in(server, namesake).me == visitor.me
    assert [each for each in before if each not in ok(server.admin.get("/api/v1/users"))] == []
    assert rights(with_password(server, local.user)) == (False, False, ["local"])


def test_the_subject_says_who_it_is_and_not_the_name(server, provider, person):
    ada = person("Kafka Admins")
    name = signed_in(server, ada).me["name"]
    ada.name = f"married-{name}"
    provider.rename(ada.subject, ada.name)
    successor = signed_in(server, person("crm", name=name))
    assert (successor.me["name"] != name, successor.me["admin"]) == (True, False)
    assert signed_in(server, ada).me["name"] == name


def test_rights_and_passwords_cannot_be_set_by_hand(server, person):
    visitor = signed_in(server, ada := person("crm"))
    for change in ({"admin": True}, {"password": PASSWORD}):
        assert server.admin.post("/api/v1/users", json={"name": ada.name, **change}).status_code == 409
    assert server.admin.post("/api/v1/groups", json={"name": "billing", "members": [ada.name]}).status_code == 422
    for group in ok(server.admin.get("/api/v1/groups")):
        ok(server.admin.post("/api/v1/groups", json=group))
    assert rights(visitor) == (False, False, ["crm"])
    # A local admin with no password yet may set one.
    admin = signed_in(server, person("Kafka Admins"))
    assert admin.change("PUT", "/api/v1/me/password", json={"new": PASSWORD}).status_code == 403


def test_a_new_group_does_not_inherit_a_deleted_ones_members(server, person):
    ok(server.admin.post("/api/v1/groups", json={"name": "brief"}))
    visitor = signed_in(server, person("brief", "crm"))
    assert rights(visitor)[2] == ["brief", "crm"]
    ok(server.admin.delete("/api/v1/groups/brief"))
    ok(server.admin.post("/api/v1/groups", json={"name": "brief"}))
    assert rights(visitor)[2] == ["crm"]


def test_deleting_a_user_ends_all_their_access_at_once(server, person):
    visitor = signed_in(server, ada := person("Kafka Admins"))
    clients = [visitor, token_of(server, visitor), token_of(server, visitor, user="admin"), server.admin]
    ok(server.admin.delete(f"/api/v1/users/{ada.name}"))
    assert works(*clients) == [False, False, False, True]
