checked: confluentinc/kafka-connect-jdbc 388d41d6, JdbcSinkConfig, RecordValidator, FieldsMetadata and JdbcDbWriter
config: {connector.class: io.confluent.connect.jdbc.JdbcSinkConnector, topics: customers}
---
case: by default the table is the topic, and a tombstone stops it
config: {}
stores: {customers: [stops, id, email, address.city]}
---
case: deletes by the key
config: {delete.enabled: true, pk.mode: record_key, table.name.format: "crm.kafka_${topic}"}
stores: {crm.kafka_customers: [deletes, id, email, address.city, "key:id"]}
---
case: the primary key is stored beside the listed fields
config: {fields.whitelist: "plan, email", pk.mode: record_value, pk.fields: id}
stores: {customers: [stops, id, email]}
---
case: no personal field is listed
config: {fields.whitelist: plan}
stores: {customers: [stops]}
---
case: topics.regex matches whole names
config: {topics: null, topics.regex: 'cust|\QShop.\E\p{Alpha}+'}
stores: {Shop.Orders: [stops, buyer]}
---
case: a password from a provider does not matter
config: {connection.user: "${file:/keys:user}"}
stores: {customers: [stops, id, email, address.city]}
---
case: a setting that matters comes from a provider
config: {fields.whitelist: "${vault:db:fields}"}
stores: {customers: [stops, "?", id, email, address.city, "key:id", "headers:user"]}
unresolved: ['"fields.whitelist" comes from a config provider']
---
case: dead letters are the records before any transform
config:
  errors.deadletterqueue.topic.name: dead
  transforms: t
  transforms.t.type: org.apache.kafka.connect.transforms.ReplaceField$Value
  transforms.t.include: plan
stores: {customers: [stops]}
holds: {"topic:dead": [id, email, address.city, "key:id", "headers:user"]}
