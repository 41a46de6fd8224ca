"""Noticing a route that blocks every record. It looks at each commit's counts, and at no record."""

from collections import Counter
from collections.abc import Sequence

from tidegate.blocking import explain
from tidegate.worker.quiet_counts import Count
from tidegate.worker.status import log

# Once a route has let a record through, it takes this many blocked ones in a row.
_RUN = 20


class BlockWatch:
    """The routes' threads share one."""

    def __init__(self) -> None:
        # For each route that blocks every record now, why, and what to try.
        self.accounts: dict[str, str] = {}
        self._in_a_row = Counter[str]()
        self._has_passed: set[str] = set()

    def note(self, route: str, counts: Sequence[Count], reasons: Sequence[str]) -> None:
        """Takes the counts of a commit, and the reasons of the latest blocked record."""
        # A tombstone skips the rules and most masks, so it shows nothing.
        if any(count["forwarded"] > count["tombstones"] for count in counts):
            self._has_passed.add(route)
            self._in_a_row[route] = 0
            if self.accounts.pop(route, None):
                log.info('route "%s" forwards records again', route)
        elif blocked := sum(count["blocked"] for count in counts if not count["watchOnly"]):
            self._in_a_row[route] += blocked
            if route in self._has_passed and self._in_a_row[route] < _RUN:
                return
            extent = f"{_RUN} or more records in a row" if route in self._has_passed else "every record so far"
            account = f'route "{route}" has blocked {extent}. {explain(reasons)}'
            if route not in self.accounts:
                log.warning("%s", account)
            self.accounts[route] = account
