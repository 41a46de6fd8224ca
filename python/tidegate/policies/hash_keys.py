"""The hash keys that variables hold, or that the keychain holds in their place."""

import functools
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from tidegate.textfile import read_secret

KMS_VARIABLE = "TIDEGATE_KMS_KEY"
# Any variable whose name starts so holds a key that was replaced, or with _FILE at its end names a file that does.
OLD_KEY_VARIABLE = "TIDEGATE_OLD_HASH_KEY"

# For the whole process, as its variables are.
_stored: Callable[[], Mapping[str, bytes]] = dict
_missing: Callable[[str], bytes] | None = None


def use_stored(source: Callable[[], Mapping[str, bytes]]) -> None:
    global _stored
    _stored = source


def use_stand_ins(tell: Callable[[str], object]) -> None:
    """For a command that does not reach Kafka, if the hash keys are kept there. `tell` is given each one's variable."""
    global _missing

    @functools.cache
    def stand_in(variable: str) -> bytes:
        tell(variable)
        return os.urandom(32)

    if os.environ.get(KMS_VARIABLE):
        _missing = stand_in


def stored_keys() -> Mapping[str, bytes]:
    return _stored()


def key_in(variable: str) -> bytes:
    """Empty if there is none. A variable that is set wins."""
    return os.fsencode(os.environ.get(variable, "")) or (
        _missing(variable) if _missing else _stored().get(variable, b"")
    )


def old_keys() -> list[bytes]:
    """Those that variables give."""
    given = {name: text for name, text in os.environ.items() if name.startswith(OLD_KEY_VARIABLE) and text}
    return [read_secret(Path(text)) if name.endswith("_FILE") else os.fsencode(text) for name, text in given.items()]
