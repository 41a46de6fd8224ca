"""What a hash or token mask makes of an identifier, so that a search can look for it."""

import os
import re
import uuid
from dataclasses import dataclass
from pathlib import Path

import orjson

from tidegate._native import Engine, Record, evaluate
from tidegate.errors import UsageError
from tidegate.outcome import Outcome
from tidegate.policies.compiler import fingerprint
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
        return fingerprint(self._key())

    def _key(self) -> bytes:
        key = read_secret(Path(self.key_file)) if self.key_file else os.fsencode(os.environ.get(self.key_env, ""))
        if not key:
            cause = f"{self.key_file} is empty" if self.key_file else f"{self.key_env} is not set"
            raise UsageError(f"a route hashes the identifier, so its key is needed, but {cause}")
        return key
