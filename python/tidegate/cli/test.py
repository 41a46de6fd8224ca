import textwrap

import typer

from tidegate.cli.options import ClusterName, Files, Output, print_json
from tidegate.errors import UsageError


def test(files: Files, cluster: ClusterName = None, output: Output = "text") -> None:
    """Run the PolicyTest resources. Exits 1 if one fails."""
    from tidegate.policies import load
    from tidegate.testing import run_tests

    results = run_tests(load(files, cluster=cluster))
    if not results:
        raise UsageError("these files hold no PolicyTest")
    failed = sum(not result.passed for result in results)
    if output == "json":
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
    else:
        for result in results:
            print(f"ok    {result.name}" if result.passed else f"FAIL  {result.name} ({result.place})")
            if not result.passed:
                print(
                    textwrap.indent(
                        "\n".join([result.diff, *(f"because {reason}" for reason in result.reasons)]), " " * 6
                    )
                )
        print(f"{len(results) - failed} passed, {failed} failed")
    raise typer.Exit(1 if failed else 0)
