checked: snowflakedb/snowflake-kafka-connector v3.2.0 and 6b887f70, Utils, TopicToTableParser and the settings' names
config:
  connector.class: com.snowflake.kafka.connector.SnowflakeSinkConnector
  topics: customers,Shop.Orders
  snowflake.database.name: DB
  snowflake.schema.name: RAW
---
case: a topic that is no identifier gets Java's hash of its name
config: {}
stores:
  DB.RAW.CUSTOMERS: [keeps, id, email, address.city, "key:id", "headers:user"]
  DB.RAW.SHOP_ORDERS_1322164445: [keeps, buyer]
---
case: the streaming sink keeps names, and maps by a pattern
config:
  connector.class: com.snowflake.kafka.connector.SnowflakeStreamingSinkConnector
  snowflake.topic2table.map: "cust.*:people"
stores:
  DB.RAW.PEOPLE: [keeps, id, email, address.city, "key:id", "headers:user"]
  DB.RAW.Shop.Orders: [keeps, buyer]
