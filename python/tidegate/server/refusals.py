"""Why the server says no. Each has the HTTP status that stands for it."""

from collections.abc import Iterable

from tidegate.errors import Problem, TidegateError
from tidegate.store import Stored
from tidegate.store.snapshot import iso


class Refusal(TidegateError):
    status = 400

    def __init__(self, message: str, *, field: str | None = None) -> None:
        """`field` is the one to change, as in `spec.targets`."""
        super().__init__(message)
        self.field = field


class Unauthenticated(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    """Also for what the actor may not see."""

    status = 404

    def __init__(self, kind: str, name: str, cause: str | None = None) -> None:
        super().__init__(f'there is no {kind} "{name}"' + (f"; {cause}" if cause else ""))


class Conflict(Refusal):
    status = 409


class Stale(Conflict):
    """Someone has changed it since the sender saw it."""

    def __init__(self, what: str, stored: Stored) -> None:
        self.author, self.time, self.version = stored.updated_by, stored.updated_at, str(stored.revision)
        change = f"{self.author} changed it at {iso(self.time)}"
        super().__init__(f"{what} is stale: {change}; get it again, and repeat your change")


def check_version(what: str, stored: Stored, version: str | None) -> None:
    """`version` is the resourceVersion that the sender has seen, if any."""
    if version not in (None, str(stored.revision)):
        raise Stale(what, stored)


class Invalid(Refusal):
    """The place of a resource's problem is `Kind/name`, then a space and the field."""

    status = 422

    def __init__(self, message: str = "", problems: Iterable[Problem] = (), *, field: str | None = None) -> None:
        self.problems = list(problems)
        super().__init__(message or "; ".join(problem.message for problem in self.problems), field=field)


class TooManyAttempts(Refusal):
    status = 429


class ProviderFailed(Refusal):
    """The OpenID Connect provider is down, or it and the server are not set up for each other."""

    status = 503
