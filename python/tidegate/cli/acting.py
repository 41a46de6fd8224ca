"""Who runs a command, and the audit entry of a command that changes something."""

import getpass
import os
import sys
from typing import TYPE_CHECKING, Annotated, Any

from tidegate.cli.options import option

if TYPE_CHECKING:
    from tidegate.kafka import Cluster

Actor = Annotated[str | None, option("--actor", metavar="NAME", help="Who acts, for the audit log; by default you.")]


def who(actor: str | None) -> str:
    try:
        return actor or getpass.getuser()
    except (KeyError, OSError):
        # A container's user often has no name.
        return f"uid:{os.getuid()}"


def enter(cluster: "Cluster", actor: str | None, action: str, target: str, details: Any = None) -> None:
    """Call it before the change. It only warns where this user, or this platform, cannot have an audit log."""
    from tidegate.audit import AuditLog
    from tidegate.kafka.failures import ClusterError, Denied, TopicRefused, Unsupported

    try:
        AuditLog(cluster).append(who(actor), action, target, after=details)
    except (Denied, TopicRefused, Unsupported) as error:
        print(f"warning: no audit entry was made for this: {error}", file=sys.stderr)
    except ClusterError as error:
        raise ClusterError(f"the command has stopped, because the audit log cannot be written ({error})") from None
