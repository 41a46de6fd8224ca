checked: mongodb/mongo-kafka f0577a3, DefaultTopicMapper and StartedMongoSourceTask
config: {connector.class: com.mongodb.kafka.connect.MongoSourceConnector, database: Shop, collection: Orders}
---
case: a change event holds the document
topics: {m-Shop-Orders-v1: [fullDocument.email, payload.updateDescription.updatedFields.phone]}
config: {topic.prefix: m, topic.suffix: v1, topic.separator: "-"}
writes: {Shop.Orders: [m-Shop-Orders-v1]}
holds: {store:c/Shop.Orders: [email<fullDocument.email, phone<payload.updateDescription.updatedFields.phone]}
---
case: documents alone, and those that it fails on
config: {publish.full.document.only: true, mongo.errors.deadletterqueue.topic.name: db.public.stock}
writes: {Shop.Orders: [Shop.Orders, db.public.stock]}
holds: {store:c/Shop.Orders: [buyer]}
---
case: every database
config: {topic.prefix: db, database: null, collection: null}
writes: {public.users: [db.public.users], public.stock: [db.public.stock]}
---
case: a mapped database, through a pipeline that reshapes
config: {database: crm, topic.namespace.map: '{"crm": "Shop"}', pipeline: '[{"$project": {"a": "hunter2-secret"}}]'}
writes: {crm.Orders: [Shop.Orders]}
holds: {store:c/crm.Orders: [$~buyer]}
---
case: a map by pattern
config: {topic.prefix: Shop, topic.namespace.map: '{"/.*": "{coll}"}'}
writes: {"*": [Shop.Orders]}
unresolved: [topic.namespace.map]
