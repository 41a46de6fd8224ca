checked: apache/kafka 1eb76443, connect/transforms and FileStreamSinkTask; debezium/debezium aad55199 and v2.7.0.Final,
  ExtractNewRecordState with its docs. tests/system/test_connect.py holds Apache's against a real worker.
config: {connector.class: org.apache.kafka.connect.file.FileStreamSinkConnector, topics: customers, file: out, transforms: a}
---
case: a file sink appends values
config: {transforms: "", topics: "customers,Shop.Orders"}
stores: {out: [keeps, id, email, address.city, buyer]}
---
case: ReplaceField filters by the old names, and can swap
config:
  transforms.a.type: org.apache.kafka.connect.transforms.ReplaceField$Value
  transforms.a.blacklist: address
  transforms.a.renames: id:email,email:id,address:place
stores: {out: [keeps, email<id, id<email]}
---
case: the order counts
config:
  transforms: b, a
  transforms.a.type: org.apache.kafka.connect.transforms.MaskField$Value
  transforms.a.fields: email,cid
  transforms.b.type: org.apache.kafka.connect.transforms.ReplaceField$Value
  transforms.b.renames: email:contact,id:cid
stores: {out: [stops, contact<email, address.city]}
---
case: tolerated errors let a tombstone by, and a dot reaches no nested field
config:
  errors.tolerance: all
  transforms.a.type: org.apache.kafka.connect.transforms.MaskField$Value
  transforms.a.fields: email,address.city
stores: {out: [keeps, id, address.city]}
---
case: ExtractField with nested paths, then HoistField
config:
  transforms: a,b
  transforms.a.type: org.apache.kafka.connect.transforms.ExtractField$Value
  transforms.a.field: address.`city`
  transforms.a.field.syntax.version: V2
  transforms.b.type: org.apache.kafka.connect.transforms.HoistField$Value
  transforms.b.field: town
stores: {out: [keeps, town<address.city]}
---
case: Flatten, then a flattened name is left out
config:
  transforms: a,b
  transforms.a.type: org.apache.kafka.connect.transforms.Flatten$Value
  transforms.a.delimiter: _
  transforms.b.type: org.apache.kafka.connect.transforms.ReplaceField$Value
  transforms.b.exclude: address_city
stores: {out: [keeps, id, email]}
---
case: Flatten leaves an array whole
config:
  topics: wallets
  transforms: a,b
  transforms.a.type: org.apache.kafka.connect.transforms.Flatten$Value
  transforms.b.type: org.apache.kafka.connect.transforms.ReplaceField$Value
  transforms.b.include: cards
stores: {out: [keeps, cards.pan]}
---
case: without a schema, Flatten loses the names and not the data
config: {topics: Shop.Orders, transforms.a.type: org.apache.kafka.connect.transforms.Flatten$Value}
stores: {out: [keeps, $~buyer]}
---
case: Cast, InsertField and a transform of the key leave the value's fields
config:
  transforms: a,b,c
  transforms.a.type: org.apache.kafka.connect.transforms.Cast$Value
  transforms.a.spec: id:int64
  transforms.b.type: org.apache.kafka.connect.transforms.InsertField$Value
  transforms.b.topic.field: from
  transforms.c.type: org.apache.kafka.connect.transforms.MaskField$Key
  transforms.c.fields: id
stores: {out: [keeps, id, email, address.city]}
---
case: ValueToKey, HeaderFrom and DropHeaders
config:
  connector.class: io.confluent.connect.s3.S3SinkConnector
  s3.bucket.name: b
  store.kafka.keys: true
  store.kafka.headers: true
  behavior.on.null.values: ignore
  transforms: a,b,c
  transforms.a.type: org.apache.kafka.connect.transforms.ValueToKey
  transforms.a.fields: email
  transforms.b.type: org.apache.kafka.connect.transforms.HeaderFrom$Value
  transforms.b.fields: email
  transforms.b.headers: to
  transforms.b.operation: move
  transforms.c.type: org.apache.kafka.connect.transforms.DropHeaders
  transforms.c.headers: user
stores: {b/topics/customers: [stops, id, address.city, "key:email<email", "headers:to<email"]}
---
case: a predicate sees the routed topic
config:
  topics: customers,Shop.Orders
  transforms: a,b
  transforms.a.type: org.apache.kafka.connect.transforms.RegexRouter
  transforms.a.regex: cust(.*)
  transforms.a.replacement: x$1
  transforms.b.type: org.apache.kafka.connect.transforms.Filter
  transforms.b.predicate: p
  predicates.p.type: org.apache.kafka.connect.transforms.predicates.TopicNameMatches
  predicates.p.pattern: xomers
stores: {out: [keeps, buyer]}
---
case: a predicate on the record may go either way
config:
  topics: Shop.Orders
  transforms.a.type: org.apache.kafka.connect.transforms.ReplaceField$Value
  transforms.a.renames: buyer:who
  transforms.a.predicate: p
  predicates.p.type: org.apache.kafka.connect.transforms.predicates.HasHeaderKey
stores: {out: [keeps, buyer, who<buyer]}
---
case: transforms see the payload of the JSON converter's envelope
config:
  topics: enveloped
  transforms.a.type: org.apache.kafka.connect.transforms.ReplaceField$Value
  transforms.a.include: email
stores: {out: [keeps, email<payload.email]}
---
case: ExtractNewRecordState takes the new row
config: {topics: db.public.users, transforms.a.type: io.debezium.transforms.ExtractNewRecordState}
stores: {out: [keeps, email<after.email]}
---
case: it rewrites a delete with the old row, and keeps the tombstone
config:
  connector.class: io.confluent.connect.jdbc.JdbcSinkConnector
  topics: db.public.users
  delete.enabled: true
  pk.mode: record_key
  transforms.a.type: io.debezium.transforms.ExtractNewRecordState
  transforms.a.delete.tombstone.handling.mode: rewrite-with-tombstone
stores: {db.public.users: [deletes, email<after.email, email<before.email]}
---
case: by default it drops tombstones
config:
  connector.class: io.confluent.connect.jdbc.JdbcSinkConnector
  topics: db.public.users
  delete.enabled: true
  pk.mode: record_key
  transforms.a.type: io.debezium.transforms.ExtractNewRecordState
stores: {db.public.users: [keeps, email<after.email]}
---
case: an unknown transform stays possibly personal after a filter
config:
  transforms: a,b
  transforms.a.type: com.example.Scrub$Value
  transforms.b.type: org.apache.kafka.connect.transforms.ReplaceField$Value
  transforms.b.include: plan
stores: {out: [stops, "?"]}
unresolved: [the transform com.example.Scrub$Value is not known]
---
case: a pattern that only Java reads
config:
  topics: Shop.Orders
  transforms.a.type: org.apache.kafka.connect.transforms.RegexRouter
  transforms.a.regex: "[a-z&&[^x]]+"
  transforms.a.replacement: x
stores: {out: [stops, "?", buyer]}
unresolved: ['"transforms.a.regex" is a regular expression']
