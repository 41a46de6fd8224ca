"""KCQL, in which the Lenses connectors are told what to write where."""

import re
from dataclasses import dataclass

from tidegate.gdpr.lineage.connectors.config import Config
from tidegate.gdpr.lineage.connectors.moves import Path

_TOKEN = re.compile(r"(?:`[^`]+`|'[^'\r\n]*'|[^\s,;()=`'])+|\S")
_STEP = re.compile(r"`([^`]+)`|([^.`]+)")
_CLAUSES = re.compile(
    r"AUTOCREATE|AUTOEVOLVE|BATCH|IGNORE|INCREMENTALMODE|KEYDELIMITER|LIMIT|NOPARTITION|PARTITIONBY|PK|PROPERTIES"
    r"|STOREAS|TIMESTAMPUNIT|TTL|WITH[A-Z_]+",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class KcqlStatement:
    target: str
    source: str
    # Each with its alias, or None. A path may end in `*`.
    fields: list[tuple[Path, str | None]]
    # The words of each clause after the source, without punctuation, by its keyword in upper case.
    clauses: dict[str, list[str]]

    def paths(self, keyword: str) -> list[Path]:
        return [_path(word) for word in self.clauses.get(keyword, [])]

    @property
    def properties(self) -> dict[str, str]:
        words = [_unquoted(word) for word in self.clauses.get("PROPERTIES", [])]
        return dict(zip(map(str.lower, words[::2]), words[1::2], strict=True))


class _Malformed(Exception):
    """What was expected."""


def read_kcql(config: Config, name: str) -> list[KcqlStatement]:
    groups: list[list[str]] = [[]]
    for token in _TOKEN.findall(config.text(name)):
        if token == ";":
            groups.append([])
        else:
            groups[-1].append(token)
    statements = []
    for number, tokens in enumerate(filter(None, groups), 1):
        try:
            statements.append(_Parser(tokens).statement())
        except _Malformed as expected:
            raise config.fault(name, f"cannot be read: statement {number} lacks {expected}") from None
    if not statements:
        raise config.fault(name, "has no statement")
    return statements


def _unquoted(word: str) -> str:
    return re.sub("[`']", "", word)


def _path(word: str) -> Path:
    if word.startswith("'"):
        return (_unquoted(word),)
    return tuple(quoted or plain for quoted, plain in _STEP.findall(word))


def _is_word(token: str) -> bool:
    return token not in (",", "(", ")", "=", "`", "'")


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self._left = tokens[::-1]

    def _takes(self, *keywords: str) -> bool:
        if found := bool(self._left) and self._left[-1].upper() in keywords:
            self._left.pop()
        return found

    def _expect(self, *keywords: str) -> None:
        if not self._takes(*keywords):
            raise _Malformed(" or ".join(keywords))

    def _word(self, meaning: str) -> str:
        if not self._left or not _is_word(self._left[-1]) or not _path(self._left[-1]):
            raise _Malformed(meaning)
        return self._left.pop()

    def statement(self) -> KcqlStatement:
        self._expect("INSERT", "UPSERT")
        keys = {"PK": [self._word("a key")]} if self._takes("PK") else {}
        self._expect("INTO")
        target = _unquoted(self._word("a target"))
        self._expect("SELECT")
        fields = self._field()
        while self._takes(","):
            fields += self._field()
        self._expect("FROM")
        return KcqlStatement(target, _unquoted(self._word("a source")), fields, keys | self._clauses())

    def _field(self) -> list[tuple[Path, str | None]]:
        path = _path(self._word("a field"))
        # The only function is now(), which reads nothing.
        if is_call := self._takes("("):
            self._expect(")")
        alias = _unquoted(self._word("an alias")) if self._takes("AS") else None
        return [] if is_call else [(path, alias)]

    def _clauses(self) -> dict[str, list[str]]:
        clauses: dict[str, list[str]] = {}
        keyword, depth, previous = None, 0, ""
        for token in reversed(self._left):
            if depth == 0 and previous not in (",", "=") and _CLAUSES.fullmatch(token):
                clauses[keyword := token.upper()] = []
            elif keyword is None or token in "`'":
                raise _Malformed("a known clause after its source")
            elif _is_word(token):
                clauses[keyword].append(token)
            depth, previous = depth + (token == "(") - (token == ")"), token
        if depth or len(clauses.get("PROPERTIES", [])) % 2:
            raise _Malformed("a closing bracket or a property's value")
        return clauses
