"""What a field's name says about it."""

import re
from collections.abc import Iterable

_PERSON = (
    "customer|user|person|client|member|employee|patient|driver|player|owner|contact|account_holder|card_?holder"
    "|recipient|sender|author|buyer|guest|passenger|student|subscriber|applicant"
)
_LETTERS, _DIGITS = r"[^\W\d_]{2}", r"(\d\D{0,2}){5}"
# For each kind: how such a name ends, and what at least one of its values must hold.
_KINDS = {
    "email": (r"(e_?)?mail(_?addr(ess)?)?", "@"),
    "phone": (r"((tele|cell_?|mobile_?)?phone|mobile|tel|fax|msisdn)(_?(number|num|no|nr))?", _DIGITS),
    "ip address": (r"ip(_?v_?[46])?(_?addr(ess)?)?|remote_?addr(ess)?|forwarded_for", r"\d[.:]|[.:]\d|^\d{8,10}$"),
    "device": (r"mac_?addr(ess)?|imei|imsi|idfa|advertising_id|licen[cs]e_plate|number_plate", r"\w"),
    "card": (r"(credit_?|debit_?)?card_?(number|num|no)|(credit|debit)_?card|cc_?(number|num)|cv[vc]", r"\d{3}"),
    "bank account": (r"iban|bank_?account(_?(number|no))?|account_?(number|no)", _DIGITS),
    "national id": (
        r"ssn|nino|(social_security|national_insurance|passport|drivers?_licen[cs]e)(_?(number|no|id))?"
        r"|(national|tax)_?(id|number)",
        r"\d",
    ),
    "birth date": (r"dob|birth_?(date|day|year)|date_?of_?birth", r"\d"),
    "name": (rf"(first|last|middle|given|family|maiden|full|sur|fore|nick|{_PERSON})_?name", _LETTERS),
    "address": (
        r"^(address|addr)|(home|billing|shipping|delivery|postal|mailing|street|customer|user)_?address"
        r"|address_line|street(_name)?|(zip|post|postal)_?code",
        r"^(?!0x|\w+://|[\w.-]+:\d+$|[\d.]{7,}$|\S+@).*\w",
    ),
    "location": (r"latitude|longitude|lat|lng|lon", r"\d\.\d"),
    "gender": (r"gender|sex", r"\w"),
    "identifier": (rf"({_PERSON})_?(id|uuid|number|no)", r"\w"),
}
# What may run into such a name, as in HOMEPHONE. With any word, a microphone would be one.
_QUALIFIER = rf"{_PERSON}|cust|home|work|office|business|day|evening|mobile|primary|main|alt|personal|billing|shipping"
_ENDINGS = {kind: re.compile(rf"(^|_)({_QUALIFIER})?({name})(e?s)?(_\d+)?$") for kind, (name, _) in _KINDS.items()}
# These are personal only in what describes a person: products have names, and shops have cities.
_OF_A_PERSON = {"name": "name", "display_name": "name", "city": "address", "zip": "postal code", "age": "age"}
_MASKED = re.compile(r"\*\*|^[0-9a-f]{64}$|^0(\.0)?$")
_COMMON = re.compile(
    rf"({_PERSON}|before|after|old|new|payload|data|body|meta|metadata|value|key|id|info|detail|profile|account|order"
    r"|billing|shipping|payment|card|source|destination|from|to|request|response|context|device|location|primary"
    r"|secondary|home|work|number|message|text|note|comment|description|name|city|item|event|attribute|properties"
    r"|query|url|content|subject|sku)s?"
)


def words(name: str) -> str:
    """In lower case, with underscores between."""
    return "_".join(re.findall(r"[A-Z]+s?(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+", name[:100])).lower()


def kind_of(name: str, *, of_a_person: bool = False) -> str | None:
    spelt = words(name)
    if re.match(r"(is|has|use|send|allow|enable|num|count|total)_", spelt):
        return None
    found = next((kind for kind, ending in _ENDINGS.items() if ending.search(spelt)), None)
    return found or (_OF_A_PERSON.get(spelt) if of_a_person else None)


def describes_a_person(name: str, fields: Iterable[str]) -> bool:
    is_named_so = re.search(rf"(^|_)({_PERSON})s?$", words(name))
    return bool(is_named_so) or any(kind_of(each) in ("email", "phone", "name", "birth date") for each in fields)


def fits(kind: str, text: str) -> bool:
    """Whether a field that is named for the kind can hold such a value in clear."""
    return not _MASKED.search(text[:200]) and bool(re.search(_KINDS.get(kind, ("", r"\d"))[1], text[:200]))


def is_common(name: str) -> bool:
    """Whether a key is made only of words that name fields, and so cannot be someone's data."""
    parts = words(name).split("_")
    while parts and _COMMON.fullmatch(parts[0]):
        parts.pop(0)
    rest = "_".join(parts)
    return not rest or any(ending.fullmatch(rest) for ending in _ENDINGS.values())
