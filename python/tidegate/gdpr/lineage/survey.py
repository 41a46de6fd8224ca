"""Reading the sources: which topics there are, and what each processor, route and connector does to them."""

from collections.abc import Mapping

from tidegate.errors import UsageError
from tidegate.gdpr.lineage.connectors import LiveConnector, read_connector
from tidegate.gdpr.lineage.flow import Reading
from tidegate.gdpr.lineage.model import kind_of, name_of
from tidegate.gdpr.lineage.past import Past
from tidegate.gdpr.lineage.remotes import Remotes, is_remote
from tidegate.gdpr.lineage.resources import Processing, Topology
from tidegate.gdpr.lineage.routes import Routes
from tidegate.gdpr.lineage.sources import Sources
from tidegate.gdpr.lineage.topic_schemas import TopicSchemas
from tidegate.policies.routing import RouteSource
from tidegate.routes.writes import Write
from tidegate.topic_names import internal_among

# A pattern can match a topic that something else writes, so reading goes on until no new topic turns up.
_MAX_ROUNDS = 20


class Survey:
    def __init__(self, sources: Sources, past: Past | None) -> None:
        self.past = past
        self.remotes = past.remotes if past else Remotes()
        # None where no cluster was asked.
        self.live = set(sources.cluster.topics()) if sources.cluster else None
        catalog = sources.catalog(self.live or ())
        self._topology = topology = Topology(catalog.topology)
        self.routes = Routes(catalog, sources.cluster_name)
        self.schemas = TopicSchemas(topology, sources.registry)
        self.processing: dict[str, Processing] = {f"topic:{name}": each.spec for name, each in topology.topics.items()}
        self.processing |= {f"processor:{name}": each.spec for name, each in topology.processors.items()}
        self.any_case = {
            f"processor:{name}" for name, each in topology.processors.items() if each.spec.dialect == "ksql"
        }
        self._connectors = self._list_connectors(sources)
        internal = internal_among(self.live or (), sources.cluster.settings.topic_prefix) if sources.cluster else set()
        self.topics = (self.live or set()) - internal - {"_schemas"} | topology.topics.keys()
        if self.live is None:
            self.topics |= self.schemas.registered
            self.topics |= {route.source.head for route in self.routes.routes.values() if not route.source.wild}
        if sources.cluster:
            self.schemas.sample(sources.cluster, self.topics.intersection(self.live or ()))
        self.readings: dict[str, Reading] = {}
        self.pairs: list[RouteSource] = []
        self.writes: list[Write] = []
        for _ in range(_MAX_ROUNDS):
            if not self._read():
                break
        else:
            raise UsageError("routes and connectors feed each other new topics without end")
        self.configs: dict[str, Mapping[str, str]] = {name: each.spec.configs for name, each in topology.topics.items()}
        self.config_errors: dict[str, str] = {}
        if sources.cluster:
            configs, self.config_errors = sources.cluster.configs(self.topics.intersection(self.live or ()))
            self.configs |= {name: config.values for name, config in configs.items()}
        self._described = self.remotes.describe(self.topics)
        if there := self.remotes.at_hand(name for name, topic in self._described.items() if topic):
            configs, errors = there[0].configs(names := there[1])
            self.configs |= {names[name]: config.values for name, config in configs.items()}
            self.config_errors |= {names[name]: error for name, error in errors.items()}
        ends = [(each.source, each.destination or "") for each in self.pairs]
        for source, copy in ends + [(each.source, each.destination) for each in self.writes]:
            if is_remote(copy) and (declared := topology.topics.get(source)) and declared.spec.copies:
                self.processing.setdefault(f"topic:{copy}", declared.spec.copies)

    def exists(self, topic: str) -> bool | None:
        """None where its cluster was not asked."""
        if is_remote(topic):
            return bool(self._described[topic]) if topic in self._described else None
        return None if self.live is None else topic in self.live

    @property
    def _local(self) -> frozenset[str]:
        """What routes, processors and connectors can read. A pattern of theirs must not match a copy's name."""
        return frozenset(topic for topic in self.topics if not is_remote(topic))

    def _list_connectors(self, sources: Sources) -> dict[str, LiveConnector]:
        """What runs stands in for what a file of the same name says."""
        connectors: dict[str, LiveConnector] = {}
        for client in sources.connect:
            for each in client.connectors():
                if connectors.setdefault(each.name, each) != each:
                    connectors[f"{each.name} at {client.address}"] = each
        live = set(connectors)
        for name, declared in self._topology.connectors.items():
            name = own if (own := declared.spec.config.get("name")) and own in live else name
            connectors.setdefault(name, LiveConnector(name, declared.spec.config))
            self.processing[f"connector:{name}"] = declared.spec
        return connectors

    def _read(self) -> bool:
        """Whether it found new topics."""
        known, staying = self._local, self.past.of_first_release if self.past else ()
        self.schemas.fetch(known)
        earlier, self.pairs = set(self.pairs), self.routes.pairs(known, self.remotes, staying)
        for pair in self.pairs:
            encoding = self.routes.encodings[pair.route_name]
            if pair not in earlier and encoding.value_schema:
                self.schemas.add(pair.source, "value", encoding.value_schema)
            if pair not in earlier and encoding.key_schema:
                self.schemas.add(pair.source, "key", encoding.key_schema)
            if pair.destination:
                self.schemas.inherit(pair.source, pair.destination)
                self.topics |= {pair.destination, pair.route.spec.quarantine}
        if self.past:
            self.writes = self.past.writes(self.pairs)
            for write in self.writes:
                self.schemas.inherit(write.source, write.destination)
                self.topics.update(
                    filter(self.past.may_exist, (write.source, write.destination, write.quarantine or ""))
                )
        self.readings = self._read_processors()
        created = {
            name: LiveConnector(name, config)
            for reading in self.readings.values()
            for name, config in reading.connectors.items()
        }
        self.readings |= {
            f"connector:{name}": read_connector(
                name, each.config, known, self.schemas.fields_of, active_topics=each.active_topics, version=each.version
            )
            for name, each in (created | self._connectors).items()
        }
        for reading in self.readings.values():
            nodes = {column.node for flow in reading.flows for column in (flow.source, flow.target)}
            self.topics.update(reading.outputs, (name_of(node) for node in nodes if kind_of(node) == "topic"))
        return self._local != known

    def _read_processors(self) -> dict[str, Reading]:
        if not self._topology.processors:
            return {}
        try:
            from tidegate.gdpr.lineage.sql import SqlSource, read_sql
        except ModuleNotFoundError as missing:
            raise UsageError(f"reading SQL needs {missing.name}: pip install '.[lineage]'") from None
        written = [
            SqlSource(name, each.spec.dialect, each.spec.sql) for name, each in self._topology.processors.items()
        ]
        readings = read_sql(written, self._local, self.schemas.fields_of)
        return {f"processor:{name}": reading for name, reading in readings.items()}
