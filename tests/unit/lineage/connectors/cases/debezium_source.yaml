checked: debezium/debezium aad55199, the topic naming strategies, ToLogicalTopicRouter, and the docs of SQL Server, topic
  routing, the outbox router, Informix and CloudEvents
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
---
case: in the envelopes of the JSON and CloudEvents converters, which the worker may choose
topics: {db.s.json: [payload.after.a], db.s.event: [data.after.b], db.s.both: [data.payload.before.c]}
config: {table.include.list: 's\..*'}
writes: {s.json: [db.s.json], s.event: [db.s.event], s.both: [db.s.both]}
holds:
  store:c/s.json: [a<payload.after.a]
  store:c/s.event: [b<data.after.b]
  store:c/s.both: [c<data.payload.before.c]
---
case: behind a converter that is not known
topics: {db.s.t: [body.email]}
config: {table.include.list: s.t, value.converter: com.example.Wrap}
writes: {s.t: [db.s.t]}
holds: {store:c/s.t: [$~body.email]}
---
case: characters that a topic cannot have, in a name and in a pattern
topics: {db.C__SHOP.A_B: [after.a], db.C__CRM.PEOPLE: [after.b]}
config: {table.include.list: 'c##shop.a\$b, C##CRM\..*'}
writes: {"c##shop.a$b": [db.C__SHOP.A_B], C__CRM.PEOPLE: [db.C__CRM.PEOPLE]}
---
case: a delimiter that names also hold
topics: {db_my_shop_order_items: [after.a]}
config: {topic.delimiter: _, table.include.list: 'my_shop\.order.*'}
writes: {my_shop.order_items: [db_my_shop_order_items]}
---
case: Informix lists the database too
config:
  connector.class: io.debezium.connector.informix.InformixConnector
  database.dbname: crm
  table.include.list: 'crm.public.users, crm\.public\.st.*'
writes: {public.users: [db.public.users], public.stock: [db.public.stock]}
---
case: MongoDB's older list, and its updates
topics: {db.crm.people: [updateDescription.updatedFields.email]}
config: {connector.class: io.debezium.connector.mongodb.MongoDbConnector, collection.whitelist: crm.people}
writes: {crm.people: [db.crm.people]}
holds: {store:c/crm.people: [email<updateDescription.updatedFields.email]}
---
case: a routed topic in the database's own case
config:
  table.include.list: shop.orders
  transforms: route
  transforms.route.type: org.apache.kafka.connect.transforms.RegexRouter
  transforms.route.regex: db\.(.*)
  transforms.route.replacement: $1
writes: {shop.orders: [Shop.Orders]}
---
case: a router that keeps the prefix
topics: {db.people: [after.a]}
config:
  transforms: route
  transforms.route.type: org.apache.kafka.connect.transforms.RegexRouter
  transforms.route.regex: db\.crm\.(.*)
  transforms.route.replacement: db.$1
writes:
  "*": [db.people, db.public.stock, db.public.users]
  public.stock: [db.public.stock]
  public.users: [db.public.users]
unresolved: [which topics like "db.*"]
---
case: a naming strategy that is not the database's own
config: {topic.naming.strategy: io.debezium.schema.DefaultTopicNamingStrategy}
writes: {"*": [db.public.stock, db.public.users]}
unresolved: ['"topic.naming.strategy" is not known']
---
case: Connect has seen it write a topic that its settings do not give
config: {table.include.list: public.users}
live: {active_topics: [db, db.transaction, __debezium-heartbeat.db, db.public.users, customers]}
writes: {public.users: [db.public.users], "*": [customers]}
unresolved: [seen it write "customers"]
