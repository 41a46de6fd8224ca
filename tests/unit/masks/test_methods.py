"""token, truncate, scrub, normalize and when."""

import random
import re
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from tests.conftest import hashed
from tests.support.encodings import read_avro, record, write_avro
from tests.support.registry import frame
from tests.support.resources import mask, masking
from tidegate import PolicyError, Record


def passes_luhn(text):
    digits = [int(each) for each in reversed(text) if each.isdigit()]
    return sum(sum(divmod(digit * (1 + at % 2), 10)) for at, digit in enumerate(digits)) % 10 == 0


def form(text):
    return re.sub("[A-Z]", "A", re.sub("[a-z]", "a", re.sub("[0-9]", "0", text)))


def test_a_token_keeps_its_form_and_is_one_to_one(forwarded):
    rng = random.Random(1)
    texts = list({"".join(rng.choices("abcXYZ0189", k=8)) + rng.choice(["", "-7", " €."]) for _ in range(2000)})
    tokens = forwarded(texts, mask("$", "token"))
    assert [form(each) for each in tokens] == [form(each) for each in texts]
    assert len(set(tokens)) == len(texts)
    assert not any(map(str.__eq__, tokens, texts))


def test_stored_tokens_never_change(forwarded):
    """People join on them, so these results of the first release are pinned."""
    given = ["4111 1111 1111 1111", "ann@example.org", 42, -7, 2**40, "123e4567-e89b-42d3-a456-426614174000"]
    assert forwarded(given, mask("$", "token")) == [
        "3785 3569 7142 7936",
        "dlm@jcpcofg.vst",
        329027,
        -283577,
        1796647826613,
        "276a3243-d77b-95f5-c524-414634731956",
    ]


def test_a_cards_token_keeps_its_ends_and_its_check(forwarded):
    cards = [f"4111 11{number:02} 1111 111{last}" for number in range(50) for last in range(10)]
    tokens = forwarded(cards, mask("$", "token", keepFirst=6, keepLast=4, luhn=True))
    assert [(each[:7], each[-5:], passes_luhn(each)) for each in tokens] == [
        (each[:7], each[-5:], passes_luhn(each)) for each in cards
    ]
    assert len(set(tokens)) == len(cards)


def test_an_integers_token_fits_its_type_and_is_equal_in_every_format(forwarded, registry):
    rng = random.Random(2)
    numbers = list({0, 1, -1, 2**31 - 1, -(2**31), *range(300), *(rng.randrange(-(2**31), 2**31) for _ in range(500))})
    tokens = forwarded(numbers, mask("$", "token"))
    assert len(set(tokens)) == len(numbers)
    assert all(-(2**31) <= each < 2**31 for each in tokens)
    for kind in ("int", "long"):
        schema = {"type": "array", "items": kind}
        value = frame(registry.add(kind, schema), write_avro(schema, numbers))
        assert read_avro(schema, forwarded(value, mask("$", "token"))[5:]) == tokens


def test_an_int_key_gets_the_token_of_its_number(enforcer, forwarded):
    loaded = enforcer(masking("m", "t", mask("$", "token", "key")), key_format="int")
    [verdict] = loaded.evaluate([Record("t", b"{}", (1001).to_bytes(4))])
    assert [int.from_bytes(verdict.key, signed=True)] == forwarded([1001], mask("$", "token"))


@pytest.mark.parametrize(
    ("value", "cause"),
    [("12345", "fewer than a million"), ("1" * 257, "256"), (1.5, "only text and integers"), ("กขคงจฉ", "script")],
)
def test_what_has_no_token_blocks(blocked, value, cause):
    assert cause in blocked({"a": value}, mask("a", "token"))


def test_normalize_makes_spellings_equal(forwarded):
    assert forwarded([" Ann@X.org "], mask("$", "hash", normalize=["trim", "lower"])) == [hashed("ann@x.org")]
    assert len(set(forwarded(["+1 (415) 555-2671", "14155552671"], mask("$", "token", normalize=["digits"])))) == 1


@pytest.mark.parametrize(
    ("options", "before", "after"),
    [
        ({"length": 3}, "Köln 1", "Köl"),
        ({"length": 3}, 50667, 506),
        ({"to": "year"}, "1984-07-23", "1984-01-01"),
        ({"to": "month"}, "1984-07-23T10:11:12.345+02:00", "1984-07-01T00:00:00.000+02:00"),
        ({"to": "day"}, "1984-07-23 10:11", "1984-07-23 00:00"),
        ({"to": "year"}, "23.07.1984", "01.01.1984"),
        ({"to": "year", "unit": "days"}, 5317, 5113),
        ({"to": "day", "unit": "millis"}, -1, -86_400_000),
        ({"step": 10}, 37, 30),
        ({"step": 10}, -1, -10),
        ({"step": 0.01}, 50.9375, 50.93),
        ({"prefix": 24}, "203.0.113.77", "203.0.113.0"),
        ({"prefix": 32}, "2001:db8:1:2::7", "2001:db8::"),
    ],
)
def test_truncate(forwarded, options, before, after):
    assert forwarded({"a": before}, mask("a", "truncate", **options)) == {"a": after}


@pytest.mark.parametrize(
    ("options", "value"),
    [({"to": "year"}, "soon"), ({"to": "year"}, 5317), ({"to": "month"}, "03/04/1984"), ({"prefix": 8}, "host")],
)
def test_what_cannot_be_truncated_blocks(blocked, options, value):
    assert str(value) not in blocked({"a": value}, mask("a", "truncate", **options))


def test_truncate_keeps_avros_logical_types(forwarded, registry):
    schema = record(
        "R",
        born={"type": "int", "logicalType": "date"},
        seen={"type": "long", "logicalType": "timestamp-micros"},
        pay={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    )
    row = {"born": date(1984, 7, 23), "seen": datetime(2026, 3, 4, 5, 6, tzinfo=UTC), "pay": Decimal("4612.08")}
    masks = (
        mask("born", "truncate", to="year"),
        mask("seen", "truncate", to="month"),
        mask("pay", "truncate", step=1000),
    )
    result = forwarded(frame(registry.add("s", schema), write_avro(schema, row)), *masks)
    assert read_avro(schema, result[5:]) == {
        "born": date(1984, 1, 1),
        "seen": datetime(2026, 3, 1, tzinfo=UTC),
        "pay": Decimal(4000),
    }


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        *(("email", each) for each in ["ann.lee+x@example.co.uk", "ann%40example.org", "jörg@köln.example"]),
        *(("phone", each) for each in ["+44 7700 900123", "(415) 555-2671", "415.555.2671", "030 1234 5678"]),
        *(
            ("card", each)
            for each in ["4111 1111 1111 1111", "3782-822463-10005", "5018 0000 0009", "4111111111111111"]
        ),
        ("card", "6011 0000 0000 0000 001"),
        *(("iban", each) for each in ["DE89 3704 0044 0532 0130 00", "GB82WEST12345698765432"]),
        *(("ip", each) for each in ["203.0.113.77", "2001:db8::8a2e:370:7334"]),
        ("ssn", "536-22-1234"),
    ],
)
def test_scrub_finds_it_as_people_write_it(forwarded, kind, text):
    sentences = ["{}", "Écrit: {}."]
    scrubbed = forwarded([each.format(text) for each in sentences], mask("$", "scrub"))
    assert scrubbed == [each.format(f"[{kind}]") for each in sentences]


def test_scrub_leaves_innocent_text(forwarded):
    texts = [
        "Shipped 2026-03-04 12:30:45, 1,250,000 units at 19.99",
        "version 1.2.3.4 of Chrome",
        "123e4567-e89b-42d3-a456-426614174000",
        "order 4111111111111112 at 1767225600000",
        "std::vector at 50.937531, 6.960279",
    ]
    assert forwarded(texts, mask("$", "scrub")) == texts


def test_scrub_takes_kinds_and_patterns_and_only_text(forwarded):
    value = {"n": 4111111111111111, "deep": [{"t": "EMP-123 is a@b.org, +44 7700 900123"}]}
    scrub = mask("$", "scrub", kinds=["email"], patterns={"staff": r"EMP-\d+"})
    assert forwarded(value, scrub) == value | {"deep": [{"t": "[staff] is [email], +44 7700 900123"}]}


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (mask("a", "truncate", length=12), "[email] [pho"),
        (mask("a", "scrub", kinds=[], patterns={"staff": r"EMP-\d"}), "[email] [phone] [staff]"),
        (mask("a", "scrub", kinds=["ip"]), "[email] [phone] EMP-7"),
    ],
)
def test_another_mask_does_not_switch_scrub_off(forwarded, other, expected):
    for masks in [(other, mask("$", "scrub")), (mask("$", "scrub"), other)]:
        assert forwarded({"a": "ann@example.org +44 7700 900123 EMP-7"}, *masks) == {"a": expected}


def test_scrub_of_seeded_noise_never_fails_and_keeps_the_rest(forwarded):
    rng = random.Random(3)
    pieces = [*"0123456789" * 3, *" -./:@%+()é\u00a0\u2013x\\", "%40", "DE89", "a.org", "::", "tel ", "4111 "]
    texts = ["~" + "".join(rng.choices(pieces, k=rng.randrange(60))) for _ in range(5000)]
    for before, after in zip(texts, forwarded(texts, mask("$", "scrub")), strict=True):
        assert re.fullmatch(".+".join(map(re.escape, re.split(r"\[\w+\]", after))), before)


@pytest.mark.parametrize(("country", "expected"), [({"c": "DE"}, "****"), ({"c": "US"}, "x"), ({}, "****")])
def test_a_mask_applies_unless_its_when_is_false(forwarded, country, expected):
    masks = mask("a", "redact", when='value.c == "DE"'), mask("c", "remove")
    assert forwarded({"a": "x", **country}, *masks) == {"a": expected}
    assert forwarded({"a": "x", **country}, *masks, keep=[]) == {"a": expected}


@pytest.mark.parametrize(
    ("masks", "spec", "message"),
    [
        ([mask("a", "truncate")], {}, "truncate needs one of"),
        ([mask("a", "truncate", step=0)], {}, "above 0"),
        ([mask("a", "redact", normalize=["trim"])], {}, '"normalize" does not go with'),
        ([mask("a", "scrub", patterns={"x": "("})], {}, "no regex"),
        ([mask("a", "redact", when="row.a")], {}, "row"),
        ([], {}, '"masks", or "keep"'),
        ([], {"keep": ["a[", "b"]}, r"expected \[\*\]"),
        ([mask("a", "redact")], {"keep": None}, "an empty keep"),
        ([mask("a", "redact")], {"otherwise": "block"}, '"otherwise" without "keep"'),
    ],
)
def test_a_bad_policy_is_refused_with_its_place(enforcer, masks, spec, message):
    with pytest.raises(PolicyError, match=message) as error:
        enforcer(masking("m", "t", *masks, **spec))
    assert "policy.yaml:1:" in str(error.value)
