checked: confluentinc/kafka-connect-hdfs 5b9c8256, HdfsSinkConnectorConfig and AvroRecordWriterProvider. The HDFS 3
  sink is closed source, and is taken to be alike.
config: {connector.class: io.confluent.connect.hdfs.HdfsSinkConnector, topics: Shop.Orders}
---
case: a folder for each topic
config: {}
stores: {topics/Shop.Orders: [stops, buyer]}
---
case: a folder from the topic's parts
config: {topics.dir: "/data/${1}", topic.capture.groups.regex: '(\w+)\.(\w+)'}
stores: {/data/Shop/Shop.Orders: [stops, buyer]}
