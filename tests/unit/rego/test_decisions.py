"""A decision never loses a mask in silence, and has every form of mask."""

import pytest

from tests.support.debezium import change
from tests.support.resources import rego, write
from tests.unit.rego.conftest import judge, outcomes
from tidegate import PolicyError
from tidegate.policies import load

# Each with an argument for which it holds, and one on which it fails.
FALLIBLE = [
    ("to_number(input.x) < 18", "09", "SECRET"),
    ("count(input.x) > 0", [1], 7),
    ("10 / input.x > 1", 2, 0),
    ('startswith(input.x, "a")', "a", 7),
    ('not regex.match(input.x, "a")', "b", "("),
    ("time.parse_rfc3339_ns(input.x) > 0", "2026-01-01T00:00:00Z", "SECRET"),
    ("is_minor(input.x)", "9", "SECRET"),
    ("abs(input.x, y); y > 0", -1, "SECRET"),
    ("max(input.x) > 0", [1], "SECRET"),
    ("json.unmarshal(input.x).a", '{"a": true}', "{SECRET"),
]


def deciding(*conditions):
    rules = "".join(f"holds if {{ input.case == {at}; {each} }}\n" for at, each in enumerate(conditions))
    return (
        f'{rules}is_minor(x) if to_number(x) < 18\ndecision := {{"masks": [{{"path": "n", "with": "remove"}} | holds]}}'
    )


def test_a_built_ins_error_blocks(guarded):
    enforcer = guarded(deciding(*(condition for condition, _, _ in FALLIBLE)), "decision")
    for case, (condition, good, bad) in enumerate(FALLIBLE):
        failed, masked = judge(enforcer, *({"case": case, "x": each, "n": 1} for each in (bad, good)))
        assert (failed.outcome, failed.value, masked.outcome) == ("block", None, "forward"), condition
        assert b'"n"' not in masked.value
        assert "built-in" in failed.reasons[0]
        assert "SECRET" not in failed.reasons[0]


def test_what_is_only_undefined_is_no_error(guarded):
    conditions = ["count(input.absent) > 0", "max(input.x) > 0", "uuid.parse(input.y)", "some z in input.y; z"]
    enforcer = guarded(deciding(*conditions), "decision")
    assert outcomes(enforcer, *({"case": case, "x": [], "y": "y"} for case in range(4))) == ["forward"] * 4


def test_a_filter_of_the_same_bundle_stays_as_in_opa(guarded):
    enforcer = guarded("filter if to_number(input.x) < 18\ndecision := {}", "filter", "decision")
    assert outcomes(enforcer, {"x": "09"}, {"x": "old"}) == ["drop", "forward"]


def test_a_decision_has_the_forms_of_a_masking_policy(guarded):
    masks = '[{"path": "born", "with": "truncate", "to": "year"}, {"path": "note", "with": "scrub", "when": "true"}]'
    enforcer = guarded(f'decision := {{"envelope": "debezium", "keep": ["id"], "masks": {masks}}}', "decision")
    [verdict] = judge(enforcer, change(None, {"id": 1, "born": "1984-07-23", "note": "a@b.org", "new": "x"}))
    assert b'{"id":1,"born":"1984-01-01","note":"[email]","new":"****"}' in verdict.value


@pytest.mark.parametrize(("method", "warnings"), [("hash", 1), ("token", 1), ("redact", 0)])
def test_a_decision_that_can_hash_warns_without_a_key(bundle, tmp_path, monkeypatch, method, warnings):
    source = bundle(f'decision := {{"masks": [{{"path": "a", "with": "{method}"}} | input.x]}}', "decision")
    file = write(
        tmp_path / "policy.yaml", rego("opa", "t", bundlePath=str(source), decisionEntrypoint="kafka/decision")
    )
    assert load(file).warnings() == []
    monkeypatch.delenv("TIDEGATE_HASH_KEY")
    assert ["TIDEGATE_HASH_KEY is not set" in each.message for each in load(file).warnings()] == [True] * warnings


def test_what_source_cannot_answer_as_opa_does_is_refused(enforcer, tmp_path):
    def loaded(source):
        (tmp_path / "p.rego").write_text(f"package kafka\n{source}")
        return enforcer(rego("opa", "t", bundlePath="p.rego", filteringEntrypoint="kafka/filter"))

    assert outcomes(loaded("filter if json.unmarshal(input) > 1"), "1e40", "1e400") == ["drop", "block"]
    assert outcomes(loaded("filter if to_number(input) in {5, 0.5, 50}"), "+5", ".5", "5.", "5_0", "6") == [
        *["drop"] * 4,
        "forward",
    ]
    with pytest.raises(PolicyError, match="default function"):
        loaded("default p.q.f(_) := 1\nfilter if p == {}")
