import base64
import logging
import os
import pickle
import shlex
import sys
import threading
import time
from urllib.parse import parse_qs, urlsplit

import jwt
import orjson
import psutil
import pytest
from confluent_kafka import Producer

from tests.support.kafka import eventually
from tests.support.secure import sts
from tidegate.cli.kafka_options import RouteKafkaOptions
from tidegate.errors import UsageError
from tidegate.kafka import KafkaSettings, token_command
from tidegate.kafka.failures import LoginFailed
from tidegate.kafka.logins import Login, Token
from tidegate.kafka.msk_iam import MskIam
from tidegate.kafka.token_command import TokenCommand

MSK = "b-1.shop.abc123.c2.kafka.eu-central-1.amazonaws.com:9098"
LATER = 4_000_000_000
JWT = jwt.encode({"exp": LATER}, "k" * 32)


class Client:
    """Takes the place of librdkafka, to show what that would be given."""

    def __init__(self, config):
        self.config, self.ask = config, lambda: config["oauth_cb"]("")
        self.ask()


def printing(output):
    return shlex.join(["printf", "%s", output if isinstance(output, str) else orjson.dumps(output).decode()])


def client_of(settings):
    return settings.create(Client, "admin", {}, {})


@pytest.mark.parametrize(
    ("output", "value", "expires_at"),
    [
        (f"\ufeff{JWT}\r\n", JWT, LATER),
        ({"access_token": JWT}, JWT, LATER),
        ({"accessToken": "opaque", "expires_on": str(LATER)}, "opaque", LATER),
        ({"token": JWT, "expires_on": LATER + 1}, JWT, LATER),
    ],
)
def test_a_command_prints_a_jwt_or_json(output, value, expires_at):
    assert TokenCommand(printing(output))() == Token(value, expires_at)


def test_a_lifetime_counts_from_now():
    token = TokenCommand(printing({"access_token": JWT, "expires_in": 600}))()
    assert token.expires_at == pytest.approx(time.time() + 600, abs=30)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (printing(""), "neither a JWT alone nor"),
        (printing("Bearer hunter2"), "neither a JWT alone nor"),
        (printing({"access_token": ["hunter2"]}), "neither a JWT alone nor"),
        (printing('{"token": "hunter2'), "JSON that is not valid"),
        (printing("hunter2"), "a token with no expiry"),
        *((printing({"token": "t", "expires_on": each}), "not a number of") for each in ("hunter2", "nan", 2e12, [])),
        (printing({"token": "hunter2", "expires_in": -60}), "expired 60 s before it came"),
        ("sh -c 'echo hunter2; echo hunter2 >&2; exit 3'", '"sh" exited with status 3'),
        ("yes hunter2", "printed more than 64 KiB"),
    ],
)
def test_a_failing_command_says_why_and_shows_nothing(command, words, capfd):
    with pytest.raises(LoginFailed, match=words) as caught:
        client_of(KafkaSettings.from_options(token_command=command))
    assert "hunter2" not in f"{caught.value}{capfd.readouterr()}"


def test_a_command_that_hangs_is_ended_with_its_children(monkeypatch, tmp_path):
    monkeypatch.setattr(token_command, "_SECONDS", 0.5)
    with pytest.raises(LoginFailed, match="did not end within"):
        TokenCommand(f"sh -c 'sleep 60 & echo $! > {tmp_path}/child; wait'")()
    child = int((tmp_path / "child").read_text())
    eventually(lambda: not psutil.pid_exists(child) or psutil.Process(child).status() == "zombie", 10)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"token_command": " "}, "is empty"),
        ({"token_command": "echo 'hunter2"}, "not closed"),
        ({"token_command": "SECRET=hunter2 echo"}, "no shell runs"),
        ({"token_command": "echo hunter2 | cat"}, "no shell runs"),
        ({"token_command": "./absent hunter2"}, '"./absent" is not found'),
        ({"token_command": "echo", "auth": "aws-msk-iam"}, "not both"),
        ({"token_command": "echo", "options": ["security.protocol=SSL"]}, "security.protocol=SSL does not go with"),
        ({"token_command": "echo", "options": ["admin.sasl.mechanisms=PLAIN"]}, "PLAIN does not go with"),
        ({"token_command": "echo", "options": ["sasl.oauthbearer.method=oidc"]}, "oidc does not go with"),
        ({"token_command": "echo", "options": ["sasl.oauthbearer.extensions=auth=hunter2"]}, "name=value pairs"),
    ],
)
def test_a_login_that_cannot_work_is_refused_at_once(arguments, words):
    with pytest.raises(UsageError, match=words) as caught:
        KafkaSettings.from_options(**arguments)
    assert "hunter2" not in str(caught.value)


def test_clients_share_a_token_and_keep_it_while_its_renewal_hangs_or_fails(caplog):
    caplog.set_level(logging.INFO)
    calls, answering = [], threading.Event()

    def source():
        calls.append(time.time())
        if len(calls) == 1:
            return Token("first", time.time() + 1)
        answering.wait()
        if len(calls) < 4:
            raise LoginFailed("it is down")
        return Token("second", time.time() + 3600)

    settings = KafkaSettings({}, login=Login(source, "k:1"))
    one, other = client_of(settings), client_of(settings)
    assert eventually(lambda: one.ask()[0] == other.ask()[0] == "first" and len(calls) == 2)
    assert calls[1] - calls[0] >= 0.5
    answering.set()
    eventually(lambda: one.ask()[0] == "second")
    assert (other.ask()[0], len(calls), settings.login.problem) == ("second", 4, None)
    assert calls[3] - calls[2] >= 0.9
    assert caplog.messages == [
        "cannot get a token for Kafka at k:1: it is down; trying again",
        "got a token for Kafka at k:1",
    ]


def test_a_real_client_is_made_without_a_seconds_wait():
    settings = KafkaSettings.from_options(options=["bootstrap.servers="], token_command=printing(JWT))
    started = time.monotonic()
    for _ in range(5):
        settings.create(Producer, "producer", {}, {})
    assert time.monotonic() - started < 4
    with pytest.raises(UsageError, match="a Kafka setting is wrong"):
        settings.create(Producer, "producer", {"linger.ms": "soon"}, {})


def test_each_cluster_gets_only_its_own_login_in_another_process_too():
    near, far = (printing({"token": name, "expires_in": 60}) for name in ("near", "far"))
    given = {"kafka_options": ["sasl.oauthbearer.extensions=a=1, b=2"], "destination_bootstrap_servers": "far:1"}
    assert RouteKafkaOptions(kafka_token_command=near, **given).settings().destination.login is None
    assert RouteKafkaOptions(destination_kafka_token_command=far, **given).settings().login is None
    settings = RouteKafkaOptions(kafka_token_command=near, destination_kafka_token_command=far, **given).settings()
    for each in (settings, pickle.loads(pickle.dumps(settings))):
        assert client_of(each).ask()[::3] == ("near", {"a": "1", "b": "2"})
        assert client_of(each.destination).ask()[::3] == ("far", {})
        assert client_of(each).config["security.protocol"] == "SASL_SSL"


@pytest.fixture
def aws(monkeypatch, tmp_path):
    """No credentials, and nowhere to ask for any. Gives the file of profiles."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / name))
    return tmp_path / "AWS_SHARED_CREDENTIALS_FILE"


def signed(token):
    """The host, the key and the region of a token's URL."""
    url = urlsplit(base64.urlsafe_b64decode(token + "==").decode())
    query = parse_qs(url.query)
    assert query["Action"] == ["kafka-cluster:Connect"]
    key, _, region, *_ = query["X-Amz-Credential"][0].split("/")
    return url.hostname, key, region


@pytest.mark.parametrize(
    ("address", "region"),
    [
        (MSK, "eu-central-1"),
        ("boot-abc.c1.kafka-serverless.us-east-2.amazonaws.com:9098", "us-east-2"),
        ("kafka.example.test:9098", "ap-south-1"),
    ],
)
def test_msk_is_signed_for_the_clusters_own_region(aws, monkeypatch, address, region):
    for name, value in {"REGION": "ap-south-1", "ACCESS_KEY_ID": "MADEUP", "SECRET_ACCESS_KEY": "made-up"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    settings = KafkaSettings.from_options(address, auth="aws-msk-iam")
    for each in (settings, pickle.loads(pickle.dumps(settings))):
        assert signed(client_of(each).ask()[0]) == (f"kafka.{region}.amazonaws.com", "MADEUP", region)


def test_msks_java_file_names_a_profile_whose_keys_may_change(aws, tmp_path):
    (file := tmp_path / "client.properties").write_text(
        f"bootstrap.servers={MSK}\nsecurity.protocol=SASL_SSL\nsasl.mechanism=AWS_MSK_IAM\n"
        'sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required awsProfileName="shop";\n'
        "sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler\n"
    )
    source = MskIam(MSK, {"awsProfileName": "shop"})
    for key in ("OLD", "NEW"):
        aws.write_text(f"[shop]\naws_access_key_id={key}\naws_secret_access_key=made-up\n")
        assert signed(source().value)[1] == key
    client = client_of(KafkaSettings.from_options(file=file))
    assert (signed(client.ask()[0])[1], client.config["sasl.mechanism"]) == ("NEW", "OAUTHBEARER")


def test_msk_assumes_a_role_under_one_session_name(aws, monkeypatch):
    aws.write_text("[default]\naws_access_key_id=OWN\naws_secret_access_key=made-up\n")
    with sts() as (url, requests):
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-central-1")
        source = MskIam(MSK, {"awsRoleArn": "arn:aws:iam::000000000000:role/made-up"})
        assert [signed(source().value)[1] for _ in range(2)] == ["ASSUMED"] * 2
    assert [each["RoleSessionName"] for each in requests] == [["tidegate"]] * 2


def test_msk_says_what_is_missing(aws, monkeypatch):
    with pytest.raises(UsageError, match="set AWS_REGION"):
        KafkaSettings.from_options("kafka.example.test:9098", auth="aws-msk-iam")
    for options, words in [({}, "no AWS credentials were found"), ({"awsProfileName": "shop"}, r"profile \(shop\)")]:
        with pytest.raises(LoginFailed, match=words):
            MskIam(MSK, options)()
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    with pytest.raises(UsageError, match="needs the aws extra"):
        KafkaSettings.from_options(MSK, auth="aws-msk-iam")
