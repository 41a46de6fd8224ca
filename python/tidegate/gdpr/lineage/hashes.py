"""What a hash or token mask makes of an identifier, so that a search can look for it."""

import re
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from tidegate._native import Engine, Record, evaluate
from tidegate.errors import TidegateError, UsageError
from tidegate.outcome import Outcome
from tidegate.policies.compiler import fingerprint
from tidegate.policies.hash_keys import OLD_KEY_VARIABLE, key_in, old_keys, stored_keys
from tidegate.policies.resources import HASH_KEY_VARIABLE
from tidegate.textfile import read_secret

_PLAN = orjson.dumps({"policies": [], "masking": ["mask"], "format": "json", "key_format": "auto", "keep_marks": False})


@dataclass(frozen=True, order=True)
class Hash:
    """A mask that uses the hash key. The key is read only when a result is asked for."""

    as_long: bool = False
    key_env: str = HASH_KEY_VARIABLE
    key_file: str = ""
    method: str = "hash"
    # The mask's other options, as JSON.
    options: str = "{}"
    # Of a mask in a route's history: the fingerprint of its key, and the variables and files that may hold it.
    used: str = ""
    sources: tuple[tuple[str, str], ...] = field(default=(), compare=False)

    def texts(self, text: str) -> set[str]:
        """What the mask can make of a value's text. A UUID field holds the first 128 bits of a hash."""
        mask = {"path": "$", "with": self.method, "key": list(self._key()), "as": "long" if self.as_long else "hex"}
        masking = [{"name": "mask", "masks": [mask | orjson.loads(self.options)]}]
        plan = Engine(orjson.dumps({"rules": [], "policies": [], "masking": masking}), str).plan(_PLAN)
        values = [orjson.dumps(text), *([text.encode()] if re.fullmatch(r"0|-?[1-9][0-9]*", text) else [])]
        verdicts = evaluate([Record("", value) for value in values], {"": plan}, None)
        results = [each.value.decode() for each in verdicts if each.outcome is Outcome.FORWARD and each.value]
        found = {orjson.loads(each) if each.startswith('"') else each for each in results}
        if self.method == "hash" and not self.as_long:
            found |= {str(uuid.UUID(each[:32])) for each in found}
        return found

    def fingerprint(self) -> str:
        return self.used or fingerprint(self._key())

    @property
    def is_lost(self) -> bool:
        """A route once used it with a key that is not at hand."""
        return bool(self.used) and not self._used_key()

    def _key(self) -> bytes:
        if key := self._used_key() if self.used else _read(self.key_env, self.key_file):
            return key
        cause = f"{self.key_file} is empty" if self.key_file else f"{self.key_env} is not set"
        cause = f"{OLD_KEY_VARIABLE} does not hold it" if self.used else cause
        raise UsageError(f"a route hashes the identifier, so its key is needed, but {cause}")

    def _used_key(self) -> bytes | None:
        keys = [*old_keys(), *stored_keys().values()]
        for source in [(HASH_KEY_VARIABLE, ""), *self.sources]:
            with suppress(TidegateError):
                keys.append(_read(*source))
        return next((key for key in keys if fingerprint(key) == self.used), None)


# Masks in the order in which they ran.
Hashes = tuple[Hash, ...]


def texts_after(hashes: Hashes, identifier: str) -> set[str]:
    texts = {identifier}
    for each in hashes:
        texts = {hashed for text in texts for hashed in each.texts(text)}
    return texts


def _read(variable: str, file: str) -> bytes:
    return read_secret(Path(file)) if file else key_in(variable)
