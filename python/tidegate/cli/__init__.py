"""The command line. It only translates; commands import what they need when they run."""

import os
import signal
import sys
from typing import Annotated

import typer

from tidegate._native import VERSION
from tidegate.cli import (
    audit,
    backtest,
    check,
    demo,
    gdpr,
    keys,
    quarantine,
    remote,
    route,
    run,
    schema,
    serve,
    test,
    validate,
)
from tidegate.cli.gdpr.scan import scan
from tidegate.cli.init import init
from tidegate.cli.status import status
from tidegate.cli.tail import tail
from tidegate.errors import PolicyError, TidegateError, UsageError

app = typer.Typer(
    no_args_is_help=True,
    # A traceback with local variables could show a record.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo.demo, init, scan, run.run, status, tail, check.check, validate.validate, test.test, schema.schema):
    app.command()(command)
for module in (route, backtest, quarantine, serve, remote, gdpr, keys, audit):
    app.add_typer(module.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tidegate {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Check, mark, block and mask Apache Kafka records, exactly once."""


def _run() -> None:
    """Raises BrokenPipeError if the output's reader has gone."""
    try:
        app(prog_name="tidegate")
    except SystemExit as ending:
        # Typer makes it exit code 1, which here means a finding.
        if isinstance(ending.__context__, BrokenPipeError):
            raise ending.__context__ from None
        if sys.stdout:
            sys.stdout.flush()
        raise


def main() -> None:
    if len(sys.argv) > 2 and sys.argv[1] in ("--show-completion", "--install-completion"):
        # Only with this do Typer's two options take the name of a shell.
        os.environ["_TYPER_COMPLETE_TEST_DISABLE_SHELL_DETECTION"] = "1"
    try:
        _run()
    except BrokenPipeError:
        # Not from the start, or a closed socket would end a worker too.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.raise_signal(signal.SIGPIPE)
        # The first process of a container is not ended by that.
        os._exit(128 + signal.SIGPIPE)
    except TidegateError as error:
        print(error if isinstance(error, PolicyError) else f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, PolicyError | UsageError) else 1)
