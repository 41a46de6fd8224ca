"""Findings as masking policies to start from."""

from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from tidegate.gdpr.scan.findings import Finding, TopicScan


def _mask(finding: Finding) -> dict[str, str]:
    """Redacting fits every type and needs no key. No mask changes a map's keys, so such entries are removed."""
    part = {} if finding.part == "value" else {"in": finding.part}
    return {"path": finding.path, **part, "with": "remove" if finding.by == "keys" else "redact"}


def _names(scans: Iterable[TopicScan]) -> Iterator[tuple[TopicScan, str]]:
    taken = set()
    for scan in scans:
        name = f"{scan.topic.lower()}-personal"
        # Topics may differ only in case.
        while name in taken:
            name += "-2"
        taken.add(name)
        yield scan, name


def masking_policies(scans: Iterable[TopicScan]) -> list[dict[str, Any]]:
    """One for each topic with findings, as plain data."""
    return [
        {
            "apiVersion": "v1",
            "kind": "MaskingPolicy",
            "metadata": {"name": name},
            "spec": {"targets": [{"topic": scan.topic}], "masks": list(map(_mask, scan.findings))},
        }
        for scan, name in _names(scans)
        if scan.findings
    ]


def quoted(text: str) -> str:
    return orjson.dumps(text).decode()


def comment(text: str) -> str:
    return "# " + "".join(each if each.isprintable() else "?" for each in text)


def evidence(finding: Finding) -> str:
    how = "by its name" if finding.by == "name" else f"in {finding.matches:,} of {finding.sampled:,} {finding.by}"
    advice = "; `hash` would keep keys apart" if finding.part == "key" else ""
    return f"{', '.join(finding.kinds)}, {how}{advice}"


def _listed(findings: Iterable[Finding]) -> str:
    return ", ".join(each.path if each.part == "value" else f"{each.part}:{each.path}" for each in findings)


def _comments(scan: TopicScan) -> Iterator[str]:
    found = f"{len(scan.findings):,} to mask" if scan.findings else "nothing new found"
    sampled = f"{scan.records:,} record{'' if scan.records == 1 else 's'} sampled"
    yield f"{scan.topic}: {sampled}, {found}" if scan.records else f"{scan.topic}: no records sampled"
    if scan.error:
        yield f"  NOT READ: {scan.error}"
    for reason, count in scan.unread.items():
        yield f"  NOT READ ({count:,}): {reason}"
    if scan.texts:
        yield f"  {scan.texts:,} of its values are text and not JSON, which a route masks only with `format: string`"
    if scan.identifiers:
        yield f"  may identify a person, so annotate: {_listed(scan.identifiers)}"
    if scan.annotated:
        yield f"  already annotated: {_listed(scan.annotated)}"


def render(scans: Iterable[TopicScan]) -> str:
    """A policy file, with the evidence and all that was not read in comments."""
    lines: list[str] = []
    for scan, name in _names(scans):
        lines += ["---"] if scan.findings and lines else []
        lines += map(comment, _comments(scan))
        if scan.findings:
            lines += ["apiVersion: v1", "kind: MaskingPolicy", f"metadata: {{name: {quoted(name)}}}", "spec:"]
            lines += [f"  targets: [{{topic: {quoted(scan.topic)}}}]", "  masks:"]
        for finding in scan.findings:
            mask = _mask(finding) | {"path": quoted(finding.path)}
            lines.append(f"    - {{{', '.join(map(': '.join, mask.items()))}}}  # {evidence(finding)}")
    return "".join(f"{line}\n" for line in lines)
