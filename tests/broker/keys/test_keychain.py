"""Moving the secrets under a key of a real Vault, and running with them there."""

import base64
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import jwt
import orjson
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from tests.broker.keys.conftest import MASKS, MASTER_KEY, person
from tests.conftest import HASH_KEY, hashed
from tests.support.kafka import values
from tests.support.resources import mask, masking, route
from tidegate import Decryptor, MasterKey, TidegateError, Vault
from tidegate.audit import AuditLog
from tidegate.errors import UsageError
from tidegate.gdpr.erasure import Erasures
from tidegate.gdpr.lineage.hashes import Hash
from tidegate.gdpr.subject import Subject
from tidegate.keychain import Keychain, KeysUnavailable, provide_hash_keys
from tidegate.keychain.kms import configured_kms
from tidegate.keychain.records import Sealed, Secrets, Stage
from tidegate.keys import set_up
from tidegate.policies.compiler import fingerprint


@pytest.fixture
def copying(site):
    site.kafka.create(site.raw)
    site.configure(route("r", site.raw, site.clean), masking("m", site.raw, *MASKS, mask("phone", "hash")))
    return lambda *numbers: site.kafka.send(site.raw, *(person(each) | {"phone": "1"} for each in numbers))


def test_a_running_installation_is_taken_over_and_outlasts_an_outage_of_the_kms(bank, site, copying, hashivault, cli):
    copying(1)
    site.run()
    bank.name_a_kms_key()
    assert "took over: TIDEGATE_MASTER_KEY, TIDEGATE_HASH_KEY" in bank.command("keys", "init")[0]
    assert "already under hashivault://" in bank.command("keys", "init")[0]
    [stored] = site.kafka.read(bank.keychain_topic)
    for secret in (MASTER_KEY.encode(), HASH_KEY.encode()):
        assert secret not in stored.value()
        assert base64.urlsafe_b64encode(secret)[:20] not in stored.value()
    bank.drop_variables()

    running = site.start("--worker-id", "running").ready()
    with hashivault.sealed():
        copying(2)
        site.kafka.wait_for(site.clean, 2)
        waiting = site.start("--worker-id", "waiting")
        waiting.not_ready("Vault is sealed")
        waiting.logs("cannot decrypt with the KMS key hashivault://")
        assert running.get("/readyz")[0] == 200
        running.stop()
    copying(3)
    copied = values(site.kafka.wait_for(site.clean, 3))
    assert {each["phone"] for each in copied} == {hashed("1")}
    bank.assert_readable(copied)
    assert hashed("1") in bank.command("tail", "-f", site.file, "--route", "r", "--last", "1")[0]
    assert cli("validate", "-f", site.file)[::2] == (
        0,
        "note: TIDEGATE_HASH_KEY is not set and Kafka is not asked for it, "
        "so its hashes and tokens are made with a stand-in\n",
    )
    assert os.environ["VAULT_TOKEN"] not in waiting.log


def test_a_new_installation_needs_no_variable_and_its_workers_wait_for_it(bank, site, copying):
    bank.drop_variables()
    bank.name_a_kms_key()
    copying(1)
    worker = site.start("--workers", "2")
    worker.not_ready("run `tidegate keys init`")
    assert set_up(bank.cluster, actor="ops").made == ["TIDEGATE_MASTER_KEY", "TIDEGATE_HASH_KEY"]
    bank.assert_readable(values(site.kafka.wait_for(site.clean, 1)))
    worker.stop()
    assert bank.in_force() == {1: {"cards": 1, "customers": 1, "staff": 1}}
    with pytest.raises(UsageError, match="pass the Cluster"):
        MasterKey.if_configured()
    site.configure(route("r", site.raw, site.clean), masking("m", site.raw, mask("a", "hash", keyEnv="ANOTHER")))
    assert "ANOTHER is not set" in site.run(exit_code=2).log


USES = {
    "keys": lambda bank: bank.encrypt([1]),
    "erasures": lambda bank: Vault(bank.cluster).suppress("request", "id", ["1"], []),
    "holds": lambda bank: Erasures(bank.cluster, MasterKey.from_environment()).hold(
        Subject("id", "77"), "x", actor="a"
    ),
    "audit": lambda bank: AuditLog(bank.cluster).append("ada", "update", "Route/a"),
}


@pytest.mark.parametrize("use", USES)
def test_a_master_key_that_has_been_used_is_never_replaced(bank, use):
    USES[use](bank)
    bank.name_a_kms_key()
    for given, cause in [(None, "has a master key already"), ("x" * 32, "another master key")]:
        bank.set(TIDEGATE_MASTER_KEY=given)
        with pytest.raises(UsageError, match=cause):
            set_up(bank.cluster, actor="ops")
    assert Keychain(bank.cluster).read() is None


def test_a_hash_key_is_replaced_only_on_request_and_a_search_still_has_the_old_one(bank, site, copying):
    copying(1)
    site.run()
    bank.name_a_kms_key()
    bank.set(TIDEGATE_HASH_KEY=None)
    with pytest.raises(UsageError, match='the route "r" hashes with a key that no variable here holds'):
        set_up(bank.cluster, actor="ops")
    bank.set(TIDEGATE_HASH_KEY=HASH_KEY, SECOND="a second hash key of the tests")
    set_up(bank.cluster, actor="ops", variables=["SECOND"])
    bank.set(TIDEGATE_HASH_KEY="the next hash key of the tests", TIDEGATE_MASTER_KEY=None)
    with pytest.raises(UsageError, match="pass --rekey"):
        set_up(bank.cluster, actor="ops")
    assert set_up(bank.cluster, actor="ops", rekey=True).routes_with_other_keys == []

    bank.set(TIDEGATE_HASH_KEY=None, SECOND=None)
    provide_hash_keys(bank.cluster)
    assert hashed("1", "the next hash key of the tests") in Hash().texts("1")
    assert hashed("1", "a second hash key of the tests") in Hash(key_env="SECOND").texts("1")
    assert hashed("1") in Hash(used=fingerprint(HASH_KEY.encode())).texts("1")


def test_the_secrets_move_to_another_kms_key(bank, hashivault):
    bank.move_under_kms()
    sealed, first = bank.encrypt([1]), os.environ["TIDEGATE_KMS_KEY"]
    second = bank.name_a_kms_key()
    own_token = os.environ["VAULT_TOKEN"]
    with pytest.raises(KeysUnavailable, match=f"under the KMS key '{first}', and TIDEGATE_KMS_KEY is {second}"):
        Decryptor(bank.cluster)
    assert "permission denied" in bank.command("keys", "init", "--from-kms-key", first, exit_code=1)[1]
    bank.set(VAULT_TOKEN=hashivault.root.token)
    bank.set(TIDEGATE_KMS_KEY=f"{second}-mistyped")
    with pytest.raises(KeysUnavailable, match="Vault has no such key"):
        set_up(bank.cluster, actor="ops", moved_from=first)
    bank.set(TIDEGATE_KMS_KEY=second)
    assert [set_up(bank.cluster, actor="ops", moved_from=first).changed for _ in range(2)] == [True, False]
    bank.set(VAULT_TOKEN=own_token)
    bank.assert_readable(sealed)
    assert f"an earlier copy is still on disk, under {first}" in bank.command("keys", "status")[0]


def test_a_keychain_that_was_altered_or_made_with_the_old_master_key_is_not_used(bank):
    forged = Sealed.of(Secrets(master=MASTER_KEY.encode(), wrapping_keys={1: bytes(32)}), Stage(generation=1), None)
    bank.move_under_kms()
    decryptor, real = Decryptor(bank.cluster), bank.latest(bank.keychain_topic)["secrets"]
    enforcer = bank.enforcer()
    for value, cause in [
        (forged.encode(), "not under a KMS key"),
        (orjson.dumps(real | {"stage": {"generation": 1}}), "has been altered"),
    ]:
        bank.kafka.send(bank.keychain_topic, value, key="secrets")
        with pytest.raises(KeysUnavailable, match=cause):
            Decryptor(bank.cluster)
        with pytest.raises(TidegateError, match="wrapping key 1 is not at hand"):
            bank.encrypt([1], enforcer)
    assert not bank.latest(bank.keys_topic)
    bank.kafka.delete(bank.keychain_topic)
    with pytest.raises(TidegateError, match="was deleted"):
        decryptor.decrypt("tg1:" + "A" * 70)


def test_a_rewritten_audit_log_is_found_without_a_head(bank):
    topic = f"{bank.prefix}audit.v1"
    bank.set(TIDEGATE_MASTER_KEY=None)
    unsigned = AuditLog(bank.cluster).append("ada", "create", "Route/a")
    bank.set(TIDEGATE_MASTER_KEY=MASTER_KEY)
    assert "no entry is signed" in bank.command("audit", "verify")[1]
    bank.move_under_kms()
    first_keychain = bank.latest(bank.keychain_topic)["secrets"]
    bank.rotate()
    output, errors = bank.command("audit", "verify")
    assert (output.split(",")[0], "signing began with entry 2" in errors) == ("intact: 5 entries", True)
    entries = values(bank.kafka.read(topic))
    actions = ["create", "keys.init", "keys.rotate", "keys.rotate.rewrap", "keys.rotate.done"]
    assert [each["action"] for each in entries] == actions

    def problems():
        return " ".join(AuditLog(bank.cluster).verify().problems)

    bank.kafka.send(bank.keychain_topic, first_keychain, key="secrets")
    assert "an earlier keychain was put back" in problems()
    for kept, cause in [(entries[:2], "copied from another topic"), ([unsigned.encode()], "rewritten or cut short")]:
        bank.kafka.send(bank.kafka.recreate(topic, config={"retention.ms": "-1"}), *kept)
        assert cause in problems()
    # A later entry with a good signature does not make the rewritten start good.
    AuditLog(bank.cluster).append("ada", "update", "Route/a")
    assert "rewritten or cut short" in bank.command("audit", "verify", exit_code=1)[0]


class _TokenReview(BaseHTTPRequestHandler):
    """Kubernetes, which says that every token is the worker's."""

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        user = {"username": "system:serviceaccount:data:tidegate", "uid": "1"}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(orjson.dumps({"status": {"authenticated": True, "user": user}}))


def test_vaults_logins(bank, hashivault, tmp_path):
    policy, root = bank.name_a_kms_key().removeprefix("hashivault://"), hashivault.root
    bank.set(VAULT_TOKEN=None, HOME=str(tmp_path))
    kms = configured_kms()
    with pytest.raises(KeysUnavailable, match="there is no login"):
        kms.wrap(b"a key")
    bank.set(VAULT_TOKEN="a-secret\ntoken")
    with pytest.raises(KeysUnavailable, match="no token has") as refused:
        kms.wrap(b"a key")
    assert "a-secret" not in str(refused.value)

    root.sys.enable_auth_method("approle")
    root.auth.approle.create_or_update_approle("worker", token_policies=[policy])
    secret = root.auth.approle.generate_secret_id("worker")["data"]["secret_id"]
    (tmp_path / "secret").write_text(f"\ufeff{secret}\r\n")
    role = root.auth.approle.read_role_id("worker")["data"]["role_id"]
    bank.set(VAULT_TOKEN=None, VAULT_ROLE_ID=role, VAULT_SECRET_ID_FILE=str(tmp_path / "secret"))
    wrapped = kms.wrap(b"a key")

    account = {"namespace": "data", "serviceaccount": {"name": "tidegate", "uid": "1"}}
    (tmp_path / "jwt").write_text(
        jwt.encode({"kubernetes.io": account}, ec.generate_private_key(ec.SECP256R1()), "ES256")
    )
    bank.set(VAULT_ROLE_ID=None, VAULT_KUBERNETES_ROLE="worker", VAULT_KUBERNETES_TOKEN_FILE=str(tmp_path / "jwt"))
    with HTTPServer(("127.0.0.1", 0), _TokenReview) as cluster:
        threading.Thread(target=cluster.handle_request, daemon=True).start()
        root.sys.enable_auth_method("kubernetes")
        host = f"http://127.0.0.1:{cluster.server_port}"
        root.write_data("auth/kubernetes/config", data={"kubernetes_host": host, "disable_local_ca_jwt": True})
        root.auth.kubernetes.create_role("worker", ["tidegate"], ["data"], policies=[policy])
        assert kms.unwrap(wrapped) == b"a key"
