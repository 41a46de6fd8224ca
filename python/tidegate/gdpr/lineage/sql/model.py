"""A processor, and a statement of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from tidegate.gdpr.lineage.sql.tokens import Dialect, Token, UnreadableSql
from tidegate.gdpr.lineage.sql.values import SCALAR, Path, Structure


@dataclass(frozen=True)
class SqlSource:
    """A processor's name and its statements."""

    name: str
    dialect: Dialect
    sql: str


@dataclass(frozen=True)
class Declared:
    """A column of CREATE STREAM or CREATE TABLE."""

    name: str
    shape: Structure = SCALAR
    role: Literal["value", "key", "headers", "metadata", "computed"] = "value"
    # The one header that it holds.
    header: str | None = None
    virtual: bool = False
    expression: Sequence[Token] = ()


@dataclass(eq=False)
class Statement:
    """It is filled as it is read, so that one with a problem still has what came before the problem."""

    processor: SqlSource
    tokens: Sequence[Token]
    verb: Literal["stream", "table", "view", "insert", "alter", "connector", "drop", "other"] = "other"
    name: Path = ()
    columns: list[Declared] = field(default_factory=list)
    # The column list of an INSERT or a view.
    names: list[str] = field(default_factory=list)
    primary_key: list[str] = field(default_factory=list)
    distributed_by: list[str] = field(default_factory=list)
    # By names in lower case.
    options: dict[str, str] = field(default_factory=dict)
    # A connector's. They hold passwords.
    settings: dict[str, str] = field(default_factory=dict, repr=False)
    like: Path = ()
    like_excludes: str = ""
    query: Sequence[Token] = ()
    problem: UnreadableSql | None = None

    @property
    def declares(self) -> bool:
        return bool(self.name) and self.verb in ("stream", "table", "view", "alter")

    @cached_property
    def spelling(self) -> str:
        """The same for two processors' copies of one declaration."""
        return " ".join(token.text for token in self.tokens)

    @property
    def writes(self) -> bool:
        has_query = bool(self.query) or any(token.key == "SELECT" for token in self.tokens)
        return self.verb == "insert" or (self.verb in ("stream", "table") and has_query)
