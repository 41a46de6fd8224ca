checked: Nothing to check, since these are not understood
config: {connector.class: com.example.Mystery}
---
case: a sink, even of a clean topic
config: {topics: db.public.stock}
stores: {db.public.stock: [stops, "?"]}
unresolved: [the class com.example.Mystery is not known]
---
case: a source that names its topic
config: {kafka.topic: db.public.stock}
writes: {"*": [db.public.stock]}
holds: {"topic:db.public.stock": ["?"]}
unresolved: [is not known]
---
case: a source that does not may write any topic
config: {}
writes: {"*": [Shop.Orders, customers, db.public.stock, db.public.users, enveloped, wallets]}
unresolved: [is not known]
---
case: a simple name that two connectors have
config: {connector.class: JdbcSinkConnector, topics: Shop.Orders}
stores: {Shop.Orders: [stops, "?", buyer]}
unresolved: [several connectors]
---
case: a sink whose topics come from a provider may read any
config: {connector.class: FileStreamSink, topics: "${env:TOPICS}"}
stores:
  "*": [stops, "?", id, email, address.city, "key:id", "headers:user", buyer, cards.pan, payload.email, after.email,
    before.email]
unresolved: ['"topics" comes from a config provider']
---
case: a pattern where a list of topics belongs
config: {connector.class: io.confluent.connect.jdbc.JdbcSourceConnector, topic.prefix: "db.*", query: q}
writes: {"*": [Shop.Orders, customers, db.public.stock, db.public.users, enveloped, wallets]}
unresolved: ['"topic.prefix" does not give a topic']
