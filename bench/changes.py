"""The second workload: Debezium's updates of a wide table, with nulls, optional columns and escapes."""

import functools
import json
import random

import fastavro

from bench.workload import TOPIC, Workload
from tests.support.encodings import record, write_avro
from tests.support.registry import frame
from tests.support.resources import mask, masking

EVENTS = 20_000
_NAMES = ["Zoë", "Ann", "José", "Li", "Mohammed", "Björn", "Olga", "Kwame"]
_NOTES = [
    'Asked for a "paper" invoice.\nCall back after 17:00.',
    "Prefers mail to {email}, not the phone.",
    "Moved on 2025-11-03; the new number is {phone}.",
    "Refund of 19.99 agreed\tsee ticket 48211",
    "No complaints so far. Wants the newsletter in German and English.",
]


def _maybe(make, share):
    return lambda rng: make(rng) if rng.random() < share else None


def _one_of(*options):
    return lambda rng: rng.choice(options)


def _number(most):
    return lambda rng: rng.randrange(most)


def _email(rng):
    return f"user{rng.randrange(10**7)}@example.org"


def _phone(rng):
    return f"+44 7700 900{rng.randrange(1000):03}"


def _micros(rng):
    return 1_760_000_000_000_000 + rng.randrange(10**13)


# Each column's Avro type, and how its value is made.
_KEPT = {
    "id": ("long", _number(10**8)),
    "tenant_id": ("int", _number(500)),
    "plan": ("string", _one_of("free", "pro", "team")),
    "status": ("string", _one_of("active", "paused", "closed")),
    "country": ("string", _one_of("DE", "FR", "GB", "US")),
    "language": ("string", _one_of("de", "en", "fr")),
    "time_zone": ("string", _one_of("Europe/Berlin", "America/New_York")),
    "currency": ("string", _one_of("EUR", "GBP", "USD")),
    "balance": ("double", lambda rng: rng.randrange(10**6) / 100),
    "credit_limit": ("double", _maybe(lambda rng: rng.randrange(50) * 100.0, 0.5)),
    "order_count": ("int", _number(300)),
    "is_verified": ("boolean", _one_of(True, False)),
    "wants_newsletter": ("boolean", _maybe(_one_of(True, False), 0.7)),
    "signup_source": ("string", _maybe(_one_of("web", "ios", "android", "partner"), 0.8)),
    "created_at": ("long", _micros),
    "updated_at": ("long", _micros),
    "closed_at": ("long", _maybe(_micros, 0.1)),
    "version": ("int", _number(90)),
    "segment": ("string", _maybe(_one_of("smb", "enterprise"), 0.6)),
    "campaign": ("string", _maybe(_one_of("spring", "black-friday"), 0.3)),
}
_COLUMNS = _KEPT | {
    "email": ("string", _email),
    "note": ("string", _maybe(lambda rng: rng.choice(_NOTES).format(email=_email(rng), phone=_phone(rng)), 0.7)),
    "first_name": ("string", _one_of(*_NAMES)),
    "last_name": ("string", _one_of("Müller", "O'Neil", "Smith", "García")),
    "phone": ("string", _maybe(_phone, 0.8)),
    "street": ("string", lambda rng: f"{rng.randint(1, 200)} High Street"),
    "postcode": ("string", lambda rng: f"{rng.randrange(10**5):05}"),
    "born": ("int", _maybe(_number(15_000), 0.9)),
    "tax_id": ("string", _maybe(lambda rng: f"{rng.randrange(10**11):011}", 0.4)),
    "last_ip": ("string", _maybe(lambda rng: f"203.0.113.{rng.randrange(256)}", 0.6)),
}
# JSON leaves these out where they are null.
_OPTIONAL = {"segment", "campaign", "tax_id", "last_ip"}
_SOURCE = {"version": "3.2.0.Final", "connector": "postgresql", "name": "shop", "snapshot": "false", "db": "shop"}
_SOURCE |= {"schema": "public", "table": "customers"}

SCHEMA = record(
    "Envelope",
    before=["null", record("Value", **{name: ["null", kind] for name, (kind, _) in _COLUMNS.items()})],
    after=["null", "Value"],
    source=record("Source", **dict.fromkeys(_SOURCE, "string"), ts_ms="long", txId="long", lsn="long"),
    op="string",
    ts_ms="long",
)
_POLICY = masking(
    "safe-copy", f"{TOPIC}*", mask("email", "hash"), mask("note", "scrub"), keep=list(_KEPT), envelope="debezium"
)


def _events():
    rng = random.Random(2)
    for number in range(EVENTS):
        before = {name: make(rng) for name, (_, make) in _COLUMNS.items()}
        after = before | {name: _COLUMNS[name][1](rng) for name in [*rng.sample(list(_COLUMNS)[1:], 3), "updated_at"]}
        time = after["updated_at"] // 1000
        source = _SOURCE | {"ts_ms": time, "txId": 9000 + number, "lsn": 34_000_000 + 312 * number}
        yield {"before": before, "after": after, "source": source, "op": "u", "ts_ms": time + 40}


@functools.cache
def as_json():
    """With a space after each colon and comma, and with escapes for all that is not ASCII."""

    def written(event):
        present = {
            side: {name: value for name, value in event[side].items() if value is not None or name not in _OPTIONAL}
            for side in ("before", "after")
        }
        return json.dumps(event | present).encode()

    return Workload(list(map(written, _events())), [_POLICY], compression="lz4")


def as_avro(registry):
    schema_id, schema = registry.add("changes", SCHEMA), fastavro.parse_schema(SCHEMA)
    values = [frame(schema_id, write_avro(schema, event)) for event in _events()]
    return Workload(values, [_POLICY], compression="lz4", registry=registry.url)
