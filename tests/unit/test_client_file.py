import random
import re

import pytest
import trustme

from tests.conftest import ROOT
from tests.support.secure import Identity
from tidegate.cli.registry_options import RegistryOptions
from tidegate.errors import UsageError
from tidegate.kafka import KafkaSettings, jaas

PLAIN = "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required"
OAUTH = "sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"
SAMPLE = rf"""# Connection
bootstrap.servers=cloud.example.test\:9092
security.protocol : SASL_SSL
sasl.mechanism PLAIN
{PLAIN} \
    username='$ConnectionString' \
    password="a\\"b;c=\u00e9\\\\";
! Advice
ssl.endpoint.identification.algorithm=
max.request.size=1000000
fetch.max.wait.ms=250
consumer.group.protocol=CONSUMER
acks=all
group.id=sample
producer.acks=1
key.serializer=org.apache.kafka.common.serialization.StringSerializer

schema.registry.url=https\://registry.example.test
basic.auth.credentials.source=USER_INFO
schema.registry.basic.auth.user.info=key:secret
schema.registry.ssl.truststore.location=registry.p12
"""


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "client.properties").write_bytes(text.encode())
        return KafkaSettings.from_options(file=tmp_path / "client.properties", **options)

    return read


@pytest.mark.parametrize("text", [SAMPLE, "\ufeff" + SAMPLE.replace("\n", "\r\n"), SAMPLE.replace("\n", "\r")])
def test_a_java_file_is_translated(read, caplog, text):
    settings = read(text)
    assert settings.properties == {
        "bootstrap.servers": "cloud.example.test:9092",
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "PLAIN",
        "sasl.username": "$ConnectionString",
        "sasl.password": 'a"b;c=é\\',
        "ssl.endpoint.identification.algorithm": "none",
        "producer.message.max.bytes": "1000000",
        "fetch.wait.max.ms": "250",
        "consumer.group.protocol": "consumer",
        "acks": "all",
    }
    assert settings.registry_properties == {
        "schema.registry.url": "https://registry.example.test",
        "basic.auth.credentials.source": "USER_INFO",
        "schema.registry.basic.auth.user.info": "key:secret",
        "schema.registry.ssl.truststore.location": "registry.p12",
    }
    assert caplog.text.endswith("uses: group.id, key.serializer, producer.acks\n")
    settings.check()


@pytest.mark.parametrize("more", ["", "schema.registry.url=http://r\n", "group.id=sample\n"])
def test_a_librdkafka_file_is_still_literal(read, more):
    given = {
        "sasl.password": '"a\\nb\\u12: c\\',
        "ssl.ca.location": r"C:\temp\ca.pem",
        "ssl.keystore.location": "left-to-librdkafka.p12",
        "ssl.keystore.password": "\\\\",
        "retries": "7",
        "producer.topic.request.timeout.ms": "9",
    }
    text = "".join(f"{name} = {value}\n" for name, value in given.items())
    assert read(text + more).properties == {"bootstrap.servers": "localhost:9092", **given}


def test_a_variable_needs_no_escapes_and_may_hold_the_whole_module(read, monkeypatch):
    monkeypatch.setenv("SECRET", "a\"b'\\ ${c};")
    monkeypatch.setenv("MODULE", 'a.PlainLoginModule required username="u" password="${c}";')
    for quote in ('"', ""):
        text = f"{PLAIN} username=u password={quote}${{SECRET}}{quote};"
        assert read(text).properties["sasl.password"] == "a\"b'\\ ${c};"
    assert read("sasl.jaas.config=${MODULE}").properties["sasl.password"] == "${c}"


def test_client_credentials_and_the_registrys_inherited_login(read):
    text = (
        f"{OAUTH} clientId='me' clientSecret='s' scope='kafka' extension_logicalCluster='lkc-1' "
        "extension_identityPoolId='pool-1';\nsasl.oauthbearer.token.endpoint.url=https://login.example.test\n"
        "bearer.auth.credentials.source=SASL_OAUTHBEARER_INHERIT\nbearer.auth.scope=registry\n"
        "schema.registry.url=https://registry.example.test\n"
    )
    settings = read(text)
    assert settings.properties["sasl.oauthbearer.method"] == "oidc"
    assert settings.properties["sasl.oauthbearer.extensions"] == "logicalCluster=lkc-1,identityPoolId=pool-1"
    registry = RegistryOptions().settings(settings)
    assert (registry.oauth_url, registry.identity_pool) == ("https://login.example.test", "pool-1")
    assert (registry.client_id, registry.client_secret, registry.scope) == ("me", "s", "registry")
    by_command = read(f"{text}sasl.login.callback.handler.class=com.example.Own", token_command="echo")
    assert "sasl.oauthbearer.client.secret" not in by_command.properties
    assert by_command.properties["sasl.oauthbearer.extensions"] == settings.properties["sasl.oauthbearer.extensions"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("hunter2", "expected name=value"),
        ('password="hunter2";', "to continue the line above"),
        ("sasl.pasword=hunter2", 'No such configuration property: "sasl.pasword"'),
        ("linger.ms=soon", "Invalid value"),
        (r"ssl.truststore.location=C:\users\hunter2", "write a backslash itself as"),
        ("ssl.truststore.location=absent.p12", "cannot read the file"),
        ("ssl.keystore.certificate.chain=hunter2", "holds no private key"),
        ("config.providers=file", "write a secret as ${VARIABLE}"),
        ("client.id=${TIDEGATE_UNSET}", "TIDEGATE_UNSET is not set"),
        (f"{PLAIN} username='{{{{ CLUSTER_API_KEY }}}}';", "still has the placeholder {{ CLUSTER_API_KEY }}"),
        (f"{PLAIN} username='u' password='hunter2;", "a quote that is not closed"),
        (f"{PLAIN} username='u' password='a'hunter2='b';", "has an option that Tidegate cannot follow"),
        (f"{PLAIN} username='u' password=a hunter2;", "is not of the form"),
        (f"{PLAIN} password='hunter2';", "has no username"),
        (f"{PLAIN}; Other required;", "only one login module"),
        ("sasl.jaas.config=a.ScramLoginModule required username=u password=hunter2;", "SCRAM also needs"),
        ("sasl.jaas.config=a.ScramLoginModule required tokenauth=true;", "delegation token"),
        ("sasl.jaas.config=a.Krb5LoginModule required;", "Kerberos needs"),
        ("sasl.jaas.config=a.hunter2 required;", "a login module other than"),
        (f"{OAUTH};", "or --kafka-token-command"),
        (f"{OAUTH} oauth.refresh.token=hunter2;", "the option oauth.refresh.token"),
        ("sasl.login.callback.handler.class=com.example.Own", "use --kafka-token-command"),
    ],
)
def test_the_rest_is_refused_with_its_line_and_cause(read, line, words):
    with pytest.raises(UsageError, match=rf"client\.properties:4: .*{re.escape(words)}") as caught:
        read(f"# note\r\nkey.serializer=a.\\\r\n  B\r\n{line}\r\n")
    assert "hunter2" not in str(caught.value)


def test_half_a_login_is_named(read, caplog):
    read(f'{PLAIN} username="a" password="b";')
    assert "is not used unless security.protocol" in caplog.text
    with pytest.raises(UsageError, match="SASL needs a login"):
        read("security.protocol=SASL_PLAINTEXT").check()


def test_a_librdkafka_file_may_still_not_weaken_the_guarantee(read):
    with pytest.raises(UsageError, match=r'client\.properties:2: the Kafka setting "acks" is refused'):
        read("linger.ms=1\nacks=1")


def test_a_jks_store_under_librdkafkas_own_name_gets_the_command_too(read, tmp_path):
    (tmp_path / "me.jks").write_bytes(b"\xfe\xed\xfe\xed\0\0\0\2")
    with pytest.raises(UsageError, match=r"properties:1: .* keytool -importkeystore .* -deststoretype PKCS12"):
        read(f"ssl.keystore.location={tmp_path}/me.jks\nssl.keystore.password=p")


def test_each_platforms_settings_in_the_manual_are_read(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    me = Identity(trustme.CA(), "me")
    (tmp_path / "client.keystore.p12").write_bytes(me.pkcs12("secret"))
    (tmp_path / "ca.pem").write_text(me.chain_pem)
    files = re.findall(r"```properties\n(.*?)```", (ROOT / "docs/platforms.md").read_text(), re.DOTALL)
    assert len(files) >= 5
    for text in files:
        for variable in re.findall(r"\$\{(\w+)\}", text):
            monkeypatch.setenv(variable, "secret")
        settings = read(text)
        settings.check()
        assert bool(RegistryOptions().settings(settings)) == ("schema.registry.url" in text)


def test_any_jaas_value_comes_back_and_any_text_is_parsed_or_refused():
    draw, letters = random.Random(1), "ab1 \t\"'\\;=/*${}é"
    for _ in range(2000):
        value, quote = "".join(draw.choices(letters, k=draw.randrange(12))), draw.choice("\"'")
        quoted = value.replace("\\", "\\\\").replace(quote, f"\\{quote}")
        assert jaas.parse(f"a.B Required /* c */ x = {quote}{quoted}{quote}; // d") == ("B", {"x": value})
        try:
            assert jaas.parse(f"B required {value}")[0] == "B"
        except ValueError as error:
            assert "é" not in str(error)  # noqa: PT017
    assert jaas.parse(r'B optional x="\101\n\q"') == ("B", {"x": "A\nq"})
