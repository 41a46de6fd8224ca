import sys
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tidegate.cli.history import printable
from tidegate.cli.options import ClusterName, Files, option, print_json, stand_in_for_a_stored_hash_key
from tidegate.errors import UsageError

if TYPE_CHECKING:
    from tidegate.testing import Result


def test(
    files: Files,
    cluster: ClusterName = None,
    output: Annotated[
        Literal["text", "json", "junit"], option("--output", "-o", help="How to print the result.")
    ] = "text",
) -> None:
    """Run the PolicyTest resources. Exits 1 if one fails."""
    from tidegate.policies import load
    from tidegate.testing import run_tests

    stand_in_for_a_stored_hash_key()
    results = run_tests(load(files, cluster=cluster))
    if not results:
        raise UsageError("these files hold no PolicyTest")
    {"text": _print_text, "json": _print_json, "junit": _print_junit}[output](results)
    raise typer.Exit(1 if _failed(results) else 0)


def _failed(results: Sequence["Result"]) -> int:
    return sum(not result.passed for result in results)


def _account(result: "Result") -> str:
    return "\n".join([result.diff, *(f"because {reason}" for reason in result.reasons)])


def _print_text(results: Sequence["Result"]) -> None:
    for result in results:
        print(f"ok    {result.name}" if result.passed else f"FAIL  {result.name} ({result.place})")
        if not result.passed:
            print(textwrap.indent(_account(result), " " * 6))
    print(f"{len(results) - _failed(results)} passed, {_failed(results)} failed")


def _print_json(results: Sequence["Result"]) -> None:
    print_json(
        [
            {
                "name": each.name,
                "passed": each.passed,
                "place": str(each.place),
                "diff": each.diff,
                "reasons": each.reasons,
            }
            for each in results
        ]
    )


def _print_junit(results: Sequence["Result"]) -> None:
    """Text goes through `printable`, since XML has no way to write a control character."""
    from xml.etree import ElementTree

    totals = {"name": "tidegate", "tests": str(len(results)), "failures": str(_failed(results)), "errors": "0"}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals)
    for result in results:
        file, line = printable(result.place.file), str(result.place.line)
        case = ElementTree.SubElement(suite, "testcase", name=result.name, classname=file, file=file, line=line)
        if not result.passed:
            failure = ElementTree.SubElement(case, "failure", message="the result is not what the test expects")
            failure.text = "\n".join(map(printable, _account(result).split("\n")))
    ElementTree.indent(root)
    sys.stdout.buffer.write(ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n")
