"""A registry's settings, from the names that Confluent's Java client gives them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tidegate.errors import UsageError
from tidegate.keystores import pem_of
from tidegate.registry.client import registry_urls
from tidegate.registry.settings import RegistrySettings

_PREFIX = "schema.registry."
# For each field: its name for the registry, and librdkafka's name for the login that a registry can inherit.
_OAUTH = {
    "oauth_url": ("bearer.auth.issuer.endpoint.url", "sasl.oauthbearer.token.endpoint.url"),
    "client_id": ("bearer.auth.client.id", "sasl.oauthbearer.client.id"),
    "client_secret": ("bearer.auth.client.secret", "sasl.oauthbearer.client.secret"),
    "scope": ("bearer.auth.scope", "sasl.oauthbearer.scope"),
}


def combined(given: RegistrySettings, properties: Mapping[str, str], kafka: Mapping[str, str]) -> RegistrySettings:
    """What is `given`, and the rest from a file's `properties`. `kafka` has the login to that file's cluster.

    A file's settings hold only for the registry that the file names.
    """
    own = {name.removeprefix(_PREFIX): value for name, value in properties.items() if value}
    if not (named := own.get("url")) or not _is_within(given.urls or named, named):
        return given
    found: dict[str, Any] = {
        "urls": named,
        "logical_cluster": own.get("bearer.auth.logical.cluster"),
        "identity_pool": own.get("bearer.auth.identity.pool.id"),
    }
    if not (given.basic_auth or given.token or (given.urls and any(url.userinfo for url in registry_urls(given.urls)))):
        login = _login(own, kafka)
        # Flags may complete the file's OAuth, but its secret goes to no other token endpoint.
        endpoint = login.get("oauth_url")
        if not any(getattr(given, name) for name in _OAUTH) or (endpoint and given.oauth_url in (None, endpoint)):
            found |= {name: value or found.get(name) for name, value in login.items()}
    stores = {"ssl.trust": given.ca_file, "ssl.key": given.cert_file}
    replaced = tuple(_PREFIX + start for start, flag in stores.items() if flag)
    pem = pem_of({name: value for name, value in properties.items() if not name.startswith(replaced)}, _PREFIX)
    found |= {"ca_pem": pem.authorities, "cert_pem": pem.chain and pem.key and pem.chain + pem.key}
    return replace(given, **{name: value for name, value in found.items() if value and not getattr(given, name)})


def _is_within(urls: str, named: str) -> bool:
    """A longer path, such as that of a context, is still the same registry."""
    bases = [str(url.copy_with(userinfo=b"")) for url in registry_urls(named)]
    return all(str(url.copy_with(userinfo=b"")).startswith(tuple(bases)) for url in registry_urls(urls))


def _login(own: Mapping[str, str], kafka: Mapping[str, str]) -> dict[str, str | None]:
    def required(name: str) -> str:
        if name not in own:
            raise UsageError(f"the schema registry's settings in the Kafka settings file lack {name}")
        return own[name]

    basic, bearer = own.get("basic.auth.credentials.source", "").upper(), own.get("bearer.auth.credentials.source", "")
    if basic and bearer:
        raise UsageError("give only one of basic.auth.credentials.source and bearer.auth.credentials.source")
    match basic, bearer.upper():
        case "USER_INFO", _:
            return {"basic_auth": required("basic.auth.user.info")}
        case "SASL_INHERIT", _:
            if not (kafka.get("sasl.username") and kafka.get("sasl.password")):
                raise UsageError("basic.auth.credentials.source is SASL_INHERIT, and Kafka's login has no password")
            return {"basic_auth": f"{kafka['sasl.username']}:{kafka['sasl.password']}"}
        case "URL", _:
            # Those of the file's URL, for a flag that names the same registry without them.
            url = registry_urls(own["url"])[0]
            return {"basic_auth": f"{url.username}:{url.password}" if url.userinfo else None}
        case "", "":
            return {"basic_auth": own.get("basic.auth.user.info")}
        case _, "STATIC_TOKEN":
            return {"token": required("bearer.auth.token")}
        case _, "OAUTHBEARER":
            required(_OAUTH["oauth_url"][0])
            return {field: own.get(name) for field, (name, _) in _OAUTH.items()}
        case _, "SASL_OAUTHBEARER_INHERIT":
            pairs = (each.partition("=") for each in kafka.get("sasl.oauthbearer.extensions", "").split(","))
            pool = {name.strip(): value for name, _, value in pairs}.get("identityPoolId")
            login = {field: own.get(name) or kafka.get(inherited) for field, (name, inherited) in _OAUTH.items()}
            if not login["oauth_url"]:
                raise UsageError(f"bearer.auth.credentials.source is {bearer}, and Kafka's login has no token endpoint")
            return login | {"identity_pool": own.get("bearer.auth.identity.pool.id") or pool}
    if basic:
        raise UsageError("basic.auth.credentials.source must be USER_INFO, URL or SASL_INHERIT")
    raise UsageError(
        "bearer.auth.credentials.source must be STATIC_TOKEN, OAUTHBEARER or SASL_OAUTHBEARER_INHERIT;"
        " the others need Java's classes"
    )
