"""Reading, refusing, verifying and following bundles."""

import gzip
import io
import ssl
import tarfile

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from tests.support import opa
from tests.support.bundle_server import BundleServer
from tests.support.kafka import eventually
from tests.support.resources import rego, resource, write
from tests.unit.rego.conftest import judge, outcomes
from tidegate import Enforcer, PolicyError
from tidegate.policies import load as load_policies

V1 = "package kafka\n\nfilter if input.country in data.lists.blocked\n"
V0 = "package kafka\n\ndefault filter = false\n\nfilter {\n\tdata.lists.blocked[_] == input.country\n}\n"
FILES = {"kafka/policy.rego": V1, "lists/data.json": {"blocked": ["KP"]}}
COUNTRIES = [{"country": "KP"}, {"country": "SE"}]


@pytest.fixture
def filtering(enforcer):
    def make(address, entrypoint="kafka/filter", **spec):
        spec["bundleUri" if "://" in str(address) else "bundlePath"] = str(address)
        return enforcer(rego("opa", "t", filteringEntrypoint=entrypoint, **spec))

    return make


def saved(path, content):
    path.write_bytes(content)
    return path


def refusal(load, *arguments, **spec):
    with pytest.raises(PolicyError) as error:
        load(*arguments, **spec)
    return str(error.value)


@pytest.mark.parametrize(("source", "options"), [(V1, []), (V0, ["--v0-compatible"])], ids=["v1", "v0"])
def test_a_folder_a_source_bundle_and_a_wasm_bundle_agree(tmp_path, filtering, source, options):
    folder = opa.write_folder(tmp_path / "b", FILES | {"kafka/policy.rego": source})
    built = [opa.build(folder, "kafka/filter", wasm=wasm, options=options) for wasm in (False, True)]
    for path in [folder, *(saved(tmp_path / f"{number}.tar.gz", each) for number, each in enumerate(built))]:
        assert outcomes(filtering(path), *COUNTRIES) == ["drop", "forward"]


def test_a_module_needs_no_export_of_abi_1_3(tmp_path, filtering):
    files = opa.unpack(opa.build(opa.write_folder(tmp_path / "b", FILES), "kafka/filter"))
    for export in [b"opa_value_free", b"opa_heap_blocks_stash", b"opa_heap_blocks_restore", b"opa_heap_stash_clear"]:
        assert export in files["/policy.wasm"]
        files["/policy.wasm"] = files["/policy.wasm"].replace(export, export.upper())
    assert outcomes(filtering(saved(tmp_path / "old.tar.gz", opa.pack(files))), *COUNTRIES) == ["drop", "forward"]


def test_a_bundle_may_lie_among_the_policy_files_as_an_editor_saved_it(tmp_path):
    files = {"opa/policy.rego": "\ufeff\r\n" + V1.replace("\n", "\r\n"), "opa/.hidden/broken.rego": "{"}
    files["opa/lists/data.yaml"] = "\ufeffblocked: [KP]\r\nkind: ${NOT_A_VARIABLE}\r\n"
    opa.write_folder(tmp_path, files)
    write(tmp_path / "policy.yaml", rego("opa", "t", bundlePath="opa", filteringEntrypoint="kafka/filter"))
    assert outcomes(Enforcer.from_path(tmp_path), *COUNTRIES) == ["drop", "forward"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("filter if {\n\tinput.a ==\n}", "policy.rego:5"),
        ("filter {\n\tinput.a\n}\nother {\n\t)\n}", "policy.rego:6"),
        ("filter if {\n\tx > 1\n}", "policy.rego:4"),
        ('filter if $"{input.a" == ""', "policy.rego:3"),
        ("filter if startwith(input.a, 1)", 'did you mean "startswith"?'),
        ("filter if startswith(input.a)", '"startswith" takes 2 arguments, not 1'),
        ("filter if other\nother if filter", "recursive"),
        ("import future.keywords.not\nfilter if not input.a", "only in Wasm"),
        ("filtre if true", "names no rule\n  --> POLICY:1"),
    ],
)
def test_bad_source_is_refused_with_its_file_and_line(tmp_path, filtering, capfd, source, message):
    path = saved(tmp_path / "policy.rego", f"package kafka\n\n{source}\n".encode())
    assert message.replace("POLICY", str(tmp_path / "policy.yaml")) in refusal(filtering, path)
    assert capfd.readouterr().err == ""


def test_what_a_policy_needs_and_cannot_have_is_refused_by_name(bundle, filtering):
    network = 'filter if http.send({"method": "get", "url": "http://127.0.0.1"}).status_code == 200'
    assert '"http.send" needs the network' in refusal(filtering, bundle(network, "filter"))
    assert '"graphql.is_valid"' in refusal(filtering, bundle('filter if graphql.is_valid(input.a, "")', "filter"))
    unused = bundle(network.replace("filter", "other", 1) + "\nfilter := true", "filter")
    assert outcomes(filtering(unused), {}) == ["drop"]
    assert 'did you mean "kafka/filter"?' in refusal(filtering, unused, "kafka/filtr")


def test_numeric_keys_that_wasm_would_miss_are_named(tmp_path, filtering, caplog):
    folder = opa.write_folder(tmp_path / "b", FILES | {"ids/data.json": {"42": True}})
    filtering(saved(tmp_path / "b.tar.gz", opa.build(folder, "kafka/filter")))
    assert "has numeric keys" in caplog.text


def archive(*members):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w:gz") as tar:
        for name, kind in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, "outside.rego"
            tar.addfile(member, io.BytesIO())
    return output.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a whole .tar.gz"),
        (opa.pack({"a.rego": V1.encode()})[:-5], "not a whole .tar.gz"),
        (gzip.compress(bytes(65 << 20), 1), "limit of 64 MiB"),
        (archive(*((f"{number}.txt", tarfile.REGTYPE) for number in range(10_001))), "10,000 files"),
        (archive(("../outside.rego", tarfile.REGTYPE)), "outside itself"),
        (archive(("a.rego", tarfile.SYMTYPE)), "as a link"),
        (archive(("a.rego", tarfile.REGTYPE), ("./a.rego", tarfile.REGTYPE)), "twice"),
        (opa.pack({"\udcff.rego": V1.encode()}), "not printable UTF-8"),
        (opa.pack({"README": b""}), "no .rego file"),
        (opa.pack({"patch.json": b"{}"}), "delta bundles"),
        (opa.pack({"policy.wasm": b"\0asm\1\0\0\0"}), "not a usable OPA module"),
        (opa.pack({"a.rego": b"package \xff"}), "a.rego:1:9"),
        (opa.pack({"a.rego": V1.encode(), "a/data.json": b'{\n"a": }'}), "a/data.json:2"),
        (opa.pack({"a.rego": V1.encode(), "data.yaml": b""}), "one YAML document"),
        (opa.pack({"a.rego": V1.encode(), "data.json": b"[" * 100_000}), "nests too deeply"),
        (opa.pack({"a.rego": V1.encode(), "data.yaml": b"a: 1\ncountry: NO"}), "data.yaml:2:10"),
        (opa.pack({"a.rego": V1.encode(), "data.json": b'{"a":1}', "a/data.json": b"{}"}), "the same place"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_archive_is_refused_and_nothing_is_written(tmp_path, filtering, content, message):
    (tmp_path / "inner").mkdir()
    assert message in refusal(filtering, saved(tmp_path / "inner/b.tar.gz", content))
    assert sorted(each.name for each in tmp_path.rglob("*")) == ["b.tar.gz", "inner", "policy.yaml"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"filteringEntrypoint": "a"}, 'either "bundlePath" or "bundleUri"'),
        ({"bundlePath": "a"}, '"filteringEntrypoint", "maskingEntrypoint" or'),
        ({"bundleUri": "file:///a", "filteringEntrypoint": "a"}, "http or https"),
        ({"bundlePath": "a", "filteringEntrypoint": "a", "publicKeyFile": None}, "an empty publicKeyFile"),
        ({"bundlePath": "a", "filteringEntrypoint": "a", "signatureScope": "s"}, 'without "publicKeyFile"'),
        ({"bundlePath": "absent", "filteringEntrypoint": "a"}, "cannot read the bundle"),
    ],
)
def test_a_policy_that_cannot_work_does_not_load(enforcer, spec, message):
    assert message in refusal(enforcer, rego("opa", "t", **spec))


def test_a_bundle_does_not_go_with_another_rule_type(enforcer):
    rule = resource("DataQualityRule", "r", type="Cel", celExpression="true", bundlePath="a")
    assert '"bundlePath" does not go with "type: Cel"' in refusal(enforcer, rule)


def key_pair(folder, name, key):
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    return saved(folder / f"{name}.key", private), str(saved(folder / f"{name}.pem", public))


@pytest.mark.parametrize("algorithm", ["RS256", "ES256"])
def test_a_public_key_makes_a_valid_signature_mandatory(tmp_path, filtering, evaluator, algorithm):
    (private, public), (_, other) = (
        key_pair(
            tmp_path,
            name,
            rsa.generate_private_key(65537, 2048) if "R" in algorithm else ec.generate_private_key(ec.SECP256R1()),
        )
        for name in ("ours", "theirs")
    )
    data = '{"z": 1.10, "a": ["<é>\\u2028\\n", 1e3, 123456789012345678901234567890]}'
    folder = opa.write_folder(tmp_path / "b", FILES | {"more/data.json": data})
    signing = ["--signing-key", private, "--signing-alg", algorithm, "--revision", "7"]
    signed = opa.unpack(opa.build(folder, "kafka/filter", wasm=evaluator == "wasm", options=signing))

    def load(files, key=public, **spec):
        return filtering(
            saved(tmp_path / "b.tar.gz", opa.pack(files)), publicKeyFile=key, signatureAlgorithm=algorithm, **spec
        )

    def without(name):
        return {known: content for known, content in signed.items() if known != name}

    assert outcomes(load(signed), *COUNTRIES) == ["drop", "forward"]
    assert "is not valid for" in refusal(load, signed, other)
    assert "scope" in refusal(load, signed, signatureScope="write")
    assert "is not signed" in refusal(load, without("/.signatures.json"))
    assert "a signed file is missing" in refusal(load, without("/data.json"))
    assert "not in the signature" in refusal(load, signed | {"/more.rego": b"package more"})
    assert "one signature" in refusal(load, signed | {"/.signatures.json": b'{"signatures": []}'})
    for name in signed.keys() - {"/.signatures.json"}:
        changed = signed[name].replace(b"KP", b"SE").replace(b"7", b"8").replace(b"kafka", b"kafkb")
        assert "changed after it was signed" in refusal(load, signed | {name: changed})


def versioned(number):
    return f'package kafka\nfilter := false\nmasks := {{"v": {number}}}\n'.encode()


def version_of(enforcer):
    return judge(enforcer, {"v": 0})[0].value


def test_a_changed_file_is_followed_and_a_bad_one_keeps_the_last_good(tmp_path, filtering, caplog):
    # As Kubernetes mounts a ConfigMap: the files are links through a link that is swapped.
    mount = tmp_path / "mount"

    def publish(name, content):
        (mount / name).mkdir(parents=True)
        (mount / name / "policy.rego").write_bytes(content)
        (mount / "..next").symlink_to(name)
        (mount / "..next").replace(mount / "..data")

    publish("..1", versioned(1))
    (mount / "policy.rego").symlink_to("..data/policy.rego")
    enforcer = filtering(mount, maskingEntrypoint="kafka/masks")
    for name, bad, logged in [("..2", versioned(2)[:-5], "policy.rego:3"), ("..3", versioned(3)[:30], "names no rule")]:
        publish(name, bad)
        eventually(lambda logged=logged: logged in caplog.text)
        assert version_of(enforcer) == b'{"v":1}'
    publish("..4", versioned(4))
    eventually(lambda: version_of(enforcer) == b'{"v":4}')


def test_an_unexpected_failure_shows_as_the_error_until_the_bundle_loads(tmp_path, filtering, monkeypatch):
    bundle = saved(tmp_path / "policy.rego", versioned(1))
    enforcer = filtering(bundle, maskingEntrypoint="kafka/masks")
    [watcher] = enforcer._plans.policies.feeds
    with monkeypatch.context() as patch:
        patch.setattr("tidegate.policies.bundles.watcher.compile_bundle", lambda *_: 1 / 0)
        bundle.write_bytes(versioned(2))
        eventually(lambda: watcher._thread.failures_in_a_row >= 2)
        assert "unexpected ZeroDivisionError" in str(watcher.error)
        assert version_of(enforcer) == b'{"v":1}'
    eventually(lambda: not watcher.error)
    assert version_of(enforcer) == b'{"v":2}'
    watcher.stop()
    eventually(lambda: not watcher._thread.is_alive())


def test_an_edit_of_the_policy_keeps_the_last_good_bundle_unless_it_asks_for_a_signature(tmp_path):
    bundle, file = saved(tmp_path / "policy.rego", versioned(1)), tmp_path / "policy.yaml"
    spec = {"bundlePath": bundle.name, "filteringEntrypoint": "kafka/filter"}
    earlier = load_policies(write(file, rego("opa", "t", **spec)))
    bundle.write_text("broken")
    spec |= {"maskingEntrypoint": "kafka/masks", "pollBundleUriFrequencySeconds": 5}
    assert version_of(Enforcer(load_policies(write(file, rego("opa", "t", **spec)), earlier=earlier))) == b'{"v":1}'
    signed = write(file, rego("opa", "t", publicKeyFile="key.pem", **spec))
    assert "is not signed" in refusal(load_policies, signed, earlier=earlier)


def test_a_url_is_polled_with_its_etag_and_a_token_that_may_rotate(tmp_path, filtering, caplog):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with BundleServer(opa.pack({"a.rego": versioned(1)}), tls) as server:
        url = f"{server.url}?signature=secret"
        server.token = "secret-1"
        (tmp_path / "token").write_text("secret-1\n")
        assert "CERTIFICATE_VERIFY_FAILED" in refusal(filtering, url, tokenFile="token")
        unauthorized = refusal(filtering, url, caFile="ca.pem")
        assert "answered 401" in unauthorized
        spec = {"caFile": "ca.pem", "tokenFile": "token", "pollBundleUriFrequencySeconds": 0.1}
        enforcer = filtering(url, maskingEntrypoint="kafka/masks", **spec)
        eventually(lambda: server.statuses.count(304) >= 2)
        assert server.statuses.count(200) == 1

        server.token, server.bundle = "secret-2", opa.pack({"a.rego": versioned(2)})
        eventually(lambda: "the last good one stays in force" in caplog.text)
        assert version_of(enforcer) == b'{"v":1}'
        (tmp_path / "token").write_text("secret-2")
        eventually(lambda: version_of(enforcer) == b'{"v":2}')
    assert "secret" not in caplog.text + unauthorized


def test_a_server_that_is_silent_or_sends_too_much_is_given_up(filtering):
    with BundleServer(bytes(65 << 20)) as server:
        assert "limit of 64 MiB" in refusal(filtering, server.url)
        server.delay = 6
        assert "did not answer in time" in refusal(filtering, server.url)
