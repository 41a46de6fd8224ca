checked: >-
  The start of docs.confluent.io/kafka-connectors/cassandra/current/cassandra_sink_connector_config.md and of its
  4.1.3 version, for the class and cassandra.keyspace. It is closed source. Not checked: that the table is named after
  the topic, and what a tombstone does, which is therefore taken to stop it.
config: {connector.class: io.confluent.connect.cassandra.CassandraSinkConnector, topics: customers}
---
case: a table of the keyspace
config: {cassandra.keyspace: crm}
stores: {crm.customers: [stops, id, email, address.city, "key:id"]}
