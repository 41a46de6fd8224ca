"""SQL text as statements of tokens, with brackets nested, and a cursor over them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

Dialect = Literal["lenses", "ksql", "flink"]

MAX_DEPTH = 24
_LONGEST_TOPIC = 249

_TOKEN = re.compile(
    r"""(?P<space>[\s\ufeff]+|--[^\r\n]*)
      | (?P<comment>/\*.*?\*/)
      | (?P<string>'(?:[^']|'')*+')
      | (?P<quoted>`(?:[^`]|``)*+`|"(?:[^"]|"")*+")
      | (?P<unclosed>/\*|['"`])
      | (?P<number>\d++(?:\.\d++)?(?:[eE][+-]?\d++)?(?![\w$@]))
      | (?P<word>[\w$@]+)
      | (?P<symbol>->|=>|:=|<=|>=|<>|!=|==|\|\||.)""",
    re.VERBOSE | re.DOTALL,
)
# A hint can point a Flink table at another topic, or change how its records are laid out.
_LAYOUT_HINT = re.compile(r"'(topic|connector|format|key\.|value\.|table-name|index|path)")
_CLOSERS = {"(": ")", "[": "]"}


class UnreadableSql(Exception):
    """A statement is not understood. The message quotes no string literal, since options hold passwords."""

    def __init__(self, reason: str, line: int = 0) -> None:
        super().__init__(reason)
        self.line = line


@dataclass(frozen=True)
class Token:
    # word, quoted, string, number, symbol, group, hint or unclosed
    kind: str
    # Without quotes; in ksqlDB, a word is in upper case.
    text: str
    line: int
    # No space comes before it.
    attached: bool = False
    # A word before its case was changed.
    written: str = ""
    items: tuple["Token", ...] = ()

    @property
    def key(self) -> str:
        """What keywords and symbols are compared with. A group has its opening bracket."""
        return self.text.upper() if self.kind in ("word", "symbol", "group") else ""

    @property
    def is_name(self) -> bool:
        return self.kind in ("word", "quoted")

    def unexpected(self) -> UnreadableSql:
        shown = {"string": "string", "number": "number"}.get(self.kind, quote(self.text))
        return UnreadableSql(f"unexpected {shown}", self.line)


def quote(name: str) -> str:
    return '"' + "".join(character if character.isprintable() else "?" for character in name[:80]) + '"'


def scan(sql: str, dialect: Dialect) -> Iterator[Token]:
    line, attached, closable = 1, False, True
    position = 0
    while match := _TOKEN.match(sql, position):
        kind, raw = str(match.lastgroup), match.group()
        text = raw[1:-1].replace(raw[0] * 2, raw[0]) if kind in ("string", "quoted") else raw
        if kind == "quoted" and raw[0] == '"' and dialect == "lenses":
            kind = "string"
        elif kind == "word" and dialect == "ksql":
            text = text.upper()
        elif kind == "comment" and dialect == "flink" and raw.startswith("/*+") and _LAYOUT_HINT.search(raw):
            kind = "hint"
        elif kind == "unclosed" and closable:
            # Looking for the end of each further comment would take quadratic time.
            sql, closable = sql[: match.end()] + sql[match.end() :].replace("/*", "  "), False
        if kind not in ("space", "comment"):
            yield Token(kind, text, line, attached, raw if kind == "word" else "")
        attached = kind not in ("space", "comment")
        line += raw.count("\n")
        position = match.end()


def statements(sql: str, dialect: Dialect) -> Iterator[list[Token]]:
    for tokens in split(scan(sql, dialect), ";"):
        yield _join_topic_names(tokens) if dialect == "lenses" else tokens


def _join_topic_names(tokens: list[Token]) -> list[Token]:
    """Lenses takes `eu.device-events` unquoted: as a source, as a target, and then before a field's name."""
    runs: list[list[Token]] = []
    for token in tokens:
        if runs and token.attached and _in_topic_name(token) and _in_topic_name(runs[-1][-1]):
            runs[-1].append(token)
        else:
            runs.append([token])
    named = {at + 1 for at, run in enumerate(runs[:-1]) if len(run) == 1 and run[0].key in ("FROM", "JOIN", "INTO")}
    named = {at for at in named if _in_topic_name(runs[at][0])}
    topics = {_spelt(runs[at]) for at in named}
    joined: list[Token] = []
    for at, run in enumerate(runs):
        dots = [end for end, token in enumerate(run[:_LONGEST_TOPIC]) if token.key == "."]
        ends = [len(run)] if at in named else [end for end in dots if _spelt(run[:end]) in topics]
        end = max(ends, default=0)
        joined += [replace(run[0], kind="quoted", text=_spelt(run[:end])), *run[end:]] if end > 1 else run
    return joined


def _spelt(tokens: Sequence[Token]) -> str:
    return "".join(token.text for token in tokens)


def _in_topic_name(token: Token) -> bool:
    return token.kind in ("word", "number") or token.key in ("-", ".")


def nest(tokens: Sequence[Token]) -> list[Token]:
    opened: list[Token] = []
    levels: list[list[Token]] = [[]]
    for token in tokens:
        if token.kind == "unclosed":
            raise UnreadableSql("a quote or comment is not closed", token.line)
        if token.kind == "hint":
            raise UnreadableSql("a hint that changes a table's place or format is not followed", token.line)
        if token.key in _CLOSERS:
            opened.append(token)
            levels.append([])
            if len(opened) > MAX_DEPTH:
                raise UnreadableSql(f"brackets are nested more than {MAX_DEPTH} deep", token.line)
        elif token.key in _CLOSERS.values():
            if not opened or _CLOSERS[opened[-1].key] != token.key:
                raise token.unexpected()
            items = tuple(levels.pop())
            levels[-1].append(replace(opened.pop(), kind="group", items=items))
        else:
            levels[-1].append(token)
    if opened:
        raise UnreadableSql("a bracket is not closed", opened[-1].line)
    return levels[0]


def split(tokens: Iterable[Token], *separators: str) -> list[list[Token]]:
    return [list(run) for between, run in groupby(tokens, lambda token: token.key in separators) if not between]


class Cursor:
    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens = tokens
        self.at = 0

    def __bool__(self) -> bool:
        return self.at < len(self.tokens)

    def peek(self, ahead: int = 0) -> Token:
        at = self.at + ahead
        return self.tokens[at] if 0 <= at < len(self.tokens) else Token("end", "", 0)

    def take(self, *kinds: str) -> Token:
        if not self:
            raise UnreadableSql("the statement or a bracket ends too soon", self.peek(-1).line)
        if kinds and self.peek().kind not in kinds:
            raise self.peek().unexpected()
        self.at += 1
        return self.peek(-1)

    def accept(self, *phrases: str) -> str:
        """Takes the first of the phrases that comes next, and gives it; or the empty string."""
        for phrase in phrases:
            words = phrase.split()
            if all(self.peek(ahead).key == word for ahead, word in enumerate(words)):
                self.at += len(words)
                return phrase
        return ""

    def expect(self, *phrases: str) -> str:
        if phrase := self.accept(*phrases):
            return phrase
        raise self.take().unexpected()

    def name(self) -> str:
        return self.take("word", "quoted").text

    def dotted(self) -> tuple[str, ...]:
        names = [self.name()]
        while self.accept("."):
            names.append(self.name())
        return tuple(names)

    def group(self) -> tuple[Token, ...]:
        return self.take("group").items

    def names(self) -> list[str]:
        """A list of names in brackets."""
        inner = Cursor(self.group())
        names = [inner.name()]
        while inner:
            inner.expect(",")
            names.append(inner.name())
        return names

    def until(self, *keys: str) -> Sequence[Token]:
        start = self.at
        while self and self.peek().key not in keys:
            self.at += 1
        return self.tokens[start : self.at]

    def end(self) -> None:
        if self:
            raise self.peek().unexpected()
