checked: confluentinc/kafka-connect-storage-cloud 87eb7d39, S3SinkConnectorConfig and S3SinkTask; StorageCommonConfig
  of kafka-connect-storage-common
config: {connector.class: io.confluent.connect.s3.S3SinkConnector, topics: customers, s3.bucket.name: lake}
---
case: by default it stores values, and a tombstone stops it
config: {}
stores: {lake/topics/customers: [stops, id, email, address.city]}
---
case: a written tombstone deletes nothing
config: {topics.dir: raw, store.kafka.keys: true, store.kafka.headers: true, behavior.on.null.values: write}
stores: {lake/raw/customers: [keeps, id, email, address.city, "key:id", "headers:user"]}
