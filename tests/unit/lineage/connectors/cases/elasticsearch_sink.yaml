checked: confluentinc/kafka-connect-elasticsearch 19306d45, its config, ElasticsearchSinkTask and DataConverter;
  v10.0.2 and v11.0.0 for topic.index.map
config: {connector.class: io.confluent.connect.elasticsearch.ElasticsearchSinkConnector, topics: customers}
---
case: the index is the topic in lower case, and a tombstone stops it
config: {topics: "customers, Shop.Orders"}
stores: {customers: [stops, id, email, address.city, "key:id"], shop.orders: [stops, buyer]}
---
case: deletes
config: {behavior.on.null.values: DELETE}
stores: {customers: [deletes, id, email, address.city, "key:id"]}
---
case: a delete misses where the key is ignored
config: {behavior.on.null.values: delete, topic.key.ignore: customers}
stores: {customers: [keeps, id, email, address.city]}
---
case: a dropped invalid message does not stop it
config: {drop.invalid.message: true, key.ignore: true}
stores: {customers: [keeps, id, email, address.city]}
---
case: a data stream
config: {topics: Shop.Orders, data.stream.type: LOGS, data.stream.dataset: app, behavior.on.null.values: ignore}
stores: {logs-app-shop.orders: [keeps, buyer]}
---
case: an existing index
config: {topics: Shop.Orders, external.resource.usage: INDEX, topic.to.external.resource.mapping: "Shop.Orders:sales"}
stores: {sales: [stops, buyer]}
---
case: a delete misses the index of an earlier day
config:
  topics: Shop.Orders
  behavior.on.null.values: delete
  transforms: day
  transforms.day.type: org.apache.kafka.connect.transforms.TimestampRouter
stores: {shop.orders-*: [keeps, buyer]}
---
case: a delete misses where only records get a new key
config:
  topics: Shop.Orders
  behavior.on.null.values: delete
  transforms: key
  transforms.key.type: org.apache.kafka.connect.transforms.ValueToKey
  transforms.key.fields: buyer
  transforms.key.predicate: gone
  transforms.key.negate: true
  predicates.gone.type: org.apache.kafka.connect.transforms.predicates.RecordIsTombstone
stores: {shop.orders: [keeps, buyer, "key:buyer<buyer"]}
---
case: a filter keeps tombstones from stopping it
config:
  topics: Shop.Orders
  transforms: skip
  transforms.skip.type: org.apache.kafka.connect.transforms.Filter
  transforms.skip.predicate: gone
  predicates.gone.type: org.apache.kafka.connect.transforms.predicates.RecordIsTombstone
stores: {shop.orders: [keeps, buyer]}
---
case: so does the tombstone handler, which is closed source
config: {topics: Shop.Orders, transforms: t, transforms.t.type: io.confluent.connect.transforms.TombstoneHandler}
stores: {shop.orders: [keeps, buyer]}
---
case: a mapped index, which only older versions write
config: {topics: Shop.Orders, topic.index.map: "Shop.Orders:sales"}
stores: {sales: [stops, buyer], shop.orders: [stops, buyer]}
---
case: such as this
config: {topics: Shop.Orders, topic.index.map: "Shop.Orders:sales"}
live: {version: 10.0.2}
stores: {sales: [stops, buyer]}
