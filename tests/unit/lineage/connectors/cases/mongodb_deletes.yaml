checked: mongodb/mongo-kafka f0577a3, MongoSinkTopicConfig, DocumentIdAdder and the write model strategies
config:
  connector.class: com.mongodb.kafka.connect.MongoSinkConnector
  topics: Shop.Orders
  database: crm
  collection: orders
  delete.on.null.values: true
  document.id.strategy: com.mongodb.kafka.connect.sink.processor.id.strategy.PartialKeyStrategy
  document.id.strategy.overwrite.existing: true
---
case: by an id from the key
config: {}
stores: {crm.orders: [deletes, buyer]}
says: delete.on.null.values is true
---
case: a business key leaves no such id
config:
  writemodel.strategy: com.mongodb.kafka.connect.sink.writemodel.strategy.ReplaceOneBusinessKeyStrategy
stores: {crm.orders: [keeps, buyer]}
says: does not store the _id
---
case: nor does one with timestamps
config:
  writemodel.strategy: com.mongodb.kafka.connect.sink.writemodel.strategy.UpdateOneBusinessKeyTimestampStrategy
stores: {crm.orders: [keeps, buyer]}
says: does not store the _id
---
case: a delete by the business key needs its fields in the document
config:
  writemodel.strategy: com.mongodb.kafka.connect.sink.writemodel.strategy.ReplaceOneBusinessKeyStrategy
  delete.writemodel.strategy: com.mongodb.kafka.connect.sink.writemodel.strategy.DeleteOneTombstoneBusinessKeyStrategy
stores: {crm.orders: [may delete, buyer]}
says: fields of the key
---
case: this delete strategy needs a value
config:
  delete.writemodel.strategy: com.mongodb.kafka.connect.sink.writemodel.strategy.DeleteOneBusinessKeyStrategy
stores: {crm.orders: [stops, buyer]}
says: delete.writemodel.strategy
---
case: an id that a tombstone cannot give
config:
  document.id.strategy: com.mongodb.kafka.connect.sink.processor.id.strategy.UuidStrategy
stores: {crm.orders: [stops, buyer]}
says: document.id.strategy
---
case: a record's own id wins by default
config:
  document.id.strategy.overwrite.existing: false
stores: {crm.orders: [may delete, buyer]}
says: its own _id
---
case: an unknown way of writing
config:
  writemodel.strategy: com.example.Append
stores: {crm.orders: [may delete, buyer]}
says: one document for each _id
---
case: Connect's tolerance counts though its own is off
config:
  errors.tolerance: all
  mongo.errors.tolerance: none
stores: {crm.orders: [may delete, buyer]}
says: errors.tolerance lets it skip
---
case: its own tolerance, for one topic
config:
  topic.override.Shop.Orders.mongo.errors.tolerance: data
stores: {crm.orders: [may delete, buyer]}
says: mongo.errors.tolerance lets it skip
