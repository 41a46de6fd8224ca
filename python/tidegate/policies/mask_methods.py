"""The engine's table of mask methods."""

from dataclasses import dataclass
from typing import Literal

import orjson

from tidegate._native import mask_methods


@dataclass(frozen=True)
class Method:
    # The lowest wins a field that several masks meet.
    precedence: int
    # What is left of a field. A pseudonym is made with the hash key.
    leaves: Literal["nothing", "ciphertext", "pseudonym", "part"]
    options: frozenset[str]
    # It meets only text.
    for_text: bool


METHODS = {
    row["name"]: Method(precedence, row["leaves"], frozenset(row["options"]), row["forText"])
    for precedence, row in enumerate(orjson.loads(mask_methods()))
}
