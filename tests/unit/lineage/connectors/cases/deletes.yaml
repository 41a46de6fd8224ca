checked: JdbcSinkTask, ElasticsearchClient, DataStax's CassandraSinkTask and Lenses' Cassandra settings, at the commits
  that their own cases name; debezium/debezium from v0.9.5 to aad55199, the delete handling strategies and
  ExtractNewDocumentState. Confluent's Filter is closed source, and no description of it says what a tombstone does.
config:
  connector.class: io.confluent.connect.jdbc.JdbcSinkConnector
  topics: Shop.Orders
  table.name.format: t
  delete.enabled: true
  pk.mode: record_key
  transforms.a.type: io.debezium.transforms.ExtractNewRecordState
---
case: tolerated errors
config: {errors.tolerance: ALL}
stores: {t: [may delete, buyer]}
says: errors.tolerance lets it skip a delete that failed
---
case: Elasticsearch's own tolerance
config: {connector.class: ElasticsearchSink, behavior.on.null.values: delete, behavior.on.malformed.documents: warn}
stores: {shop.orders: [may delete, buyer]}
---
case: DataStax's
config: {connector.class: DseSink, topic.Shop.Orders.ks.t.mapping: "k=key, buyer=value.buyer", ignoreErrors: Driver}
stores: {ks.t: [may delete, buyer]}
---
case: Lenses'
config:
  connector.class: io.lenses.streamreactor.connect.cassandra.sink.CassandraSinkConnector
  connect.cassandra.key.space: ks
  connect.cassandra.kcql: INSERT INTO t SELECT * FROM Shop.Orders
  connect.cassandra.delete.enabled: true
  connect.cassandra.error.policy: NOOP
stores: {ks.t: [may delete, buyer]}
---
case: the group has the name that Connect knows
config: {name: real}
stores: {t: [deletes, buyer]}
group: connect-real
---
case: or is overridden
config: {name: real, consumer.override.group.id: warehouse}
stores: {t: [deletes, buyer]}
group: warehouse
---
case: a group from a provider cannot be watched, and both doubts are told
config: {consumer.override.group.id: "${env:GROUP}", errors.tolerance: all}
stores: {t: [may delete, buyer]}
says: a delete that failed; its consumer group is not known
group: ""
---
case: nor can Confluent Cloud's
config: {kafka.auth.mode: SERVICE_ACCOUNT}
stores: {t: [may delete, buyer]}
group: ""
---
case: the mode tombstone drops a real one
config: {transforms: a, transforms.a.delete.tombstone.handling.mode: tombstone, transforms.a.drop.tombstones: false}
stores: {t: [keeps, buyer]}
says: the transform "a" drops tombstones
---
case: drop.tombstones holds only in some versions
config: {transforms: a, transforms.a.drop.tombstones: false}
stores: {t: [may delete, buyer]}
says: from Debezium 3.2 on
---
case: such as this
config: {transforms: a, transforms.a.drop.tombstones: false, transforms.a.plugin.version: 3.1.3.Final}
stores: {t: [deletes, buyer]}
---
case: and not this
config: {transforms: a, transforms.a.drop.tombstones: false, transforms.a.plugin.version: 3.2.0.Final}
stores: {t: [keeps, buyer]}
---
case: a tombstone that may pass may stop a sink
config: {transforms: a, transforms.a.drop.tombstones: false, delete.enabled: false}
stores: {t: [stops, buyer]}
---
case: the transform's first name always heeds it
config: {transforms: a, transforms.a.type: io.debezium.transforms.UnwrapFromEnvelope, transforms.a.drop.tombstones: false}
stores: {t: [deletes, buyer]}
---
case: a document comes from the event or from its update
topics: {docs: [after.email, updateDescription.updatedFields.phone, before.name]}
config:
  topics: docs
  transforms: a
  transforms.a.type: io.debezium.connector.mongodb.transforms.ExtractNewDocumentState
stores: {t: [keeps, email<after.email, phone<updateDescription.updatedFields.phone]}
---
case: a flattened document loses its names
config:
  topics: db.public.users
  transforms: a
  transforms.a.type: io.debezium.connector.mongodb.transforms.ExtractNewDocumentState
  transforms.a.flatten.struct: true
  transforms.a.delete.tombstone.handling.mode: rewrite-with-tombstone
stores: {t: [deletes, $~after.email, $~before.email]}
---
case: Confluent's Filter keeps the fields, and may fail on a tombstone
config: {transforms: a, transforms.a.type: io.confluent.connect.transforms.Filter$Value}
stores: {t: [stops, buyer]}
---
case: unless tombstones go around it
config:
  transforms: a,b
  transforms.a.type: io.confluent.connect.transforms.Filter$Value
  transforms.a.predicate: gone
  transforms.a.negate: true
  transforms.b.type: io.debezium.transforms.openlineage.OpenLineage
  predicates.gone.type: org.apache.kafka.connect.transforms.predicates.RecordIsTombstone
stores: {t: [deletes, buyer]}
