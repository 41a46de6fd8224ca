checked: mongodb/mongo-kafka f0577a3, MongoSinkTopicConfig, WriteModelStrategyHelper, MongoProcessedSinkRecordData,
  DefaultNamespaceMapper, the value projectors, RenameByMapping, RdbmsHandler, DocumentIdAdder and the write model
  strategies
config: {connector.class: com.mongodb.kafka.connect.MongoSinkConnector, topics: customers, database: crm}
---
case: by default a tombstone stops it
config: {}
stores: {crm.customers: [stops, id, email, address.city]}
---
case: unless errors are tolerated
config: {errors.tolerance: none, mongo.errors.tolerance: all, collection: people}
stores: {crm.people: [keeps, id, email, address.city]}
---
case: one topic's own settings
config:
  topics: customers,Shop.Orders
  topic.override.customers.collection: people
  topic.override.customers.document.id.strategy.overwrite.existing: true
  topic.override.customers.delete.on.null.values: true
  topic.override.customers.document.id.strategy: com.mongodb.kafka.connect.sink.processor.id.strategy.FullKeyStrategy
stores: {crm.people: [deletes, id, email, address.city, "key:id"], crm.Shop.Orders: [stops, buyer]}
---
case: post processors in order
config:
  post.processor.chain: >-
    com.mongodb.kafka.connect.sink.processor.BlockListValueProjector,
    com.mongodb.kafka.connect.sink.processor.field.renaming.RenameByMapping
  value.projection.list: email
  field.renamer.mapping: '[{"oldName": "value.address.city", "newName": "town"}]'
stores: {crm.customers: [stops, id, address.town<address.city]}
---
case: a projection needs its processor
config: {value.projection.type: AllowList, value.projection.list: plan}
stores: {crm.customers: [stops, id, email, address.city]}
---
case: the id holds a field that the projection leaves out
config:
  post.processor.chain: com.mongodb.kafka.connect.sink.processor.AllowListValueProjector
  value.projection.list: plan
  document.id.strategy: com.mongodb.kafka.connect.sink.processor.id.strategy.PartialValueStrategy
  document.id.strategy.partial.value.projection.type: AllowList
  document.id.strategy.partial.value.projection.list: email
stores: {crm.customers: [stops, email]}
---
case: change events
config:
  topics: db.public.users
  change.data.capture.handler: com.mongodb.kafka.connect.sink.cdc.debezium.rdbms.postgres.PostgresHandler
stores: {crm.db.public.users: [keeps, email<after.email]}
---
case: an unknown post processor
config: {topics: Shop.Orders, post.processor.chain: com.example.Scrub}
stores: {Shop.Orders: [stops, "?", buyer]}
unresolved: [post.processor.chain]
