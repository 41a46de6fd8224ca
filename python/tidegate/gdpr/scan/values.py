"""Personal data by its form. The engine's detectors find it, and a whole field's texts tell it from chance."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from tidegate._native import find_personal
from tidegate.gdpr.scan.names import words

_KINDS = {"ip": "ip address", "iban": "bank account", "ssn": "national id"}
_VERSION = re.compile(r"(^|_)(version|ver|build|release|revision|firmware|oid|agent|sdk)s?(_|$)")
_SERIAL = re.compile(r"(^|_)(id|order|invoice|sku|serial|ref|reference|tracking|code|ts|time|timestamp|offset)s?(_|$)")
# One number in ten passes Luhn's check by chance, and one hex id in a hundred passes an IBAN's.
_LOOKALIKES = {"card": re.compile(r"[\d -]{12,23}"), "iban": re.compile(r"[A-Za-z]{2}\d\d[A-Za-z\d]{11,30}")}
_SHARE = 0.6
_CONVINCING = 4


def kinds_in(texts: Collection[str], name: str) -> Iterator[tuple[str, set[str]]]:
    """Each kind that a field's distinct texts hold, whole or within, with the texts that do."""
    is_serial, is_version = (bool(pattern.search(words(name))) for pattern in (_SERIAL, _VERSION))
    found: dict[str, set[str]] = defaultdict(set)
    for text in texts:
        for kind, _, is_sure in find_personal(text, name):
            if is_sure or (kind == "card" and not is_serial and len(texts) >= _CONVINCING):
                found[kind].add(text)
    for kind, holding in found.items():
        if lookalike := _LOOKALIKES.get(kind):
            tried = holding.union(filter(lookalike.fullmatch, texts))
            if len(holding) < max(_SHARE * len(tried), _CONVINCING if is_serial else 1):
                continue
        if not (kind == "ip" and is_version):
            yield _KINDS.get(kind, kind), holding
