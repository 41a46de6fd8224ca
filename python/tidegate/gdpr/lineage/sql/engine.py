"""What each dialect has to say for itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tidegate.gdpr.lineage.flow import Column, ExternalStore
from tidegate.gdpr.lineage.sql.model import Statement
from tidegate.gdpr.lineage.sql.positions import Positions
from tidegate.gdpr.lineage.sql.queries import Select
from tidegate.gdpr.lineage.sql.tokens import Token
from tidegate.gdpr.lineage.sql.topics import Topics
from tidegate.gdpr.lineage.sql.values import Path, Relation, Value


@dataclass(frozen=True)
class Written:
    parts: Sequence[tuple[Column, Value]] = ()
    # What other statements read under the name that this one declares.
    relation: Relation | None = None


@dataclass
class SqlEngine(ABC):
    topics: Topics
    positions: Positions
    # The rows of a query, in the name of a statement, over a table of the name "" if one is given.
    query: Callable[[Statement, Sequence[Token], Relation | None], Relation]
    # The statement that declares a name, as a statement sees it.
    declaration: Callable[[Statement, Path], Statement | None]
    stores: dict[str, ExternalStore] = field(default_factory=dict)

    @abstractmethod
    def undeclared(self, name: Path) -> Relation:
        """The topic of that name."""

    @abstractmethod
    def project(self, select: Select) -> Relation: ...

    @abstractmethod
    def run(self, statement: Statement) -> Written: ...

    @abstractmethod
    def nodes(self, name: Path, declaration: Statement | None, writer: Statement | None = None) -> list[str]:
        """The topics or the store behind a name, as far as they can be told. It never raises."""
