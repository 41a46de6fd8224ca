checked: confluentinc/kafka-connect-jdbc 388d41d6, JdbcSourceConnectorConfig, BulkTableQuerier and TableMonitorThread
config: {connector.class: io.confluent.connect.jdbc.JdbcSourceConnector}
---
case: a topic has the table's name without its schema
config: {topic.prefix: Shop., table.whitelist: '"sales"."Orders", Items'}
writes: {sales.Orders: [Shop.Orders], Items: [Shop.Items]}
holds: {"store:c/sales.Orders": [buyer], "topic:Shop.Items": ["?"]}
---
case: a query writes the prefix itself
config: {topic.prefix: Shop.Orders, query: SELECT * FROM o WHERE token = 'hunter2-secret'}
writes: {query: [Shop.Orders]}
---
case: every table but some
config: {topic.prefix: db.public., table.blacklist: stock}
writes: {users: [db.public.users]}
---
case: the table holds a field under its name before the transforms
config:
  topic.prefix: Shop.
  table.whitelist: Orders
  transforms: a
  transforms.a.type: org.apache.kafka.connect.transforms.ReplaceField$Value
  transforms.a.renames: BUYER_ID:buyer
writes: {Orders: [Shop.Orders]}
# A column that already had the new name would have passed too.
holds: {"store:c/Orders": [BUYER_ID<buyer, buyer]}
