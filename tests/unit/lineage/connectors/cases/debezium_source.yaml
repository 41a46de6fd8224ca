checked: debezium/debezium aad55199, the topic naming strategies, ToLogicalTopicRouter, and the docs of SQL Server, topic
  routing and the outbox router
config: {connector.class: io.debezium.connector.postgresql.PostgresConnector, topic.prefix: db}
---
case: every table
config: {}
writes: {public.users: [db.public.users], public.stock: [db.public.stock]}
holds: {"store:c/public.users": [email<after.email, email<before.email], "store:c/public.stock": []}
---
case: patterns match whole names in any case, and a plain name needs no topic yet
config: {table.include.list: 'PUBLIC\.us.*, public\.sto, public.carts'}
writes: {public.users: [db.public.users], public.sto: [db.public.sto], public.carts: [db.public.carts]}
---
case: the settings of version 1
config: {connector.class: io.debezium.connector.mysql.MySqlConnector, topic.prefix: null, database.server.name: db,
  table.blacklist: .*stock}
writes: {public.users: [db.public.users]}
---
case: SQL Server's topics name the database
config: {connector.class: io.debezium.connector.sqlserver.SqlServerConnector, database.names: crm, table.include.list: dbo.a}
writes: {crm.dbo.a: [db.crm.dbo.a]}
---
case: shards into one topic of plain rows
config:
  table.include.list: public.orders_1,public.orders_2
  transforms: route,unwrap
  transforms.route.type: io.debezium.transforms.ByLogicalTableRouter
  transforms.route.topic.regex: (.*)\.o(?<rest>rders)_\d
  transforms.route.topic.replacement: Shop.O${rest}
  transforms.unwrap.type: io.debezium.transforms.ExtractNewRecordState
writes: {public.orders_1: [Shop.Orders], public.orders_2: [Shop.Orders]}
holds: {"store:c/public.orders_2": [buyer]}
---
case: tables that only the database knows, routed
config:
  table.include.list: sales\..*
  transforms: route
  transforms.route.type: org.apache.kafka.connect.transforms.RegexRouter
  transforms.route.regex: db\.sales\.(.*)
  transforms.route.replacement: Shop.$1
writes: {"*": [Shop.Orders]}
holds: {"topic:Shop.Orders": ["?", buyer]}
unresolved: [which topics like "Shop.*"]
---
case: an outbox
config:
  table.include.list: public.outbox
  transforms: outbox
  transforms.outbox.type: io.debezium.transforms.outbox.EventRouter
  transforms.outbox.route.topic.replacement: Shop.${routedByValue}
writes: {public.outbox: [Shop.Orders]}
unresolved: [which topics like "Shop.*"]
