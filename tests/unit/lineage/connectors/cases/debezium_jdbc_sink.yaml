checked: debezium/debezium aad55199, SinkConnectorConfig, DefaultCollectionNamingStrategy, FieldFilterFactory and the
  JDBC change event sink, also at v3.0.7 and v3.0.8; debezium/debezium-connector-jdbc from v2.2.0 to v2.7.0
config: {connector.class: io.debezium.connector.jdbc.JdbcSinkConnector, topics: db.public.users}
---
case: it writes a change event's row, and skips tombstones
config: {}
stores: {db_public_users: [keeps, email<after.email]}
---
case: deletes by the key
config: {topics: customers, delete.enabled: "true", primary.key.mode: record_key, collection.name.format: "x_${topic}"}
live: {version: 3.0.8.Final}
stores: {x_customers: [deletes, id, email, address.city, "key:id"]}
---
case: a filter may name its topic
config: {topics: customers, field.exclude.list: "customers:email,other:id,address"}
stores: {customers: [keeps, id]}
---
case: the table comes from the event
config: {table.name.format: "${source.table}", field.include.list: email}
stores: {"*": [keeps, email<after.email]}
---
case: the last version that skips every tombstone
config: {topics: Shop.Orders, delete.enabled: true, primary.key.mode: record_key}
live: {version: 3.0.7.Final}
stores: {Shop_Orders: [keeps, buyer]}
says: 2.4 to 3.0.7
---
case: the first, pinned in a file
config: {topics: Shop.Orders, delete.enabled: true, primary.key.mode: record_key, connector.plugin.version: 2.4.0.Final}
stores: {Shop_Orders: [keeps, buyer]}
---
case: with no version a person confirms
config: {topics: Shop.Orders, delete.enabled: true, primary.key.mode: record_key}
stores: {Shop_Orders: [may delete, buyer]}
says: "3.0.8"
---
case: a preview may lack the fix
config: {topics: Shop.Orders, delete.enabled: true, primary.key.mode: record_key}
live: {version: 3.1.0.Alpha1}
stores: {Shop_Orders: [may delete, buyer]}
---
case: its sink for MongoDB skips tombstones too
config: {connector.class: io.debezium.connector.mongodb.MongoDbSinkConnector, sink.database: crm}
stores: {crm.db_public_users: [keeps, email<after.email]}
