"""The syntax of a file of client settings: librdkafka's, whose values are literal, or Java's."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import javaproperties
from confluent_kafka import KafkaException, Producer

from tidegate.errors import UsageError
from tidegate.kafka.failures import error_of
from tidegate.kafka.owned_settings import split_role
from tidegate.textfile import expand_variables, read_text

REGISTRY_PREFIXES = ("schema.registry.", "basic.auth.", "bearer.auth.")
_NO_SETTING = "tidegate.no.setting"


@dataclass(frozen=True)
class Entry:
    # The file and the line.
    place: str
    name: str
    # With its variables still in it.
    text: str = field(repr=False)

    @property
    def value(self) -> str:
        return self.expand(self.text)

    def expand(self, text: str) -> str:
        try:
            return expand_variables(text)
        except KeyError as missing:
            raise self.error(f"the environment variable {missing.args[0]} is not set") from None

    def error(self, cause: str) -> UsageError:
        return UsageError(f"{self.place}: {cause}")


def read_entries(file: Path) -> tuple[list[Entry], bool]:
    """Also says whether it is a Java file. It is not, if librdkafka takes each line just as it stands."""
    if not (text := read_text(file)).strip():
        raise UsageError(f"{file} is empty")
    entries = []
    for number, line in enumerate(text.splitlines(), 1):
        if line.strip() and not line.lstrip().startswith(("#", "!")):
            if not (setting := name_and_value(line)) or not _is_literal(entry := Entry(f"{file}:{number}", *setting)):
                return list(_java_entries(file, text)), True
            entries.append(entry)
    return entries, False


def name_and_value(line: str) -> tuple[str, str] | None:
    name, equals, value = line.partition("=")
    return (name.strip(), value.strip()) if equals and len(name.split()) == 1 else None


def complaint(name: str, value: str) -> str | None:
    """What librdkafka has against one setting. It reads them in order, so the second keeps it from making a client."""
    try:
        Producer({name: value, _NO_SETTING: ""})
    except KafkaException as exception:
        return None if _NO_SETTING in (text := error_of(exception).str()) else text
    except (TypeError, AttributeError):
        return f'"{name}" takes a Python object, which no file can give'
    except ValueError:
        # It depends on another setting, and is checked when a client is made.
        pass
    return None


def _is_literal(entry: Entry) -> bool:
    name = split_role(entry.name)[1]
    # No address has a backslash, but Java writes one before a colon.
    if name in ("bootstrap.servers", "schema.registry.url") and "\\" in entry.text:
        return False
    return name.startswith(REGISTRY_PREFIXES) or not complaint(name, entry.value)


def _java_entries(file: Path, text: str) -> Iterator[Entry]:
    number = 1
    try:
        for element in javaproperties.parse(text):
            if isinstance(element, javaproperties.KeyValue):
                # Kafka trims a value, where Java's parser does not.
                entry = Entry(f"{file}:{number}", element.key, element.value.strip())
                # Nothing is quoted: a line that is no setting may be the rest of a password.
                if not re.fullmatch(r"acks|retries|debug|partitioner|log_level|[a-z]+(\.[\w-]+)+", entry.name):
                    raise entry.error(
                        "expected name=value with a Kafka setting's name; to continue the line above, end that with \\"
                    )
                yield entry
            number += len(re.findall(r"\r\n?|\n", element.source))
    except javaproperties.InvalidUEscapeError:
        raise UsageError(f"{file}:{number}: \\u takes four hex digits; write a backslash itself as \\\\") from None
