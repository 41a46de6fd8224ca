checked: datastax/kafka-sink d4cd34d, dist/conf/cassandra-sink-standalone.properties.sample
config: {connector.class: com.datastax.oss.kafka.sink.CassandraSinkConnector, topics: customers}
---
case: two tables, of which one has its key from the record's
config:
  topic.customers.crm.people.mapping: pk=key.id, mail=value.email, who=header.user, __ttl=value.id, at=now()
  topic.customers.crm.raw.mapping: doc=value
stores:
  crm.people: [deletes, "pk<key:id", mail<email, "who<headers:user"]
  crm.raw: [stops, doc.id<id, doc.email<email, doc.address.city<address.city]
---
case: deletes are switched off, for a topic with a dot
config:
  topics: Shop.Orders
  topic.Shop.Orders.ks.t.mapping: k=key, b=value.buyer
  topic.Shop.Orders.ks.t.deletesEnabled: false
stores: {ks.t: [keeps, b<buyer]}
---
case: no mapping
config: {topics: Shop.Orders}
stores: {Shop.Orders: [stops, "?", buyer]}
unresolved: [no mapping names the topic]
