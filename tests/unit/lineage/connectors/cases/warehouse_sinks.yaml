checked: confluentinc/kafka-connect-bigquery 3e480034 and 1.6.0, BigQuerySinkTask and SinkRecordConverter;
  apache/iceberg 7f879b11, SinkWriter and IcebergWriter; neo4j-contrib/neo4j-streams 111a928, CypherTemplateStrategy.
  Confluent's GCS sink is closed source; the start of its overview and configuration reference names no setting for
  tombstones, and its folders are taken to be those of the S3 sink.
config: {connector.class: com.wepay.kafka.connect.bigquery.BigQuerySinkConnector, topics: Shop.Orders, project: p}
---
case: BigQuery skips tombstones
config: {defaultDataset: d, sanitizeTopics: true}
stores: {p.d.Shop_Orders: [keeps, buyer]}
---
case: or deletes by the key
config: {topics: customers, defaultDataset: d, topic2TableMap: "customers:t", deleteEnabled: true, kafkaKeyFieldName: k}
stores: {p.d.t: [deletes, id, email, address.city, "key:id"]}
---
case: but maybe not in batches
config: {defaultDataset: d, deleteEnabled: true, enableBatchLoad: Shop.Orders}
stores: {p.d.Shop.Orders: [may delete, buyer]}
---
case: a router names its dataset
config:
  defaultDataset: d
  transforms: a
  transforms.a.type: org.apache.kafka.connect.transforms.RegexRouter
  transforms.a.regex: (.*)\.(.*)
  transforms.a.replacement: $1:$2
stores: {p.Shop.Orders: [keeps, buyer]}
---
case: version 1 picks one by pattern, and cannot delete
config: {datasets: "cust.*=crm,Shop.*=sales", deleteEnabled: true}
stores: {p.sales.Shop.Orders: [keeps, buyer]}
---
case: GCS
config: {connector.class: io.confluent.connect.gcs.GcsSinkConnector, gcs.bucket.name: lake}
stores: {lake/topics/Shop.Orders: [stops, buyer]}
---
case: Iceberg writes each of its tables
config: {connector.class: org.apache.iceberg.connect.IcebergSinkConnector, iceberg.tables: "a.x, a.y"}
stores: {a.x: [keeps, buyer], a.y: [keeps, buyer]}
---
case: or those that the records name
config: {connector.class: org.apache.iceberg.connect.IcebergSinkConnector, iceberg.tables.dynamic-enabled: true}
stores: {"*": [keeps, buyer]}
---
case: Neo4j gets the fields that its Cypher names
config:
  connector.class: streams.kafka.connect.sink.Neo4jSinkConnector
  topics: customers,Shop.Orders
  neo4j.database: graph
  neo4j.topic.cypher.customers: "MERGE (p:Person {mail: event.email, token: 'hunter2-secret'})"
  neo4j.topic.cypher.Shop.Orders: "MERGE (o:Order {id: event.number}) SET o += event"
stores: {graph: [keeps, email, buyer]}
---
case: its other ways of writing are not known
config: {connector.class: streams.kafka.connect.sink.Neo4jSinkConnector, neo4j.topic.cud: Shop.Orders}
stores: {default database: [stops, buyer]}
