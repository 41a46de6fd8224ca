"""Reads the statements of all processors, each after those that it reads from."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product

from tidegate.gdpr.lineage.flow import Column, ExternalStore, FieldsOf, Flow, Part, Reading
from tidegate.gdpr.lineage.model import kind_of, name_of
from tidegate.gdpr.lineage.sql.catalog import Declarations, mentions
from tidegate.gdpr.lineage.sql.connectors import Connectors
from tidegate.gdpr.lineage.sql.engine import SqlEngine, Written
from tidegate.gdpr.lineage.sql.flink import Flink
from tidegate.gdpr.lineage.sql.ksql import Ksql
from tidegate.gdpr.lineage.sql.lenses import Lenses
from tidegate.gdpr.lineage.sql.model import SqlSource, Statement
from tidegate.gdpr.lineage.sql.positions import UNPLACED, Positions, placed
from tidegate.gdpr.lineage.sql.prepass import parse_query
from tidegate.gdpr.lineage.sql.queries import Query
from tidegate.gdpr.lineage.sql.statements import read_statements, read_types
from tidegate.gdpr.lineage.sql.tokens import Token, UnreadableSql, quote
from tidegate.gdpr.lineage.sql.topics import Topics
from tidegate.gdpr.lineage.sql.values import Path, Relation

_PARTS: tuple[Part, ...] = ("value", "key", "headers")
# Statements in a cycle are read again, now that more of their fields have names.
_PASSES = 3


def read_sql(processors: Sequence[SqlSource], topics: Collection[str], fields_of: FieldsOf) -> dict[str, Reading]:
    """A Reading for each processor's name. SQL that is not understood is unresolved, and never an exception."""
    return _SqlReader(processors, Topics(topics, fields_of)).readings()


class _SqlReader:
    def __init__(self, processors: Sequence[SqlSource], topics: Topics) -> None:
        self._topics = topics
        self._types = read_types(processors)
        self._scripts = {each: list(read_statements(each, self._types)) for each in processors}
        self._statements = [statement for script in self._scripts.values() for statement in script]
        self._catalog = Declarations(self._statements)
        self._connectors = Connectors(self._statements)
        self._stores: dict[str, ExternalStore] = {}
        self._positions = Positions(topics)
        self._engines: dict[str, SqlEngine] = {
            name: kind(topics, self._positions, self._query, self._catalog.declaration, self._stores)
            for name, kind in (("lenses", Lenses), ("ksql", Ksql), ("flink", Flink))
        }
        self._outcomes: dict[Statement, Written | UnreadableSql] = {}
        self._joined: dict[Statement, set[Flow]] = {}
        self._sinks: set[str] = set()

    def readings(self) -> dict[str, Reading]:
        # ksqlDB's INSERT comes last, so that an undeclared target can match the topics that others write.
        for statement in sorted(
            self._statements, key=lambda each: each.processor.dialect == "ksql" and not each.declares
        ):
            self._sinks.update(outputs := self._outputs(statement))
            self._topics.add(_topic_names(outputs))
        order, cyclic = self._order()
        for statement in order * (_PASSES if cyclic else 1):
            self._outcomes[statement] = self._run(statement)
        return {processor.name: self._reading(script) for processor, script in self._scripts.items()}

    def _order(self) -> tuple[list[Statement], bool]:
        writers: dict[str, list[Statement]] = defaultdict(list)
        for statement in self._statements:
            for node in self._outputs(statement):
                writers[node].append(statement)

        def needs(statement: Statement) -> Iterator[Statement]:
            engine = self._engine(statement)
            if statement.declares and not statement.query:
                yield from (writer for node in engine.nodes(statement.name, statement) for writer in writers[node])
            for name, is_source in dict.fromkeys(mentions(statement)):
                declarations = self._catalog.candidates(statement, name)
                yield from declarations
                if is_source and not declarations:
                    yield from (writer for node in engine.nodes(name, None) for writer in writers[node])

        done: dict[Statement, None] = {}
        cyclic = False
        for first in self._statements:
            # A stack of our own, since a chain can be longer than Python's.
            stack = {first: needs(first)} if first not in done else {}
            while stack:
                needed = next(stack[next(reversed(stack))], None)
                if needed is None:
                    done[stack.popitem()[0]] = None
                elif needed in stack:
                    cyclic = True
                elif needed not in done:
                    stack[needed] = needs(needed)
        return list(done), cyclic

    def _engine(self, statement: Statement) -> SqlEngine:
        return self._engines[statement.processor.dialect]

    def _run(self, statement: Statement) -> Written | UnreadableSql:
        self._joined[statement] = set()
        if statement.problem or statement.verb in ("connector", "drop", "other"):
            return statement.problem or Written()
        try:
            written = self._engine(statement).run(statement)
            self._topics.record(statement, written.parts)
            if statement.processor.dialect == "ksql":
                self._joined[statement] = set(map(self._as_written, self._joined[statement]))
        except UnreadableSql as problem:
            return problem
        except RecursionError:
            return UnreadableSql("it is nested too deeply")
        return written

    def _query(self, statement: Statement, tokens: Sequence[Token], itself: Relation | None) -> Relation:
        engine, dialect = self._engine(statement), statement.processor.dialect

        def table(name: Path) -> Relation:
            if (declaration := self._catalog.declaration(statement, name)) is None:
                return engine.undeclared(name)
            outcome = self._outcomes.get(declaration)
            if isinstance(outcome, Written) and outcome.relation:
                return outcome.relation
            raise UnreadableSql(f"it reads {quote(name[-1])}, which is unresolved or defined by itself")

        tree, casts = parse_query(tokens, dialect, self._types)
        views = {"": itself} if itself else {}
        return Query(dialect, casts, table, engine.project, views, self._joined.setdefault(statement, set())).rows(tree)

    def _outputs(self, statement: Statement) -> list[str]:
        if not (statement.writes and statement.name):
            return []
        targets: Sequence[Statement | None] = [statement]
        if statement.verb == "insert":
            targets = self._catalog.candidates(statement, statement.name) or [None]
        return [node for target in targets for node in self._engine(statement).nodes(statement.name, target, statement)]

    def _inputs(self, statement: Statement) -> set[str]:
        """Whatever the statement names, through views too. Every topic, if a source cannot be told."""
        engine = self._engine(statement)
        nodes: set[str] = set()
        pending, seen, blind = [statement], {statement}, False
        while pending:
            user = pending.pop()
            for name, is_source in dict.fromkeys(mentions(user)):
                declarations = self._catalog.candidates(user, name)
                for declaration in set(declarations) - seen:
                    seen.add(declaration)
                    pending += [declaration] if declaration.verb == "view" else []
                    nodes.update(found := engine.nodes(name, declaration))
                    blind |= bool(declaration.problem) and not found and declaration.verb != "view"
                found = [] if declarations else engine.nodes(name, None)
                nodes.update(found if is_source or self._topics.names.issuperset(_topic_names(found)) else ())
        return nodes | {f"topic:{name}" for name in self._topics.names if blind or not nodes}

    def _reading(self, script: Sequence[Statement]) -> Reading:
        flows: set[Flow] = set()
        outputs: set[str] = set()
        unresolved = list(self._connectors.doubts(script))
        for statement in script:
            outcome = self._outcomes[statement]
            outputs.update(nodes := self._outputs(statement))
            if isinstance(outcome, Written):
                flows.update(flow for target, value in outcome.parts for flow in value.flows(target))
                flows.update(self._joined[statement])
                continue
            unresolved.append(f"line {outcome.line or statement.tokens[0].line}: {outcome}")
            for source in (self._inputs(statement) or nodes) if nodes else ():
                flows.update(
                    Flow(Column(source, part), Column(target, part), "unknown")
                    for target in nodes
                    for part in (_PARTS if target.startswith("topic:") else _PARTS[:1])
                )
        if not unresolved and not any(each.name or each.tokens[0].key == "CREATE" for each in script):
            unresolved.append("it declares nothing and writes nothing")
        flows.update(self._between_stores(flows))
        unplaced = sorted({name_of(flow.source.node) for flow in flows if flow.source.path == UNPLACED})
        unresolved += [
            f"{quote(name)} is read by position, and its fields are unknown or do not fit" for name in unplaced
        ]
        flows = {each for flow in flows for each in placed(flow)}
        ordered = sorted(flows, key=lambda flow: (flow.source, flow.target, flow.kind, sorted(flow.without)))
        return Reading(
            ordered,
            list(self._used_stores(flows, outputs)),
            list(dict.fromkeys(unresolved)),
            _topic_names(outputs),
            self._connectors.created(script),
        )

    def _as_written(self, flow: Flow) -> Flow:
        """Where no schema spells a field that ksqlDB reads, the SQL's own spelling is the best there is."""
        target = flow.target
        if self._topics.read(name_of(target.node), target.part).shape.members:
            return flow
        path = tuple(self._spellings.get(step, step) for step in target.path)
        return replace(flow, target=replace(target, path=path))

    @cached_property
    def _spellings(self) -> dict[str, str]:
        tokens = (token for each in self._statements if each.processor.dialect == "ksql" for token in each.tokens)
        return {token.text: token.written for token in tokens if token.written not in ("", token.text)}

    def _between_stores(self, flows: Collection[Flow]) -> Iterator[Flow]:
        """One job reads the table that another writes."""
        read = {self._stores[flow.source.node] for flow in flows if flow.source.node in self._stores}
        for store, other in product(read, self._stores.values()):
            if (other.system, other.name) != (store.system, store.name) or other.node not in self._sinks:
                continue
            if len(self._positions.of_stores[store.system, store.name]) > 1:
                yield Flow(Column(other.node, path=UNPLACED), Column(store.node), "derived")
            elif other != store:
                yield Flow(Column(other.node), Column(store.node))

    def _used_stores(self, flows: Collection[Flow], outputs: Collection[str]) -> Iterator[ExternalStore]:
        for node, store in sorted(self._stores.items()):
            if node in outputs:
                topics = _topic_names(flow.source.node for flow in flows if flow.target.node == node)
                yield replace(store, topics=tuple(topics))
            elif fed := [flow.target.node for flow in flows if flow.source.node == node]:
                yield replace(store, role="source", topics=tuple(_topic_names(fed)), note="")


def _topic_names(nodes: Iterable[str]) -> list[str]:
    return sorted({name_of(node) for node in nodes if kind_of(node) == "topic"})
