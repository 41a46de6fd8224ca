"""`tidegate keys`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tidegate.cli.acting import Actor, who
from tidegate.cli.groups import with_groups
from tidegate.cli.history import printable, progress_bar
from tidegate.cli.kafka_options import KafkaOptions
from tidegate.cli.options import Output, counted, option, print_json
from tidegate.errors import UsageError

if TYPE_CHECKING:
    from tidegate.keys import KeyStatus
    from tidegate.keys.status import WrappingKey

commands = typer.Typer()
keys = typer.Typer(no_args_is_help=True, help="Keep the secrets under a KMS key, rotate, and let readers decrypt.")
commands.add_typer(keys, name="keys")

ReaderName = Annotated[str, typer.Argument(metavar="NAME", help="The reader's name, such as billing.")]
_YEAR_MS = 365 * 86_400_000


@keys.command()
@with_groups
def init(
    *,
    kafka_options: KafkaOptions,
    variables: Annotated[
        list[str] | None, option("--key-env", metavar="NAME", help="Also store this variable's hash key. May repeat.")
    ] = None,
    rekey: Annotated[
        bool, typer.Option("--rekey", help="Accept a hash key other than the stored one, or than the routes have used.")
    ] = False,
    moved_from: Annotated[
        str | None, option("--from-kms-key", metavar="URI", help="The KMS key that the secrets are under until now.")
    ] = None,
    actor: Actor = None,
    output: Output = "text",
) -> None:
    """Store the master and hash keys in Kafka, under TIDEGATE_KMS_KEY. It takes over those that variables hold."""
    from tidegate.keys import set_up

    done = set_up(kafka_options.open(), actor=who(actor), variables=variables or (), rekey=rekey, moved_from=moved_from)
    if output == "json":
        print_json(done)
        return
    print(f"the secrets are {'now' if done.changed else 'already'} under {done.kms_key}")
    for verb, names in (("made", done.made), ("took over", done.taken_over)):
        if names:
            print(f"  {verb}: {', '.join(names)}")
    for route in done.routes_with_other_keys:
        _warn(f'the route "{route}" has hashed with a key that is not stored, so keep its file, or add --key-env')
    if done.taken_over:
        print("next: restart each worker and server with TIDEGATE_KMS_KEY in place of those variables")
    if "TIDEGATE_MASTER_KEY" in done.taken_over:
        print("then: run `tidegate keys rotate`, after which the master key alone opens no person's key")


@keys.command()
@with_groups
def rotate(
    *,
    kafka_options: KafkaOptions,
    assumed: Annotated[
        str, typer.Option("--assume-keyspace", metavar="NAME", help="The keyspace of every key that records none.")
    ] = "",
    subjects: Annotated[
        list[str] | None,
        typer.Option("--subjects", metavar="KEYSPACE=FILE", help="A keyspace's subjects, one a line. May repeat."),
    ] = None,
    wait: Annotated[int, option("--wait", min=0, metavar="SECONDS", help="How long to wait for the workers.")] = 60,
    actor: Actor = None,
    output: Output = "text",
) -> None:
    """Wrap every key again under a new wrapping key, while workers run. Run it again to resume."""
    from tidegate.keys import rotate

    files: dict[str, list[Path]] = {}
    for each in subjects or ():
        keyspace, _, file = each.partition("=")
        if not keyspace or not file:
            raise UsageError("--subjects takes KEYSPACE=FILE, such as customerId=customers.txt")
        files.setdefault(keyspace, []).append(Path(file))
    with progress_bar("wrapping keys") as progress:
        done = rotate(
            kafka_options.open(),
            actor=who(actor),
            subjects={keyspace: _lines(paths) for keyspace, paths in files.items()},
            assumed_keyspace=assumed,
            wait=wait,
            progress=progress,
        )
    if output == "json":
        print_json(done)
        return
    print(f"{'resumed and finished' if done.resumed else 'rotated'}: wrapping key {done.generation} wraps every key")
    _print_keyspaces(done.keyspaces)
    print("`tidegate keys status` says when the old wrapping key has left the disk")
    if not done.kms_key:
        _warn("there is no KMS key, so whoever has the master key can open the new wrapping key too")


@keys.command()
@with_groups
def status(*, kafka_options: KafkaOptions, output: Output = "text") -> None:
    """Show what is wrapped by which key, and which old keys are still on disk. Exits 1 on a problem."""
    from tidegate.keys import key_status

    found = key_status(kafka_options.open())
    if output == "json":
        print_json(found)
    else:
        _print_status(found)
    raise typer.Exit(1 if found.problems else 0)


@keys.command()
@with_groups
def grant(
    name: ReaderName,
    *,
    keyspace: Annotated[str, typer.Option("--keyspace", metavar="NAME", help="The one that it may decrypt.")],
    kafka_options: KafkaOptions,
    actor: Actor = None,
) -> None:
    """Print a key, for TIDEGATE_READER_KEY, that decrypts one keyspace and no other."""
    from tidegate.keys import grant

    granted = grant(kafka_options.open(), name, keyspace, actor=who(actor))
    print(granted.reader_key)
    if not granted.keys:
        _warn(f'the keyspace "{keyspace}" has no keys yet; `tidegate keys status` lists the keyspaces')
    if count := granted.keys_without_keyspace:
        _warn(f"no reader can use the {counted(count, 'key')} with no recorded keyspace; see `tidegate keys rotate -h`")


@keys.command()
@with_groups
def revoke(name: ReaderName, *, kafka_options: KafkaOptions, actor: Actor = None) -> None:
    """Take a reader's keyspace away."""
    from tidegate.keys import revoke

    revoke(kafka_options.open(), name, actor=who(actor))
    print(f'revoked "{name}"; run `tidegate keys rotate`, so that what it may have kept opens no later key')


def _lines(paths: list[Path]) -> Iterator[str]:
    """There can be millions, so the limit on a policy file's size does not apply."""
    for path in paths:
        try:
            with path.open(encoding="utf-8-sig") as file:
                # Spaces may or may not be part of a subject, and a text that is nobody's places no key.
                yield from filter(None, (text for line in file for text in {line.removesuffix("\n"), line.strip()}))
        except (OSError, UnicodeDecodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
            raise UsageError(f"cannot read {path}: {cause}") from None


def _print_status(found: "KeyStatus") -> None:
    from tidegate.gdpr.lineage.model import duration

    if found.wrapped_by:
        print(f"secrets: in Kafka, under {printable(found.wrapped_by)}")
    else:
        print("secrets: none are in Kafka, so they come from variables")
    for wrapper in found.formerly_wrapped_by:
        print(f"  an earlier copy is still on disk, under {printable(wrapper)}")
    for key in found.wrapping_keys:
        print(f"wrapping key {key.generation}{'' if key.generation else ' (from the master key)'}: {_fate(key)}")
        _print_keyspaces(key.keyspaces)
    for name, keyspace in sorted(found.readers.items()):
        print(printable(f"reader {name}: keyspace {keyspace}"))
    for topic, lag in found.compaction_lags.items():
        when = f"within {duration(lag)} of a write" if lag and lag < _YEAR_MS else "by no known date"
        print(f'Kafka compacts "{topic}" {when}; run this again to see')
    for problem in found.problems:
        print(f"problem: {problem}")


def _fate(key: "WrappingKey") -> str:
    if key.state != "on disk":
        return {"gone": "retired, and has left the disk"}.get(key.state, key.state)
    left = [(key.wrapped_on_disk, "key that it wrapped", "keys that it wrapped")]
    left += [(key.copies_on_disk, "copy of it", "copies of it")]
    return f"retired, but the disk still has {' and '.join(counted(*each) for each in left if each[0])}"


def _print_keyspaces(counts: dict[str, int]) -> None:
    for keyspace, count in sorted(counts.items()):
        print(f"  {printable(keyspace) or '(keyspace not recorded)'}: {counted(count, 'key')}")


def _warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)
