"""`tidegate apply`, `get` and `delete`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tidegate.cli.options import Files, Output, option, print_json
from tidegate.errors import UsageError

if TYPE_CHECKING:
    from tidegate.api_client import Manifest

commands = typer.Typer()

_LOCAL = "http://127.0.0.1:8080"
_SHORT_KINDS = {
    "DataQualityRule": "rule",
    "DataQualityPolicy": "policy",
    "MaskingPolicy": "masking",
    "RegoPolicy": "rego",
    "Route": "route",
    "Alert": "alert",
}

Server = Annotated[str, option("--server", metavar="URL", help="Where tidegate serve runs.")]
Token = Annotated[str, option("--token", metavar="TOKEN", help="An API token; prefer the variable.")]
ServerCa = Annotated[Path | None, option("--server-ca", metavar="FILE", help="Trust this CA, in PEM form.")]
DryRun = Annotated[bool, option("--dry-run", help="Check on the server, and change nothing.")]
Kind = Annotated[str | None, typer.Argument(help="Such as DataQualityRule or rules, or Kind/name.")]
Name = Annotated[str | None, typer.Argument(help="The resource's name.")]


@commands.command()
def apply(
    files: Files,
    token: Token,
    server: Server = _LOCAL,
    server_ca: ServerCa = None,
    dry_run: DryRun = False,
    print_diff: Annotated[bool, option("--print-diff", help="Show what changes.")] = False,
    output: Output = "text",
) -> None:
    """Store resources on the server: all of them, or none."""
    from tidegate.api_client import ApiClient

    manifest = _read(files)
    with ApiClient(server, token, server_ca) as client, manifest.locating():
        _print(client.apply(manifest.resources, dry_run=dry_run), output, dry_run, print_diff)


@commands.command()
def get(
    token: Token,
    kind: Kind = None,
    name: Name = None,
    server: Server = _LOCAL,
    server_ca: ServerCa = None,
    output: Annotated[
        Literal["yaml", "text", "json", "name"], option("--output", "-o", help="How to print the result.")
    ] = "yaml",
) -> None:
    """Print the server's resources, in a form that applies again."""
    from tidegate.api_client import ApiClient, to_json, to_yaml

    kind, name = _named(kind, name)
    with ApiClient(server, token, server_ca) as client:
        resources = client.get(kind, name)
    if output == "name":
        text = "".join(f"{each['kind']}/{each['metadata']['name']}\n" for each in resources)
    else:
        text = to_json(resources[0] if name else resources) if output == "json" else to_yaml(resources)
    sys.stdout.buffer.write(text.encode())


@commands.command()
def delete(
    token: Token,
    kind: Kind = None,
    name: Name = None,
    # With no variable, so that a TIDEGATE_FILE meant for other commands deletes nothing.
    files: Annotated[
        list[Path] | None, typer.Option("--file", "-f", metavar="PATH", help="Delete what these files define.")
    ] = None,
    server: Server = _LOCAL,
    server_ca: ServerCa = None,
    dry_run: DryRun = False,
    output: Output = "text",
) -> None:
    """Delete resources from the server: all of them, or none."""
    from tidegate.api_client import ApiClient

    kind, name = _named(kind, name)
    if files and not kind:
        names = _read(files).names
    elif kind and name and not files:
        names = [(kind, name)]
    else:
        raise UsageError("delete takes either a kind and a name, or -f")
    with ApiClient(server, token, server_ca) as client:
        _print(client.delete(names, dry_run=dry_run), output, dry_run)


def _read(files: list[Path]) -> "Manifest":
    from tidegate.api_client import Manifest

    manifest = Manifest(files)
    if manifest.skipped:
        print(
            f"note: left out, as the server does not store them: {', '.join(sorted(manifest.skipped))}", file=sys.stderr
        )
    return manifest


def _named(kind: str | None, name: str | None) -> tuple[str | None, str | None]:
    if kind and name is None and "/" in kind:
        kind, _, name = kind.partition("/")
    if kind is None:
        return None, None
    singular = kind.lower().replace("policies", "policy").removesuffix("s")
    for full, short in _SHORT_KINDS.items():
        if singular in (full.lower(), short):
            return full, name
    raise UsageError(f"unknown kind {kind!r}; expected one of: {', '.join(_SHORT_KINDS)}")


def _print(results: list[dict[str, Any]], output: str, dry_run: bool, print_diff: bool = False) -> None:
    from tidegate.api_client import diff

    if output == "json":
        print_json(results)
    for each in results if output == "text" else ():
        print(f"{each['kind']}/{each['name']}: {each['result']}")
        if print_diff and each["after"]:
            print(diff(each["before"], each["after"]) or "(only a secret differs)\n", end="")
    for warning in (warning for each in results for warning in each.get("warnings", ())):
        print(f"warning: {warning}", file=sys.stderr)
    if dry_run:
        print("note: a dry run, so nothing was changed", file=sys.stderr)
