checked: lensesio/stream-reactor c7218e6e, the KCQL grammar, CassandraJsonWriter, the newer Cassandra sink's settings,
  ElasticJsonWriter, TransformAndExtractPK, MongoWriter, CloudSinkTask, DataStorageSettings and each one's constants
config: {topics: customers}
---
case: Cassandra fails on a tombstone by default
config:
  connector.class: io.lenses.streamreactor.connect.cassandra.sink.CassandraSinkConnector
  connect.cassandra.key.space: crm
  connect.cassandra.kcql: INSERT INTO people SELECT id AS cid, address.* FROM customers TTL=60;
    INSERT INTO plans SELECT plan FROM customers
stores: {crm.people: [stops, cid<id, city<address.city], crm.plans: [stops]}
---
case: Cassandra under its old name deletes, and its writer does not heed IGNORE
config:
  connector.class: com.datamountaineer.streamreactor.connect.cassandra.sink.CassandraSinkConnector
  connect.cassandra.key.space: crm
  connect.cassandra.delete.enabled: true
  connect.cassandra.kcql: INSERT INTO people SELECT * FROM customers IGNORE email
stores: {crm.people: [deletes, id, email, address.city]}
---
case: the newer Cassandra sink reads keys and headers
config:
  connector.class: io.lenses.streamreactor.connect.cassandra.CassandraSinkConnector
  connect.cassandra.kcql: INSERT INTO crm.people SELECT _key.id AS pk, _value.email, _header.user, now() AS t FROM customers
stores: {crm.people: [deletes, "pk<key:id", email, "user<headers:user"]}
---
case: Elasticsearch stores a primary key that is not selected, and takes none from a tombstone
config:
  connector.class: io.lenses.streamreactor.connect.elastic7.ElasticSinkConnector
  connect.elastic.kcql: >-
    UPSERT INTO people SELECT address.city FROM customers WITHSTRUCTURE PK email WITHINDEXSUFFIX=_{YYYY-MM-dd}
    PROPERTIES('behavior.on.null.values'='DELETE')
stores: {people_*: [keeps, address.city, "key:$~email"]}
---
case: Elasticsearch is told to fail
config:
  connector.class: io.lenses.streamreactor.connect.elastic.ElasticSinkConnector
  connect.elastic.kcql: insert into people select address.city from customers properties('behavior.on.null.values'='FAIL')
stores: {people: [stops, city<address.city]}
---
case: MongoDB heeds IGNORE
config:
  connector.class: io.lenses.streamreactor.connect.mongodb.sink.MongoSinkConnector
  connect.mongo.db: crm
  connect.mongo.kcql: INSERT INTO people SELECT * FROM customers IGNORE email, address
stores: {crm.people: [stops, id]}
---
case: S3 writes whole values, and keys and headers in an envelope
config:
  connector.class: io.lenses.streamreactor.connect.aws.s3.sink.S3SinkConnector
  connect.s3.kcql: >-
    INSERT INTO lake:raw SELECT plan FROM `*` STOREAS `JSON`
    PROPERTIES('store.envelope'=true, 'store.envelope.fields.headers'=false)
stores: {lake/raw/customers: [keeps, id, email, address.city, "key:id"]}
---
case: S3 names objects after a field of the key
config:
  connector.class: io.lenses.streamreactor.connect.aws.s3.sink.S3SinkConnector
  connect.s3.skip.null.values: true
  connect.s3.kcql: INSERT INTO lake SELECT * FROM customers PARTITIONBY _key.id
stores: {lake/*: [keeps, id, email, address.city, "key:$~key:id"]}
---
case: KCQL that cannot be read
config:
  connector.class: io.lenses.streamreactor.connect.elastic7.ElasticSinkConnector
  topics: Shop.Orders
  connect.elastic.kcql: INSERT INTO people SELECT FROM
stores: {Shop.Orders: [stops, "?", buyer]}
unresolved: [statement 1 lacks FROM]
