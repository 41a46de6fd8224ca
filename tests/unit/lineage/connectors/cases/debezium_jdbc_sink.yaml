checked: debezium/debezium aad55199, SinkConnectorConfig, DefaultCollectionNamingStrategy, FieldFilterFactory and the
  JDBC change event sink
config: {connector.class: io.debezium.connector.jdbc.JdbcSinkConnector, topics: db.public.users}
---
case: it writes a change event's row, and skips tombstones
config: {}
stores: {db_public_users: [keeps, email<after.email]}
---
case: deletes by the key
config: {topics: customers, delete.enabled: "true", primary.key.mode: record_key, collection.name.format: "x_${topic}"}
stores: {x_customers: [deletes, id, email, address.city, "key:id"]}
---
case: a filter may name its topic
config: {topics: customers, field.exclude.list: "customers:email,other:id,address"}
stores: {customers: [keeps, id]}
---
case: the table comes from the event
config: {table.name.format: "${source.table}", field.include.list: email}
stores: {"*": [keeps, email<after.email]}
