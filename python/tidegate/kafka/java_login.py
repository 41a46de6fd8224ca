"""A Java client's login module and its handler classes, in librdkafka's terms."""

import re
from dataclasses import dataclass, field

from tidegate.kafka import jaas
from tidegate.kafka.properties import Entry

JAAS = "sasl.jaas.config"
LOGIN_CLASSES = (
    "sasl.login.callback.handler.class",
    "sasl.client.callback.handler.class",
    "sasl.login.class",
    "sasl.oauthbearer.jwt.retriever.class",
)
_ENDPOINT = "sasl.oauthbearer.token.endpoint.url"
_MSK_CLASSES = {"IAMLoginModule", "IAMClientCallbackHandler", "IAMOAuthBearerLoginCallbackHandler"}
# Kafka's and Strimzi's for the client credentials grant, which librdkafka does itself.
_GRANT_CLASSES = {
    "OAuthBearerLoginCallbackHandler",
    "JaasClientOauthLoginCallbackHandler",
    "ClientCredentialsJwtRetriever",
    "DefaultJwtRetriever",
}
_PASSWORD_OPTIONS = {"username": "sasl.username", "password": "sasl.password"}
_GRANT_OPTIONS = {
    **dict.fromkeys(["clientId", "oauth.client.id"], "sasl.oauthbearer.client.id"),
    **dict.fromkeys(["clientSecret", "oauth.client.secret"], "sasl.oauthbearer.client.secret"),
    **dict.fromkeys(["scope", "oauth.scope"], "sasl.oauthbearer.scope"),
    "oauth.token.endpoint.uri": _ENDPOINT,
}
_MSK_OPTIONS = {"awsProfileName", "awsRoleArn", "awsRoleSessionName", "awsStsRegion", "awsDebugCreds", "awsMaxRetries"}


@dataclass(frozen=True, repr=False)
class JavaLogin:
    properties: dict[str, str] = field(default_factory=dict)
    # The login module's options, if it is MSK's.
    msk_iam: dict[str, str] | None = None


def java_login(entries: dict[str, Entry], *, has_login: bool) -> JavaLogin:
    """With `has_login`, tokens come from elsewhere, so whichever class would fetch them does not matter."""
    classes = {entries[name].value.rpartition(".")[2]: entries[name] for name in LOGIN_CLASSES if name in entries}
    chosen = entries.get("sasl.mechanism") or entries.get("sasl.mechanisms")
    if not (entry := entries.get(JAAS) or next(iter(classes.values()), chosen)):
        return JavaLogin()
    mechanism = chosen.value if chosen else None
    module, options = _module(entry) if JAAS in entries else ("", {})
    if _MSK_CLASSES & {module, *classes} or mechanism == "AWS_MSK_IAM":
        _only(entry, options, _MSK_OPTIONS)
        if {"awsProfileName", "awsRoleArn"} <= options.keys():
            raise entry.error(f"{JAAS} has both awsProfileName and awsRoleArn; name the profile in AWS_PROFILE")
        return JavaLogin({"sasl.mechanism": "OAUTHBEARER"}, options)
    for name, each in classes.items():
        if name and name not in _GRANT_CLASSES and not has_login:
            raise each.error(f"{each.name} is a Java class, which Tidegate cannot run; use --kafka-token-command")
    if module in ("PlainLoginModule", "ScramLoginModule"):
        return JavaLogin(_password_login(entry, options, mechanism, scram=module == "ScramLoginModule"))
    if module == "OAuthBearerLoginModule" or (not module and classes):
        return JavaLogin(_token_login(entry, options, has_endpoint=_ENDPOINT in entries, has_login=has_login))
    if module == "Krb5LoginModule":
        raise entry.error("Kerberos needs a librdkafka that was built with it, and that one's sasl.kerberos.* settings")
    if module:
        raise entry.error(f"{JAAS} names a login module other than those for PLAIN, SCRAM, OAUTHBEARER and MSK IAM")
    return JavaLogin()


def _module(entry: Entry) -> tuple[str, dict[str, str]]:
    # An option's variable is filled in last, so that a password needs no escapes.
    whole = entry.text.startswith("${")
    try:
        module, options = jaas.parse(entry.value if whole else entry.text)
    except ValueError as error:
        raise entry.error(f"{JAAS} {error}") from None
    return module, options if whole else {name: entry.expand(text) for name, text in options.items()}


def _password_login(entry: Entry, options: dict[str, str], mechanism: str | None, *, scram: bool) -> dict[str, str]:
    if options.pop("tokenauth", "").lower() == "true":
        raise entry.error("librdkafka cannot log in with a delegation token; use a SCRAM user's own password")
    _only(entry, options, {*_PASSWORD_OPTIONS, "serviceName"})
    for name in _PASSWORD_OPTIONS.keys() - options.keys():
        raise entry.error(f"{JAAS} has no {name}")
    if scram and not mechanism:
        raise entry.error("SCRAM also needs sasl.mechanism=SCRAM-SHA-256 or sasl.mechanism=SCRAM-SHA-512")
    login = {setting: options[name] for name, setting in _PASSWORD_OPTIONS.items()}
    return login | {"sasl.mechanism": mechanism or "PLAIN"}


def _token_login(entry: Entry, options: dict[str, str], *, has_endpoint: bool, has_login: bool) -> dict[str, str]:
    login = {"sasl.mechanism": "OAUTHBEARER"}
    if names := [name for name in options if name.startswith("extension_")]:
        pairs = (f"{name.removeprefix('extension_')}={options.pop(name)}" for name in names)
        login["sasl.oauthbearer.extensions"] = ",".join(pairs)
    if has_login:
        return login
    _only(entry, options, {*_GRANT_OPTIONS})
    login |= {_GRANT_OPTIONS[name]: value for name, value in options.items()}
    if not has_endpoint and _ENDPOINT not in login:
        raise entry.error(f"OAUTHBEARER needs either {_ENDPOINT} or --kafka-token-command")
    return login | {"sasl.oauthbearer.method": "oidc"}


def _only(entry: Entry, options: dict[str, str], known: set[str]) -> None:
    for name in sorted(options.keys() - known):
        # A password with a stray quote in it can end in something that looks like an option.
        which = f"the option {name}" if re.match(r"(aws|oauth\.|ssl\.|unsecured|user_)[\w.]*$", name) else "an option"
        raise entry.error(f"{JAAS} has {which} that Tidegate cannot follow; it takes {', '.join(sorted(known))}")
