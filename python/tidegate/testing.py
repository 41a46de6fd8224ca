"""Running PolicyTest resources."""

import difflib
from dataclasses import dataclass
from typing import Any

import orjson

from tidegate._native import Record, Verdict
from tidegate.errors import Place, PolicyError, UsageError
from tidegate.policies import PolicySet
from tidegate.policies.resources import Expectation, PolicyTest, SampleRecord
from tidegate.policies.schema_files import read_schema
from tidegate.samples import Passage, SampleEncoding, passages


@dataclass(frozen=True)
class Result:
    name: str
    place: Place
    # What was expected against what happened; empty for a test that passed.
    diff: str
    reasons: list[str]

    @property
    def passed(self) -> bool:
        return not self.diff


def run_tests(policies: PolicySet) -> list[Result]:
    return [_run(test, policies) for test in policies.catalog.all(PolicyTest).values()]


def _run(test: PolicyTest, policies: PolicySet) -> Result:
    sample = test.spec.record
    document = policies.catalog.document(test)
    encoding = SampleEncoding(
        read_schema(document.path.parent / sample.writer_schema) if sample.writer_schema else None
    )
    try:
        ways = passages(policies, sample.topic, encoding, sample.route, sample.format, sample.key_format)
    except UsageError as error:
        raise PolicyError([policies.catalog.problem(test, str(error), "spec", "record", "route")]) from None
    for way in [way for way in ways if way.policies] or ways:
        diff, reasons = _compare(test, way, document.place("spec", "record"))
        if diff and len(ways) > 1:
            reasons.append(f'it went by the route "{way.route}"; to test only one route, set record.route')
        if diff:
            break
    return Result(test.name, document.place("metadata", "name"), diff, reasons)


def _compare(test: PolicyTest, way: Passage, place: Place) -> tuple[str, list[str]]:
    sample = test.spec.record.model_copy(update={"format": way.format, "key_format": way.key_format})
    if not way.policies:
        return "the record meets no policy, so the test shows nothing", [f'no policy targets "{sample.topic}"']
    [verdict] = way.evaluate([_record(sample, way.encoding, place)])
    expected, actual = map(_lines, _sides(test.spec.expect, verdict, way.encoding.decode(verdict.value), sample))
    return "\n".join(difflib.unified_diff(expected, actual, "expected", "actual", n=5, lineterm="")), verdict.reasons


def _as_text(data: Any) -> bytes | None:
    return data.encode() if isinstance(data, str) else _as_json(data)


def _as_json(data: Any) -> bytes | None:
    return None if data is None else orjson.dumps(data)


def _integer_width(sample: SampleRecord) -> int | None:
    return {"int": 4, "long": 8}.get(sample.key_format)


def _record(sample: SampleRecord, encoding: SampleEncoding, place: Place) -> Record:
    encode = _as_text if sample.format in ("string", "bytes") else _as_json
    value = encode(sample.value) if sample.raw_value is None else sample.raw_value.encode()
    key, width = _as_text(sample.key), _integer_width(sample)
    if width and isinstance(sample.key, int) and sample.key.bit_length() < width * 8:
        key = sample.key.to_bytes(width, signed=True)
    headers = [(name, _as_text(header)) for name, header in sample.headers]
    return Record(
        sample.topic,
        value and encoding.encode(value, str(place)),
        key,
        headers,
        sample.partition,
        sample.offset,
        sample.timestamp,
    )


def _read(content: bytes | None, *, as_text: bool) -> Any:
    if content is None:
        return None
    if not as_text:
        try:
            return orjson.loads(content)
        except orjson.JSONDecodeError:
            pass
    return content.decode(errors="backslashreplace")


def _sides(
    expect: Expectation, verdict: Verdict, value: bytes | None, sample: SampleRecord
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields that the test names, as it expects them and as they came out."""
    key = _read(verdict.key, as_text=isinstance(expect.key, str))
    if verdict.key and len(verdict.key) == _integer_width(sample):
        key = int.from_bytes(verdict.key, signed=True)
    structured = {name for name, header in expect.headers if not isinstance(header, str | None)}
    # An expected reason is a part of the real one.
    wanted = expect.reasons or []
    reasons = [next((part for part in wanted if part in reason), reason) for reason in verdict.reasons]
    actual = {
        "outcome": verdict.outcome,
        "violations": verdict.violations,
        "reasons": reasons,
        "key": key,
        "value": _read(value, as_text=sample.format in ("string", "bytes")),
        "raw_value": _read(value, as_text=True),
        "headers": [(name, _read(header, as_text=name not in structured)) for name, header in verdict.headers],
    }
    names = [name for name in actual if name in expect.model_fields_set]
    return {name: getattr(expect, name) for name in names}, {name: actual[name] for name in names}


def _lines(data: Any) -> list[str]:
    return orjson.dumps(_whole_numbers(data), option=orjson.OPT_INDENT_2 | orjson.OPT_SORT_KEYS).decode().split("\n")


def _whole_numbers(data: Any) -> Any:
    """7 and 7.0 are one number here; `rawValue` tells them apart."""
    if isinstance(data, dict):
        return {name: _whole_numbers(member) for name, member in data.items()}
    if isinstance(data, list | tuple):
        return [_whole_numbers(element) for element in data]
    return int(data) if isinstance(data, float) and data.is_integer() and abs(data) < 2**53 else data
