checked: >-
  lensesio/stream-reactor c7218e6e, MqttManager and MqttConfigConstants. For Confluent's, which is closed source, the
  start of its overview and configuration reference, and public configurations; the default of kafka.topic was not
  seen, so it is required. The file source runs in tests/system/test_connect.py.
config: {}
---
case: Confluent's
config: {connector.class: io.confluent.connect.mqtt.MqttSourceConnector, mqtt.topics: "a/+,b/#", kafka.topic: Shop.Orders}
writes: {a/+: [Shop.Orders], "b/#": [Shop.Orders]}
holds: {"store:c/a/+": [buyer]}
---
case: Lenses', where the target $ is the MQTT topic
config:
  connector.class: io.lenses.streamreactor.connect.mqtt.source.MqttSourceConnector
  connect.mqtt.kcql: >-
    INSERT INTO customers SELECT * FROM /crm/+ WITHCONVERTER=`a.b.JsonSimpleConverter` WITHKEY(id);
    INSERT INTO `$` SELECT * FROM /cars/fleet
writes: {/crm/+: [customers], /cars/fleet: [cars_fleet]}
---
case: a file
config: {connector.class: org.apache.kafka.connect.file.FileStreamSourceConnector, file: /in.txt, topic: Shop.Orders}
writes: {/in.txt: [Shop.Orders]}
