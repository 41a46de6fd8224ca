"""The file of --kafka-config, in librdkafka's terms or the Java client's, as settings for librdkafka."""

import functools
import logging
import re
from dataclasses import dataclass, field
from pathlib import Path

from tidegate.kafka.java_login import JAAS, LOGIN_CLASSES, java_login
from tidegate.kafka.java_names import BOILERPLATE, IMPOSSIBLE, JAVA_ONLY, RENAMED, RESPELT
from tidegate.kafka.owned_settings import refusal, split_role
from tidegate.kafka.properties import REGISTRY_PREFIXES, Entry, complaint, read_entries
from tidegate.keystores import STORE_SETTINGS, StoreError, is_java_store, pem_of

log = logging.getLogger("tidegate")

_PLACEHOLDER = re.compile(r"\{\{ *[A-Z_]+ *\}\}")


@dataclass(repr=False)
class ClientFile:
    properties: dict[str, str] = field(default_factory=dict)
    registry: dict[str, str] = field(default_factory=dict)
    # The login module's options, if the file logs in by MSK IAM.
    msk_iam: dict[str, str] | None = None
    passed_over: list[str] = field(default_factory=list)


def read_client_file(file: Path, *, has_login: bool = False) -> ClientFile:
    """Logs what it passes over. With `has_login`, the command line says where tokens come from."""
    entries, is_java = read_entries(file)
    by_role: dict[str, dict[str, Entry]] = {}
    for entry in entries:
        role, name = split_role(entry.name)
        by_role.setdefault(role, {})[name] = entry
        # librdkafka has this name too, but only for PKCS12.
        is_java = is_java or (name == "ssl.keystore.location" and is_java_store(Path(entry.value)))
    read = ClientFile()
    for role, own in by_role.items():
        if is_java:
            _read_java(read, role, own, has_login=has_login)
        else:
            for name, entry in own.items():
                _take(read, entry, role, name, entry.value, is_java=False)
    if read.passed_over:
        _say_once(f"{file}: passed over what only a Java client or another application uses", *read.passed_over)
    return read


@functools.cache
def _say_once(text: str, *names: str) -> None:
    log.warning("%s: %s", text, ", ".join(names))


def _read_java(read: ClientFile, role: str, entries: dict[str, Entry], *, has_login: bool) -> None:
    for name, entry in entries.items():
        if placeholder := _PLACEHOLDER.search(entry.text):
            raise entry.error(f"{entry.name} still has the placeholder {placeholder[0]}")
        if name in IMPOSSIBLE:
            raise entry.error(f"{entry.name} {IMPOSSIBLE[name]}")
        if JAVA_ONLY.fullmatch(name):
            read.passed_over.append(entry.name)
        elif name not in (JAAS, *LOGIN_CLASSES, *STORE_SETTINGS):
            own_role, renamed = split_role(RENAMED.get(name, name))
            _take(read, entry, role or own_role, renamed, RESPELT.get((name, entry.value), entry.value), is_java=True)
    login = java_login(entries, has_login=has_login)
    read.properties |= {role + name: value for name, value in (login.properties | _stores(entries)).items()}
    if login.msk_iam is not None:
        read.msk_iam = login.msk_iam


def _take(read: ClientFile, entry: Entry, role: str, name: str, value: str, *, is_java: bool) -> None:
    if name.startswith(REGISTRY_PREFIXES):
        read.registry[name] = value
    elif cause := refusal(role + name, value):
        if not is_java and name not in BOILERPLATE:
            raise entry.error(cause)
        read.passed_over.append(entry.name)
    elif cause := complaint(name, value):
        raise entry.error(cause)
    else:
        read.properties[role + name] = value


def _stores(entries: dict[str, Entry]) -> dict[str, str]:
    given = {name: entries[name].value for name in STORE_SETTINGS & entries.keys()}
    try:
        pem = pem_of(given)
    except StoreError as error:
        raise (entries.get(error.setting) or entries["ssl.keystore.certificate.chain"]).error(str(error)) from None
    settings = {"ssl.ca.pem": pem.authorities, "ssl.certificate.pem": pem.chain, "ssl.key.pem": pem.key}
    # Without a store, it is for a key that librdkafka's own settings name.
    settings["ssl.key.password"] = None if pem.key else given.get("ssl.key.password")
    return {name: value for name, value in settings.items() if value}
